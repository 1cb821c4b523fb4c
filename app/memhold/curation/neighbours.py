"""Approximate nearest neighbours of a few sections among many, without comparing every pair.

The few are clustered into cells. The many are offered a page at a time, and each is compared only
with the members of its PROBES nearest cells. With no more cells than that, the result is exact.
"""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from memhold.embeddings.base import Vectors

CELL_SIZE = 64
PROBES = 8
PAGE = 2048
# Identical vectors all fall into one cell, which is then compared a part at a time.
_LARGEST_BLOCK = 512

Indices = NDArray[np.intp]


class Key(NamedTuple):
    tenant_id: UUID
    document_id: UUID
    section_id: UUID


Close = tuple[Key, Key]


class Neighbours:
    def __init__(self, keys: Sequence[Key], vectors: Vectors, *, least: float, keep: int) -> None:
        """Keeps each one's `keep` closest from other documents, down to a cosine of `least`."""
        self._keys, self._vectors, self._least = keys, vectors, least
        self._numbers = {key.document_id: number for number, key in enumerate(keys)}
        self._documents = self._document_numbers(keys)
        self._centres = _centres(vectors)
        home = _nearest(vectors, self._centres, 1)[:, 0]
        self._cells = [np.flatnonzero(home == cell) for cell in range(len(self._centres))]
        self._seen: list[Key] = []
        self._cosines = np.full((len(keys), keep), -np.inf, np.float32)
        self._closest = np.zeros((len(keys), keep), np.intp)
        self.comparisons = 0

    def offer(self, keys: Sequence[Key], vectors: Vectors) -> None:
        documents, first = self._document_numbers(keys), len(self._seen)
        self._seen += keys
        probed = _nearest(vectors, self._centres, PROBES)
        for cell, members in enumerate(self._cells):
            visitors = np.flatnonzero((probed == cell).any(axis=1))
            for start in range(0, len(members), _LARGEST_BLOCK):
                block = members[start : start + _LARGEST_BLOCK]
                cosines = self._vectors[block] @ vectors[visitors].T
                cosines[self._documents[block, None] == documents[visitors]] = -np.inf
                self.comparisons += cosines.size
                hit = (cosines >= self._least).any(axis=1)
                if hit.any():
                    self._keep_best(block[hit], cosines[hit], first + visitors)

    def found(self) -> list[Close]:
        """Closest first."""
        close = np.argwhere(self._cosines >= self._least).tolist()
        close.sort(key=lambda at: -self._cosines[*at])
        return [(self._keys[row], self._seen[self._closest[row, column]]) for row, column in close]

    def _keep_best(self, rows: Indices, cosines: Vectors, seen: Indices) -> None:
        keep = self._cosines.shape[1]
        cosines = np.hstack([self._cosines[rows], cosines])
        closest = np.hstack([self._closest[rows], np.broadcast_to(seen, (len(rows), len(seen)))])
        best = np.argpartition(cosines, -keep, axis=1)[:, -keep:]
        self._cosines[rows] = np.take_along_axis(cosines, best, axis=1)
        self._closest[rows] = np.take_along_axis(closest, best, axis=1)

    def _document_numbers(self, keys: Sequence[Key]) -> Indices:
        return np.array([self._numbers.get(key.document_id, -1) for key in keys], np.intp)


def _centres(vectors: Vectors) -> Vectors:
    """Two rounds of k-means, from evenly spaced members."""
    centres = vectors[::CELL_SIZE]
    for _ in range(2):
        sums = np.zeros_like(centres)
        np.add.at(sums, _nearest(vectors, centres, 1)[:, 0], vectors)
        lengths = np.linalg.norm(sums, axis=1)
        centres = sums[lengths > 0] / lengths[lengths > 0, None]
    return centres


def _nearest(vectors: Vectors, centres: Vectors, count: int) -> Indices:
    """For each vector, the numbers of its nearest centres."""
    count = min(count, len(centres))
    pages = (vectors[start : start + PAGE] @ centres.T for start in range(0, len(vectors), PAGE))
    return np.vstack([np.argpartition(page, -count, axis=1)[:, -count:].copy() for page in pages])
