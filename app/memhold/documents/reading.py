"""Reading one note. A read by an agent counts as a use; a look from the console does not."""

from typing import Literal

from pydantic import Field

from memhold.authz import tuples
from memhold.core import AnyReader, Effect, Tx, operation
from memhold.curation import secret_scan
from memhold.derived import annotations
from memhold.derived.annotations import Annotation
from memhold.schemas import Maybe, Offset
from memhold.storage import queries, sources, staleness
from memhold.storage.document import Document, DocumentInfo, State
from memhold.storage.references import ByPathOrParts, DocumentArguments
from memhold.storage.results import DocumentView, SectionView, show
from memhold.storage.sources import FileSource
from memhold.usage import counts


class Viewing(staleness.ForceRead):
    format: Literal["sections", "markdown"] = Field(
        "sections", description="markdown gives the exact, whole text"
    )


class HowToRead(Viewing):
    offset: Offset = Field(0, description="To go on after a cut reply")

    @property
    def reads_use(self) -> bool:
        return False


class GetDocument(HowToRead, ByPathOrParts):
    pass


class GetDocumentById(HowToRead, DocumentArguments):
    pass


class InspectDocument(Viewing, DocumentArguments):
    pass


class AnnotatedDocument(DocumentView):
    annotation: Maybe[Annotation] = None
    source: Maybe[FileSource] = None


class Inspected(AnnotatedDocument):
    state: State
    editable: bool
    # The kinds of secret that it seems to hold.
    secrets: list[str]


@operation(access=AnyReader(), effect=Effect.READ, toolset="everyday")
async def get_document(tx: Tx, args: GetDocument) -> AnnotatedDocument:
    """Read a whole note by its path, as sections with their ids, or as markdown."""
    return await _read(tx, await queries.by_reference(tx, args.reference), args)


@operation(access=AnyReader(), effect=Effect.READ, toolset="everyday")
async def get_document_by_id(tx: Tx, args: GetDocumentById) -> AnnotatedDocument:
    """Read a whole note by the document_id of a search hit."""
    return await _read(tx, await queries.by_reference(tx, args.reference), args)


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def inspect_document(tx: Tx, args: InspectDocument) -> Inspected:
    """A note, and whether the caller may edit it. Members see archived and deleted ones too."""
    document = await queries.by_reference(tx, args.reference, states=queries.ANY_STATE)
    view = await _annotated(tx, document, args)
    editable = (
        document.state == "live"
        and not tx.subject.read_only
        and await tx.can("editor", tuples.document(document.id))
    )
    kinds = await secret_scan.kinds_in(tx, document)
    return Inspected.of(view, state=document.state, editable=editable, secrets=kinds)


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def find_document(tx: Tx, args: ByPathOrParts) -> DocumentInfo:
    """The note at a path, without its text."""
    return await queries.by_reference(tx, args.reference)


async def _read(tx: Tx, document: Document, args: HowToRead) -> AnnotatedDocument:
    view = await _annotated(tx, document, args)
    if not args.offset:
        counts.record(tx, [document.key])
    view.sections = view.sections and _skip(view.sections, args.offset)
    return view


async def _annotated(tx: Tx, document: Document, args: Viewing) -> AnnotatedDocument:
    await staleness.audit_forced(tx, args, [document.key])
    view = await show(tx, document, markdown=args.format == "markdown", force=args.force_read)
    annotation, source = await annotations.of(tx, document), await sources.of(tx, document)
    return AnnotatedDocument.of(view, annotation=annotation, source=source)


def _skip(sections: list[SectionView], characters: int) -> list[SectionView]:
    for number, section in enumerate(sections):
        if characters < length(section):
            if characters and section.content:
                section.content, section.truncated = section.content[characters:], True
            return sections[number:]
        characters -= length(section)
    return []


def length(section: SectionView) -> int:
    """What it adds to `offset`."""
    return len(section.content or "") or 1
