"""How far one section repeats another: the similarity of the guard, the scan and lint.

Meaning alone cannot tell a restatement from another note on its subject: their cosines overlap.
But a restatement also keeps the names and numbers. So the distance in meaning is multiplied by
the distance in words, and the similarity is 1 minus that product.
"""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from uuid import UUID

import numpy as np

from memhold.db.sql import ByShard, Connection
from memhold.embeddings.base import Vectors
from memhold.index import vectors
from memhold.index.models import Model
from memhold.index.spaces import Space
from memhold.text.terms import own_terms

# A shorter section, like "None yet.", is no sign of a duplicate if its note has longer ones.
TELLING_BYTES = 40
# The documents that are compared, as a condition on `d`. The others repeat by their nature.
COMPARED = "d.doc_type <> 'journal' AND d.derived_by IS NULL"

# Up to this size, the same words under another heading are taken for another fact.
_ONE_FACT_BYTES = 300
_MAX_PIECES = 512
_SAMPLED_PIECES = 48
# A section just too long for the model's window is cut into about this many pieces.
_JUST_CUT = 12


@dataclass(frozen=True, kw_only=True)
class Passage:
    """A section, with a row of `vectors` for each of its `pieces`."""

    label: str | None
    heading: str | None = None
    content: str
    pieces: Sequence[tuple[int, int]]
    vectors: Vectors

    def piece(self, number: int) -> str:
        start, end = self.pieces[number]
        return self.content[start:end]


def repeats(model: Model, new: Passage, old: Passage) -> float:
    """From 0 to 1. A long section scores the mean over its pieces, so one shared counts little."""
    if not (new.content and old.content) or _heading_sets_apart(new, old):
        return 0.0
    if new.content == old.content:
        return 1.0
    sample = range(0, len(new.pieces), 1 + len(new.pieces) // _SAMPLED_PIECES)
    cosines = new.vectors[sample] @ old.vectors.T
    scores = [
        _similarity(model, float(row.max()), new.piece(number), old.piece(int(row.argmax())))
        for number, row in zip(sample, cosines, strict=True)
    ]
    by_pieces = float(np.average(scores, weights=[len(new.piece(n)) + 1 for n in sample]))
    fewer, more = sorted([len(new.pieces), len(old.pieces)])
    if fewer == 1 < more <= _JUST_CUT:
        cosine = float(centre(new.vectors) @ centre(old.vectors))
        return max(by_pieces, _similarity(model, cosine, new.content, old.content))
    return by_pieces


def combined(meaning: float, words: float) -> float:
    """The similarity, from a calibrated cosine and `shared_words`."""
    return 1 - (1 - min(1.0, max(0.0, meaning))) * (1 - words)


def shared_words(ours: Set[str], theirs: Set[str]) -> float:
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)


async def stored(
    conn: Connection, space: Space, sections: Iterable[tuple[UUID, UUID]]
) -> dict[UUID, Passage]:
    """By section id, for (tenant id, section id) pairs. Those without vectors are left out."""
    keys = set(sections)
    rows = await ByShard(conn).fetch(
        f"""SELECT wanted.id, s.title, s.heading, s.content, cut.starts, cut.ends, cut.embeddings
            FROM unnest($1::uuid[], $2::uuid[]) wanted (tenant_id, id), LATERAL (
                SELECT array_agg(start_at ORDER BY piece) AS starts,
                       array_agg(end_at ORDER BY piece) AS ends, max(end_at) AS length,
                       array_agg(embedding ORDER BY piece) AS embeddings
                FROM {space.table} v
                WHERE (v.tenant_id, v.section_id) = (wanted.tenant_id, wanted.id)
                  AND piece < {_MAX_PIECES}
            ) cut, LATERAL (
                SELECT heading, left(content, cut.length) AS content,
                       (SELECT nullif(title, slug) FROM documents d
                        WHERE (d.tenant_id, d.id) = (s.tenant_id, s.document_id)) AS title
                FROM sections s WHERE (s.tenant_id, s.id) = (wanted.tenant_id, wanted.id) OFFSET 0
            ) s WHERE cut.length IS NOT NULL""",
        [tenant_id for tenant_id, _ in keys],
        [section_id for _, section_id in keys],
    )
    return {
        section_id: Passage(
            label=vectors.label(title, heading),
            heading=heading,
            content=content,
            pieces=list(zip(starts, ends, strict=True)),
            vectors=np.array([each.to_numpy() for each in embeddings], np.float32),
        )
        for section_id, title, heading, content, starts, ends, embeddings in rows
    }


def _heading_sets_apart(first: Passage, second: Passage) -> bool:
    """The same short text says one thing under "Staging", and another under "Production"."""
    if not (first.heading and second.heading) or first.heading.lower() == second.heading.lower():
        return False
    size = max(len(first.content.encode()), len(second.content.encode()))
    return size < (_ONE_FACT_BYTES if first.content == second.content else TELLING_BYTES)


def _similarity(model: Model, cosine: float, first: str, second: str) -> float:
    words = shared_words(set(own_terms(first)), set(own_terms(second)))
    return combined(model.embedder.calibrate(cosine), words)


def centre(pieces: Vectors) -> Vectors:
    total: Vectors = pieces.sum(axis=0)
    return total / np.float32(np.linalg.norm(total) or 1)
