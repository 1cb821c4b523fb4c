"""Work that follows a write. The write records it here, and the task's job does it later."""

import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from enum import StrEnum
from uuid import UUID

from sqlalchemy import delete

from memhold.core import NoPayload, Tx
from memhold.core.jobs import enqueue
from memhold.db import orm
from memhold.db.models.upkeep import BacklogTask
from memhold.db.set_aside import AFRESH, DUE, FAILED
from memhold.db.sql import Writes, fetch_all, opaque_param

# A job starts this long after the first write of a burst.
DELAY = timedelta(seconds=2)
# In one round, so that an application with many does not hold up the other tenants.
END_USERS_PER_ROUND = 20

_COLUMNS = ", ".join(BacklogTask.__table__.columns.keys())
_burst_ends: dict[tuple[str, UUID], float] = {}


class Task(StrEnum):
    """Each has a job of its name, which runs until none of its entries is due."""

    LINK = "link_notes"
    ANNOTATE = "annotate_notes"
    EXTRACT = "extract_facts"


async def add(tx: Tx, task: Task, *document_ids: UUID, guidance: str | None = None) -> None:
    start_job = adding(tx, writes := Writes(), task, document_ids, guidance=guidance)
    await writes.send(tx.conn)
    await start_job()


def adding(
    tx: Tx, writes: Writes, task: Task, document_ids: Sequence[UUID], *, guidance: str | None = None
) -> Callable[[], Awaitable[None]]:
    """Gives a function to call once the writes are sent."""
    bind = writes.bind
    tenant, name = bind(tx.tenant_id, "uuid"), bind(task, "text")
    writes.add(
        f"""INSERT INTO backlog
            SELECT {tenant}, unnest({opaque_param(bind, document_ids, "uuid[]")}), {name},
                   {bind(tx.subject.id)}, {bind(tx.subject.credential_id)}, {bind(guidance)}
            ON CONFLICT (tenant_id, document_id, task) DO UPDATE
            SET subject_id = excluded.subject_id, credential_id = excluded.credential_id,
                guidance = excluded.guidance, queued_at = excluded.queued_at, {AFRESH}"""
    )
    in_burst = writes.ask(
        f"""EXISTS (SELECT FROM backlog WHERE (task, tenant_id) = ({name}, {tenant})
                    AND queued_at > now() - {bind(DELAY, "interval")})"""
    )

    async def start_job() -> None:
        # Only a burst's first entry does: queuing notifies, which makes commits take turns.
        if not (in_burst() or _follows_another_end_user(tx, task)):
            await enqueue(tx.conn, task, NoPayload(), delay=DELAY)

    return start_job


def _follows_another_end_user(tx: Tx, task: Task) -> bool:
    """An application's burst is spread over its end users, who cannot see each other's entries."""
    if not tx.subject.end_user:
        return False
    key, now = (task, tx.subject.charged_tenant), time.monotonic()
    if not (follows := now < _burst_ends.get(key, 0)):
        _burst_ends[key] = now + DELAY.total_seconds()
    return follows


async def next_round(tx: Tx, task: Task) -> list[BacklogTask]:
    """One entry of each tenant that has any: its newest, which should not wait for a burst.

    A note waits until it has its vectors. Needs the operator's scope.
    """
    first = "SELECT tenant_id FROM backlog WHERE task = $1 {} ORDER BY tenant_id LIMIT 1"
    # From tenant to tenant through the index, which Citus cannot do across its shards.
    waiting = f"""WITH RECURSIVE waiting (id) AS (
            ({first.format("")})
            UNION ALL
            SELECT ({first.format("AND tenant_id > w.id")}) FROM waiting w WHERE id IS NOT NULL
        ) TABLE waiting"""
    if tx.services.db.is_distributed:
        waiting = "SELECT DISTINCT tenant_id AS id FROM backlog WHERE task = $1"
    query = f"""SELECT {_COLUMNS} FROM (
            SELECT b.*, row_number() OVER (PARTITION BY owner ORDER BY queued_at) AS place
            FROM ({waiting}) w, LATERAL (
                SELECT coalesce(application_id, id) AS owner FROM tenant_labels WHERE id = w.id
                OFFSET 0
            ) t, LATERAL (
                SELECT * FROM backlog b
                WHERE (task, tenant_id) = ($1, w.id) AND {DUE} AND NOT EXISTS (
                    SELECT FROM sections s JOIN pending_embeddings p
                        ON (p.tenant_id, p.section_id) = (s.tenant_id, s.id)
                    WHERE (s.tenant_id, s.document_id) = (b.tenant_id, b.document_id)
                      AND space_id = $2 AND p.retry_at IS NULL
                    OFFSET 0)
                ORDER BY queued_at DESC LIMIT 1) b
        ) due WHERE place <= {END_USERS_PER_ROUND} ORDER BY queued_at"""
    active = await tx.conn.fetchval("SELECT id FROM embedding_spaces WHERE state = 'active'")
    return await fetch_all(tx.conn, BacklogTask, query, task, active)


async def set_aside(tx: Tx, entry: BacklogTask) -> None:
    await tx.conn.execute(
        f"""UPDATE backlog SET {FAILED}
            WHERE (tenant_id, document_id, task, queued_at) = ($1, $2, $3, $4)""",
        *(entry.tenant_id, entry.document_id, entry.task, entry.queued_at),
    )


async def remove(tx: Tx, entry: BacklogTask) -> None:
    """The entry stays if the note was written again meanwhile."""
    same = delete(BacklogTask).filter_by(tenant_id=entry.tenant_id, document_id=entry.document_id)
    await orm.execute(tx.conn, same.filter_by(task=entry.task, queued_at=entry.queued_at))
