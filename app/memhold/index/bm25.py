"""BM25, the score of a section for a query's terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memhold.index.packed import Floats, Integers

K1, B = 1.2, 0.75
# A word that no section has is worth less than its rarity says: it may be mere phrasing.
UNKNOWN_WORD = 0.5


@dataclass(frozen=True, kw_only=True)
class Statistics:
    terms: Sequence[str]
    # For each term, how many sections hold it.
    holders: Floats
    # Of the corpus. Each is at least 1, so that it can divide.
    documents: int
    sections: int
    length: int
    is_empty: bool

    @classmethod
    def of(
        cls, terms: Sequence[str], holders: Floats, documents: int, sections: int, length: int
    ) -> Self:
        return cls(
            terms=terms,
            holders=np.minimum(holders, max(sections, 1)),
            documents=max(documents, 1),
            sections=max(sections, 1),
            length=max(length, 1),
            is_empty=not sections,
        )

    @cached_property
    def idf(self) -> Floats:
        return rarity(self.holders, self.sections)

    @cached_property
    def worth(self) -> Floats:
        """Each term's share of the query."""
        worth = self.idf * np.where(self.holders, 1, UNKNOWN_WORD)
        shares: Floats = worth / worth.sum()
        return shares


def rarity(holders: Floats, total: int) -> Floats:
    """BM25's inverse document frequency."""
    return np.log1p((total - holders + 0.5) / (holders + 0.5))


def saturated(counts: Floats | Integers, relative_lengths: NDArray[np.floating]) -> Floats:
    """BM25's term frequency factor. A length of 1 is the average."""
    return counts * (K1 + 1) / (counts + K1 * (1 - B + B * relative_lengths))
