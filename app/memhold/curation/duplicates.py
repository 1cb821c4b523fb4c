"""Pairs of stored documents that say the same, for the cleanup scan and for lint."""

import asyncio
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

import numpy as np
from pgvector import HalfVector, Vector

from memhold.core.jobs.throttle import Throttle
from memhold.curation import similarity
from memhold.curation.neighbours import Close, Key, Neighbours
from memhold.curation.similarity import TELLING_BYTES, Passage, repeats
from memhold.db.sql import Connection
from memhold.embeddings.base import Vectors
from memhold.index.models import Model
from memhold.index.spaces import Space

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
