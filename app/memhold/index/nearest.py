"""Reads the vectors: the sections of a corpus that are closest in meaning."""

from dataclasses import replace
from typing import NamedTuple
from uuid import UUID

from memhold.db.sql import Connection, Params, opaque_param
from memhold.embeddings.base import Vectors
from memhold.index import graphs, packed
from memhold.index.corpus import Corpus
from memhold.index.packed import Rows
from memhold.index.spaces import Space

# Filters, or a section of many pieces, may leave a shortlist with fewer sections than were asked
# for. With fewer than this, every vector is compared instead.
_ENOUGH = 50

PIECE = packed.Layout(
    section_id="uuid", document_id="uuid", cosine="float4", start_at="int4", end_at="int4"
)


class Nearby(NamedTuple):
    """A section's closest piece. The cosine is the model's own, not yet calibrated."""

    section_id: UUID
    document_id: UUID
    cosine: float
    start: int
    end: int


async def by_meaning(
    conn: Connection, corpus: Corpus, space: Space, vector: Vectors, *, limit: int
) -> list[Nearby]:
    """The closest sections, best first, each once. Exact, except in tenants that have a graph."""
    pieces = await closest(conn, corpus, space, vector, limit=limit)
    ids = (packed.to_uuids(pieces[name]) for name in ("section_id", "document_id"))
    numbers = (pieces[name].tolist() for name in ("cosine", "start_at", "end_at"))
    return list(map(Nearby, *ids, *numbers))


async def closest(
    conn: Connection,
    corpus: Corpus,
    space: Space,
    vector: Vectors,
    *,
    limit: int,
    exact: bool = False,
) -> Rows:
    """`by_meaning`, as `PIECE` rows. `exact` saves asking for graphs."""
    if exact:
        return await _compare_all(conn, corpus, space, vector, limit=limit)
    walks = []
    unsearched = dict(corpus.readable.tenants)
    for tenant_id in await graphs.open_for(conn, space, corpus.readable, limit=limit):
        found = await _walk(conn, corpus.within(tenant_id), space, vector)
        if len(_one_a_section(found)) >= min(limit, _ENOUGH):
            walks.append(found)
            del unsearched[tenant_id]

    rest = replace(corpus, readable=replace(corpus.readable, tenants=unsearched))
    found = await _compare_all(conn, rest, space, vector, limit=limit)
    return _one_a_section(packed.joined(found, *walks))[:limit]


async def vectors_of(
    conn: Connection, space: Space, tenant_id: UUID, document_id: UUID, *, limit: int
) -> list[tuple[UUID, Vectors]]:
    """A document's first pieces, each with its section's id. The caller has checked access."""
    rows = await conn.fetch(
        f"""SELECT v.section_id, v.embedding FROM {space.table} v
            JOIN sections s ON (s.tenant_id, s.id) = (v.tenant_id, v.section_id)
            WHERE (v.tenant_id, v.document_id) = ($1, $2) ORDER BY v.piece, s.ordinal LIMIT $3""",
        tenant_id,
        document_id,
        limit,
    )
    return [(row[0], row[1].to_numpy().astype("float32")) for row in rows]


async def _walk(conn: Connection, corpus: Corpus, space: Space, vector: Vectors) -> Rows:
    bind, (tenant_id,) = Params(), corpus.tenants
    # The tenant is spelled out, or a cached plan could not tell that its partial index applies.
    walked = await conn.fetchval(
        f"""SELECT {PIECE.aggregate} FROM (
                SELECT section_id, document_id, start_at, end_at, -distance AS cosine FROM (
                    SELECT *, embedding <#> {bind(vector, "halfvec")} AS distance FROM {space.table}
                    WHERE tenant_id = '{tenant_id}' ORDER BY distance LIMIT {graphs.BREADTH}) v
                WHERE {corpus.admits(bind, "v")}) admitted""",
        *bind,
    )
    return PIECE.read(walked)


async def _compare_all(
    conn: Connection, corpus: Corpus, space: Space, vector: Vectors, *, limit: int
) -> Rows:
    pieces = await _scan(conn, corpus, space, vector, limit=2 * limit, distinct=False)
    sections = _one_a_section(pieces)
    if len(pieces) == 2 * limit and len(sections) < min(limit, _ENOUGH):
        return _one_a_section(await _scan(conn, corpus, space, vector, limit=limit, distinct=True))
    return sections[:limit]


async def _scan(
    conn: Connection, corpus: Corpus, space: Space, vector: Vectors, *, limit: int, distinct: bool
) -> Rows:
    bind = Params()
    cosine = f"-(embedding <#> {bind(vector, 'halfvec')}) AS cosine"
    select = f"SELECT section_id, document_id, {cosine}, start_at, end_at FROM {space.table} v"
    if corpus.is_filtered:
        own = f"{select} WHERE {corpus.in_tenants(bind, 'v')}"
    else:
        # The planner takes a range to be narrow. Given an equality, it would expect the average
        # tenant, and read the whole table for a small one.
        own = f"""SELECT v.* FROM unnest({corpus.tenant_array(bind)}) tenant, LATERAL (
                      {select} WHERE tenant_id BETWEEN tenant AND tenant
                      AND {corpus.admits(bind, "v")} OFFSET 0) v"""
    pieces = f"({own} UNION ALL {select} WHERE {corpus.in_shared(bind, 'v')}) pieces"
    if distinct:
        pieces = f"(SELECT DISTINCT ON (section_id) * FROM {pieces} ORDER BY 1, 3 DESC) closest"
    scanned = await conn.fetchval(
        f"""SELECT {PIECE.aggregate} FROM (
                SELECT * FROM {pieces} ORDER BY cosine DESC, section_id
                LIMIT {opaque_param(bind, limit, "integer")}) best""",
        *bind,
    )
    return PIECE.read(scanned)


def _one_a_section(pieces: Rows) -> Rows:
    """The closest piece of each section, closest first."""
    order = (-pieces["cosine"]).argsort(kind="stable")
    first: dict[int, int] = {}
    for key, at in zip(
        packed.keys(pieces["section_id"])[order].tolist(), order.tolist(), strict=True
    ):
        first.setdefault(key, at)
    return pieces.take(list(first.values()))
