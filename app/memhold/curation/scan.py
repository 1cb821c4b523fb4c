"""The cleanup scan: compares the documents that changed since its last run with their tenant's."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

import structlog

from memhold.core import NoPayload, Services, Tx, job, system_transaction
from memhold.core.throttle import Throttle
from memhold.curation import duplicates, queue, webhook
from memhold.curation.duplicates import PAGE, Close, Neighbours, Pairs, SectionVector
from memhold.curation.similarity import COMPARED
from memhold.db.sql import fetch_all, for_cursor
from memhold.index.models import Model
from memhold.schemas import Result
from memhold.settings.live import LiveSettings

NEIGHBOURS = 5
# Changed sections are held in memory in lots of this many vector components: 16 MB.
_LOT_COMPONENTS = 4_000_000

_OF_TENANT = f"""FROM documents d WHERE d.tenant_id = $1 AND d.state = 'live' AND {COMPARED}
    AND (d.expires_at IS NULL OR d.expires_at > now())"""

log = structlog.get_logger(__name__)


class Summary(Result):
    tenants_scanned: int = 0
    pairs_found: int = 0
    pairs_inserted: int = 0
    pairs_skipped: int = 0
    errors: int = 0


class _Changed(NamedTuple):
    id: UUID
    version: int
    section_count: int


async def scan_tenant(services: Services, tenant_id: UUID) -> tuple[int, int]:
    """How many pairs were found, and how many of those are new to the queue."""
    model = await services.models.active()
    if not model.space.has_vectors:
        return 0, 0
    async with system_transaction(services, tenant_id) as tx:
        threshold = await tx.duplicate_threshold()
    found: Pairs = {}
    inserted, throttle = 0, Throttle()
    async for lot in _lots(services, tenant_id, model, threshold):
        await throttle.keep()
        ids = [document.id for document in lot]
        # In a transaction of its own, since an open cursor holds back vacuuming.
        async with system_transaction(services, tenant_id) as tx:
            close = await _close(tx, model, ids, threshold, throttle)
        async with system_transaction(services, tenant_id) as tx:
            await tx.lift_limits()
            pairs = await duplicates.confirm(
                tx.conn, model, close, threshold=threshold, throttle=throttle
            )
            inserted += await queue.add(tx, pairs)
            await queue.withdraw(tx, ids, pairs)
            await _mark_scanned(tx, lot, threshold)
        found |= pairs
    return len(found), inserted


async def _lots(
    services: Services, tenant_id: UUID, model: Model, threshold: float
) -> AsyncIterator[list[_Changed]]:
    """Reads one lot at a time, so that memory does not grow with the tenant.

    A document whose vectors are pending waits for a later run.
    """
    room, after, more = _LOT_COMPONENTS // model.space.identity.dimension, UUID(int=0), True
    while more:
        async with system_transaction(services, tenant_id) as tx:
            changed = await _changed(tx, threshold, after=after, limit=room)
            waiting = await _waiting(tx, model) if changed else set()
        lot: list[_Changed] = []
        held, more = 0, len(changed) == room
        for document in changed:
            if held >= room:
                more = True
                break
            after = document.id
            if document.id not in waiting:
                lot.append(document)
                held += document.section_count
        if lot:
            yield lot


async def _changed(tx: Tx, threshold: float, *, after: UUID, limit: int) -> list[_Changed]:
    """Or scanned by a higher threshold."""
    query = f"""SELECT d.id, d.version, d.section_count {_OF_TENANT} AND d.id > $3
        AND d.version IS DISTINCT FROM (SELECT version FROM scanned_documents done
                                        WHERE (done.tenant_id, done.document_id) = ($1, d.id)
                                          AND threshold <= $2)
        ORDER BY d.id LIMIT $4"""
    return await fetch_all(tx.conn, _Changed, query, tx.tenant_id, threshold, after, limit)


async def _waiting(tx: Tx, model: Model) -> set[UUID]:
    pending = await tx.conn.fetch(
        """SELECT DISTINCT document_id FROM pending_embeddings
           WHERE (tenant_id, space_id) = ($1, $2)""",
        tx.tenant_id,
        model.space.id,
    )
    return {document_id for (document_id,) in pending}


async def _close(
    tx: Tx, model: Model, changed: Sequence[UUID], threshold: float, throttle: Throttle
) -> list[Close]:
    await tx.lift_limits()
    near = await _neighbours(tx, model, changed, threshold)
    if not near:
        return []
    query = duplicates.sections_of_documents(model.space, f"SELECT d.tenant_id, d.id {_OF_TENANT}")
    everything = await tx.conn.cursor(await for_cursor(tx.conn, query, tx.tenant_id), tx.tenant_id)
    while page := await everything.fetch(PAGE):
        await throttle.keep()
        await asyncio.to_thread(duplicates.offer, near, [SectionVector(*row) for row in page])
    return await asyncio.to_thread(near.found)


async def _neighbours(
    tx: Tx, model: Model, changed: Sequence[UUID], threshold: float
) -> Neighbours | None:
    listed = "SELECT $1::uuid AS tenant_id, unnest($2::uuid[]) AS id"
    query = duplicates.sections_of_documents(model.space, listed)
    sections = await fetch_all(tx.conn, SectionVector, query, tx.tenant_id, changed)
    return await asyncio.to_thread(duplicates.neighbours, model, sections, threshold, NEIGHBOURS)


async def _mark_scanned(tx: Tx, documents: Sequence[_Changed], threshold: float) -> None:
    await tx.conn.execute(
        """INSERT INTO scanned_documents
           SELECT $1, seen.id, seen.version, $4::float8
           FROM unnest($2::uuid[], $3::integer[]) seen (id, version),
           LATERAL (SELECT FROM documents d WHERE (d.tenant_id, d.id) = ($1, seen.id)
                    FOR KEY SHARE SKIP LOCKED) present
           ON CONFLICT (tenant_id, document_id) DO UPDATE
           SET version = excluded.version, threshold = excluded.threshold""",
        tx.tenant_id,
        [document.id for document in documents],
        [document.version for document in documents],
        threshold,
    )


def _interval(live: LiveSettings) -> timedelta | None:
    return timedelta(hours=live.cleanup_interval_hours) if live.cleanup_enabled else None


@job(every=_interval, at_boot=True)
async def clean_up(services: Services, _: NoPayload) -> None:
    async with services.db.connection() as conn:
        tenants = await conn.fetch(
            """SELECT id FROM tenants WHERE application_id IS NULL AND cleanup_scan_enabled
               ORDER BY id"""
        )
    summary, throttle = Summary(), Throttle()
    for (tenant_id,) in tenants:
        if not services.live.current.cleanup_enabled:  # it was turned off after this was queued
            break
        await throttle.keep()
        try:
            found, inserted = await scan_tenant(services, tenant_id)
        except Exception:  # One tenant's trouble must not keep the others from their turn.
            log.exception("the cleanup scan failed", tenant_id=str(tenant_id))
            summary.errors += 1
        else:
            summary.tenants_scanned += 1
            summary.pairs_found += found
            summary.pairs_inserted += inserted
            summary.pairs_skipped += found - inserted
    log.info("cleanup finished", **summary.model_dump())
    if url := services.live.current.cleanup_webhook_url:
        await webhook.notify(services, url, summary)
