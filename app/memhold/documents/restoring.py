"""Undoing a change, a deletion or an archiving."""

from uuid import UUID

from pydantic import Field

from memhold.core.operation import Call, Effect, staged_operation
from memhold.core.tx import Tx
from memhold.db.models.documents import DocumentVersion
from memhold.documents.history import TENANT_MEMBER, attributes_at, restored, stored_version
from memhold.errors import Conflict, InvalidInput
from memhold.schemas import IfSet, TenantArguments, Version
from memhold.storage import drafts, indexing, queries, writer
from memhold.storage.document import Document, real_title
from memhold.storage.paths import Path
from memhold.storage.results import DocumentView, show


class RestoreDocument(TenantArguments):
    document_id: UUID
    version: Version | None = Field(None, description="Default: the one before the last change")
    expected_version: Version | None = None


class Restored(DocumentView):
    # Attributes that were otherwise then, but protect the note. Only update_memory changes them.
    not_restored: IfSet[list[str]] = Field(default_factory=list)


@staged_operation(access=TENANT_MEMBER, effect=Effect.WRITE, toolset="curation")
async def restore_document(call: Call, args: RestoreDocument) -> Restored:
    """Undo the last edit of a note, go back to any version, or bring back a deleted or archived
    note. The result is a new version, so it can be undone too."""
    model = await call.services.models.active()
    async with call.transaction() as tx:
        seen = await queries.locked(tx, states=queries.ANY_STATE)
        writer.require_version(seen, args.expected_version)
        wanted = await _wanted(tx, seen, args.version)
        content = wanted.content if wanted else await queries.content_of(tx, seen)
        known = await indexing.embedded_digests(tx, seen)
    columns = restored(seen, wanted) if wanted else {}
    draft = (await drafts.prepare(content)).dated(wanted.section_times if wanted else ())
    title = real_title((wanted or seen).title, seen.slug)
    draft = await drafts.embed(draft, model, title=title, known=known)

    async with call.transaction() as tx:
        document = await queries.locked(tx, states=queries.ANY_STATE)
        writer.require_version(document, seen.version)
        await _require_own_path(tx, document)
        saved = await writer.revise(
            tx, document, draft, columns | {"state": "live"}, change="restore"
        )
        await tx.audit("restore_document", f"document:{document.id}", tenant_id=tx.tenant_id)
        then = attributes_at(seen, wanted) if wanted else {}
        kept = [name for name, value in then.items() if value != getattr(saved.document, name)]
        return Restored.of(await show(tx, saved.document), not_restored=kept)


async def _wanted(tx: Tx, document: Document, version: int | None) -> DocumentVersion | None:
    """None for a retired document as it stands, which needs no history."""
    if version is not None:
        return await stored_version(tx, version)
    if document.state != "live":
        return None
    if document.version == 1:
        raise InvalidInput("this document has never changed, so there is nothing to undo")
    return await stored_version(tx, document.version - 1)


async def _require_own_path(tx: Tx, document: Document) -> None:
    path = Path.parse(document.path)
    if (occupant := await writer.at_path(tx, path)) and occupant.id != document.id:
        raise Conflict(
            f"another document now lives at {path}. Delete that one first, or read the old text "
            "with get_document_history and store it elsewhere."
        )
