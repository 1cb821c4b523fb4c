"""Makes and stores the vectors of sections, and lists the sections that still lack theirs."""

from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import NamedTuple
from uuid import UUID

from memhold.db.set_aside import AFRESH, DUE, FAILED
from memhold.db.sql import Connection, by_key, fetch_all
from memhold.embeddings.base import Embedder, Vectors
from memhold.embeddings.pieces import Piece
from memhold.index import spaces
from memhold.index.keywords import Place
from memhold.index.spaces import Space
from memhold.sizes import by_size
from memhold.text.diff import Splice

_LISTED_AT_ONCE = 2000
# A longer section is embedded in steps, so that edits meanwhile cannot keep it from finishing.
STEP_CHARS = 50_000

# A tenant's id and a section's.
Key = tuple[UUID, UUID]


class Embedded(NamedTuple):
    """One section: its pieces, and a row of `vectors` for each."""

    pieces: Sequence[Piece]
    vectors: Vectors


class Made(NamedTuple):
    """A section that has been written, with its vectors in one space if it has any yet."""

    document_id: UUID
    section_id: UUID
    space: Space | None
    embedded: Embedded | None


class Pending(NamedTuple):
    """A section that lacks vectors, and the first stretch of it that does."""

    id: UUID
    digest: bytes
    title: str | None
    heading: str | None
    start: int
    text: str
    is_whole: bool


def label(title: str | None, heading: str | None) -> str | None:
    """Goes before each embedded piece: a short section often has its subject only in the title."""
    return ": ".join(filter(None, [title, heading])) or None


async def embed(
    embedder: Embedder, sections: Sequence[tuple[str | None, str]], *, bulk: bool = False
) -> list[Embedded]:
    """Takes (`label`, content) pairs. A transaction may wait only for `Models.at_hand`."""
    chars = sum(len(content) for _, content in sections)
    cuts = await by_size(chars, lambda: [embedder.cut(*section) for section in sections])
    return await _embed_cuts(embedder, cuts, bulk)


async def embed_pending(
    embedder: Embedder, sections: Sequence[Pending], *, bulk: bool
) -> list[Embedded]:
    chars = sum(len(section.text) for section in sections)
    cuts = await by_size(chars, lambda: [_cut(embedder, section) for section in sections])
    return await _embed_cuts(embedder, cuts, bulk)


def _cut(embedder: Embedder, section: Pending) -> list[Piece]:
    cut = embedder.cut if section.is_whole else embedder.cutter.cut_finely
    pieces = cut(label(section.title, section.heading), section.text)
    if len(section.text) == STEP_CHARS and not section.is_whole:
        pieces = pieces[:-2] or pieces  # the step may end in the middle of a sentence
    return [Piece(section.start + start, section.start + end, text) for start, end, text in pieces]


async def _embed_cuts(embedder: Embedder, cuts: list[list[Piece]], bulk: bool) -> list[Embedded]:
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


async def keep_unchanged(
    conn: Connection, in_use: Sequence[Space], place: Place, section_id: UUID, change: Splice
) -> None:
    """Drops the pieces that an edit of the section touches, and shifts those after it."""
    shift = len(change.new) - (change.end - change.start)
    for space in in_use:
        await conn.execute(
            f"""WITH touched AS (
                    DELETE FROM {space.table} WHERE (tenant_id, section_id) = ($1, $2)
                    AND end_at >= $3 AND start_at <= $4)
                UPDATE {space.table} SET start_at = start_at + $5, end_at = end_at + $5
                WHERE (tenant_id, section_id) = ($1, $2) AND start_at > $4 AND $5 <> 0""",
            *(place.tenant_id, section_id, change.start, change.end, shift),
        )


async def add(
    conn: Connection, in_use: Sequence[Space], tenant_id: UUID, added: Sequence[Made]
) -> list[UUID]:
    """Stores the vectors that were made. Returns the sections that the active space lacks."""
    pending = []
    for space in in_use:
        ready = []
        for document_id, section_id, made_in, embedded in added:
            if embedded and made_in == space:
                ready.append((document_id, section_id, 0, embedded))
            else:
                pending.append((space, section_id, document_id))
        await _insert(conn, space, tenant_id, ready)
    if pending:
        await conn.executemany(
            f"""INSERT INTO pending_embeddings VALUES ($1, $2, $3, $4)
                ON CONFLICT (tenant_id, section_id, space_id) DO UPDATE SET {AFRESH}""",
            [(tenant_id, space.id, *ids) for space, *ids in pending],
        )
    return [section_id for space, section_id, _ in pending if space.state == "active"]


async def next_pending(
    conn: Connection, space: Space, tenant_id: UUID, *, limit: int, only: Sequence[UUID] = ()
) -> list[Pending]:
    """Of any sections, or `only` of these. Fewer than `limit` if they are long."""
    if space not in await spaces.in_use(conn):
        return []
    named = "AND section_id = ANY ($4)" if only else ""
    text = f"""SELECT id, digest, title, heading, start, substr(content, start + 1, chars) AS text,
                      chars = length AS is_whole FROM (
                   SELECT s.id, s.digest, nullif(d.title, d.slug) AS title, s.heading, s.content,
                          length, start, chars, sum(chars) OVER (ORDER BY s.id) - chars AS before
                   FROM (SELECT * FROM pending_embeddings
                         WHERE (tenant_id, space_id) = ($1, $2) AND {DUE} {named} LIMIT $3) p,
                        {by_key("sections", "p.tenant_id", "p.section_id")} s,
                        {by_key("documents", "p.tenant_id", "p.document_id")} d,
                        length(s.content) length, LATERAL ({_first_gap(space)}) gap
               ) batch WHERE before < 2000 * $3"""
    return await fetch_all(conn, Pending, text, tenant_id, space.id, limit, *[only] * bool(only))


def _first_gap(space: Space) -> str:
    """Where the pieces of section `s` leave out some of its `length` characters."""
    return f"""SELECT start, least(stop - start, {STEP_CHARS}) AS chars FROM (
            SELECT lag(end_at, 1, 0) OVER (ORDER BY start_at) AS start, start_at AS stop
            FROM (SELECT start_at, end_at FROM {space.table}
                  WHERE (tenant_id, section_id) = (s.tenant_id, s.id)
                  UNION ALL SELECT length, NULL) pieces
        ) between_pieces ORDER BY start = stop, start LIMIT 1"""


async def count_pending(conn: Connection, space: Space) -> dict[UUID, int]:
    """By tenant, less those that were set aside. Needs the operator's scope."""
    text = """SELECT tenant_id, count(*) FROM pending_embeddings
              WHERE space_id = $1 AND retry_at IS NULL GROUP BY 1"""
    return dict(map(tuple, await conn.fetch(text, space.id)))


async def set_aside(conn: Connection, space: Space, tenant_id: UUID, section_id: UUID) -> None:
    await conn.execute(
        f"""UPDATE pending_embeddings SET {FAILED}
            WHERE (tenant_id, space_id, section_id) = ($1, $2, $3)""",
        *(tenant_id, space.id, section_id),
    )


async def tenants_to_retry(conn: Connection) -> list[UUID]:
    """Those with a section that is due. Needs the operator's scope.

    Not only those set aside: on Citus a job can start before its sections are there to be seen.
    """
    text = f"""SELECT DISTINCT tenant_id FROM pending_embeddings WHERE {DUE} AND (
        retry_at IS NOT NULL
        OR space_id = (SELECT id FROM embedding_spaces WHERE state = 'active'))"""
    return [tenant_id for (tenant_id,) in await conn.fetch(text)]


async def list_missing(conn: Connection, space: Space, *, after: Key) -> Key | None:
    """Marks as pending those of the next live sections that have no vector. Gives the last key."""
    last = await conn.fetchrow(
        f"""SELECT * FROM (SELECT tenant_id, id FROM sections WHERE (tenant_id, id) > ($1, $2)
                           ORDER BY tenant_id, id LIMIT {_LISTED_AT_ONCE}) batch
            ORDER BY tenant_id DESC, id DESC LIMIT 1""",
        *after,
    )
    if not last:
        return None
    await conn.execute(
        f"""INSERT INTO pending_embeddings (tenant_id, space_id, section_id, document_id)
            SELECT tenant_id, $1, id, document_id FROM sections s
            WHERE (tenant_id, id) > ($2, $3) AND (tenant_id, id) <= ($4, $5)
              AND (SELECT state = 'live' FROM documents d
                   WHERE (d.tenant_id, d.id) = (s.tenant_id, s.document_id))
              AND (SELECT true FROM {space.table} v
                   WHERE (v.tenant_id, v.section_id) = (s.tenant_id, s.id) LIMIT 1) IS NULL
            ON CONFLICT DO NOTHING""",
        *(space.id, *after, *last),
    )
    return last["tenant_id"], last["id"]


async def drop_space(conn: Connection, space: Space) -> None:
    """With the sections that wait for it, which on Citus no foreign key takes along."""
    await conn.execute("DELETE FROM pending_embeddings WHERE space_id = $1", space.id)
    await spaces.drop(conn, space)


async def forget_pending_outside(conn: Connection, space: Space) -> None:
    await conn.execute("DELETE FROM pending_embeddings WHERE space_id <> $1", space.id)


async def complete(
    conn: Connection,
    space: Space,
    tenant_id: UUID,
    sections: Sequence[Pending],
    embedded: Sequence[Embedded],
) -> int:
    """Stores vectors for those of `next_pending`'s stretches that have not changed meanwhile.

    Says how many sections now have all of theirs.
    """
    if space not in await spaces.in_use(conn):
        return 0
    # A section that a writer holds is skipped and stays pending, so the two cannot deadlock.
    claimed = await conn.fetch(
        """SELECT s.id, s.document_id, length(s.content)
           FROM unnest($3::uuid[], $4::bytea[], $5::text[], $6::integer[], $7::text[])
                made (id, digest, heading, start, text),
               LATERAL (SELECT id, document_id, digest, heading, content FROM sections
                        WHERE (tenant_id, id) = ($1, made.id) FOR SHARE SKIP LOCKED) s,
               LATERAL (SELECT FROM documents
                        WHERE (tenant_id, id) = ($1, s.document_id) FOR SHARE SKIP LOCKED) d,
               LATERAL (SELECT FROM pending_embeddings
                        WHERE (tenant_id, space_id, section_id) = ($1, $2, s.id)
                        FOR UPDATE SKIP LOCKED) p
           WHERE s.digest = made.digest OR s.heading IS NOT DISTINCT FROM made.heading
             AND substr(s.content, start + 1, length(made.text)) = made.text""",
        tenant_id,
        space.id,
        [section.id for section in sections],
        [section.digest for section in sections],
        [section.heading for section in sections],
        [section.start for section in sections],
        [None if section.is_whole else section.text for section in sections],
    )
    made = {section.id: item for section, item in zip(sections, embedded, strict=True)}
    ranges = [(made[key].pieces[0].start, made[key].pieces[-1].end) for key, *_ in claimed]
    # Only now that they are locked: another process may just have embedded the same stretch.
    held = await conn.fetch(
        f"""SELECT coalesce(bool_or(start_at < stop AND start < end_at), false),
                   coalesce(max(piece) + 1, 0), coalesce(sum(end_at - start_at), 0) + stop - start
            FROM unnest($2::uuid[], $3::integer[], $4::integer[]) WITH ORDINALITY
                 made (id, start, stop, place)
            LEFT JOIN LATERAL (SELECT piece, start_at, end_at FROM {space.table}
                               WHERE (tenant_id, section_id) = ($1, made.id) OFFSET 0) v ON true
            GROUP BY place, start, stop ORDER BY place""",
        tenant_id,
        [key for key, *_ in claimed],
        [start for start, _ in ranges],
        [end for _, end in ranges],
    )
    new, done = [], []
    for (key, document_id, length), (overlaps, number, covered) in zip(claimed, held, strict=True):
        if not overlaps:
            new.append((document_id, key, number, made[key]))
            done += [key] * (covered >= length)
    await _insert(conn, space, tenant_id, new)
    await conn.execute(
        """DELETE FROM pending_embeddings
           WHERE (tenant_id, space_id) = ($1, $2) AND section_id = ANY ($3)""",
        *(tenant_id, space.id, done),
    )
    return len(done)


async def _insert(
    conn: Connection,
    space: Space,
    tenant_id: UUID,
    sections: Sequence[tuple[UUID, UUID, int, Embedded]],
) -> None:
    """Takes a document's id, a section's, the number of its first new piece, and the pieces."""
    if sections:
        await conn.executemany(
            f"INSERT INTO {space.table} VALUES ($1, $2, $3, $4, $5, $6, $7)",
            (
                (tenant_id, section_id, document_id, number, piece.start, piece.end, vector)
                for document_id, section_id, first, made in sections
                for number, (piece, vector) in enumerate(
                    zip(made.pieces, made.vectors, strict=True), first
                )
            ),
        )
