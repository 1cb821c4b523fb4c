"""Reading what a document used to say."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import Field

from memhold.core.operation import Effect, operation
from memhold.core.tx import Tx
from memhold.db.sql import Row
from memhold.errors import NotFound
from memhold.schemas import Limit, Offset, TenantArguments, Version
from memhold.storage import queries, staleness
from memhold.storage.results import SectionText
from memhold.storage.rules import OnDocument


class GetDocumentHistory(staleness.ForceRead, TenantArguments):
    document_id: UUID
    version: Version | None = Field(None, description="Only this one, with its content")
    limit: Limit = 50
    offset: Offset = 0


class DocumentVersion(SectionText):
    version: int
    operation: str
    actor: str
    title: str
    created_at: datetime


async def _in_any_state(tx: Tx, args: Any) -> Row:
    return await queries.by_id(tx, args.document_id, states=queries.ANY_STATE)


# Not for a guest, who must never see text that was removed.
TENANT_MEMBER = OnDocument("member", _in_any_state, of_tenant=True)


@operation(access=TENANT_MEMBER, effect=Effect.READ, toolset="curation")
async def get_document_history(tx: Tx, args: GetDocumentHistory) -> Sequence[DocumentVersion]:
    """List who changed a note and when, newest first. Works for deleted and archived notes too."""
    if args.version is not None:
        return [await _with_content(tx, args, await stored_version(tx, args.version))]
    rows = await tx.conn.fetch(
        """SELECT version, operation, actor, title, created_at FROM document_versions
           WHERE (tenant_id, document_id) = ($1, $2) ORDER BY version DESC LIMIT $3 OFFSET $4""",
        tx.tenant_id,
        tx.document_id,
        args.limit,
        args.offset,
    )
    return [DocumentVersion(**row) for row in rows]


async def stored_version(tx: Tx, version: int) -> Row:
    """Of the document that the operation was admitted to."""
    row = await tx.conn.fetchrow(
        "SELECT * FROM document_versions WHERE (tenant_id, document_id, version) = ($1, $2, $3)",
        tx.tenant_id,
        tx.document_id,
        version,
    )
    if row is None:
        raise NotFound(
            f"version {version} is not in this document's history. "
            "get_document_history lists the versions that were kept."
        )
    return row


async def _with_content(tx: Tx, args: GetDocumentHistory, version: Row) -> DocumentVersion:
    """The text is as old as its oldest section, or as the oldest that the document has now."""
    document = await _in_any_state(tx, args)
    oldest_now = await tx.conn.fetchval(
        """SELECT min(coalesce(verified_at, created_at)) FROM sections
           WHERE (tenant_id, document_id) = ($1, $2)""",
        tx.tenant_id,
        tx.document_id,
    )
    oldest = min([oldest_now, *version["section_times"]])
    text = {"content": version["content"], "verified_at": None, "created_at": oldest}
    shown = staleness.shown(text, document, tx.live, force=args.force_read)
    if args.offset and shown["content"]:
        shown |= {"content": shown["content"][args.offset :], "truncated": True}
    await staleness.audit_forced(tx, args, [(tx.tenant_id, tx.document_id)])
    return DocumentVersion(**{**version, **shown})
