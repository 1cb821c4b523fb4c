"""Optional steps that rescore a search's hits, or explain their scores."""

from collections.abc import Sequence
from itertools import chain, repeat
from uuid import UUID

from memhold.core import Tx
from memhold.db.sql import ByShard, Params
from memhold.embeddings.rerank import Reranker
from memhold.index.corpus import Corpus
from memhold.index.vectors import label
from memhold.ranking.hits import Explanation, Hit, windows
from memhold.ranking.query import Query
from memhold.ranking.ranking import Ranked
from memhold.storage.priority import priority
from memhold.storage.queries import document_at

# How many hits priority chooses among, if fewer were asked for.
PRIORITY_DEPTH = 30
PRIORITY_SHARE = 0.3
# The same for reranking, where each hit costs a run of the model.
RERANK_DEPTH = 20
# The rest stays with the first ranking, which also knows dates and neighbouring sections.
RERANKER_SHARE = 0.5
_PASSAGE_CHARS = 1000


async def rerank(reranker: Reranker, query: Query, hits: Sequence[Hit]) -> list[Hit]:
    """Mixes a cross-encoder's scores into the hits' own. Call it outside any transaction."""
    shown = await windows(hits[:RERANK_DEPTH], query.terms, _PASSAGE_CHARS)
    passages = [
        f"{label(hit.doc_title, hit.heading)}: {text}"
        for hit, (text, _) in zip(hits, shown, strict=False)
    ]
    opinions = await reranker.score(query.text, passages)
    for hit, opinion in zip(hits, chain(opinions, repeat(0.0)), strict=False):
        hit.score = round(RERANKER_SHARE * opinion + (1 - RERANKER_SHARE) * hit.score, 4)
    return sorted(hits, key=lambda hit: -hit.score)


async def priorities(tx: Tx, hits: Sequence[Hit]) -> dict[UUID, float]:
    """By document, for those that the caller can still read."""
    bind = Params()
    keys = {(hit.tenant_id, hit.document_id) for hit in hits}
    tenant_ids, ids = (bind([key[part] for key in keys], "uuid[]") for part in (0, 1))
    rows = await ByShard(tx.conn).fetch(
        f"""SELECT d.id, {priority(tx, bind)} AS priority
            FROM unnest({tenant_ids}, {ids}) hit (tenant_id, id),
                 {document_at("hit.tenant_id", "hit.id")}
            WHERE {Corpus(tx.readable).documents(bind)}""",
        *bind,
    )
    return {key: round(value, 4) for key, value in rows}


def by_priority(hits: Sequence[Hit], of_document: dict[UUID, float]) -> list[Hit]:
    best = max((hit.score for hit in hits), default=0) or 1
    for hit in hits:
        relevance = (1 - PRIORITY_SHARE) * hit.score / best
        hit.score = round(relevance + PRIORITY_SHARE * of_document[hit.document_id], 4)
    return sorted(hits, key=lambda hit: -hit.score)


def explain(hits: Sequence[Hit], ranked: Sequence[Ranked], of_document: dict[UUID, float]) -> None:
    by_section = {item.section_id: item for item in ranked}
    for hit in hits:
        item = by_section[hit.section_id]
        hit.explanation = Explanation.of(
            item, fused_score=round(item.score, 4), priority=of_document[item.document_id]
        )
