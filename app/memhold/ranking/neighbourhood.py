"""Finds the sections around the contenders, and what scoring needs to know of their documents."""

import numpy as np

from memhold.db.sql import Connection
from memhold.index import packed
from memhold.index.corpus import Corpus
from memhold.index.packed import Ids
from memhold.index.planning import by_key
from memhold.ranking.scoring import REACH, SECTION, Field

_AROUND = f"""
SELECT {SECTION.aggregate} FROM (
    SELECT tenant_id, document_id, centre, section_count,
           (occurred_at AT TIME ZONE 'UTC')::date - date '0001-01-01' + 1 AS day,
           dense_rank() OVER (ORDER BY occurred_at DESC, path, document_id) AS precedence
    FROM unnest((SELECT $1::uuid[]), (SELECT $2::uuid[])) contender (centre, document_id),
         LATERAL (SELECT * FROM documents WHERE id = document_id
                  AND tenant_id = ANY ((SELECT $3::uuid[])::uuid[]) OFFSET 0) d
    WHERE state = 'live'
) d, LATERAL (
    SELECT centre AS section_id, 0 AS ordinal WHERE section_count = 1
    UNION ALL
    SELECT near.* FROM {by_key("sections", "d.tenant_id", "centre")} s, LATERAL (
        SELECT id, ordinal FROM sections
        WHERE (tenant_id, document_id) = (d.tenant_id, d.document_id)
          AND ordinal BETWEEN s.ordinal - {REACH} AND s.ordinal + {REACH} OFFSET 0) near
    WHERE section_count > 1
) around"""


async def around(conn: Connection, corpus: Corpus, sections: Ids, documents: Ids) -> Field:
    """In the order that breaks ties: the newer document, then by path, then the earlier section."""
    found = await conn.fetchval(
        _AROUND, packed.to_text(sections), packed.to_text(documents), corpus.all_tenants
    )
    overlapping = SECTION.read(found)
    places = overlapping["precedence"].astype(np.uint64) << 32 | overlapping["ordinal"].astype("u8")
    return Field(overlapping.take(packed.grouped(places)[0]))
