"""Undoing a change, a deletion or an archiving."""

from uuid import UUID

from pydantic import Field

from memhold.core.operation import Call, Effect, staged_operation
from memhold.core.tx import Tx
from memhold.db.sql import Row
from memhold.documents.history import TENANT_MEMBER, stored_version
from memhold.errors import Conflict, InvalidInput
from memhold.schemas import TenantArguments, Version
from memhold.storage import drafts, indexing, queries, writer
from memhold.storage.paths import Path
from memhold.storage.results import DocumentView, show


class RestoreDocument(TenantArguments):
    document_id: UUID
    version: Version | None = Field(None, description="Default: the one before the last change")
    expected_version: Version | None = None


@staged_operation(access=TENANT_MEMBER, effect=Effect.WRITE, toolset="curation")
async def restore_document(call: Call, args: RestoreDocument) -> DocumentView:
    """Undo the last edit of a note, go back to any version, or bring back a deleted or archived
    note. The result is a new version, so it can be undone too."""
    model = await call.services.models.active()
    async with call.transaction() as tx:
        seen = await queries.locked(tx, states=queries.ANY_STATE)
        writer.require_version(seen, args.expected_version)
        wanted = await _wanted(tx, seen, args.version)
        content = wanted["content"] if wanted else await queries.content_of(tx, seen)
        indexed = await indexing.stored_sections(tx, seen) if seen["state"] == "live" else []
    columns = {"title": wanted["title"], **wanted["attributes"]} if wanted else {}
    draft = (await drafts.prepare(content)).titled((wanted or seen)["title"], slug=seen["slug"])
    draft = await drafts.embed(draft, model, known={section["digest"] for section in indexed})

    async with call.transaction() as tx:
        document = await queries.locked(tx, states=queries.ANY_STATE)
        writer.require_version(document, seen["version"])
        await _require_own_path(tx, document)
        saved = await writer.revise(
            tx,
            document,
            draft,
            {**columns, "state": "live"},
            change="restore",
            section_times=wanted["section_times"] if wanted else (),
        )
        await tx.audit("restore_document", f"document:{document['id']}", tenant_id=tx.tenant_id)
        return await show(tx, saved.document)


async def _wanted(tx: Tx, document: Row, version: int | None) -> Row | None:
    """None for a retired document as it stands, which needs no history."""
    if version is not None:
        return await stored_version(tx, version)
    if document["state"] != "live":
        return None
    if document["version"] == 1:
        raise InvalidInput("this document has never changed, so there is nothing to undo")
    return await stored_version(tx, document["version"] - 1)


async def _require_own_path(tx: Tx, document: Row) -> None:
    path = Path.parse(document["path"])
    if (occupant := await writer.at_path(tx, path)) and occupant["id"] != document["id"]:
        raise Conflict(
            f"another document now lives at {path}. Delete that one first, or read the old text "
            "with get_document_history and store it elsewhere."
        )
