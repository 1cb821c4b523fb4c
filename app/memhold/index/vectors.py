"""Makes and stores the vectors of sections, and lists the sections that still lack theirs."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from uuid import UUID

from memhold.db.sql import Connection, Row, by_key
from memhold.embeddings.base import Embedder, Piece, Vectors
from memhold.index import spaces
from memhold.index.keywords import Place
from memhold.index.spaces import Space

# Below this many characters, a hop to a thread costs more than the work.
THREAD_WORTHY = 8000


@dataclass(frozen=True)
class Embedded:
    """One section: its pieces, and a row of `vectors` for each."""

    pieces: Sequence[Piece]
    vectors: Vectors


def label(title: str | None, heading: str | None) -> str | None:
    """What a section is embedded under. A short one often has its subject only in the title."""
    return ": ".join(filter(None, [title, heading])) or None


async def embed(
    embedder: Embedder, sections: Sequence[tuple[str | None, str]], *, bulk: bool = False
) -> list[Embedded]:
    """Takes (`label`, content) pairs. Call it outside any transaction."""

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


async def next_pending(conn: Connection, space: Space, tenant_id: UUID, *, limit: int) -> list[Row]:
    """Sections, with `id`, `digest`, `title`, `heading` and `content`. Fewer if they are long."""
    return await conn.fetch(
        f"""SELECT * FROM (
               SELECT s.id, s.digest, nullif(d.title, d.slug) AS title, s.heading, s.content,
                      sum(octet_length(s.content)) OVER (ORDER BY s.id)
                          - octet_length(s.content) AS before
               FROM (SELECT * FROM pending_embeddings WHERE (tenant_id, space_id) = ($1, $2)
                     LIMIT $3) p,
                    {by_key("sections", "p.tenant_id", "p.section_id")} s,
                    {by_key("documents", "p.tenant_id", "p.document_id")} d
           ) lot WHERE before < 2000 * $3""",
        tenant_id,
        space.id,
        limit,
    )


async def complete(
    conn: Connection,
    space: Space,
    tenant_id: UUID,
    sections: Sequence[Row],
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
        [section["id"] for section in sections],
        [section["digest"] for section in sections],
    )
    made = {section["id"]: item for section, item in zip(sections, embedded, strict=True)}
    await _insert(conn, space, tenant_id, [(row[0], row[1], made[row[1]]) for row in claimed])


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
