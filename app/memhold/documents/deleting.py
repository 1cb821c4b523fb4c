"""Deleting a document, for now or for good."""

from typing import Self
from uuid import UUID

from pydantic import Field, model_validator

from memhold.authz import tuples
from memhold.core import Effect, Tx, operation
from memhold.errors import Forbidden
from memhold.schemas import Status, TenantArguments, Version
from memhold.storage import queries, writer
from memhold.storage.document import Document, State
from memhold.storage.paths import Category, Path, Segment
from memhold.storage.rules import OnDocument


class DeleteDocument(TenantArguments):
    category: Category | None = None
    subcategory: Segment | None = None
    slug: Segment | None = None
    document_id: UUID | None = None
    expected_version: Version | None = None
    purge: bool = Field(False, description="Erase for good, history included")

    @model_validator(mode="after")
    def _names_one_document(self) -> Self:
        by_path = self.category or self.subcategory or self.slug
        if by_path if self.document_id else not (self.category and self.slug):
            raise ValueError("give either document_id, or category and slug")
        return self

    @property
    def states(self) -> tuple[State, ...]:
        if self.purge:
            return queries.ANY_STATE
        return ("live", "archived") if self.document_id else queries.LIVE


async def _named(tx: Tx, args: DeleteDocument) -> Document:
    if args.document_id:
        return await queries.by_id(tx, args.document_id, states=args.states)
    path = Path(args.category or "", args.subcategory, args.slug or "")
    tenant_id = args.tenant_id or tx.subject.home
    return await queries.by_path(tx, path, tenant_id=tenant_id, states=args.states)


@operation(
    access=OnDocument("member", _named, of_tenant=True), effect=Effect.DESTROY, toolset="everyday"
)
async def delete_document(tx: Tx, args: DeleteDocument) -> Status:
    """Delete a note, by path or by document_id. It can be restored unless purged."""
    if args.purge and not await tx.can("manager", tuples.tenant(tx.tenant_id)):
        raise Forbidden("purge needs the manager relation on the tenant. Delete without it.")
    document = await queries.locked(tx, states=args.states)
    writer.require_version(document, args.expected_version)
    if args.purge:
        await writer.purge(tx, document, requested=True)
    else:
        await writer.retire(tx, document, "deleted")
    action = "purge_document" if args.purge else "delete_document"
    await tx.audit(action, f"document:{document.id}", tenant_id=tx.tenant_id)
    return Status(status="deleted")
