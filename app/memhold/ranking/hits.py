"""Turns ranked sections into hits, and reranks them on request."""

from collections.abc import Sequence
from datetime import datetime
from types import SimpleNamespace
from uuid import UUID

from pydantic import Field

from memhold.core.tx import Tx
from memhold.db.sql import by_key
from memhold.embeddings.rerank import Reranker
from memhold.index.vectors import label
from memhold.ranking.query import Query
from memhold.ranking.ranking import Ranked, Relevance
from memhold.schemas import IfSet, Maybe, Result
from memhold.settings.live import DocType
from memhold.storage import queries, staleness
from memhold.storage.document import Label
from memhold.storage.results import SectionText
from memhold.text.snippets import snippet


class Explanation(Result):
    """An arm's rank is null if that arm did not put the section forward."""

    keyword_rank: int | None
    semantic_rank: int | None
    # Before `rerank` and `rank=priority`.
    fused_score: float
    priority: float


class Hit(Label, SectionText):
    section_id: UUID
    document_id: UUID
    path: str
    score: float
    relevance: Relevance
    similarity: Maybe[float] = None
    category: str
    subcategory: Maybe[str] = None
    slug: str
    doc_title: str
    doc_type: DocType
    occurred_at: datetime
    tags: IfSet[list[str]] = Field(default_factory=list)
    derived_by: Maybe[str] = None
    snippet_centered: Maybe[bool] = None
    explanation: Maybe[Explanation] = None
    piece: tuple[int, int] | None = Field(None, exclude=True)

    def window(self, terms: Sequence[str], chars: int) -> tuple[str, bool]:
        """The part that shows the match: around its words, or else from its closest piece."""
        text, centered = snippet(self.content or "", terms, chars)
        if self.piece and self.piece[0] and not centered and self.content:
            start = max(0, min(self.piece[0], len(self.content) - chars))
            text = self.content[start : start + chars]
        return text, centered


async def load(tx: Tx, ranked: Sequence[Ranked], *, force: bool = False) -> list[Hit]:
    rows = await tx.conn.fetch(
        f"""SELECT {queries.LABEL}, s.id AS section_id, s.document_id, s.heading, s.content,
                   s.verified_at, s.created_at, d.path, d.category, d.subcategory, d.slug,
                   d.title AS doc_title, d.doc_type, d.occurred_at, d.tags, d.derived_by
            FROM unnest($1::uuid[], $2::uuid[]) chosen (tenant, section),
                 {by_key("sections", "tenant", "section")} s,
                 {by_key("documents", "tenant", "s.document_id")} d,
                 LATERAL (SELECT * FROM tenants WHERE id = tenant OFFSET 0) t""",
        [item.tenant_id for item in ranked],
        [item.section_id for item in ranked],
    )
    by_id = {row["section_id"]: row for row in rows}
    return [
        Hit(
            **{
                **row,
                **staleness.shown(
                    row["content"],
                    row["verified_at"] or row["created_at"],
                    SimpleNamespace(**row),
                    tx.live,
                    force=force,
                ),
            },
            score=round(item.score, 4),
            relevance=item.relevance,
            similarity=None if item.similarity is None else round(item.similarity, 3),
            piece=item.piece,
        )
        for item in ranked
        if (row := by_id.get(item.section_id))
    ]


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
