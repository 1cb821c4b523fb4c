"""Keeps the postings, and the totals that BM25 needs, in step with a document's sections."""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple
from uuid import UUID

from memhold.db.sql import Connection
from memhold.text import terms


class Terms(NamedTuple):
    """A section's terms. The first `in_heading` of them are its heading's."""

    counts: Counter[str]
    in_heading: int


class Place(NamedTuple):
    """Where a document is indexed."""

    tenant_id: UUID
    document_id: UUID
    category: str


def analyse(heading: str | None, content: str) -> Terms:
    """Takes CPU time, so it is done before the transaction."""
    counts = Counter(terms.terms(heading or ""))
    in_heading = len(counts)
    counts.update(terms.terms(content))
    return Terms(counts, in_heading)


async def update(
    conn: Connection,
    place: Place,
    *,
    title: str,
    added: Mapping[UUID, Terms],
    removed: Collection[UUID],
    documents: int,
) -> None:
    """`documents` is 1 when the document enters the index, -1 when it leaves, and else 0."""
    sections, length = await _remove(conn, place, removed) if removed else (0, 0)
    document = place.tenant_id, place.document_id
    title_terms = Counter(terms.terms(title))
    entries = {section_id: each.counts + title_terms for section_id, each in added.items()}
    await conn.executemany(
        f"""WITH listed AS (
               INSERT INTO section_terms VALUES ($1, $2, $3, $4, $5, $6, $7, {terms.VERSION}))
           INSERT INTO postings
               (tenant_id, document_id, section_id, length, term, count, heading_terms)
           SELECT $1, $2, $3, $4, term, count, CASE WHEN at <= $7::smallint THEN $7 ELSE 0 END
           FROM unnest($5::text[], $6::integer[]) WITH ORDINALITY t (term, count, at)""",
        [
            (*document, key, c.total(), list(c), list(c.values()), added[key].in_heading)
            for key, c in entries.items()
        ],
    )
    # Each write also folds in the deltas that no other writer holds, so few rows remain.
    await conn.execute(
        """WITH folded AS (
               DELETE FROM term_totals WHERE (tenant_id, category) = ($1, $2) AND id = ANY (ARRAY(
                   SELECT id FROM term_totals WHERE (tenant_id, category) = ($1, $2)
                   FOR UPDATE SKIP LOCKED))
               RETURNING *)
           INSERT INTO term_totals (tenant_id, category, documents, sections, length)
           SELECT $1, $2, coalesce(sum(documents), 0) + $3, coalesce(sum(sections), 0) + $4,
                  coalesce(sum(length), 0) + $5
           FROM folded""",
        place.tenant_id,
        place.category,
        documents,
        len(entries) - sections,
        sum(counts.total() for counts in entries.values()) - length,
    )


async def outdated(conn: Connection) -> list[tuple[UUID, UUID]]:
    """The tenant and id of each document whose terms come from an earlier tokeniser."""
    text = "SELECT DISTINCT tenant_id, document_id FROM section_terms WHERE tokeniser < $1"
    return list(map(tuple, await conn.fetch(text, terms.VERSION)))


async def renew(conn: Connection, tenant_id: UUID, document_id: UUID) -> None:
    """Indexes a document's text again, if it is still live."""
    document = await conn.fetchrow(
        """SELECT category, title FROM documents
           WHERE (tenant_id, id) = ($1, $2) AND state = 'live' FOR NO KEY UPDATE""",
        tenant_id,
        document_id,
    )
    if document is None:
        return
    rows = await conn.fetch(
        "SELECT id, heading, content FROM sections WHERE (tenant_id, document_id) = ($1, $2)",
        tenant_id,
        document_id,
    )
    fresh = await asyncio.to_thread(lambda: {key: analyse(*text) for key, *text in rows})
    category, title = document
    place = Place(tenant_id, document_id, category)
    await update(conn, place, title=title, added=fresh, removed=fresh, documents=0)


async def drop_tenant(conn: Connection, tenant_id: UUID) -> None:
    """The rest of the index goes with the tenant's row."""
    await conn.execute("DELETE FROM postings WHERE tenant_id = $1", tenant_id)


async def _remove(conn: Connection, place: Place, section_ids: Collection[UUID]) -> tuple[int, int]:
    rows = await conn.fetch(
        """DELETE FROM section_terms
           WHERE (tenant_id, document_id) = ($1, $2) AND section_id = ANY ($3)
           RETURNING section_id, terms, length""",
        place.tenant_id,
        place.document_id,
        list(section_ids),
    )
    await conn.executemany(
        "DELETE FROM postings WHERE tenant_id = $1 AND term = ANY ($2) AND section_id = $3",
        [(place.tenant_id, held, section_id) for section_id, held, _ in rows],
    )
    return len(rows), sum(length for *_, length in rows)
