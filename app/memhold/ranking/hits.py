"""Turns ranked sections into hits, with their text and their notes' details."""

import asyncio
from collections.abc import Collection, Sequence
from datetime import datetime
from operator import itemgetter
from typing import Any
from uuid import UUID

from pydantic import Field

from memhold.core import Tx
from memhold.db.sql import ByShard, by_key, fetch_all
from memhold.ranking.ranking import Ranked, Relevance
from memhold.schemas import IfSet, Maybe, Result
from memhold.settings.live import DocType
from memhold.sizes import THREAD_WORTHY
from memhold.storage import queries, staleness
from memhold.storage.document import Label
from memhold.storage.results import SectionText
from memhold.text.front_matter import span
from memhold.text.snippets import snippet

_LOAD = f"""
SELECT place - 1 AS at, {queries.LABEL}, s.heading, s.content, s.verified_at,
       coalesce(s.verified_at, s.created_at) AS checked_at, d.path, d.category, d.subcategory,
       d.slug, d.title AS doc_title, d.doc_type, d.occurred_at, d.tags, d.derived_by
FROM unnest($1::uuid[], $2::uuid[]) WITH ORDINALITY chosen (tenant, section, place),
     {by_key("sections", "tenant", "section")} s,
     {by_key("documents", "tenant", "s.document_id")} d,
     LATERAL (SELECT * FROM tenant_labels WHERE id = tenant OFFSET 0) t
ORDER BY place"""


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

    def window(self, terms: Collection[str], chars: int) -> tuple[str, bool]:
        """The part that shows the match: around its words, or else from its closest piece."""
        text, centered = snippet(self.content or "", terms, chars)
        if self.content and len(self.content) > chars and (top := span(self.content)[1]):
            # Front matter makes a poor excerpt, unless it is where the match is.
            below = snippet(self.content[top:].lstrip(), terms, chars)
            text, centered = below if below[0] and below[1] == centered else (text, centered)
        if self.piece and self.piece[0] and not centered and self.content:
            start = max(0, min(self.piece[0], len(self.content) - chars))
            text = self.content[start : start + chars]
        return text, centered


async def windows(hits: Sequence[Hit], terms: Sequence[str], chars: int) -> list[tuple[str, bool]]:
    """Each hit's `window`. Finding one reads all of a section, so long ones go to a thread."""

    def find() -> list[tuple[str, bool]]:
        return [hit.window(terms, chars) for hit in hits]

    is_long = any(len(hit.content or "") > THREAD_WORTHY for hit in hits)
    return await asyncio.to_thread(find) if is_long else find()


async def load(tx: Tx, ranked: Sequence[Ranked], *, force: bool = False) -> list[Hit]:
    """In the same order, less any section that has been deleted meanwhile."""

    def hit(
        at: int,
        content: str,
        checked_at: datetime,
        staleness_mode: str,
        doc_type: DocType,
        **rest: Any,
    ) -> Hit:
        item = ranked[at]
        return Hit(
            **rest,
            **staleness.shown(tx, content, checked_at, staleness_mode, doc_type, force=force),
            section_id=item.section_id,
            document_id=item.document_id,
            doc_type=doc_type,
            score=round(item.score, 4),
            relevance=item.relevance,
            similarity=None if item.similarity is None else round(item.similarity, 3),
            piece=item.piece,
        )

    keys = [item.tenant_id for item in ranked], [item.section_id for item in ranked]
    return await fetch_all(ByShard(tx.conn, itemgetter("at")), hit, _LOAD, *keys) if ranked else []
