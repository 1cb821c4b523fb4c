"""Coordinates for the charts that templates draw as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from memhold.storage.links import LinkView

MAX_SPOKES = 8

_RADIUS_X, _RADIUS_Y = 96, 80


@dataclass(frozen=True, kw_only=True)
class Neighbour:
    """The note at the other end of a link."""

    edge: LinkView
    outgoing: bool
    id: UUID
    title: str
    archived: bool

    @classmethod
    def of(cls, document_id: UUID, edge: LinkView) -> "Neighbour":
        outgoing = edge.source_id == document_id
        return cls(
            edge=edge,
            outgoing=outgoing,
            id=edge.target_id if outgoing else edge.source_id,
            title=edge.target_title if outgoing else edge.source_title,
            archived=edge.target_archived if outgoing else edge.source_archived,
        )


@dataclass(frozen=True)
class Spoke:
    """A neighbour's place, with the note itself at the origin."""

    neighbour: Neighbour
    x: int
    y: int

    @property
    def line(self) -> str:
        """An SVG path in the edge's direction, which stops short of both dots."""
        length = math.hypot(self.x, self.y)
        ends = [
            f"{self.x * at / length:.1f} {self.y * at / length:.1f}" for at in (17, length - 12)
        ]
        return "M" + " L".join(ends if self.neighbour.outgoing else reversed(ends))


def spokes(neighbours: Sequence[Neighbour]) -> list[Spoke]:
    """One for each note, deliberate links first."""
    by_note: dict[UUID, Neighbour] = {}
    for neighbour in sorted(neighbours, key=lambda each: each.edge.automatic):
        by_note.setdefault(neighbour.id, neighbour)
    shown = list(by_note.values())[:MAX_SPOKES]
    first = {1: 0, 2: 0, 4: -math.pi / 4}.get(len(shown), -math.pi / 2)
    angles = [first + math.tau * number / len(shown) for number in range(len(shown))]
    return [
        Spoke(neighbour, round(_RADIUS_X * math.cos(angle)), round(_RADIUS_Y * math.sin(angle)))
        for neighbour, angle in zip(shown, angles, strict=True)
    ]


def axis_top(values: Sequence[int]) -> int:
    """A round number at or above the largest value, whose half is whole."""
    largest = max([2, *values])
    power: int = 10 ** (len(str(largest)) - 1)
    return next(step * power for step in (2, 4, 6, 8, 10) if step * power >= largest)
