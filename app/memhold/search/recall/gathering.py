"""Gathers the excerpts for a question: from the index, from its period, and from history."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time

from memhold.core import Call, Tx
from memhold.errors import Unavailable
from memhold.index import nearest
from memhold.index.corpus import Corpus
from memhold.ranking import ranking
from memhold.ranking.query import Query, prepare_query
from memhold.search.recall import excerpts, past, sources
from memhold.search.recall.excerpts import Excerpt
from memhold.search.recall.past import PastText, Span
from memhold.search.recall.sources import Source
from memhold.sizes import by_size
from memhold.storage.selectors import Selectors
from memhold.text.terms import terms
from memhold.text.timing import Timing

# Sections that are read. The first or latest of many like notes needs more.
DEPTH, ORDERED_DEPTH = 20, 100
PAST_TEXTS = 12
LISTED = 40
# Sections whose excerpts the cross-encoder reads.
RERANKED = 8
# "Decide" and "decision" have other stems, and share so many letters.
_STEM = 4


@dataclass(frozen=True, kw_only=True)
class Question:
    timing: Timing
    selectors: Selectors
    as_of: datetime | None
    history: bool

    @property
    def span(self) -> Span | None:
        if not self.timing.span:
            return None
        first, last = self.timing.span
        return datetime.combine(first, time.min, UTC), datetime.combine(last, time.max, UTC)

    def is_timely(self, source: Source) -> bool:
        return not self.span or self.span[0] <= source.date <= self.span[1]

    def indexed(self, tx: Tx) -> Corpus:
        corpus = self.selectors.corpus(tx)
        return past.standing_at(corpus, self.as_of) if self.as_of else corpus


async def about_subject(call: Call, question: Question) -> tuple[Query, list[Excerpt]]:
    """Best first."""
    async with prepare_query(call, [question.timing.rest], question.indexed) as (tx, (query,)):
        found = await _ranked(tx, question, query)
        if span := question.span:
            then = await query.narrowed(sources.during(query.index.corpus, span))
            timely = await _ranked(tx, question, then)
            # A note from "3 March" is as good as one that says so.
            dated = (replace(s, labels=f"{s.labels} {question.timing.dates}") for s in timely)
            found = [
                *filter(question.is_timely, dated),
                *(each for each in found if not question.is_timely(each)),
            ]
        earlier = await _past_texts(tx, question, query)

    def pick() -> list[Excerpt]:
        of_past = (each for text in earlier for each in sources.of_past(text))
        return excerpts.best(query, [*sources.all_masked(found), *of_past])

    size = sum(len(each.content) for each in found) + sum(len(text.content) for text in earlier)
    picked = await by_size(size, pick)
    if earlier:
        picked = await _on_own_merits(query, picked)
    return query, excerpts.varied(await _reranked(call, query, picked))


async def of_period(tx: Tx, question: Question) -> list[Excerpt]:
    """The opening of each note of the period, newest first unless the first was asked for."""
    span = question.span or (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC))
    oldest_first = question.timing.order == "first"
    found = await sources.by_date(
        tx, question.indexed(tx), span, oldest_first=oldest_first, limit=LISTED
    )
    earlier = await _past_texts(tx, question, None)

    def openings() -> list[Excerpt]:
        listed = [*sources.all_masked(found), *(next(sources.of_past(text)) for text in earlier)]
        listed.sort(key=lambda source: source.date, reverse=not oldest_first)
        # "What did we decide?" puts the decisions first.
        wanted = {term[:_STEM] for term in terms(question.timing.rest) if len(term) > _STEM}
        return sorted(
            map(excerpts.opening, listed),
            key=lambda each: wanted.isdisjoint(term[:_STEM] for term in each.counts),
        )

    return await asyncio.to_thread(openings)


async def _ranked(tx: Tx, question: Question, query: Query) -> list[Source]:
    depth = ORDERED_DEPTH if question.timing.order else DEPTH
    ranked = await ranking.rank(tx, replace(query, periods=()), limit=depth, varied=False)
    alike = [each for each in ranked[DEPTH:] if each.score > ranked[0].score / 2]
    return await sources.of_ranked(tx, [*ranked[:DEPTH], *alike])


async def _past_texts(tx: Tx, question: Question, query: Query | None) -> list[PastText]:
    if not (question.as_of or question.history):
        return []
    corpus, likely = question.selectors.corpus(tx), []
    if query and query.vector is not None:
        # What a note says today is the best guide to what it was about then.
        space = query.model.space
        likely = await nearest.by_meaning(tx.conn, corpus, space, query.vector, limit=PAST_TEXTS)
    return await past.texts(
        tx,
        corpus,
        as_of=question.as_of,
        history=question.history,
        words=list(excerpts.beginnings(query)) if query else [],
        likely={each.document_id for each in likely},
        span=question.span if question.timing.is_relative or not query else None,
        limit=PAST_TEXTS,
    )


async def _on_own_merits(query: Query, found: Sequence[Excerpt]) -> list[Excerpt]:
    """Past texts have no score from the index, so all are scored anew, and alike."""
    indexed = [each for each in found if each.source.version is None]
    past = dict.fromkeys(each for each in found if each.source.version is not None)
    by_coverage = sorted(past, key=lambda each: -each.coverage)
    earlier = by_coverage[:PAST_TEXTS]
    if query.vector is not None:
        embedder = query.model.embedder
        with suppress(Unavailable):
            vectors = await embedder.embed_passages([each.labelled for each in earlier])
            similarities = embedder.calibration.all_to_question(vectors @ query.vector).tolist()
            for each, vector, similarity in zip(earlier, vectors, similarities, strict=True):
                each.source = replace(each.source, vector=vector, similarity=similarity)
    for each in (*indexed, *earlier):
        each.score = excerpts.own_merit(each)
    return excerpts.by_score([*indexed, *earlier])


async def _reranked(call: Call, query: Query, found: list[Excerpt]) -> list[Excerpt]:
    """A team that runs no model here, or somebody else's, is not made to download this one."""
    if not found or query.model.space.identity.provider != "local":
        return found
    sections = list(dict.fromkeys(each.source for each in found))[:RERANKED]
    read = [each for each in found if each.source in sections]
    texts = [each.labelled for each in read]
    opinions = await call.services.models.small_reranker.logits_if_at_hand(query.text, texts)
    for each, opinion in zip(read, opinions, strict=False):
        each.weigh(opinion)
    return excerpts.by_score(found)
