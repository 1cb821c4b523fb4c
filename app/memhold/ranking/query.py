"""Prepares a query for ranking: counts its terms, embeds it, and reads its postings."""

import asyncio
from collections.abc import AsyncIterator, Callable, Container, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from memhold.core import Call, Tx
from memhold.embeddings.base import Vectors
from memhold.index.bm25 import Statistics
from memhold.index.corpus import Corpus
from memhold.index.models import Model
from memhold.index.postings import Postings
from memhold.index.readers import Reader, Tables
from memhold.ranking import wording
from memhold.ranking.embedding import QueryVectors
from memhold.ranking.wording import Wording
from memhold.text.dates import Period, periods
from memhold.text.terms import identifiers


@dataclass(frozen=True, kw_only=True)
class Query:
    """Valid only in the transaction that it was made in."""

    # With its typos corrected.
    text: str
    index: Reader
    postings: Postings
    model: Model
    vector: Vectors | None = None
    # Terms that are meant exactly, each with its share of the query's words.
    identifiers: dict[str, float]
    periods: Sequence[Period]
    # Each telling word as it was written, with those of `terms` that stand for it.
    words: dict[str, tuple[str, ...]]
    # Those of the words that no readable section has.
    unknown: list[str]
    # It is for a call that changes what it finds, so tags and file names do not count.
    is_literal: bool

    async def narrowed(self, corpus: Corpus) -> "Query":
        """The same query, of a part of its corpus."""
        index = self.index.narrowed(corpus)
        return replace(self, index=index, postings=await index.postings(self.statistics))

    @property
    def statistics(self) -> Statistics:
        return self.postings.statistics

    @property
    def terms(self) -> Sequence[str]:
        return self.statistics.terms

    @cached_property
    def worth(self) -> dict[str, float]:
        """Each term's share of the query."""
        return dict(zip(self.terms, self.statistics.worth.tolist(), strict=True))

    def share_held(self, terms: Container[str]) -> float:
        return sum(worth for term, worth in self.worth.items() if term in terms)

    @property
    def degraded(self) -> bool:
        """The provider is away, so only keywords count."""
        return self.vector is None and self.model.space.has_vectors and not self.statistics.is_empty


@asynccontextmanager
async def prepare_query(
    call: Call, texts: Sequence[str], corpus_of: Callable[[Tx], Corpus], *, literal: bool = False
) -> AsyncIterator[tuple[Tx, list[Query]]]:
    """Gives a transaction of the call, and a query for each text. An empty corpus embeds nothing.

    A model that answers at once runs while the index is read. Any other runs between two
    transactions, so that no connection is held while it does.

    A call that changes what it finds must be `literal`: no typo is corrected, no foreign word finds
    its other forms, and no note is found by its labels.
    """
    read_words = wording.literal if literal else wording.lenient
    models = call.services.models
    async with call.transaction() as tx:
        corpus, model, at_hand = corpus_of(tx), models.loaded, models.at_hand
        with QueryVectors(at_hand, corpus, texts) as embedding:
            await asyncio.sleep(0)  # lets the model start
            index = await _index(tx, corpus, model)
            worded = [await read_words(index, text) for text in texts]
            if model and (at_hand or worded[0].statistics.is_empty):
                runs = [embedding.of(each) for each in worded]
                queries = [await _read(index, model, each) for each in worded]
                yield tx, _with_vectors(queries, [await run if run else None for run in runs])
                return

    model = await models.active()
    with QueryVectors(model, corpus) as embedding:
        runs = [embedding.of(each) for each in worded]
        vectors = [await run if run else None for run in runs]
    async with call.transaction() as tx:
        index = await _index(tx, corpus_of(tx), model)
        # Counted again, since notes and access may have changed.
        queries = [await _read(index, model, await read_words(index, text)) for text in texts]
        yield tx, _with_vectors(queries, vectors)


async def of_terms(tx: Tx, corpus: Corpus, model: Model, terms: Sequence[str]) -> Query:
    """A query by keywords only."""
    index = Tables(tx.conn, corpus)
    return await _read(index, model, Wording("", {}, [], await index.statistics(terms)))


async def _index(tx: Tx, corpus: Corpus, model: Model | None) -> Reader:
    if tx.writes or not model:  # a write sees no one snapshot that a copy could be of
        return Tables(tx.conn, corpus)
    return await tx.services.index_cache.reader(tx.conn, corpus, model.space)


async def _read(index: Reader, model: Model, worded: Wording) -> Query:
    return Query(
        text=worded.text,
        index=index,
        postings=await index.postings(worded.statistics),
        model=model,
        identifiers=identifiers(worded.text),
        periods=periods(worded.text),
        words=worded.words,
        unknown=worded.unknown,
        is_literal=worded.is_literal,
    )


def _with_vectors(queries: Sequence[Query], vectors: Sequence[Vectors | None]) -> list[Query]:
    return [replace(query, vector=vector) for query, vector in zip(queries, vectors, strict=True)]
