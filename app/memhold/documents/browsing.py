"""Reading for people. A look at a note is not a recall, so it counts no use."""

from typing import Literal
from uuid import UUID

from memhold.authz import tuples
from memhold.core.operation import Effect, operation
from memhold.core.rules import AnyReader
from memhold.core.schemas import TenantArguments
from memhold.core.tx import Tx
from memhold.derived import annotations
from memhold.documents.reading import AnnotatedDocument
from memhold.storage import queries, staleness
from memhold.storage.paths import Category, Path, Segment
from memhold.storage.results import DocumentInfo, State
from memhold.storage.showing import show


class InspectDocument(staleness.ForceRead, TenantArguments):
    document_id: UUID
    format: Literal["sections", "markdown"] = "sections"


class FindDocument(TenantArguments):
    category: Category
    subcategory: Segment | None = None
    slug: Segment


class Inspected(AnnotatedDocument):
    state: State
    editable: bool


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def inspect_document(tx: Tx, args: InspectDocument) -> Inspected:
    """A note, and whether the caller may edit it. Members see archived and deleted ones too."""
    row = await queries.by_id(tx, args.document_id, states=queries.ANY_STATE)
    await staleness.audit_forced(tx, args, [(row["tenant_id"], row["id"])])
    document = await show(tx, row, markdown=args.format == "markdown", force=args.force_read)
    editable = (
        row["state"] == "live"
        and not tx.subject.read_only
        and await tx.can("editor", tuples.document(row["id"]))
    )
    annotation = await annotations.of(tx, row)
    return Inspected(**dict(document), state=row["state"], editable=editable, annotation=annotation)


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def find_document(tx: Tx, args: FindDocument) -> DocumentInfo:
    """The note at a path, without its text."""
    path = Path(args.category, args.subcategory, args.slug)
    return DocumentInfo(**await queries.by_path(tx, path))
