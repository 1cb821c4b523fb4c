"""Optional steps that put a search's hits in another order, or account for the order."""

from collections.abc import Iterable, Sequence
from uuid import UUID

from memhold.core.tx import Tx
from memhold.db.sql import Params
from memhold.index.corpus import Corpus
from memhold.ranking.hits import Explanation, Hit
from memhold.ranking.ranking import Ranked
from memhold.storage.priority import priority
from memhold.storage.queries import document_at

# How many hits priority chooses among, if fewer were asked for.
PRIORITY_DEPTH = 30
PRIORITY_SHARE = 0.3


def best_of(rankings: Iterable[Sequence[Ranked]]) -> list[Ranked]:
    """Joins the rankings for several phrasings of a query. A section keeps its best score."""
    best: dict[UUID, Ranked] = {}
    for item in sorted((item for each in rankings for item in each), key=lambda item: -item.score):
        best.setdefault(item.section_id, item)
    return list(best.values())


async def priorities(tx: Tx, hits: Sequence[Hit]) -> dict[UUID, float]:
    """By document, for those that the caller can still read."""
    bind = Params()
    keys = {(hit.tenant_id, hit.document_id) for hit in hits}
    tenant_ids, ids = (bind([key[part] for key in keys], "uuid[]") for part in (0, 1))
    rows = await tx.conn.fetch(
        f"""SELECT d.id, {priority(tx, bind)} AS priority
            FROM unnest({tenant_ids}, {ids}) hit (tenant_id, id),
                 {document_at("hit.tenant_id", "hit.id")}
            WHERE {Corpus(tx.readable).documents(bind)}""",
        *bind,
    )
    return {row["id"]: round(row["priority"], 4) for row in rows}


def by_priority(hits: Sequence[Hit], of_document: dict[UUID, float]) -> list[Hit]:
    best = max((hit.score for hit in hits), default=0) or 1

    def rescored(hit: Hit) -> Hit:
        score = (1 - PRIORITY_SHARE) * hit.score / best
        score += PRIORITY_SHARE * of_document[hit.document_id]
        return hit.model_copy(update={"score": round(score, 4)})

    return sorted(map(rescored, hits), key=lambda hit: -hit.score)


def explained(
    hits: Sequence[Hit], ranked: Sequence[Ranked], of_document: dict[UUID, float]
) -> list[Hit]:
    by_section = {item.section_id: item for item in ranked}

    def explanation(item: Ranked) -> Explanation:
        return Explanation(
            keyword_rank=item.keyword_rank,
            semantic_rank=item.semantic_rank,
            fused_score=round(item.score, 4),
            priority=of_document[item.document_id],
        )

    return [
        hit.model_copy(update={"explanation": explanation(by_section[hit.section_id])})
        for hit in hits
    ]
