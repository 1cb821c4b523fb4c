"""Searches copies of the index. It gives what `Tables` gives where that is exact."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from memhold.db.sql import Connection, Params
from memhold.embeddings.base import Vectors
from memhold.index import nearest, packed, samples
from memhold.index.bm25 import Statistics
from memhold.index.cache.copies import Copy, Sections, hashed
from memhold.index.candidates import REACH, FinalistRows, Finalists, Placed
from memhold.index.corpus import Corpus
from memhold.index.nearest import Pieces
from memhold.index.packed import Ids, Indexes, Keys, Mask, Rows
from memhold.index.postings import PostingRows, Postings
from memhold.index.readers import Reader
from memhold.index.samples import Sample
from memhold.index.spaces import Space

_STEPS = np.arange(-REACH, REACH + 1)


class Totals(NamedTuple):
    documents: int
    sections: int
    length: int


@dataclass
class Cached:
    conn: Connection
    corpus: Corpus
    # Of each of the corpus's tenants that has notes.
    copies: Sequence[Copy]
    totals: Totals
    expired: Keys
    # The documents that the corpus's selectors admit, once the database has said.
    _selected: Keys | None = field(default=None, init=False)

    def narrowed(self, corpus: Corpus) -> Reader:
        return replace(self, corpus=corpus)

    async def statistics(self, terms: Sequence[str], *, labels: bool = True) -> Statistics:
        holders = np.zeros(len(terms))
        for copy, at, term in self._postings_of(terms):
            if len(self.expired) or not labels:
                rows = copy.postings.take(at)
                term = term[~np.isin(rows.documents, self.expired) & (labels | (rows.count > 0))]
            holders += np.bincount(term, minlength=len(terms))
        return Statistics.of(terms, holders, *self.totals)

    async def samples(self, terms: Collection[str]) -> dict[str, list[Sample]]:
        """A copy has no text, but it knows that most of a typo's respellings need none."""
        held = list(compress(terms, (await self.statistics(list(terms))).holders))
        return await samples.of_terms(self.conn, self.corpus, held) if held else {}

    async def postings(self, statistics: Statistics) -> Postings:
        rows = PostingRows.joined(
            [
                PostingRows.of(copy.postings.take(at), place=term + 1)
                for copy, at, term in self._postings_of(statistics.terms)
            ]
        )
        admitted = await self._admitted(rows)
        return Postings(statistics, rows if admitted is None else rows.where(admitted))

    async def complete(self, found: Postings, sections: Rows) -> Postings:
        return found

    async def closest(self, space: Space, vector: Vectors, *, limit: int, among: int) -> Pieces:
        return await nearest.by_scan(partial(self._scan, vector), limit)

    async def around(self, sections: Ids, documents: Ids) -> Placed:
        parts, paths = [], []
        for copy in self.copies:
            at, is_here = copy.find(packed.keys(sections))
            at = at[is_here][:, None]
            ordinals = copy.sections.ordinal[at] + _STEPS
            exists = (ordinals >= 0) & (ordinals < copy.sections.section_count[at])
            (near,) = np.bincount((at + _STEPS)[exists]).nonzero()
            parts.append(copy.sections.take(near))
            paths += copy.paths[near].tolist()
        found = Sections.joined(parts)
        # The sort is stable, so a document's sections keep their order.
        ties = list(zip((-found.microsecond).tolist(), paths, strict=True))
        return Placed.of(found.take(np.array(sorted(range(len(ties)), key=ties.__getitem__), int)))

    async def finalists(self, space: Space, chosen: Placed, vector: Vectors | None) -> Finalists:
        asks, pieces, cosine, start_at, end_at = np.zeros((5, len(chosen)))
        vectors = np.zeros((len(chosen), space.identity.dimension), np.float32)
        for copy in self.copies:
            at, is_here = copy.find(chosen.sections)
            asks[is_here] = copy.sections.asks[at[is_here]]
            if vector is None:
                continue
            places = np.full(len(copy.sections), -1)
            places[at[is_here]] = is_here.nonzero()[0]
            (own,) = (places[copy.owners] >= 0).nonzero()
            cosines = _cosines(copy.vectors[own], vector)
            # Rising, so that a section's closest piece is assigned last, and of equals the first.
            order = np.lexsort((-copy.pieces.start_at[own], cosines))
            own, place = own[order], places[copy.owners[own[order]]]
            pieces += np.bincount(place, minlength=len(chosen))
            cosine[place], vectors[place] = cosines[order], copy.vectors[own]
            start_at[place], end_at[place] = copy.pieces.start_at[own], copy.pieces.end_at[own]
        rows = FinalistRows.of(
            chosen,
            at=np.arange(len(chosen)),
            asks=asks,
            pieces=pieces,
            cosine=cosine,
            start_at=start_at,
            end_at=end_at,
        )
        return Finalists(rows, vectors)

    async def _scan(self, vector: Vectors, *, limit: int, each_once: bool) -> Pieces:
        found = []
        for copy in self.copies:
            rows: Rows = copy.pieces
            cosines = _cosines(copy.vectors, vector)
            if each_once:
                rows, cosines = copy.sections, _of_sections(copy, cosines)
            if (admitted := await self._admitted(rows)) is not None:
                cosines[~admitted] = -np.inf
            best = (-cosines).argpartition(min(limit, len(rows) - 1))[:limit]
            best = best[cosines[best] > -np.inf]
            found.append(Pieces.of(rows.take(best), cosine=cosines[best]))
        pieces = Pieces.joined(found)
        return pieces.take((-pieces.cosine).argsort()[:limit])

    def _postings_of(self, terms: Sequence[str]) -> Iterator[tuple[Copy, Indexes, Indexes]]:
        """For each copy: where the terms' postings are, and which term each is of."""
        hashes = hashed(list(terms))
        for copy in self.copies:
            starts = copy.terms.searchsorted(hashes)
            sizes = copy.terms.searchsorted(hashes, "right") - starts
            term = np.arange(len(terms)).repeat(sizes)
            yield copy, np.arange(len(term)) + (starts - sizes.cumsum() + sizes)[term], term

    async def _admitted(self, rows: Rows) -> Mask | None:
        """Which of the rows the corpus has. None if all."""
        if not self.corpus.is_filtered:
            return ~np.isin(rows.documents, self.expired) if len(self.expired) else None
        if self._selected is None:
            bind = Params()
            text = f"""SELECT string_agg(uuid_send(d.id), '') FROM documents d
                       WHERE {self.corpus.documents(bind)}"""
            self._selected = packed.keys(packed.ids_from(await self.conn.fetchval(text, *bind)))
        return np.isin(rows.documents, self._selected)


def _of_sections(copy: Copy, of_pieces: Vectors) -> Vectors:
    """Each section's cosine is that of its closest piece."""
    cosines = np.full(len(copy.sections), -np.inf, np.float32)
    np.maximum.at(cosines, copy.owners, of_pieces)
    return cosines


def _cosines(rows: Vectors, vector: Vectors) -> Vectors:
    """With the query at half precision, as in the database. `@` would wake BLAS's threads."""
    cosines: Vectors = np.vecdot(rows, vector.astype(np.float16).astype(np.float32))
    return cosines
