"""Our own JSONL: a header, then sessions, documents and links.

A document is known by its path and creation time, never by an id, so two instances that hold the
same notes write the same lines.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from memhold.attributes import ATTRIBUTES
from memhold.errors import InvalidInput
from memhold.schemas import Maybe, Time
from memhold.storage.edges import LinkType
from memhold.text.sections import MAX_SECTIONS
from memhold.transfer.reading.fields import Fields, Format, each
from memhold.transfer.reading.paths import is_path
from memhold.transfer.reading.rows import Rows
from memhold.transfer.reading.sources import OWN_FOLDER
from memhold.transfer.records import (
    MAX_LINK_LABEL,
    UNSET_ATTRIBUTES,
    End,
    Item,
    Link,
    Note,
    Problem,
    failed,
    skipped,
    warning,
)

VERSION = 1
# In a zip of markdown, these lines stand beside the files and name them in place of the text.
MANIFEST = f"{OWN_FOLDER}/manifest.jsonl"

# What is in a line's `attributes`. `occurred_at` has a field of its own.
_ATTRIBUTES = [name for name in (*ATTRIBUTES, "derived_by") if name != "occurred_at"]
# What `document_line` takes, from document `d`.
DOCUMENT_COLUMNS = f"""d.path, d.content AS markdown, d.title, d.doc_type, d.occurred_at,
    d.message, d.created_at, d.updated_at, d.state = 'archived' AS archived,
    {", ".join(f"d.{name}" for name in _ATTRIBUTES)},
    (SELECT array_agg(coalesce(s.verified_at, s.created_at) ORDER BY s.ordinal) FROM sections s
     WHERE (s.tenant_id, s.document_id) = (d.tenant_id, d.id)) AS section_times"""


def _checked_path(path: str) -> str:
    if not is_path(path):
        raise ValueError("it must be category/slug or category/subcategory/slug")
    return path


DocumentPath = Annotated[str, AfterValidator(_checked_path)]


class Line(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")

    def dump(self) -> str:
        text = self.model_dump_json(exclude_none=True)
        # Some readers end a line at these characters too.
        for separator in "\x85\u2028\u2029":
            text = text.replace(separator, f"\\u{ord(separator):04x}")
        return text + "\n"


class Header(Line):
    type: Literal["header"] = "header"
    format: Literal["memhold"] = "memhold"
    version: int = VERSION
    # Lets a reader notice that the file was cut short.
    documents: int | None = None


class SessionLine(Line):
    type: Literal["session"] = "session"
    session_id: str
    started_at: Time | None = None
    ended_at: Time | None = None


class Reference(BaseModel):
    path: DocumentPath
    created_at: Time | None = None


class DocumentLine(Line):
    type: Literal["document"] = "document"
    path: DocumentPath
    markdown: str | None = None
    file: str | None = None
    title: str | None = None
    doc_type: str | None = None
    attributes: dict[str, Any] = {}
    occurred_at: Time | None = None
    created_at: Time | None = None
    updated_at: Time | None = None
    archived: bool = False
    # Of a conversation's message: its JSON as it was sent.
    message: str | None = None
    section_times: Maybe[list[Time]] = Field(None, max_length=MAX_SECTIONS)
    # For a derived document, those whose words it repeats.
    sources: list[Reference] | None = None


class LinkLine(Line):
    type: Literal["link"] = "link"
    source: Reference
    target: Reference
    edge_type: LinkType = "relates_to"
    strength: float = Field(1, ge=0, le=1)
    label: str | None = Field(None, max_length=MAX_LINK_LABEL)
    automatic: bool = False


_SAME_IN_NOTE = (set(Note.__annotations__) & set(DocumentLine.model_fields)) - {"attributes"}
_AnyLine = Header | SessionLine | DocumentLine | LinkLine
_parse = TypeAdapter[_AnyLine](Annotated[_AnyLine, Field(discriminator="type")]).validate_python


def document_line(
    source_paths: Sequence[str] | None = None,
    source_times: Sequence[datetime] | None = None,
    **columns: Any,
) -> DocumentLine:
    origins = zip(source_paths or (), source_times or (), strict=True)
    stored = {name: columns.pop(name) for name in _ATTRIBUTES}
    attributes = {n: value for n, value in stored.items() if value != UNSET_ATTRIBUTES.get(n)}
    references = [Reference(path=path, created_at=at) for path, at in origins]
    return DocumentLine(**columns, attributes=attributes, sources=references or None)


def link_line(
    source_path: str, source_time: datetime, target_path: str, target_time: datetime, **columns: Any
) -> LinkLine:
    source = Reference(path=source_path, created_at=source_time)
    target = Reference(path=target_path, created_at=target_time)
    return LinkLine(source=source, target=target, **columns)


def read(rows: Rows, load: Callable[[str], str] | None = None) -> Iterator[Item]:
    """`load` gives the text of a file that a manifest names."""
    expected: list[int] = []
    seen = 0
    for item in each(rows, partial(_record, expected, load)):
        seen += isinstance(item, Note) or (isinstance(item, Problem) and item.outcome == "failed")
        yield item
    if seen < sum(expected):
        yield warning(
            rows.name,
            f"its header counts {sum(expected):,} documents but it holds {seen:,}; "
            "if it was cut short, export again",
        )


def _record(expected: list[int], load: Callable[[str], str] | None, fields: Fields) -> Item | None:
    try:
        line = _parse(fields.rest)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"][1:])) or "type"
        return failed(fields.location, f"`{field}`: {first['msg']}")
    if line.model_extra:
        fields.warn(f"unknown fields were ignored: {', '.join(line.model_extra):.200}")
    match line:
        case Header():
            expected.append(line.documents or 0)
            newer = f"it is version {line.version}; upgrade memhold to import all that it holds"
            return warning(fields.location, newer) if line.version > VERSION else None
        case SessionLine():
            return skipped(fields.location, "a session is kept as the session_id of its notes")
        case DocumentLine():
            return note_of(line, fields.location, load)
        case LinkLine():
            return Link(
                location=fields.location,
                source=_end(line.source),
                target=_end(line.target),
                **line.model_dump(include={"edge_type", "strength", "label", "automatic"}),
            )


def note_of(line: DocumentLine, location: str, load: Callable[[str], str] | None = None) -> Note:
    if line.markdown is not None:
        content = line.markdown
    elif line.file and load:
        location, content = line.file, load(line.file)
    else:
        raise InvalidInput("`markdown` is missing")
    itself = _end(Reference(path=line.path, created_at=line.created_at))
    return Note(
        location=location,
        content=content,
        **line.model_dump(include=_SAME_IN_NOTE),
        attributes=UNSET_ATTRIBUTES | line.attributes,
        links=tuple(
            Link(location=location, source=itself, target=_end(source), edge_type="derivation")
            for source in line.sources or ()
        ),
        names=(_name(line.path, line.created_at), _name(line.path, None)),
    )


def _end(reference: Reference) -> End:
    path, created_at = reference.path, reference.created_at
    return End(shown=path, names=(_name(path, created_at),), path=path, created_at=created_at)


def _name(path: str, created_at: datetime | None) -> str:
    return f"memhold:{path} {created_at.isoformat() if created_at else ''}"


def _recognises(record: dict[str, Any]) -> bool:
    kind = record.get("type")
    if kind == "header":
        return record.get("format") == "memhold"
    return (kind == "document" and "path" in record) or (kind == "link" and "edge_type" in record)


FORMAT = Format("memhold", _recognises, read)
