"""What the ranking needs to know of its candidates, besides their terms."""

from typing import NamedTuple

import numpy as np

from memhold.db.sql import ByShard, Connection, Params, by_key, opaque_param
from memhold.embeddings.base import Vectors
from memhold.index import packed
from memhold.index.corpus import Corpus
from memhold.index.packed import Ids, Integers, Reals, Rows
from memhold.index.spaces import Space

# Sections on either side that count as a section's context.
REACH = 2

# Of a document `d` and its section `s`.
DAY = "(d.occurred_at AT TIME ZONE 'UTC')::date - date '0001-01-01' + 1"
ASKS = "CASE WHEN octet_length(s.content) < 2000 THEN s.content LIKE '%?' ELSE false END"


class Placed(Rows):
    """Sections, with where they stand."""

    tenant_id: Ids
    ordinal: Integers
    # Of the section's document: its size, and the day of `occurred_at`.
    section_count: Integers
    day: Integers


class FinalistRows(Rows):
    at: Integers  # its index among those asked for
    asks: Integers  # 1 if it ends in a question mark
    # How many have vectors. 0 also if the query has none, and then the rest is 0 too.
    pieces: Integers
    # Of the closest one.
    cosine: Reals
    start_at: Integers
    end_at: Integers


class Finalists(NamedTuple):
    rows: FinalistRows
    # Of each one's closest piece.
    vectors: Vectors


async def around(conn: Connection, corpus: Corpus, sections: Ids, documents: Ids) -> Placed:
    """Those that still exist and their neighbours, each once.

    In the order that breaks ties: the newer document, then by path, then the earlier section.
    """
    bind = Params()
    ids = f"{packed.uuid_array(bind, sections)}, {packed.uuid_array(bind, documents)}"
    tenants = opaque_param(bind, corpus.all_tenants, "uuid[]")
    parts = await ByShard(conn).fetch(
        f"""SELECT {Placed.aggregate} FROM (
                SELECT DISTINCT ON (occurred_at, path, document_id, ordinal)
                       tenant_id, document_id, section_count, {DAY} AS day, around.*
                FROM unnest({ids}) candidate (centre, document_id), LATERAL (
                    SELECT tenant_id, section_count, occurred_at, path FROM documents
                    WHERE id = document_id AND tenant_id = ANY ({tenants}) AND state = 'live'
                    OFFSET 0
                ) d, LATERAL (
                    SELECT centre AS section_id, 0 AS ordinal WHERE section_count = 1
                    UNION ALL
                    SELECT near.* FROM {by_key("sections", "d.tenant_id", "centre")} s, LATERAL (
                        SELECT id, ordinal FROM sections
                        WHERE (tenant_id, document_id) = (d.tenant_id, candidate.document_id)
                          AND ordinal BETWEEN s.ordinal - {REACH} AND s.ordinal + {REACH}
                        OFFSET 0) near
                    WHERE section_count > 1
                ) around
                ORDER BY occurred_at DESC, path, document_id, ordinal) ordered""",
        *bind,
    )
    found = [Placed(part) for (part,) in parts if part]
    placed = Placed.joined(found)
    return await _in_order(conn, placed) if len(found) > 1 else placed


async def _in_order(conn: Connection, placed: Placed) -> Placed:
    """Merges the sections of several shards."""
    rows = await conn.fetch(
        """SELECT id FROM documents WHERE tenant_id = ANY ($1) AND id = ANY ($2)
           ORDER BY occurred_at DESC, path, id""",
        *(list(set(packed.to_uuids(ids))) for ids in (placed.tenant_id, placed.document_id)),
    )
    places = {document_id: place for place, (document_id,) in enumerate(rows)}
    order = np.argsort(
        [places.get(key, 0) for key in packed.to_uuids(placed.document_id)], kind="stable"
    )
    return placed.take(order)


async def finalists(
    conn: Connection, space: Space, chosen: Placed, vector: Vectors | None
) -> Finalists:
    """Those that still exist, in the same order."""
    bind = Params()
    ids = (packed.uuid_array(bind, each) for each in (chosen.tenant_id, chosen.section_id))
    keys = ", ".join(ids)
    piece = "SELECT 0 AS pieces, 0 AS cosine, 0 AS start_at, 0 AS end_at, ''::bytea AS embedding"
    if vector is not None:
        piece = f"""(SELECT count(*) OVER () AS pieces,
                            -(embedding <#> {bind(vector, "halfvec")}) AS cosine,
                            start_at, end_at, halfvec_send(embedding) AS embedding
                     FROM {space.table} WHERE (tenant_id, section_id) = (s.tenant_id, s.id))
                    UNION ALL {piece} ORDER BY pieces DESC, cosine DESC, start_at LIMIT 1"""
    parts = await ByShard(conn).fetch(
        f"""SELECT {FinalistRows.aggregate}, string_agg(embedding, '') FROM (
                SELECT s.id AS section_id, s.document_id, place - 1 AS at, {ASKS} AS asks, piece.*
                FROM unnest({keys}) WITH ORDINALITY c (tenant, section, place),
                     {by_key("sections", "tenant", "section")} s, LATERAL ({piece}) piece
                ORDER BY place) ordered""",
        *bind,
    )
    found, embeddings = (b"".join(filter(None, column)) for column in zip(*parts, strict=True))
    rows, dimension = FinalistRows(found), space.identity.dimension
    vectors = np.zeros((len(rows), dimension), np.float32)
    vectors[rows.pieces > 0] = packed.half_vectors(embeddings, dimension)
    order = rows.at.argsort()
    return Finalists(rows.take(order), vectors[order])
