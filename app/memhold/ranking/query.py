"""What a search makes of its text, before it ranks any section."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence, Set
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import compress
from uuid import UUID

import structlog

from memhold.authz.subject import Subject
from memhold.core.operation import Call
from memhold.core.tx import Tx
from memhold.embeddings.base import Vectors
from memhold.errors import Unavailable
from memhold.index import postings
from memhold.index.corpus import Corpus
from memhold.index.models import Model
from memhold.index.postings import Postings, Statistics, gather
from memhold.text.dates import Period, periods
from memhold.text.terms import identifiers, query_terms, without

# A word in this share of the sections, such as the team's own name, would pull the vector towards
# all of them alike. Among a handful of notes a share means nothing, hence the least number.
EVERYWHERE_SHARE, EVERYWHERE_SECTIONS = 1 / 3, 30

log = structlog.get_logger(__name__)


@dataclass(frozen=True, kw_only=True)
class Query:
    """Ranked only in the transaction that it was made in."""

    text: str
    corpus: Corpus
    postings: Postings
    model: Model
    vector: Vectors | None = None
    # Terms that are meant exactly, each with its share of the query's words.
    identifiers: dict[str, float] = field(default_factory=dict)
    periods: Sequence[Period] = ()

    @property
    def statistics(self) -> Statistics:
        return self.postings.statistics

    @property
    def terms(self) -> Sequence[str]:
        return self.statistics.terms

    @property
    def degraded(self) -> bool:
        """The provider is away, so only keywords count."""
        return self.vector is None and self.model.space.has_vectors


async def of_terms(tx: Tx, corpus: Corpus, model: Model, terms: Sequence[str]) -> Query:
    found = await postings.read(tx.conn, corpus, await gather(tx.conn, corpus, terms))
    return Query(text=" ".join(terms), corpus=corpus, postings=found, model=model)


@asynccontextmanager
async def prepare_query(
    call: Call, texts: Sequence[str], corpus_of: Callable[[Tx], Corpus]
) -> AsyncIterator[tuple[Tx, list[Query]]]:
    """Opens the call's transaction, with a query for each text.

    What to embed depends on which words are everywhere, and the model should not wait to learn
    that. So it starts on a guess from the caller's earlier searches, and again if that was wrong.
    """
    model = await call.services.models.active()
    seen = _seen_everywhere(call.subject, getattr(call.args, "tenant_id", None))
    phrasings = {text: query_terms(text) for text in texts}
    telling = [without_common_terms(text, terms, seen) for text, terms in phrasings.items()]
    with ExitStack() as stack:

        @cache
        def embedding(text: str) -> asyncio.Task[Vectors | None]:
            stack.callback((task := asyncio.create_task(_embed(model, text))).cancel)
            return task

        for is_last_try in (False, True):
            vectors = [embedding(text) for text in telling]
            if model.embedder.answers_at_once:
                await asyncio.sleep(0)  # lets it start
            else:
                await asyncio.gather(*vectors)
            async with call.transaction() as tx:
                corpus = corpus_of(tx)
                counts = {t: await gather(tx.conn, corpus, terms) for t, terms in phrasings.items()}
                guessed, telling = telling, [_learn(*each, seen) for each in counts.items()]
                if telling == guessed or is_last_try:
                    queries = [
                        await _query(tx, corpus, model, *each, vector)
                        for each, vector in zip(counts.items(), vectors, strict=True)
                    ]
                    yield tx, queries
                    return


async def _query(
    tx: Tx,
    corpus: Corpus,
    model: Model,
    text: str,
    statistics: Statistics,
    vector: asyncio.Task[Vectors | None],
) -> Query:
    return Query(
        text=text,
        corpus=corpus,
        postings=await postings.read(tx.conn, corpus, statistics),
        model=model,
        identifiers=identifiers(text),
        periods=periods(text),
        vector=await vector,  # last, so that all the rest is done while the model runs
    )


async def _embed(model: Model, text: str) -> Vectors | None:
    if not model.space.has_vectors:
        return None
    try:
        return await model.embedder.embed_query(text)
    except Unavailable as error:
        log.warning("searching by keywords only", cause=str(error))
        return None


@lru_cache(maxsize=1000)
def _seen_everywhere(subject: Subject, tenant_id: UUID | None) -> set[str]:
    """Kept apart for each credential, or a wrong guess would tell of what others can read."""
    return set()


def _learn(text: str, statistics: Statistics, seen: set[str]) -> str:
    """Corrects `seen` for the text's terms, and gives its telling part."""
    most = max(EVERYWHERE_SHARE * statistics.sections, EVERYWHERE_SECTIONS)
    seen.difference_update(statistics.terms)
    seen.update(compress(statistics.terms, statistics.holders > most))
    return without_common_terms(text, statistics.terms, seen)


def without_common_terms(text: str, terms: Sequence[str], everywhere: Set[str]) -> str:
    unwanted = everywhere & set(terms)
    return without(text, unwanted) if 0 < len(unwanted) < len(terms) else text
