"""The opt-in second look at a search's best hits, by a cross-encoder."""

from collections.abc import Sequence

from memhold.embeddings.rerank import Reranker
from memhold.index.vectors import label
from memhold.ranking.hits import Hit
from memhold.ranking.query import Query

# How many hits to rank before reranking, if fewer were asked for. Each costs a run of the model.
DEPTH = 20
# The rest stays with the first ranking, which also knows dates and neighbouring sections.
RERANKER_SHARE = 0.5
_PASSAGE_CHARS = 1000


async def rerank(reranker: Reranker, query: Query, hits: Sequence[Hit]) -> list[Hit]:
    """The hits with new scores, best first. Call it outside any transaction."""
    opinions = await reranker.score(query.text, [_passage(hit, query) for hit in hits[:DEPTH]])
    opinions += [0.0] * (len(hits) - len(opinions))
    rescored = [
        hit.model_copy(
            update={"score": round(RERANKER_SHARE * opinion + (1 - RERANKER_SHARE) * hit.score, 4)}
        )
        for hit, opinion in zip(hits, opinions, strict=True)
    ]
    return sorted(rescored, key=lambda hit: -hit.score)


def _passage(hit: Hit, query: Query) -> str:
    return f"{label(hit.doc_title, hit.heading)}: {hit.window(query.terms, _PASSAGE_CHARS)[0]}"
