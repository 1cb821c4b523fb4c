"""Embeds a query, less the words that are common in the corpus.

Counting the words takes a round trip, so the model starts before that, from a guess: the words that
earlier searches of the same corpus found common. After a wrong guess it runs again.
"""

import asyncio
from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Self

import structlog
from cachetools import LRUCache

from memhold.embeddings.base import Vectors
from memhold.errors import Unavailable
from memhold.index.corpus import Corpus
from memhold.index.models import Model
from memhold.ranking.wording import Wording
from memhold.text.terms import query_terms, without

# A term in over this share of the sections, such as the team's own name, would pull the vector
# towards all of them alike. Among a handful of notes a share means nothing, hence the least number.
COMMON_SHARE, COMMON_SECTIONS = 1 / 3, 30

log = structlog.get_logger(__name__)

# For each corpus that was lately found to have notes, the hashes of its common terms.
_common = LRUCache[Hashable, frozenset[int]](20_000, lambda terms: 1 + len(terms))
_MOST_COMMON = 200


class QueryVectors:
    """The model's runs for one search. Those that are still under way at its end are cancelled."""

    def __init__(self, model: Model | None, corpus: Corpus, texts: Sequence[str] = ()) -> None:
        """Guesses for the `texts`. Without a model it embeds nothing."""
        readable = corpus.readable
        self._model, self._texts = model if model and model.space.has_vectors else None, texts
        self._key = *readable.tenants, readable.categories, hash(tuple(readable.shared))
        self._runs: dict[str, asyncio.Task[Vectors | None]] = {}

    def __enter__(self) -> Self:
        if (known := _common.get(self._key)) is not None:
            for text in self._texts:
                terms = query_terms(text)
                self._run(_without(text, terms, {term for term in terms if hash(term) in known}))
        return self

    def __exit__(self, *_: object) -> None:
        for run in self._runs.values():
            run.cancel()

    def of(self, worded: Wording) -> "asyncio.Task[Vectors | None] | None":
        """None for an empty corpus."""
        statistics = worded.statistics
        if statistics.is_empty:
            _common.pop(self._key, None)
            return None
        most = max(COMMON_SHARE * statistics.sections, COMMON_SECTIONS)
        common = set(compress(statistics.terms, statistics.holders > most))
        known = _common.get(self._key, frozenset()).difference(map(hash, statistics.terms))
        _common[self._key] = frozenset([*map(hash, common), *known][:_MOST_COMMON])
        return self._run(_without(worded.text, statistics.terms, common))

    def _run(self, text: str) -> "asyncio.Task[Vectors | None] | None":
        if self._model and text not in self._runs:
            self._runs[text] = asyncio.create_task(_embed(self._model, text))
        return self._runs.get(text)


def _without(text: str, terms: Sequence[str], common: set[str]) -> str:
    return without(text, common) if 0 < len(common) < len(terms) else text


async def _embed(model: Model, text: str) -> Vectors | None:
    try:
        return await model.embedder.embed_query(text)
    except Unavailable as error:
        log.warning("searching by keywords only", cause=str(error))
        return None
