"""Makes and stores the vectors of sections, and lists the sections that still lack theirs."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple
from uuid import UUID

from memhold.db.sql import Connection, by_key, fetch_all
from memhold.embeddings.base import Embedder, Vectors
from memhold.embeddings.pieces import Piece
from memhold.index import spaces
from memhold.index.keywords import Place
from memhold.index.spaces import Space

# Below this many characters, a hop to a thread costs more than the work.
THREAD_WORTHY = 8000
_LISTED_AT_ONCE = 2000

# A tenant's id and a section's.
Key = tuple[UUID, UUID]


class Embedded(NamedTuple):
    """One section: its pieces, and a row of `vectors` for each."""

    pieces: Sequence[Piece]
    vectors: Vectors


class Pending(NamedTuple):
    """A section that lacks its vectors."""

    id: UUID
    digest: bytes
    title: str | None
    heading: str | None
    content: str


def label(title: str | None, heading: str | None) -> str | None:
    """Goes before each embedded piece: a short section often has its subject only in the title."""
    return ": ".join(filter(None, [title, heading])) or None


async def embed(
    embedder: Embedder, sections: Sequence[tuple[str | None, str]], *, bulk: bool = False
) -> list[Embedded]:
    """Takes (`label`, content) pairs. A transaction may wait only for `Models.at_hand`."""

    def cut_all() -> list[list[Piece]]:
        return [embedder.cut(heading, content) for heading, content in sections]

    long = sum(len(content) for _, content in sections) > THREAD_WORTHY
    cuts = await asyncio.to_thread(cut_all) if long else cut_all()
    rows = await embedder.embed_passages([piece.text for cut in cuts for piece in cut], bulk=bulk)
    ends = accumulate(map(len, cuts))
    return [Embedded(cut, rows[end - len(cut) : end]) for cut, end in zip(cuts, ends, strict=True)]


async def remove(
    conn: Connection, in_use: Sequence[Space], tenant_id: UUID, section_ids: Collection[UUID]
) -> None:
    if section_ids:
        for table in ("pending_embeddings", *(space.table for space in in_use)):
            await conn.execute(
                f"DELETE FROM {table} WHERE tenant_id = $1 AND section_id = ANY ($2)",
                tenant_id,
                list(section_ids),
            )


async def add(
    conn: Connection,
    in_use: Sequence[Space],
    place: Place,
    space: Space | None,
    added: Mapping[UUID, Embedded | None],
) -> bool:
    """Stores the vectors made in `space`. Says whether the active space still lacks any."""
    pending = []
    for other in in_use:
        ready = {key: made for key, made in added.items() if made and other == space}
        await _insert(
            conn, other, place.tenant_id, [(place.document_id, *item) for item in ready.items()]
        )
        pending += [(other, section_id) for section_id in added if section_id not in ready]
    if pending:
        await conn.executemany(
            "INSERT INTO pending_embeddings VALUES ($1, $2, $3, $4)",
            [(place.tenant_id, other.id, key, place.document_id) for other, key in pending],
        )
    return any(other.state == "active" for other, _ in pending)


async def next_pending(
    conn: Connection, space: Space, tenant_id: UUID, *, limit: int
) -> list[Pending]:
    """Fewer than `limit` if they are long."""
    text = f"""SELECT id, digest, title, heading, content FROM (
                   SELECT s.id, s.digest, nullif(d.title, d.slug) AS title, s.heading, s.content,
                          sum(octet_length(s.content)) OVER (ORDER BY s.id)
                              - octet_length(s.content) AS before
                   FROM (SELECT * FROM pending_embeddings WHERE (tenant_id, space_id) = ($1, $2)
                         LIMIT $3) p,
                        {by_key("sections", "p.tenant_id", "p.section_id")} s,
                        {by_key("documents", "p.tenant_id", "p.document_id")} d
               ) batch WHERE before < 2000 * $3"""
    return await fetch_all(conn, Pending, text, tenant_id, space.id, limit)


async def count_pending(conn: Connection, space: Space) -> dict[UUID, int]:
    """By tenant. Needs the operator's scope."""
    text = "SELECT tenant_id, count(*) FROM pending_embeddings WHERE space_id = $1 GROUP BY 1"
    return dict(map(tuple, await conn.fetch(text, space.id)))


async def list_missing(conn: Connection, space: Space, *, after: Key) -> Key | None:
    """Marks as pending those of the next live sections that have no vector. Gives the last key."""
    last: Key | None = await conn.fetchval(
        f"""WITH batch AS (
                SELECT tenant_id, id, document_id FROM sections WHERE (tenant_id, id) > ($2, $3)
                ORDER BY tenant_id, id LIMIT {_LISTED_AT_ONCE}
            ), listed AS (
                INSERT INTO pending_embeddings (tenant_id, space_id, section_id, document_id)
                SELECT tenant_id, $1, id, document_id FROM batch s
                WHERE (SELECT state = 'live' FROM documents d
                       WHERE (d.tenant_id, d.id) = (s.tenant_id, s.document_id))
                  AND (SELECT true FROM {space.table} v
                       WHERE (v.tenant_id, v.section_id) = (s.tenant_id, s.id) LIMIT 1) IS NULL
                ON CONFLICT DO NOTHING)
            SELECT (tenant_id, id) FROM batch ORDER BY tenant_id DESC, id DESC LIMIT 1""",
        space.id,
        *after,
    )
    return last


async def forget_pending_outside(conn: Connection, space: Space) -> None:
    await conn.execute("DELETE FROM pending_embeddings WHERE space_id <> $1", space.id)


async def complete(
    conn: Connection,
    space: Space,
    tenant_id: UUID,
    sections: Sequence[Pending],
    embedded: Sequence[Embedded],
) -> None:
    """Stores vectors for those of `next_pending`'s sections that have not changed meanwhile."""
    if space not in await spaces.in_use(conn):
        return
    # A section that a writer holds is skipped and stays pending, so the two cannot deadlock.
    claimed = await conn.fetch(
        """DELETE FROM pending_embeddings
           WHERE (tenant_id, space_id) = ($1, $2) AND section_id = ANY (ARRAY(
               SELECT s.id FROM unnest($3::uuid[], $4::bytea[]) made (id, digest),
                   LATERAL (SELECT id, document_id, digest FROM sections
                            WHERE (tenant_id, id) = ($1, made.id) FOR SHARE SKIP LOCKED) s,
                   LATERAL (SELECT FROM documents
                            WHERE (tenant_id, id) = ($1, s.document_id) FOR SHARE SKIP LOCKED) d
               WHERE s.digest = made.digest))
           RETURNING document_id, section_id""",
        tenant_id,
        space.id,
        [section.id for section in sections],
        [section.digest for section in sections],
    )
    made = {section.id: item for section, item in zip(sections, embedded, strict=True)}
    await _insert(conn, space, tenant_id, [(owner, key, made[key]) for owner, key in claimed])


async def _insert(
    conn: Connection, space: Space, tenant_id: UUID, sections: Sequence[tuple[UUID, UUID, Embedded]]
) -> None:
    if sections:
        await conn.executemany(
            f"INSERT INTO {space.table} VALUES ($1, $2, $3, $4, $5, $6, $7)",
            (
                (tenant_id, section_id, document_id, number, piece.start, piece.end, vector)
                for document_id, section_id, made in sections
                for number, (piece, vector) in enumerate(
                    zip(made.pieces, made.vectors, strict=True)
                )
            ),
        )
