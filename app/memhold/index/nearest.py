"""Reads the vectors: the sections of a corpus that are closest in meaning."""

from functools import partial
from math import inf
from typing import NamedTuple, Protocol
from uuid import UUID

import numpy as np

from memhold.db.sql import Connection, Params, opaque_param
from memhold.embeddings.base import Vectors
from memhold.index import graphs, packed
from memhold.index.corpus import Corpus
from memhold.index.packed import Reals, Rows
from memhold.index.spaces import Space

# Filters, or a section of many pieces, may leave a shortlist with fewer sections than were asked
# for. With fewer than this, every vector is compared instead.
_ENOUGH = 50
GLANCE = 64


class Pieces(Rows):
    cosine: Reals


class Nearby(NamedTuple):
    """A section, with the cosine of its closest piece. That is not yet calibrated."""

    section_id: UUID
    document_id: UUID
    cosine: float


class Scan(Protocol):
    async def __call__(self, *, limit: int, each_once: bool) -> Pieces:
        """The closest pieces of all, or with `each_once` only the closest of each section."""


async def by_meaning(
    conn: Connection, corpus: Corpus, space: Space, vector: Vectors, *, limit: int
) -> list[Nearby]:
    """The closest sections, best first, each once. Exact, except in tenants that have a graph."""
    pieces = await closest(conn, corpus, space, vector, limit)
    ids = packed.to_uuids(pieces.section_id), packed.to_uuids(pieces.document_id)
    return list(map(Nearby, *ids, pieces.cosine.tolist()))


async def closest(
    conn: Connection,
    corpus: Corpus,
    space: Space,
    vector: Vectors,
    limit: int,
    *,
    among: int | None = None,
) -> Pieces:
    """`by_meaning`, as arrays. `among` is how many sections the caller can read, if known."""
    walked, unsearched = Pieces(), set(corpus.tenants)
    usual = graphs.breadth_for(among) if among else 2 * graphs.LEAST_BREADTH
    # A filter, or sections of many pieces, may leave too few of a walk's results.
    breadths = [usual, graphs.MOST_BREADTH] if (among or inf) >= graphs.WORTH_A_GRAPH else []
    for breadth in (each for each in breadths if each > limit):
        readable = corpus.of_tenants(unsearched).readable
        if not (with_graph := await graphs.open_for(conn, space, readable, breadth)):
            break
        for tenant_id in with_graph:
            found = await _walk(conn, corpus.within(tenant_id), space, vector, breadth)
            if len(np.unique(found.sections)) >= min(limit, _ENOUGH):
                walked += found
                unsearched.remove(tenant_id)
        if unsearched.isdisjoint(with_graph):
            break
    if unsearched or corpus.readable.shared:
        scan = partial(_scan, conn, corpus.of_tenants(unsearched), space, vector)
        walked += await by_scan(scan, limit)
    return _distinct(walked, limit)


async def by_scan(scan: Scan, limit: int) -> Pieces:
    """`closest`, without the graphs.

    Long sections may leave fewer than `limit`. Closeness is scaled to the last one, so every reader
    must stop at the same place.
    """
    pieces = await scan(limit=2 * limit, each_once=False)
    sections = _distinct(pieces, limit)
    if len(pieces) >= 2 * limit and len(sections) < min(limit, _ENOUGH):
        return _distinct(await scan(limit=limit, each_once=True), limit)
    return sections


async def vectors_of(
    conn: Connection, space: Space, tenant_id: UUID, document_id: UUID, *, limit: int
) -> list[Vectors]:
    """Of a document's first pieces. The caller has checked access."""
    rows = await conn.fetch(
        f"""SELECT v.embedding FROM {space.table} v
            JOIN sections s ON (s.tenant_id, s.id) = (v.tenant_id, v.section_id)
            WHERE (v.tenant_id, v.document_id) = ($1, $2) ORDER BY v.piece, s.ordinal LIMIT $3""",
        tenant_id,
        document_id,
        limit,
    )
    return [vector.to_numpy().astype("float32") for (vector,) in rows]


def shortlist(bind: Params, corpus: Corpus, space: Space, probe: str, *, walks: bool) -> str:
    """A FROM item: the `GLANCE` pieces closest to the SQL vector `probe`, in the one tenant.

    For a caller that cannot spare `closest` its statements. It `walks` only a tenant that has a
    graph, with `hnsw.ef_search` set to `GLANCE`. The caller checks the pieces' documents.
    """
    (tenant_id,) = corpus.tenants
    if walks:
        pieces = f"{space.table} WHERE tenant_id = '{tenant_id}'"
    elif corpus.is_filtered:
        # By document, so that the cost is that of the corpus, and not of its tenant.
        pieces = f"""documents d, LATERAL (
            SELECT * FROM {space.table} WHERE (tenant_id, document_id) = (d.tenant_id, d.id)
            OFFSET 0) v WHERE {corpus.documents(bind)}"""
    else:
        tenant = opaque_param(bind, tenant_id, "uuid")
        pieces = f"{space.table} WHERE tenant_id BETWEEN {tenant} AND {tenant}"
    return f"""(SELECT section_id, document_id, piece, embedding <#> {probe} AS distance
                FROM {pieces} ORDER BY distance LIMIT {GLANCE})"""


async def _walk(
    conn: Connection, corpus: Corpus, space: Space, vector: Vectors, breadth: int
) -> Pieces:
    bind, (tenant_id,) = Params(), corpus.tenants
    # The tenant is spelled out, or a cached plan could not tell that its partial index applies.
    walked = await conn.fetchval(
        f"""SELECT {Pieces.aggregate} FROM (
                SELECT section_id, document_id, -distance AS cosine FROM (
                    SELECT *, embedding <#> {bind(vector, "halfvec")} AS distance FROM {space.table}
                    WHERE tenant_id = '{tenant_id}' ORDER BY distance LIMIT {breadth}) v
                WHERE {corpus.admits_few(bind, "v")}) admitted""",
        *bind,
    )
    return Pieces(walked)


async def _scan(
    conn: Connection, corpus: Corpus, space: Space, vector: Vectors, *, limit: int, each_once: bool
) -> Pieces:
    bind = Params()
    cosine = f"-(embedding <#> {bind(vector, 'halfvec')}) AS cosine"
    select = f"SELECT section_id, document_id, {cosine} FROM {space.table} v"
    if corpus.is_filtered:
        tenants = bind(corpus.tenants, "uuid[]")
        own = f"{select} WHERE tenant_id = ANY ({tenants}) AND {corpus.admits(bind, 'v')}"
    else:
        # BETWEEN, since the planner expects few rows of a range. With `=` it would expect the
        # average tenant's, and read the whole table for a small one.
        own = f"""SELECT v.* FROM unnest({corpus.tenant_array(bind)}) tenant, LATERAL (
                      {select} WHERE tenant_id BETWEEN tenant AND tenant
                      AND {corpus.admits(bind, "v")} OFFSET 0) v"""
    pieces = f"({own} UNION ALL {select} WHERE {corpus.in_shared(bind, 'v')}) pieces"
    if each_once:
        pieces = f"(SELECT DISTINCT ON (section_id) * FROM {pieces} ORDER BY 1, 3 DESC) closest"
    return await Pieces.fetch(
        conn,
        f"""SELECT {Pieces.aggregate} FROM (
                SELECT * FROM {pieces} ORDER BY cosine DESC, section_id
                LIMIT {opaque_param(bind, limit, "integer")}) best""",
        *bind,
    )


def _distinct(pieces: Pieces, limit: int) -> Pieces:
    """The closest piece of each of the `limit` closest sections, closest first."""
    order = (-pieces.cosine).argsort(kind="stable")
    _, first = np.unique(pieces.sections[order], return_index=True)
    return pieces.take(order[np.sort(first)[:limit]])
