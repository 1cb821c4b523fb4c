"""Ranks the sections of a corpus for a query: scores the contenders, and varies the top."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal
from uuid import UUID

import numpy as np

from memhold.core.tx import Tx
from memhold.db.sql import Connection, Params, Row, by_key
from memhold.index import packed
from memhold.index.models import Model
from memhold.index.packed import Keys, Rows
from memhold.index.postings import Floats
from memhold.ranking import candidates, scoring
from memhold.ranking.query import Query

# Beyond the hits asked for, so that varying the top has some to choose from.
RUNNERS_UP = 10
# A section that ends by asking seldom holds the answer.
QUESTION_DISCOUNT = 0.9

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
    # Places in each arm's own list, from 1.
    keyword_rank: int | None
    semantic_rank: int | None


async def rank(
    tx: Tx, query: Query, *, limit: int, semantic_weight: float | None = None
) -> list[Ranked]:
    """The best sections, best first, with scores in 0-1."""
    found = await candidates.find(tx.conn, query, limit=limit, semantic_weight=semantic_weight)
    field, model = found.field, query.model
    if not len(field.rows):
        return []
    scores = scoring.score(
        field,
        query,
        found.postings,
        field.spread(found.by_meaning, found.closeness),
        semantic_weight=found.semantic_weight,
        by_rank=tx.live.fusion == "rrf",
    )

    top = np.argsort(-scores.total, kind="stable")[: limit + RUNNERS_UP]
    top = top[scores.total[top] > 0]
    finalists = await _finalists(tx.conn, query, field.rows.take(top))
    top = top[[row["place"] - 1 for row in finalists]]  # a writer sees others' changes as it goes
    totals = scores.total[top] * [QUESTION_DISCOUNT if row["asks"] else 1 for row in finalists]
    similarities = model.calibrated_to_query([row["cosine"] or 0 for row in finalists]).tolist()
    keys, coverage = field.keys[top].tolist(), scores.coverage[top].tolist()
    keyword_ranks, semantic_ranks = _places(found.by_words), _places(found.by_meaning)
    return [
        _ranked(
            finalists[at],
            score=score,
            similarity=None if finalists[at]["cosine"] is None else similarities[at],
            coverage=coverage[at],
            keyword_rank=keyword_ranks.get(keys[at]),
            semantic_rank=semantic_ranks.get(keys[at]),
        )
        for at, score in _varied(totals, _likeness(model, finalists), tx.live.mmr_lambda, limit)
    ]


async def _finalists(conn: Connection, query: Query, sections: Rows) -> list[Row]:
    """Those that still exist, in the same order, each with its closest piece if it has any."""
    bind = Params()
    tenant_ids = bind(packed.to_text(sections["tenant_id"]), "uuid[]")
    section_ids = bind(packed.to_text(sections["section_id"]), "uuid[]")
    piece = "SELECT NULL AS cosine"
    if query.vector is not None:
        piece = f"""SELECT -(embedding <#> {bind(query.vector, "halfvec")}) AS cosine,
                           start_at, end_at, halfvec_send(embedding) AS embedding
                    FROM {query.model.space.table}
                    WHERE (tenant_id, section_id) = (s.tenant_id, s.id) ORDER BY 1 DESC LIMIT 1"""
    return await conn.fetch(
        f"""SELECT s.tenant_id, s.document_id, s.id, place, piece.*,
                   CASE WHEN octet_length(content) < 2000 THEN content LIKE '%?' END AS asks
            FROM unnest({tenant_ids}, {section_ids}) WITH ORDINALITY c (tenant, section, place),
                 {by_key("sections", "tenant", "section")} s
                 LEFT JOIN LATERAL ({piece}) piece ON true
            ORDER BY place""",
        *bind,
    )


def _likeness(model: Model, finalists: Sequence[Row]) -> Floats:
    """Of each finalist to each, from 0 to 1."""
    sent = [row.get("embedding") for row in finalists]
    vectors = packed.half_vectors(sent, model.space.identity.dimension)
    return model.calibrated(vectors @ vectors.T).clip(0, 1).round(4)


def _varied(scores: Floats, likeness: Floats, keep: float, limit: int) -> list[tuple[int, float]]:
    """Maximal marginal relevance: a copy of a better hit has only `keep` of its score."""
    picked = []
    # Cubed, so that sharing a subject costs little, and being a copy costs it all.
    discounts = 1 - (1 - keep) * likeness**3
    remaining = scores.copy()
    for _ in range(min(limit, len(scores))):
        best = int(remaining.argmax())
        picked.append((best, float(remaining[best])))
        remaining = np.minimum(remaining, scores * discounts[best])
        remaining[best] = -1
    return picked


def _places(keys: Keys) -> dict[int, int]:
    return dict(zip(keys.tolist(), count(1), strict=False))


def _ranked(
    row: Row,
    *,
    score: float,
    similarity: float | None,
    coverage: float,
    keyword_rank: int | None,
    semantic_rank: int | None,
) -> Ranked:
    return Ranked(
        tenant_id=row["tenant_id"],
        document_id=row["document_id"],
        section_id=row["id"],
        score=score,
        relevance=_relevance(similarity or 0, coverage),
        similarity=similarity,
        piece=None if similarity is None else (row["start_at"], row["end_at"]),
        keyword_rank=keyword_rank,
        semantic_rank=semantic_rank,
    )


def _relevance(similarity: float, coverage: float) -> Relevance:
    if similarity >= 0.6 or coverage >= 0.9:
        return "high"
    return "standard" if similarity >= 0.37 or coverage >= 0.5 else "low"
