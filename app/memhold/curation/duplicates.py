"""Pairs of stored documents that say the same, for the cleanup scan and for lint."""

import asyncio
from bisect import bisect_left
from collections.abc import Sequence
from uuid import UUID

import numpy as np

from memhold.core.jobs.throttle import Throttle
from memhold.curation import similarity
from memhold.curation.neighbours import Close, Key, Neighbours
from memhold.curation.similarity import TELLING_BYTES, Passage
from memhold.db.sql import Connection, Row
from memhold.embeddings.base import Vectors
from memhold.index.models import Model
from memhold.index.spaces import Space

# Shared words lift a pair to the threshold from at most about this far below it.
_LIFT = 0.2
_COMPARED_AT_ONCE = 256

Pairs = dict[tuple[UUID, UUID], float]


def sections_of_documents(space: Space, documents: str) -> str:
    """SQL for the key and mean vector of each section that can show a duplicate.

    `documents` selects (tenant_id, id). Empty sections are left out, and so are short ones of a
    document that has longer.
    """
    return f"""SELECT s.*, (
            SELECT l2_normalize(avg(embedding)) FROM {space.table} v
            WHERE (v.tenant_id, v.section_id) = (s.tenant_id, s.section_id))
        FROM ({documents}) d, LATERAL (
            SELECT tenant_id, document_id, section_id FROM (
                SELECT tenant_id, document_id, id AS section_id, octet_length(content) AS size,
                       max(octet_length(content)) OVER () AS largest
                FROM sections s WHERE (s.tenant_id, s.document_id) = (d.tenant_id, d.id)) sized
            WHERE size >= CASE WHEN largest < {TELLING_BYTES} THEN 1 ELSE {TELLING_BYTES} END
            OFFSET 0
        ) s"""


def unpack(rows: Sequence[Row]) -> tuple[list[Key], Vectors]:
    """Rows of `sections_of_documents`, less those whose vectors are pending."""
    ready = [row for row in rows if row[3] is not None]
    vectors = np.array([row[3].to_numpy() for row in ready], np.float32)
    return [Key(row[0], row[1], row[2]) for row in ready], vectors


def neighbours(
    model: Model, keys: Sequence[Key], vectors: Vectors, *, threshold: float, keep: int
) -> Neighbours:
    """Ready to collect the sections that could reach `threshold`. Takes CPU time."""
    steps = bisect_left(
        range(1000), threshold - _LIFT, key=lambda step: model.embedder.calibrate(step / 1000)
    )
    return Neighbours(keys, vectors, least=steps / 1000, keep=keep)


async def confirm(
    conn: Connection,
    model: Model,
    close: Sequence[Close],
    *,
    threshold: float,
    pace: Throttle | None = None,
) -> Pairs:
    """The similarity of each pair of documents that has two sections at the threshold."""
    distinct = list({frozenset(pair[1:]): pair for pair in close}.values())
    pairs: Pairs = {}
    for start in range(0, len(distinct), _COMPARED_AT_ONCE):
        if pace:
            await pace.keep()
        lot = distinct[start : start + _COMPARED_AT_ONCE]
        wanted = ((key.tenant_id, key.section_id) for pair in lot for key in pair[1:])
        passages = await similarity.stored(conn, model.space, wanted)
        for pair, score in zip(
            lot, await asyncio.to_thread(_scores, model, lot, passages), strict=True
        ):
            first, second = sorted([pair.first.document_id, pair.second.document_id])
            if score >= pairs.get((first, second), threshold):
                pairs[first, second] = score
    return pairs


def _scores(model: Model, lot: Sequence[Close], passages: dict[UUID, Passage]) -> list[float]:
    """A section that was removed meanwhile scores 0."""
    both = ((passages.get(a.section_id), passages.get(b.section_id)) for _, a, b in lot)
    return [similarity.mutual(model, a, b) if a and b else 0.0 for a, b in both]
