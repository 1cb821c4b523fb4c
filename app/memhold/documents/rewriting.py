"""Replacing a note's whole text, which anyone who may edit its sections may do."""

from dataclasses import replace
from uuid import UUID

from memhold.core.operation import Call, Effect, staged_operation
from memhold.core.schemas import TenantArguments, Version
from memhold.storage import drafts, indexing, queries, writer
from memhold.storage.drafts import Content
from memhold.storage.results import DocumentInfo
from memhold.storage.rules import OnDocument


class RewriteDocument(TenantArguments):
    document_id: UUID
    content: Content
    expected_version: Version | None = None


@staged_operation(access=OnDocument("editor"), effect=Effect.WRITE, toolset=None)
async def rewrite_document(call: Call, args: RewriteDocument) -> DocumentInfo:
    """Replace a note's text, unless it has changed since the version that was read."""
    async with call.transaction() as tx:
        seen = await queries.locked(tx)
        writer.require_version(seen, args.expected_version)
        known = {section["digest"] for section in await indexing.stored_sections(tx, seen)}
    draft = await drafts.prepare(args.content)
    titled = draft.titled(draft.title or seen["title"], slug=seen["slug"])
    embedded = await drafts.embed(titled, await call.services.models.active(), known=known)
    draft = replace(embedded, title=draft.title)  # or it would undo a rename made meanwhile
    async with call.transaction() as tx:
        document = await queries.locked(tx)
        writer.require_version(document, args.expected_version)
        saved = await writer.revise(tx, document, draft, {}, change="overwrite")
    return DocumentInfo(**saved.document)
