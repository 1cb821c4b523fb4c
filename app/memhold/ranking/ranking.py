"""Ranks the sections of a corpus for a query: finds candidates, scores them and varies the top."""

from dataclasses import dataclass
from datetime import UTC, datetime, time
from itertools import count
from typing import Literal
from uuid import UUID

import numpy as np

from memhold.core import Tx
from memhold.db.sql import Params
from memhold.embeddings.base import Vectors
from memhold.index import packed
from memhold.index.nearest import Pieces
from memhold.index.packed import Floats, Integers, Rows
from memhold.ranking import scoring
from memhold.ranking.query import Query
from memhold.ranking.scoring import CandidateSet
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


async def rank(
    tx: Tx, query: Query, *, limit: int, semantic_weight: float | None = None, varied: bool = True
) -> list[Ranked]:
    """The best sections, best first, with scores in 0-1. If `varied`, near copies lose some."""
    index, model, found = query.index, query.model, query.postings
    calibrated = model.embedder.calibration.all_to_question
    by_meaning = await _closest(query, limit=PER_ARM)
    closeness = _closeness(calibrated(by_meaning.cosine))
    by_words, bm25 = (found.without_labels() if query.is_literal else found).best(PER_ARM)

    weight = SEMANTIC_WEIGHT if semantic_weight is None else semantic_weight
    weight = weight if by_meaning else 0.0
    shares = [bm25 * ((1 - weight) / bm25.max(initial=1e-9)), weight * closeness]
    candidates = await _candidates(query, [by_words, by_meaning], shares, limit=limit)
    if not candidates:
        return []
    found = await index.complete(found, candidates)
    scores, coverages, by_stretch = scoring.score(
        candidates,
        query,
        found.without_labels() if query.is_literal else found,
        candidates.spread(by_meaning.sections, closeness),
        semantic_weight=weight,
        by_rank=tx.live.fusion == "rrf",
    )

    top = np.argsort(-scores, kind="stable")[: max(limit + RUNNERS_UP, FIELD)]
    top = top[scores[top] > 0]
    finalists, vectors = await index.finalists(model.space, candidates.take(top), query.vector)
    top = top[finalists.at]  # in a write, some may have been deleted by now
    has_next = candidates.ordinal[top] + 1 < candidates.section_count[top]
    totals = scores[top] * np.where(finalists.asks & has_next, QUESTION_DISCOUNT, 1)
    similar = model.embedder.calibration.all_between_notes(vectors @ vectors.T).clip(0, 1).round(4)
    if not query.identifiers:
        totals = _with_feedback(totals, similar, finalists.pieces, weight)

    tenant_ids = packed.to_uuids(candidates.tenant_id[top])
    document_ids, section_ids = map(packed.to_uuids, (finalists.document_id, finalists.section_id))
    stretches = by_stretch[top].argmax(axis=1).tolist()
    has_words = (by_stretch[top].max(axis=1) >= TELLING_STRETCH).tolist()
    has_vector, similarities = finalists.pieces.tolist(), calibrated(finalists.cosine).tolist()
    starts, ends = finalists.start_at.tolist(), finalists.end_at.tolist()
    keys, coverage = finalists.sections.tolist(), coverages[top].tolist()
    keyword_ranks, semantic_ranks = _ranks(by_words), _ranks(by_meaning)

    def ranked(at: int, score: float) -> Ranked:
        similarity = similarities[at] if has_vector[at] else None
        return Ranked(
            tenant_id=tenant_ids[at],
            document_id=document_ids[at],
            section_id=section_ids[at],
            score=score,
            relevance=_relevance(similarity or 0, coverage[at]),
            similarity=similarity,
            piece=None if similarity is None else (starts[at], ends[at]),
            vector=vectors[at],
            stretch=stretches[at] if has_words[at] or similarity is None else None,
            keyword_rank=keyword_ranks.get(keys[at]),
            semantic_rank=semantic_ranks.get(keys[at]),
        )

    picked = _varied(totals, similar, tx.live.mmr_lambda if varied else 1, limit)
    return [ranked(at, score) for at, score in picked]


async def _closest(query: Query, *, limit: int) -> Pieces:
    if query.vector is None:
        return Pieces()
    space, among = query.model.space, query.statistics.sections
    return await query.index.closest(space, query.vector, limit=limit, among=among)


def _closeness(similarities: Floats) -> Floats:
    """1 for the closest section, falling to next to nothing for the last."""
    if not len(similarities):
        return similarities
    behind = similarities[0] - similarities
    spread = max(behind[-1], LEAST_SPREAD if len(behind) < PER_ARM else 1e-9)
    closeness: Floats = 1 - behind / spread
    return np.maximum(closeness, 1e-3)


async def _candidates(
    query: Query, arms: list[Rows], shares: list[Floats], *, limit: int
) -> CandidateSet:
    """The sections whose shares from both arms add up to most, with their neighbours."""
    keys = np.concatenate([arm.sections for arm in arms])
    chosen, _ = packed.top(keys, np.concatenate(shares), max(CANDIDATES, limit))
    if query.periods:
        arms = arms + await _in_periods(query)
        chosen = np.concatenate([chosen, np.arange(len(keys), sum(map(len, arms)))])
    sections = np.concatenate([arm.section_id for arm in arms])[chosen]
    documents = np.concatenate([arm.document_id for arm in arms])[chosen]
    return CandidateSet((await query.index.around(sections, documents)).packed)


async def _in_periods(query: Query) -> list[Rows]:
    """Each arm's best in the periods that the query names, which other times could crowd out."""

    def during(bind: Params, period: Period) -> str:
        if period.year is None:
            return f"extract(month FROM d.occurred_at AT TIME ZONE 'UTC') = {bind(period.month)}"
        first, last = period.days(period.year)
        start, end = datetime.combine(first, time.min, UTC), datetime.combine(last, time.max, UTC)
        return f"d.occurred_at BETWEEN {bind(start)} AND {bind(end)}"

    then = await query.narrowed(
        query.index.corpus.narrowed(
            lambda bind: [f"({' OR '.join(during(bind, period) for period in query.periods)})"]
        )
    )
    by_words, _ = then.postings.best(PER_ARM_IN_PERIOD)
    return [by_words, await _closest(then, limit=PER_ARM_IN_PERIOD)]


def _with_feedback(totals: Floats, similar: Floats, pieces: Integers, weight: float) -> Floats:
    """`weight` is that of meaning. The totals stay above 0 and up to 1."""
    if len(totals) < FIELD or not pieces[:FIELD].all():
        return totals
    lead = similar[:, :LEADERS].mean(axis=1) - similar[:, :FIELD].mean(axis=1)
    change = weight * (FEEDBACK_WEIGHT * lead - PIECES_DISCOUNT * np.log(np.maximum(pieces, 1)))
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
