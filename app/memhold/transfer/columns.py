"""Between a row of `documents` and the forms in which a document travels."""

from typing import Any

from memhold.attributes import GivenAttributes
from memhold.db.sql import Row
from memhold.schemas import Name, Time
from memhold.settings.live import DocType
from memhold.transfer.formats.native import UNSET, DocumentLine
from memhold.transfer.records import Note

DOCUMENT_LINE = f"""d.path, d.content, d.title, d.doc_type, d.occurred_at, d.created_at,
    d.updated_at, d.state, {", ".join(f"d.{name}" for name in UNSET)}"""


class _Carried(GivenAttributes):
    """What a note from elsewhere may set, beyond what a writer here may."""

    doc_type: DocType | None = None
    created_at: Time | None = None
    updated_at: Time | None = None
    expires_at: Time | None = None
    derived_by: Name | None = None


def columns_of(note: Note) -> dict[str, Any]:
    """The columns that the note speaks of, checked. An attribute given as None is cleared."""
    given = note.attributes | {
        "title": note.title,
        "doc_type": note.doc_type,
        "occurred_at": note.occurred_at,
        "created_at": note.created_at,
        "updated_at": note.updated_at,
    }
    carried = _Carried.parse(given)
    cleared = {name: UNSET[name] for name in UNSET if note.attributes.get(name, ...) is None}
    return cleared | carried.model_dump(exclude_none=True, exclude={"ttl_days"}) | carried.columns()


def line_of(row: Row) -> DocumentLine:
    """For a row with the columns of DOCUMENT_LINE."""
    return DocumentLine(
        path=row["path"],
        markdown=row["content"],
        title=row["title"],
        doc_type=row["doc_type"],
        attributes={name: row[name] for name, unset in UNSET.items() if row[name] != unset},
        occurred_at=row["occurred_at"],
        created_at=row["created_at"],
        updated_at=row["updated_at"],
        archived=row["state"] == "archived",
    )
