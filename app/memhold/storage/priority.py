"""How much a note matters to the caller right now, as SQL on a `documents` row named `d`."""

from typing import NamedTuple

from memhold.core import Tx
from memhold.db.sql import Params
from memhold.index.corpus import Corpus
from memhold.storage.queries import document_at

HALF_LIFE_DAYS = 30
PINNED_FLOOR = 0.4
SATURATING_USES = 100
SATURATING_LINKS = 10


class Weights(NamedTuple):
    recency: float
    importance: float
    usage: float
    emotion: float


UNTYPED = Weights(0.4, 0.4, 0.2, 0)
BY_TYPE = {
    ("self", "belief", "profile", "preference", "constraint"): Weights(0.1, 0.4, 0.3, 0.2),
    ("pattern",): Weights(0.25, 0.3, 0.3, 0.15),
    ("episodic", "conversation"): Weights(0.4, 0.2, 0.2, 0.2),
    ("semantic", "fact", "project", "reference"): Weights(0.1, 0.5, 0.2, 0.2),
}

_EMOTION = """CASE WHEN jsonb_typeof(d.metadata -> 'emotion_intensity') = 'number'
    THEN round(least(1, greatest(0, (d.metadata -> 'emotion_intensity')::numeric)), 6)
    ELSE 0 END"""
_ROLE = """CASE d.role WHEN 'system' THEN 0.9 WHEN 'summary' THEN 0.8 WHEN 'assistant' THEN 0.5
    ELSE 0.4 END"""
_OPENING = "left(d.content, 5000)"
_WEIGHTY = r"\m(decid|decision|agreed|chose|important|critical|incident|outage|bug|error|fail|fix)"
_CONTENT = f"""least(0.3, length({_OPENING}) / 3000.0)
    + CASE WHEN {_OPENING} ~ '`[^`]+`' THEN 0.15 ELSE 0 END
    + least(0.3, 0.06 * regexp_count({_OPENING}, '{_WEIGHTY}', 1, 'i'))"""


def priority(tx: Tx, bind: Params) -> str:
    """In 0-1. It is never stored, so it is never out of date."""
    parts = (
        halved_every(HALF_LIFE_DAYS, since="d.occurred_at"),
        importance(tx, bind),
        _saturating(uses(tx, bind), SATURATING_USES),
        _EMOTION,
    )
    weighed = " + ".join(f"{_weight(index)} * {part}" for index, part in enumerate(parts))
    return f"greatest({weighed}, CASE WHEN d.pinned THEN {PINNED_FLOOR} END)::float8"


def importance(tx: Tx, bind: Params) -> str:
    """As the writer set it. A conversation turn without one is judged by role, links and text."""
    links = _saturating(_readable_links(tx, bind), SATURATING_LINKS)
    return f"""coalesce(d.importance,
        CASE WHEN d.role IS NULL THEN 0.5 ELSE ({_ROLE} + {links} + {_CONTENT}) / 3 END)"""


def uses(tx: Tx, bind: Params) -> str:
    """How often the caller has used the note."""
    return f"""(SELECT coalesce(sum(u.uses), 0)::bigint FROM document_uses u
        WHERE (u.tenant_id, u.document_id) = (d.tenant_id, d.id)
          AND u.subject_id = {bind(tx.subject.id)})"""


def halved_every(days: int, *, since: str) -> str:
    # Bounded, because PostgreSQL takes underflow for an error.
    halvings = f"extract(epoch FROM now() - {since})::float8 / {days * 86_400}"
    return f"power(0.5, least(100, greatest(0, {halvings})))"


def _readable_links(tx: Tx, bind: Params) -> str:
    return f"""(SELECT count(*) FROM (
            SELECT tenant_id, target_id AS id FROM edges
            WHERE (tenant_id, source_id) = (d.tenant_id, d.id)
            UNION SELECT tenant_id, source_id FROM edges
            WHERE (tenant_id, target_id) = (d.tenant_id, d.id)
        ) other, {document_at("other.tenant_id", "other.id")}
        WHERE {Corpus(tx.readable).documents(bind)})"""


def _saturating(count: str, at: int) -> str:
    return f"least(1, ln(1 + {count}::float8) / ln({at + 1}))"


def _weight(index: int) -> str:
    cases = " ".join(
        f"WHEN d.memory_type = ANY (ARRAY{list(types)}) THEN {weights[index]}"
        for types, weights in BY_TYPE.items()
    )
    return f"CASE {cases} ELSE {UNTYPED[index]} END"
