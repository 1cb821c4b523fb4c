"""Decay and cleanup: what becomes of the notes that nobody needs any more."""

from datetime import timedelta

from memhold.core import Tx
from memhold.curation.refine.actions import Run, record
from memhold.db.sql import Params, fetch_all
from memhold.errors import Forbidden
from memhold.storage import queries, writer
from memhold.storage.document import Document
from memhold.storage.priority import priority
from memhold.usage import counts, hot

LOW_PRIORITY = 0.2
UNUSED = timedelta(days=90)


class _Prioritised(Document):
    priority: float


async def decay(run: Run) -> None:
    """Priority is worked out on each read, so there is nothing to lower: it is reported."""
    async with run.call.transaction() as tx:
        for note in await hot.idle(tx, run.scope(tx), limit=run.room):
            action = run.plan("demote", [note], f"in your hot cache, idle for {hot.IDLE_DAYS} days")
            if not run.args.dry_run:
                await hot.mark(tx, note, hot=False)
                await record(tx, action)
        bind = Params()
        for note in await _lowest_first(tx, run, bind, "true"):
            reason = "its priority for you now"
            run.plan("report", [note], reason, status="reported", priority=note.priority)


async def cleanup(run: Run) -> None:
    async with run.call.transaction() as tx:
        if not await tx.holds("manager"):
            raise Forbidden("cleanup needs the manager relation on the tenant. Ask its manager.")
        tx.readable, bind = tx.readable.within(tx.tenant_id), Params()
        # A note younger than the period has not had its chance to be used.
        faded = f"""d.occurred_at < now() - {bind(UNUSED, "interval")}
            AND NOT {counts.used_within(bind, UNUSED)} AND {priority(tx, bind)} < {LOW_PRIORITY}"""
        for note in await _lowest_first(tx, run, bind, faded, lock=not run.args.dry_run):
            reason = f"priority under {LOW_PRIORITY}, and nobody used it in {UNUSED.days} days"
            action = run.plan("archive", [note], reason, priority=note.priority)
            if not run.args.dry_run:
                await writer.retire(tx, note, "archived")
                await record(tx, action)


async def _lowest_first(
    tx: Tx, run: Run, bind: Params, condition: str, *, lock: bool = False
) -> list[_Prioritised]:
    query = f"""SELECT {queries.COLUMNS}, round({priority(tx, bind)}::numeric, 3) AS priority
        FROM {queries.DOCUMENTS} WHERE {run.scope(tx).documents(bind)} AND {condition}
        ORDER BY priority, d.path LIMIT {bind(run.room)}
        {"FOR NO KEY UPDATE OF d SKIP LOCKED" if lock else ""}"""
    return await fetch_all(tx.conn, _Prioritised, query, *bind)
