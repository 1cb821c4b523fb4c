"""What every reader yields: notes, links and problems.

Each record in a source becomes exactly one `Note`, `Link`, or skipped or failed `Problem`, so the
counts of an import add up. Warnings, and the links written inside a note, come on top.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from memhold.storage.edges import LinkType

MAX_LINK_LABEL = 200


@dataclass(frozen=True, kw_only=True)
class Problem:
    location: str
    outcome: Literal["skipped", "failed", "warning"]
    reason: str


def skipped(location: str, reason: str) -> Problem:
    return Problem(location=location, outcome="skipped", reason=reason)


def failed(location: str, reason: str) -> Problem:
    return Problem(location=location, outcome="failed", reason=reason)


def warning(location: str, reason: str) -> Problem:
    return Problem(location=location, outcome="warning", reason=reason)


@dataclass(frozen=True, kw_only=True)
class End:
    """One end of a link: the first of `names` that a note of the same import answers to.

    Failing that, it is the stored document with this `path` and `created_at`.
    """

    shown: str
    names: tuple[str, ...]
    path: str | None = None
    created_at: datetime | None = None

    @classmethod
    def of(cls, namespace: str, source_id: str) -> Self:
        return cls(shown=source_id, names=(f"{namespace}:{source_id}",))


@dataclass(frozen=True, kw_only=True)
class Link:
    location: str
    source: End
    target: End
    # A derivation is no edge: the source repeats the target's words, and is erased with it.
    edge_type: LinkType | Literal["derivation"] = "relates_to"
    strength: float = 1
    label: str | None = None
    automatic: bool = False


@dataclass(frozen=True, kw_only=True)
class Usage:
    """How the importer used a note at its old home."""

    uses: int = 0
    last_used_at: datetime | None = None
    hot: bool = False

    def __bool__(self) -> bool:
        return bool(self.uses or self.hot)


@dataclass(frozen=True, kw_only=True)
class Annotation:
    """What a model at the note's old home wrote about it."""

    made_by: str
    summary: str | None = None
    context: str | None = None


@dataclass(frozen=True, kw_only=True)
class Note:
    location: str
    path: str
    content: str
    title: str | None = None
    doc_type: str | None = None
    occurred_at: datetime | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    archived: bool = False
    # Only what the source says: an attribute that is left out is left alone.
    attributes: dict[str, Any] = field(default_factory=dict)
    # What links may call this note, the least ambiguous name first.
    names: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()
    usage: Usage | None = None
    annotation: Annotation | None = None
    # Whose memory this was, where one file can mix several people's.
    person: str | None = None


Item = Note | Link | Problem
