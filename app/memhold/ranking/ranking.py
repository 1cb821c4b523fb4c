"""Ranks the sections of a corpus for a query: finds candidates, scores them and varies the top."""

from dataclasses import dataclass
from datetime import UTC, datetime, time
from itertools import count
from typing import Literal, NamedTuple
from uuid import UUID

import numpy as np

from memhold.core import Tx
from memhold.db.sql import Connection, Params, by_key, fetch_all, opaque_param
from memhold.embeddings.base import Vectors
from memhold.index import graphs, nearest, packed, postings
from memhold.index.corpus import Corpus
from memhold.index.nearest import Pieces
from memhold.index.packed import Floats, Ids, Indexes, Rows
from memhold.ranking import scoring
from memhold.ranking.query import Query
from memhold.ranking.scoring import REACH, CandidateSet
from memhold.text.dates import Period

# How many sections each arm proposes, and how many of them all are scored with their neighbours.
PER_ARM, CANDIDATES = 100, 50
# Each arm adds this many from the period that the query names.
PER_ARM_IN_PERIOD = 10
# Meaning and keywords count alike: that ranked best with each model we measured.
SEMANTIC_WEIGHT = 0.5
# The least range of calibrated similarity that is stretched to 0-1. Without it, a slight lead
# among few sections would look decisive.
LEAST_SPREAD = 0.25
# Beyond the hits asked for, so that varying the top has some to choose from.
RUNNERS_UP = 10
# When a section ends by asking, the answer tends to be in the next.
QUESTION_DISCOUNT = 0.87
# The share of the query from which words, and not meaning, say where in a section to look.
TELLING_STRETCH = 0.5
# Relevance feedback: a section gains by being more like the leaders than like the field.
LEADERS, FIELD = 3, 20
FEEDBACK_WEIGHT = 0.5
# For each e-fold more pieces, since the closest of many is close by chance.
PIECES_DISCOUNT = 0.035

Relevance = Literal["high", "standard", "low"]


@dataclass(kw_only=True)
class Ranked:
    tenant_id: UUID
    document_id: UUID
    section_id: UUID
    score: float
    relevance: Relevance
    # Calibrated. None if the section or the query has no vector.
    similarity: float | None
    # The range of the section's content that is closest in meaning.
    piece: tuple[int, int] | None
    # Of that piece; zeros if there is none.
    vector: Vectors
    # Which of its stretches holds most of the query's words. None if meaning knows better.
    stretch: int | None
    # Ranks in each arm's own list, from 1.
    keyword_rank: int | None
    semantic_rank: int | None


class _Finalist(NamedTuple):
    tenant_id: UUID
    document_id: UUID
    section_id: UUID
    at: int  # its index among those asked for
    asks: bool | None
    # Of its closest piece. The cosine is None if it or the query has no vector.
    cosine: float | None
    start_at: int = 0
    end_at: int = 0
    embedding: bytes | None = None
    pieces: int | None = None  # how many the section has, if it may have several


async def rank(
    tx: Tx, query: Query, *, limit: int, semantic_weight: float | None = None, varied: bool = True
) -> list[Ranked]:
    """The best sections, best first, with scores in 0-1. If `varied`, near copies lose some."""
    conn, corpus, model = tx.conn, query.corpus, query.model
    calibrated = model.embedder.calibration.all_to_question
    by_meaning = await _closest(conn, corpus, query, limit=PER_ARM)
    closeness = _closeness(calibrated(by_meaning.cosine))
    found = await postings.complete(conn, corpus, query.postings, also=by_meaning.section_id)
    if query.is_literal:
        found = found.without_labels()
    by_words, bm25 = found.best(PER_ARM)

    weight = SEMANTIC_WEIGHT if semantic_weight is None else semantic_weight
    weight = weight if by_meaning else 0.0
    shares = [bm25 * ((1 - weight) / bm25.max(initial=1e-9)), weight * closeness]
    candidates = await _candidates(conn, query, [by_words, by_meaning], shares, limit=limit)
    if not candidates:
        return []
    scores, coverages, by_stretch = scoring.score(
        candidates,
        query,
        found,
        candidates.spread(by_meaning.sections, closeness),
        semantic_weight=weight,
        by_rank=tx.live.fusion == "rrf",
    )

    top = np.argsort(-scores, kind="stable")[: max(limit + RUNNERS_UP, FIELD)]
    top = top[scores[top] > 0]
    finalists = await _finalists(conn, query, candidates, top)
    top = top[[each.at for each in finalists]]  # in a write, some may have been deleted by now
    asks = np.array([each.asks for each in finalists], bool)
    has_next = candidates.ordinal[top] + 1 < candidates.section_count[top]
    totals = scores[top] * np.where(asks & has_next, QUESTION_DISCOUNT, 1)
    vectors = packed.half_vectors(
        [each.embedding for each in finalists], model.space.identity.dimension
    )
    stretches = by_stretch[top].argmax(axis=1).tolist()
    has_words = (by_stretch[top].max(axis=1) >= TELLING_STRETCH).tolist()
    similarities = calibrated([each.cosine or 0 for each in finalists]).tolist()
    keys, coverage = candidates.sections[top].tolist(), coverages[top].tolist()
    keyword_ranks, semantic_ranks = _ranks(by_words), _ranks(by_meaning)

    def ranked(at: int, score: float) -> Ranked:
        finalist = finalists[at]
        similarity = None if finalist.cosine is None else similarities[at]
        return Ranked(
            tenant_id=finalist.tenant_id,
            document_id=finalist.document_id,
            section_id=finalist.section_id,
            score=score,
            relevance=_relevance(similarity or 0, coverage[at]),
            similarity=similarity,
            piece=None if similarity is None else (finalist.start_at, finalist.end_at),
            vector=vectors[at],
            stretch=stretches[at] if has_words[at] or similarity is None else None,
            keyword_rank=keyword_ranks.get(keys[at]),
            semantic_rank=semantic_ranks.get(keys[at]),
        )

    similar = model.embedder.calibration.all_between_notes(vectors @ vectors.T).clip(0, 1).round(4)
    if not query.identifiers:
        totals = _with_feedback(totals, similar, finalists, weight)
    picked = _varied(totals, similar, tx.live.mmr_lambda if varied else 1, limit)
    return [ranked(at, score) for at, score in picked]


async def _closest(conn: Connection, corpus: Corpus, query: Query, *, limit: int) -> Pieces:
    if query.vector is None:
        return Pieces()
    is_small = query.statistics.sections < graphs.WORTH_A_GRAPH  # saves asking for graphs
    find = nearest.compare_all if is_small else nearest.closest
    return await find(conn, corpus, query.model.space, query.vector, limit=limit)


def _closeness(similarities: Floats) -> Floats:
    """1 for the closest section, falling to next to nothing for the last."""
    if not len(similarities):
        return similarities
    behind = similarities[0] - similarities
    spread = max(behind[-1], LEAST_SPREAD if len(behind) < PER_ARM else 1e-9)
    closeness: Floats = 1 - behind / spread
    return closeness.clip(min=1e-3)


async def _candidates(
    conn: Connection, query: Query, arms: list[Rows], shares: list[Floats], *, limit: int
) -> CandidateSet:
    """The sections whose shares from both arms add up to most, with their neighbours."""
    keys = np.concatenate([arm.sections for arm in arms])
    chosen, _ = packed.top(keys, np.concatenate(shares), max(CANDIDATES, limit))
    if query.periods:
        arms = arms + await _in_periods(conn, query)
        chosen = np.concatenate([chosen, np.arange(len(keys), sum(map(len, arms)))])
    sections = np.concatenate([arm.section_id for arm in arms])[chosen]
    documents = np.concatenate([arm.document_id for arm in arms])[chosen]
    return await _around(conn, query.corpus, sections, documents)


async def _in_periods(conn: Connection, query: Query) -> list[Rows]:
    """Each arm's best in the periods that the query names, which other times could crowd out."""

    def during(bind: Params, period: Period) -> str:
        if period.year is None:
            return f"extract(month FROM d.occurred_at AT TIME ZONE 'UTC') = {bind(period.month)}"
        first, last = period.days(period.year)
        start, end = datetime.combine(first, time.min, UTC), datetime.combine(last, time.max, UTC)
        return f"d.occurred_at BETWEEN {bind(start)} AND {bind(end)}"

    then = query.corpus.narrowed(
        lambda bind: [f"({' OR '.join(during(bind, period) for period in query.periods)})"]
    )
    by_words, _ = (await postings.read(conn, then, query.statistics)).best(PER_ARM_IN_PERIOD)
    return [by_words, await _closest(conn, then, query, limit=PER_ARM_IN_PERIOD)]


async def _around(conn: Connection, corpus: Corpus, sections: Ids, documents: Ids) -> CandidateSet:
    """In the order that breaks ties: the newer document, then by path, then the earlier section."""
    bind = Params()
    ids = f"{packed.uuid_array(bind, sections)}, {packed.uuid_array(bind, documents)}"
    tenants = opaque_param(bind, corpus.all_tenants, "uuid[]")
    found = await conn.fetchval(
        f"""SELECT {CandidateSet.aggregate} FROM (
                SELECT tenant_id, document_id, centre, section_count,
                       (occurred_at AT TIME ZONE 'UTC')::date - date '0001-01-01' + 1 AS day,
                       dense_rank() OVER (ORDER BY occurred_at DESC, path, document_id) precedence
                FROM unnest({ids}) candidate (centre, document_id),
                     LATERAL (SELECT * FROM documents
                              WHERE id = document_id AND tenant_id = ANY ({tenants}) OFFSET 0) d
                WHERE state = 'live'
            ) d, LATERAL (
                SELECT centre AS section_id, 0 AS ordinal WHERE section_count = 1
                UNION ALL
                SELECT near.* FROM {by_key("sections", "d.tenant_id", "centre")} s, LATERAL (
                    SELECT id, ordinal FROM sections
                    WHERE (tenant_id, document_id) = (d.tenant_id, d.document_id)
                      AND ordinal BETWEEN s.ordinal - {REACH} AND s.ordinal + {REACH} OFFSET 0) near
                WHERE section_count > 1
            ) around""",
        *bind,
    )
    overlapping = CandidateSet(found)
    places = overlapping.precedence.astype("u8") << 32 | overlapping.ordinal.astype("u8")
    return overlapping.take(packed.grouped(places)[0])


async def _finalists(
    conn: Connection, query: Query, candidates: CandidateSet, top: Indexes
) -> list[_Finalist]:
    """Those of the `top` candidates that still exist, in the same order."""
    bind = Params()
    tenant_ids = packed.uuid_array(bind, candidates.tenant_id[top])
    section_ids = packed.uuid_array(bind, candidates.section_id[top])
    piece = "SELECT NULL AS cosine"
    if query.vector is not None:
        own = f"{query.model.space.table} WHERE (tenant_id, section_id) = (s.tenant_id, s.id)"
        piece = f"""SELECT *, CASE WHEN start_at > 0 OR end_at < octet_length(s.content)
                                   THEN (SELECT count(*) FROM {own}) END AS pieces
                    FROM (SELECT -(embedding <#> {bind(query.vector, "halfvec")}) AS cosine,
                                 start_at, end_at, halfvec_send(embedding) AS embedding
                          FROM {own} ORDER BY 1 DESC LIMIT 1) closest"""
    text = f"""SELECT s.tenant_id, s.document_id, s.id AS section_id, place - 1 AS at, piece.*,
                      CASE WHEN octet_length(content) < 2000 THEN content LIKE '%?' END AS asks
               FROM unnest({tenant_ids}, {section_ids}) WITH ORDINALITY c (tenant, section, place),
                    {by_key("sections", "tenant", "section")} s
                    LEFT JOIN LATERAL ({piece}) piece ON true
               ORDER BY place"""
    return await fetch_all(conn, _Finalist, text, *bind)


def _with_feedback(
    totals: Floats, similar: Floats, finalists: list[_Finalist], weight: float
) -> Floats:
    """`weight` is that of meaning. The totals stay above 0 and up to 1."""
    if len(totals) < FIELD or any(each.cosine is None for each in finalists[:FIELD]):
        return totals
    lead = similar[:, :LEADERS].mean(axis=1) - similar[:, :FIELD].mean(axis=1)
    pieces = np.log([each.pieces or 1 for each in finalists])
    change = weight * (FEEDBACK_WEIGHT * lead - PIECES_DISCOUNT * pieces)
    adjusted: Floats = np.maximum(totals + change, totals / 2)
    return (adjusted / max(1, adjusted.max())).round(6)


def _varied(scores: Floats, similar: Floats, keep: float, limit: int) -> list[tuple[int, float]]:
    """Maximal marginal relevance: a copy of a better hit has only `keep` of its score."""
    picked = []
    # Cubed, so that only a near copy gets much of the discount.
    discounts = 1 - (1 - keep) * similar**3
    remaining = scores.copy()
    for _ in range(min(limit, len(scores))):
        best = int(remaining.argmax())
        picked.append((best, float(remaining[best])))
        remaining = np.minimum(remaining, scores * discounts[best])
        remaining[best] = -1
    return picked


def _ranks(arm: Rows) -> dict[int, int]:
    return dict(zip(arm.sections.tolist(), count(1), strict=False))


def _relevance(similarity: float, coverage: float) -> Relevance:
    if similarity >= 0.6 or coverage >= 0.9:
        return "high"
    return "standard" if similarity >= 0.37 or coverage >= 0.5 else "low"
