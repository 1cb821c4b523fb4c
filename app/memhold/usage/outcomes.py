"""Receipts of searches, and agents' reports on whether they helped."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Literal
from uuid import UUID, uuid4

from sqlalchemy import ColumnElement, delete, func, select, update

from memhold.core import AnyReader, Call, Effect, Tx, staged_operation
from memhold.db import deferred, orm
from memhold.db.models.usage import RecallReceipt
from memhold.db.sql import Connection, Params
from memhold.errors import NotFound
from memhold.index.corpus import Corpus
from memhold.schemas import Status, TenantArguments
from memhold.storage import queries

Outcome = Literal["success", "failure"]


class ReportRecallOutcome(TenantArguments):
    recall_id: UUID
    outcome: Outcome


class Recorded(Status):
    recall_id: UUID
    outcome: Outcome


@staged_operation(
    access=AnyReader(), effect=Effect.WRITE, toolset="everyday", begins_in_transaction=True
)
async def report_recall_outcome(call: Call, args: ReportRecallOutcome) -> Recorded:
    """Say whether the hits of a search helped. Only the first report counts."""
    with suppress(NotFound):
        async with call.transaction() as tx:
            return await _report(tx, args)
    # Another process may have served the search a moment ago, and have yet to write its receipt.
    await asyncio.sleep(2 * deferred.DELAY_SECONDS)
    async with call.transaction() as tx:
        return await _report(tx, args)


async def _report(tx: Tx, args: ReportRecallOutcome) -> Recorded:
    own = (RecallReceipt.subject_id == tx.subject.id) & (RecallReceipt.id == args.recall_id)
    fresh = select(RecallReceipt).where(own, ~_expired(tx)).with_for_update()
    receipt = await orm.fetch_first(tx.conn, fresh)
    if receipt is None:
        raise NotFound("no such recall_id, or it has expired. Use one from your own recent search.")
    if receipt.outcome is None:
        await orm.execute(tx.conn, update(RecallReceipt).where(own).values(outcome=args.outcome))
        await _count(tx, receipt.section_ids, helped=args.outcome == "success")
    outcome = receipt.outcome or args.outcome
    return Recorded(status="recorded", recall_id=args.recall_id, outcome=outcome)


def record_search(tx: Tx, served: list[UUID]) -> UUID | None:
    """Gives the id of a receipt of the served sections, if receipts are kept."""
    if not tx.live.recall_receipts or tx.services.db.disk.is_full():
        return None
    recall_id = uuid4()
    tx.services.deferred.add(_write, (tx.subject.id, recall_id, served))
    return recall_id


async def _write(conn: Connection, receipts: list[tuple[str, UUID, list[UUID]]]) -> None:
    await conn.executemany(
        "INSERT INTO recall_receipts (subject_id, id, section_ids) VALUES ($1, $2, $3)",
        receipts,
    )


async def forget(tx: Tx, subject_id: str) -> bool:
    """Whether the subject had any receipt."""
    own = delete(RecallReceipt).filter_by(subject_id=subject_id)
    return bool(await orm.fetch_all(tx.conn, own.returning(RecallReceipt.id)))


async def prune(tx: Tx) -> None:
    await orm.execute(tx.conn, delete(RecallReceipt).where(_expired(tx)))


def _expired(tx: Tx) -> ColumnElement[bool]:
    kept = timedelta(hours=tx.live.recall_receipt_ttl_hours)
    return RecallReceipt.created_at <= func.now() - kept


async def _count(tx: Tx, section_ids: list[UUID], *, helped: bool) -> None:
    # An end user has no say in how the application's notes rank for others.
    only = tx.subject.home if tx.subject.end_user else None
    bind, corpus = Params(), Corpus(tx.readable).within(only)
    await tx.conn.execute(
        f"""INSERT INTO section_outcomes AS o
            SELECT s.tenant_id, s.id, d.id, {int(helped)}, {int(not helped)}
            FROM {queries.DOCUMENTS}
            JOIN sections s ON (s.tenant_id, s.document_id) = (d.tenant_id, d.id)
            WHERE s.tenant_id = ANY ({bind(corpus.all_tenants, "uuid[]")})
              AND s.id = ANY ({bind(section_ids, "uuid[]")}) AND {corpus.documents(bind)}
              AND (t.type <> 'personal' OR t.id = {bind(tx.subject.home)})
            ORDER BY s.id
            ON CONFLICT (tenant_id, section_id) DO UPDATE
            SET hit_count = o.hit_count + excluded.hit_count,
                miss_count = o.miss_count + excluded.miss_count""",
        *bind,
    )
