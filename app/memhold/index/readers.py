"""The index of a corpus, as one search reads it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from memhold.db.sql import Connection
from memhold.embeddings.base import Vectors
from memhold.index import candidates, nearest, postings, samples
from memhold.index.bm25 import Statistics
from memhold.index.candidates import Finalists, Placed
from memhold.index.corpus import Corpus
from memhold.index.nearest import Pieces
from memhold.index.packed import Ids, Rows
from memhold.index.postings import Postings
from memhold.index.samples import Sample
from memhold.index.spaces import Space


class Reader(Protocol):
    """Valid only in the transaction that it was made in. `Tables` says what each step gives."""

    @property
    def corpus(self) -> Corpus: ...

    def narrowed(self, corpus: Corpus) -> "Reader": ...

    async def statistics(self, terms: Sequence[str], *, labels: bool = True) -> Statistics: ...

    async def samples(self, terms: Collection[str]) -> dict[str, list[Sample]]: ...

    async def postings(self, statistics: Statistics) -> Postings: ...

    async def complete(self, found: Postings, sections: Rows) -> Postings: ...

    async def closest(self, space: Space, vector: Vectors, *, limit: int, among: int) -> Pieces: ...

    async def around(self, sections: Ids, documents: Ids) -> Placed: ...

    async def finalists(
        self, space: Space, chosen: Placed, vector: Vectors | None
    ) -> Finalists: ...


@dataclass(frozen=True)
class Tables:
    """Reads the database, with a statement or two for each step."""

    conn: Connection
    corpus: Corpus

    def narrowed(self, corpus: Corpus) -> Reader:
        """For a part of this corpus."""
        return replace(self, corpus=corpus)

    async def statistics(self, terms: Sequence[str], *, labels: bool = True) -> Statistics:
        return await postings.gather(self.conn, self.corpus, terms, labels=labels)

    async def samples(self, terms: Collection[str]) -> dict[str, list[Sample]]:
        return await samples.of_terms(self.conn, self.corpus, terms)

    async def postings(self, statistics: Statistics) -> Postings:
        """All of them for the best sections, and perhaps only some for the others."""
        return await postings.read(self.conn, self.corpus, statistics)

    async def complete(self, found: Postings, sections: Rows) -> Postings:
        """With all postings of these sections too."""
        return await postings.complete(self.conn, self.corpus, found, sections)

    async def closest(self, space: Space, vector: Vectors, *, limit: int, among: int) -> Pieces:
        """`among` is how many sections the caller can read."""
        return await nearest.closest(self.conn, self.corpus, space, vector, limit, among=among)

    async def around(self, sections: Ids, documents: Ids) -> Placed:
        return await candidates.around(self.conn, self.corpus, sections, documents)

    async def finalists(self, space: Space, chosen: Placed, vector: Vectors | None) -> Finalists:
        return await candidates.finalists(self.conn, space, chosen, vector)
