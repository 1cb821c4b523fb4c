"""A model's short description of a note, kept beside it. A change of the note discards it."""

from collections.abc import Sequence
from uuid import UUID

from pydantic import Field

from memhold.core.schemas import Maybe, Result
from memhold.core.tx import Tx
from memhold.db.sql import Params, Row
from memhold.storage import previews, queries, staleness
from memhold.storage.results import IfSet


class Annotation(Result):
    derived_by: str
    summary: Maybe[str] = None
    context: Maybe[str] = None
    keywords: IfSet[list[str]] = Field(default_factory=list)
    tags: IfSet[list[str]] = Field(default_factory=list)
    section_ids: IfSet[list[UUID]] = Field(default_factory=list)


async def put(
    tx: Tx,
    document: Row,
    *,
    model: str,
    summary: str | None,
    context: str | None,
    keywords: Sequence[str] = (),
    tags: Sequence[str] = (),
    section_ids: Sequence[UUID] = (),
) -> None:
    """The caller holds the document's lock."""
    await tx.conn.execute(
        """INSERT INTO annotations VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
           ON CONFLICT (tenant_id, document_id) DO UPDATE SET derived_by = $3, summary = $4,
               context = $5, keywords = $6, tags = $7, section_ids = $8""",
        document["tenant_id"],
        document["id"],
        model,
        summary,
        context,
        keywords,
        tags,
        section_ids,
    )


async def of(tx: Tx, document: Row) -> Annotation | None:
    """Of a document that the caller can read. It is withheld with any part of the note."""
    bind = Params()
    row = await tx.conn.fetchrow(
        f"""SELECT a.* FROM {queries.DOCUMENTS}
            JOIN annotations a ON (a.tenant_id, a.document_id) = (d.tenant_id, d.id)
            WHERE (d.tenant_id, d.id) = ({bind(document["tenant_id"])}, {bind(document["id"])})
              AND {previews.QUOTABLE} AND NOT {staleness.any_withheld(bind, tx.live)}""",
        *bind,
    )
    return Annotation(**row) if row else None
