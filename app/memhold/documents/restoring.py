"""Undoing a change, a merge, a deletion or an archiving."""

from typing import Literal
from uuid import UUID

from pydantic import Field
from sqlalchemy import select

from memhold.attributes import Attributes
from memhold.core import Call, Effect, Tx, staged_operation
from memhold.curation import merging
from memhold.db import orm
from memhold.db.models import DocumentVersion, Merge
from memhold.documents.history import TENANT_MEMBER, attributes_at, restored, stored_version
from memhold.errors import Conflict, Forbidden, InvalidInput
from memhold.index.models import Model
from memhold.schemas import IfSet, Maybe, TenantArguments, Version
from memhold.storage import drafts, indexing, queries, writer
from memhold.storage.document import Document, State, real_title
from memhold.storage.drafts import Draft
from memhold.storage.paths import Path
from memhold.storage.results import DocumentView, show


class RestoreDocument(TenantArguments):
    document_id: UUID
    version: Version | None = Field(None, description="Default: the one before the last change")
    expected_version: Version | None = None


class Restored(DocumentView):
    # Protecting attributes that had another value in that version. update_memory changes them.
    not_restored: IfSet[list[str]] = Field(default_factory=list)
    # If a merge was undone or redone: its other note, and the state that it is in now.
    loser_id: Maybe[UUID] = None
    loser_state: Maybe[State | Literal["purged"]] = None


@staged_operation(access=TENANT_MEMBER, effect=Effect.WRITE, toolset="curation")
async def restore_document(call: Call, args: RestoreDocument) -> Restored:
    """Undo the last edit of a note, go back to any version, or bring back a deleted or archived
    note. Undoing a merge brings back both notes. The result is a new version, so it can be undone
    too."""
    model = await call.services.models.active()
    async with call.transaction() as tx:
        seen = await queries.by_id(tx, tx.document_id, states=queries.ANY_STATE)
        writer.require_version(seen, args.expected_version)
        wanted = await _wanted(tx, seen, args.version)
        content = wanted.content if wanted else await queries.content_of(tx, seen)
        known = await indexing.embedded_digests(tx, seen)
        one_back = wanted and wanted.version == seen.version - 1
        merge = await merging.last_merge(tx, seen) if one_back else None
        loser = await _lock_with_loser(tx, merge) if merge else None
        returns = merge and loser and loser.version == merge.loser_version
        loser_content = await queries.content_of(tx, loser) if loser and returns else None
    columns = {**(restored(seen, wanted) if wanted else {}), "state": "live"}
    if merge:
        columns |= Attributes(**seen.attributes() | columns | merge.attributes).attributes()
    draft = (await drafts.prepare(content)).dated(wanted.section_times if wanted else ())
    title = real_title((wanted or seen).title, seen.slug)
    draft = await drafts.embed(draft, model, title=title, known=known)
    loser_draft = await _embedded(model, loser, loser_content) if loser and loser_content else None

    async with call.transaction() as tx:
        loser = await _lock_with_loser(tx, merge) if merge else None
        document = await queries.locked(tx, states=queries.ANY_STATE)
        writer.require_version(document, seen.version)
        after = await _restore(tx, document, draft, columns)
        then = attributes_at(seen, wanted) if wanted and not merge else {}
        kept = [name for name, value in then.items() if value != getattr(after, name)]
        result = Restored.of(await show(tx, after), not_restored=kept)
        if merge and merge.undone:
            await _redo(tx, document, loser, merge)
            result.loser_id, result.loser_state = merge.loser_id, "deleted"
        elif merge:
            if loser and loser_draft and loser.version == merge.loser_version:
                loser = await _restore(tx, loser, loser_draft, {"state": "live"})
            await merging.separate(tx, document, merge)
            result.loser_id, result.loser_state = merge.loser_id, loser.state if loser else "purged"
        return result


async def _wanted(tx: Tx, document: Document, version: int | None) -> DocumentVersion | None:
    """None for a retired document as it stands, which needs no history."""
    if version is not None:
        return await stored_version(tx, version)
    if document.state != "live":
        return None
    if document.version == 1:
        raise InvalidInput("this document has never changed, so there is nothing to undo")
    return await stored_version(tx, document.version - 1)


async def _embedded(model: Model, document: Document, content: str) -> Draft:
    title = real_title(document.title, document.slug)
    return await drafts.embed(await drafts.prepare(content), model, title=title)


async def _restore(tx: Tx, document: Document, draft: Draft, columns: writer.Columns) -> Document:
    path = Path.parse(document.path)
    if (occupant := await writer.at_path(tx, path)) and occupant.id != document.id:
        raise Conflict(
            f"another document now lives at {path}. Delete that one first, or read the old text "
            "with get_document_history and store it elsewhere."
        )
    saved = await writer.revise(tx, document, draft, columns, change="restore")
    await tx.audit("restore_document", f"document:{document.id}", tenant_id=tx.tenant_id)
    return saved.document


async def _lock_with_loser(tx: Tx, merge: Merge) -> Document | None:
    """Locks both notes, in the order that a merge does. Returns the loser, unless it is gone."""
    both = await queries.where(
        tx,
        """d.tenant_id = $1 AND d.id IN ($2, $3) AND (d.expires_at IS NULL OR d.expires_at > now())
           ORDER BY d.id FOR NO KEY UPDATE OF d""",
        *(tx.tenant_id, merge.winner_id, merge.loser_id),
    )
    # A member may change any note of the tenant, so only a key's categories can stand in the way.
    if not all(tx.subject.may_use(document.category) for document in both):
        raise Forbidden(
            "this would undo or redo a merge, which takes a key that may use the categories of "
            "both notes. Use such a key."
        )
    return next((document for document in both if document.id == merge.loser_id), None)


async def _redo(tx: Tx, winner: Document, loser: Document | None, merge: Merge) -> None:
    """The merged text would lack whatever the loser has gained since, so it must be unchanged."""
    key = {"tenant_id": tx.tenant_id, "document_id": merge.loser_id, "version": merge.loser_version}
    then = await orm.fetch_first(tx.conn, select(DocumentVersion).filter_by(**key))
    if not (
        loser
        and then
        and (loser.state, loser.title) == ("live", then.title)
        and loser.attributes() == attributes_at(loser, then)
        and await queries.content_of(tx, loser) == then.content
    ):
        raise Conflict(
            "this would redo a merge, but its other note has since changed or gone. Merge them "
            "anew with merge_documents, or read the merged text with get_document_history."
        )
    await merging.absorb(tx, winner, loser)
