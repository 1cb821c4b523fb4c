"""Pairs of stored documents that say the same, for the cleanup scan and for lint."""

import asyncio
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray
from pgvector import HalfVector, Vector

from memhold.core.throttle import Throttle
from memhold.curation import similarity
from memhold.curation.similarity import TELLING_BYTES, Passage, repeats
from memhold.db.sql import Connection
from memhold.embeddings.base import Vectors
from memhold.index.models import Model
from memhold.index.spaces import Space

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
        # Of those offered, by their number, only the ones that are close.
        self._seen: dict[int, Key] = {}
        self._offered = 0
        self._cosines = np.full((len(keys), keep), -np.inf, np.float32)
        self._closest = np.zeros((len(keys), keep), np.intp)
        self.comparisons = 0

    def offer(self, keys: Sequence[Key], vectors: Vectors) -> None:
        documents, first = self._document_numbers(keys), self._offered
        self._offered += len(keys)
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
        close = np.unique(self._closest[self._cosines >= self._least]).tolist()
        self._seen = {n: self._seen[n] if n < first else keys[n - first] for n in close}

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


# Pairs whose meaning alone is further than this below the threshold are not scored.
_LIFT = 0.2
_COMPARED_AT_ONCE = 256

Pairs = dict[tuple[UUID, UUID], float]


class SectionVector(NamedTuple):
    tenant_id: UUID
    document_id: UUID
    section_id: UUID
    vector: Vector | HalfVector | None  # None while it is pending


def sections_of_documents(space: Space, documents: str) -> str:
    """SQL for a SectionVector of each section that can show a duplicate.

    `documents` selects (tenant_id, id). Empty sections are left out, and so are short ones of a
    document that has longer.
    """
    return f"""SELECT s.*, (
            SELECT l2_normalize(avg(embedding)) FROM {space.table} v
            WHERE (v.tenant_id, v.section_id) = (s.tenant_id, s.section_id)) AS vector
        FROM ({documents}) d, LATERAL (
            SELECT tenant_id, document_id, section_id FROM (
                SELECT tenant_id, document_id, id AS section_id, octet_length(content) AS size,
                       max(octet_length(content)) OVER () AS largest
                FROM sections s WHERE (s.tenant_id, s.document_id) = (d.tenant_id, d.id)) sized
            WHERE size >= CASE WHEN largest < {TELLING_BYTES} THEN 1 ELSE {TELLING_BYTES} END
            OFFSET 0
        ) s"""


def neighbours(
    model: Model, sections: Sequence[SectionVector], threshold: float, keep: int
) -> Neighbours | None:
    """Collects what could reach `threshold`; None if no section has a vector. Takes CPU time."""
    keys, vectors = _unpack(sections)
    steps = bisect_left(
        range(1000), threshold - _LIFT, key=lambda step: model.embedder.calibrate(step / 1000)
    )
    return Neighbours(keys, vectors, least=steps / 1000, keep=keep) if keys else None


def offer(near: Neighbours, sections: Sequence[SectionVector]) -> None:
    """Takes CPU time."""
    keys, vectors = _unpack(sections)
    if keys:
        near.offer(keys, vectors)


async def confirm(
    conn: Connection,
    model: Model,
    close: Sequence[Close],
    *,
    threshold: float,
    throttle: Throttle | None = None,
) -> Pairs:
    """The similarity of each pair of documents that has two sections at the threshold."""
    distinct = list({frozenset(pair): pair for pair in close}.values())
    pairs: Pairs = {}
    for start in range(0, len(distinct), _COMPARED_AT_ONCE):
        if throttle:
            await throttle.keep()
        lot = distinct[start : start + _COMPARED_AT_ONCE]
        wanted = ((key.tenant_id, key.section_id) for pair in lot for key in pair)
        passages = await similarity.stored(conn, model.space, wanted)
        scores = await asyncio.to_thread(_scores, model, lot, passages)
        for pair, score in zip(lot, scores, strict=True):
            first, second = sorted(key.document_id for key in pair)
            if score >= pairs.get((first, second), threshold):
                pairs[first, second] = score
    return pairs


def _unpack(sections: Sequence[SectionVector]) -> tuple[list[Key], Vectors]:
    ready = {Key(*key): vector.to_numpy() for *key, vector in sections if vector is not None}
    return list(ready), np.array(list(ready.values()), np.float32)


def _scores(model: Model, lot: Sequence[Close], passages: dict[UUID, Passage]) -> list[float]:
    """High only if each repeats the other. A section that was removed meanwhile scores 0."""
    both = ((passages.get(a.section_id), passages.get(b.section_id)) for a, b in lot)
    return [min(repeats(model, a, b), repeats(model, b, a)) if a and b else 0.0 for a, b in both]
