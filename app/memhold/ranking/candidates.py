"""Asks each arm of search for its candidates, and picks those that are worth scoring in full."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time

import numpy as np

from memhold.db.sql import Connection, Params, by_key
from memhold.index import graphs, nearest, packed, postings
from memhold.index.corpus import Corpus
from memhold.index.packed import Ids, Keys, Rows
from memhold.index.postings import Floats, Postings
from memhold.ranking.query import Query
from memhold.ranking.scoring import REACH, SECTION, CandidateSet
from memhold.text.dates import Period

# From each arm; then, of both together, those that are scored with their neighbours.
CANDIDATES, CONTENDERS = 100, 50
# From each arm again, among the notes of a time that the query names.
FROM_THEN = 10
# Calibrated. Among few sections the worst says little, and a slight lead must not look decisive.
LEAST_SPREAD = 0.25


@dataclass(frozen=True, kw_only=True)
class Candidates:
    # With their neighbours. It is empty if nothing was found.
    field: CandidateSet
    postings: Postings
    # Each arm's own list of sections, best first.
    by_words: Keys
    by_meaning: Keys
    # For each of `by_meaning`, from 1 down.
    closeness: Floats
    # 0 if there is no vector to compare.
    semantic_weight: float


async def find(
    conn: Connection, query: Query, *, limit: int, semantic_weight: float | None
) -> Candidates:
    corpus, model = query.corpus, query.model
    meant = await _closest(conn, corpus, query, limit=CANDIDATES)
    weight = model.embedder.fusion_weight if semantic_weight is None else semantic_weight
    weight = weight if len(meant) else 0.0
    closeness = _closeness(model.calibrated_to_query(meant["cosine"]))
    found = await postings.complete(conn, corpus, query.postings, also=meant["section_id"])
    worded, bm25 = found.best(CANDIDATES)

    proposals = [worded, meant]
    keys = packed.keys(_column(proposals, "section_id"))
    shares = [bm25 * ((1 - weight) / bm25.max(initial=1e-9)), weight * closeness]
    chosen, _ = packed.top(keys, np.concatenate(shares), max(CONTENDERS, limit))
    if query.periods:
        proposals += await _from_then(conn, query)
        chosen = np.concatenate([chosen, np.arange(len(keys), sum(map(len, proposals)))])
    sections, documents = (_column(proposals, name) for name in ("section_id", "document_id"))
    return Candidates(
        field=await around(conn, corpus, sections[chosen], documents[chosen]),
        postings=found,
        by_words=keys[: len(worded)],
        by_meaning=keys[len(worded) :],
        closeness=closeness,
        semantic_weight=weight,
    )


async def _closest(conn: Connection, corpus: Corpus, query: Query, *, limit: int) -> Rows:
    if query.vector is None:
        return nearest.PIECE.read(None)
    exact = query.statistics.sections < graphs.WORTH_A_GRAPH
    space = query.model.space
    return await nearest.closest(conn, corpus, space, query.vector, limit=limit, exact=exact)


def _column(parts: Sequence[Rows], name: str) -> Ids:
    return np.concatenate([rows[name] for rows in parts])


def _closeness(similarities: Floats) -> Floats:
    """1 for the closest section, falling to next to nothing for the last candidate."""
    if not len(similarities):
        return similarities
    behind = similarities[0] - similarities
    spread = max(behind[-1], LEAST_SPREAD if len(behind) < CANDIDATES else 1e-9)
    closeness: Floats = 1 - behind / spread
    return closeness.clip(min=1e-3)


async def _from_then(conn: Connection, query: Query) -> list[Rows]:
    """The best of the time that the query names, which the other years could crowd out."""

    def during(bind: Params, period: Period) -> str:
        if period.year is None:
            return f"extract(month FROM d.occurred_at AT TIME ZONE 'UTC') = {bind(period.month)}"
        first, last = period.days(period.year)
        start, end = datetime.combine(first, time.min, UTC), datetime.combine(last, time.max, UTC)
        return f"d.occurred_at BETWEEN {bind(start)} AND {bind(end)}"

    then = query.corpus.narrowed(
        lambda bind: [f"({' OR '.join(during(bind, period) for period in query.periods)})"]
    )
    worded, _ = (await postings.read(conn, then, query.statistics)).best(FROM_THEN)
    return [worded, await _closest(conn, then, query, limit=FROM_THEN)]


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


async def around(conn: Connection, corpus: Corpus, sections: Ids, documents: Ids) -> CandidateSet:
    """In the order that breaks ties: the newer document, then by path, then the earlier section."""
    found = await conn.fetchval(
        _AROUND, packed.to_text(sections), packed.to_text(documents), corpus.all_tenants
    )
    overlapping = SECTION.read(found)
    places = overlapping["precedence"].astype(np.uint64) << 32 | overlapping["ordinal"].astype("u8")
    return CandidateSet(overlapping.take(packed.grouped(places)[0]))
