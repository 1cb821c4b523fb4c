"""A principal's mined patterns, while they wait to be approved or rejected."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from uuid import UUID

from memhold.core.tx import Tx
from memhold.errors import NotFound
from memhold.schemas import Result
from memhold.usage.mining.patterns import Kind, Pattern

# Where approved patterns are stored. A key that may not use it has no part in mining.
CATEGORY = "patterns"
KEPT_DAYS = 30

_PENDING = "(tenant_id, subject_id) = ($1, $2) AND status = 'pending'"


class Candidate(Result):
    id: UUID
    kind: Kind
    text: str
    # How many logs it was found in.
    logs: int
    last_seen_at: datetime


async def add(tx: Tx, sightings: Sequence[tuple[Pattern, datetime]]) -> int:
    """Counts each sighting, and says how many of the patterns are new."""
    new: int = await tx.conn.fetchval(
        """WITH seen AS (
               SELECT id, min(kind) AS kind, min(text) AS text, count(*) AS logs, max(at) AS at
               FROM unnest($3::uuid[], $4::text[], $5::text[], $6::timestamptz[])
                   sighting (id, kind, text, at)
               GROUP BY id
           ), counted AS (
               INSERT INTO mined_patterns AS p
                   (tenant_id, subject_id, id, kind, text, logs, last_seen_at)
               SELECT $1, $2, * FROM seen ORDER BY id
               ON CONFLICT (tenant_id, subject_id, id) DO UPDATE
               SET logs = p.logs + excluded.logs,
                   last_seen_at = greatest(p.last_seen_at, excluded.last_seen_at)
               RETURNING id, logs
           ) SELECT count(*) FROM counted JOIN seen USING (id, logs)""",
        *_owner(tx),
        [pattern.id for pattern, _ in sightings],
        [pattern.kind for pattern, _ in sightings],
        [pattern.text for pattern, _ in sightings],
        [at for _, at in sightings],
    )
    return new


async def pending(
    tx: Tx, *, limit: int, offset: int = 0, min_logs: int = 1, within_days: int = KEPT_DAYS
) -> list[Candidate]:
    """Those found most often come first."""
    rows = await tx.conn.fetch(
        f"""SELECT * FROM mined_patterns
            WHERE {_PENDING} AND logs >= $3 AND last_seen_at > now() - make_interval(days => $4)
            ORDER BY logs DESC, last_seen_at DESC, id LIMIT $5 OFFSET $6""",
        *_owner(tx),
        min_logs,
        within_days,
        limit,
        offset,
    )
    return [Candidate(**row) for row in rows]


async def by_ids(tx: Tx, ids: Sequence[UUID]) -> list[Candidate]:
    rows = await tx.conn.fetch(
        f"SELECT * FROM mined_patterns WHERE {_PENDING} AND id = ANY ($3) ORDER BY id",
        *_owner(tx),
        ids,
    )
    if missing := set(ids) - {row["id"] for row in rows}:
        raise NotFound(f"no candidate {min(missing)} is waiting. action=list shows those that are.")
    return [Candidate(**row) for row in rows]


async def decide(tx: Tx, ids: Sequence[UUID], status: Literal["approved", "rejected"]) -> None:
    await tx.conn.execute(
        f"UPDATE mined_patterns SET status = $4, text = NULL WHERE {_PENDING} AND id = ANY ($3)",
        *_owner(tx),
        ids,
        status,
    )


async def count_by_status(tx: Tx) -> dict[str, int]:
    rows = await tx.conn.fetch(
        """SELECT status, count(*) FROM mined_patterns
           WHERE (tenant_id, subject_id) = ($1, $2) GROUP BY status""",
        *_owner(tx),
    )
    return {row["status"]: row["count"] for row in rows}


def _owner(tx: Tx) -> tuple[UUID, str]:
    return tx.subject.home, tx.subject.id
