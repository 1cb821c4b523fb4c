"""Prepares a query for ranking: counts its terms, embeds it, and reads its postings."""

import asyncio
from collections.abc import AsyncIterator, Callable, Container, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress

import structlog

from memhold.core import Call, Tx
from memhold.embeddings.base import Vectors
from memhold.errors import Unavailable
from memhold.index import postings
from memhold.index.corpus import Corpus
from memhold.index.models import Model
from memhold.index.postings import Postings, Statistics
from memhold.ranking import wording
from memhold.ranking.wording import Wording
from memhold.text.dates import Period, periods
from memhold.text.terms import identifiers, without

# A term in over this share of the sections, such as the team's own name, would pull the vector
# towards all of them alike. Among a handful of notes a share means nothing, hence the least number.
COMMON_SHARE, COMMON_SECTIONS = 1 / 3, 30

log = structlog.get_logger(__name__)


@dataclass(frozen=True, kw_only=True)
class Query:
    """Valid only in the transaction that it was made in."""

    # With its typos corrected.
    text: str
    corpus: Corpus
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

    A model that answers at once runs while the postings are read. Any other runs between two
    transactions, so that no connection is held while it does.

    A call that changes what it finds must be `literal`: no typo is corrected, no foreign word finds
    its other forms, and no note is found by its labels.
    """
    read_words = wording.literal if literal else wording.lenient
    models = call.services.models
    async with call.transaction() as tx:
        corpus = corpus_of(tx)
        worded = [await read_words(tx.conn, corpus, text) for text in texts]
        model = models.loaded if worded[0].statistics.is_empty else models.at_hand
        if model:
            embedding = asyncio.gather(*map(partial(_embed, model), worded))
            try:
                await asyncio.sleep(0)  # lets it start
                queries = [await _read(tx, corpus, model, each) for each in worded]
                yield tx, _with_vectors(queries, await embedding)
            finally:
                embedding.cancel()
            return

    model = await models.active()
    vectors = await asyncio.gather(*map(partial(_embed, model), worded))
    async with call.transaction() as tx:
        corpus, queries = corpus_of(tx), []
        for text in texts:  # counted again, since notes and access may have changed
            queries.append(await _read(tx, corpus, model, await read_words(tx.conn, corpus, text)))
        yield tx, _with_vectors(queries, vectors)


async def of_terms(tx: Tx, corpus: Corpus, model: Model, terms: Sequence[str]) -> Query:
    """A query by keywords only."""
    statistics = await postings.gather(tx.conn, corpus, terms)
    return await _read(tx, corpus, model, Wording("", {}, [], statistics))


async def _read(tx: Tx, corpus: Corpus, model: Model, worded: Wording) -> Query:
    return Query(
        text=worded.text,
        corpus=corpus,
        postings=await postings.read(tx.conn, corpus, worded.statistics),
        model=model,
        identifiers=identifiers(worded.text),
        periods=periods(worded.text),
        words=worded.words,
        unknown=worded.unknown,
        is_literal=worded.is_literal,
    )


def _with_vectors(queries: Sequence[Query], vectors: Sequence[Vectors | None]) -> list[Query]:
    return [replace(query, vector=vector) for query, vector in zip(queries, vectors, strict=True)]


async def _embed(model: Model, worded: Wording) -> Vectors | None:
    if worded.statistics.is_empty or not model.space.has_vectors:
        return None
    try:
        return await model.embedder.embed_query(_without_common_terms(worded))
    except Unavailable as error:
        log.warning("searching by keywords only", cause=str(error))
        return None


def _without_common_terms(worded: Wording) -> str:
    text, statistics = worded.text, worded.statistics
    most = max(COMMON_SHARE * statistics.sections, COMMON_SECTIONS)
    common = set(compress(statistics.terms, statistics.holders > most))
    return without(text, common) if 0 < len(common) < len(statistics.terms) else text
