"""Work that follows a write. The write only notes it down; the job named as the task does it."""

from datetime import timedelta
from typing import Any, Literal, cast
from uuid import UUID

from pgqueuer import Queries

from memhold.core.tx import Tx

Task = Literal["link_notes", "annotate_notes", "extract_facts"]

# A job starts this long after the first write of a burst.
DELAY = timedelta(seconds=2)


async def add(tx: Tx, task: Task, document_id: UUID, *, guidance: str | None = None) -> None:
    """One statement, unless no job is waiting yet."""
    # Asked first, because even an enqueue that is dropped notifies, which makes commits take turns.
    waiting = await tx.conn.fetchval(
        """INSERT INTO backlog VALUES ($1, $2, $3, $4, $5, $6)
           ON CONFLICT (tenant_id, document_id, task) DO UPDATE
           SET subject_id = $4, credential_id = $5, guidance = $6, queued_at = excluded.queued_at
           RETURNING EXISTS (SELECT FROM pgqueuer WHERE entrypoint = $3 AND status = 'queued')""",
        tx.tenant_id,
        document_id,
        task,
        tx.subject.id,
        tx.subject.credential_id,
        guidance,
    )
    if not waiting:
        queue = Queries.from_asyncpg_connection(cast(Any, tx.conn))
        await queue.enqueue(task, None, execute_after=DELAY)
