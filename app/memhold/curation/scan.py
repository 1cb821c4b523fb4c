"""The cleanup scan: compares the documents that changed since its last run with their tenant's."""

import asyncio
from collections.abc import Iterator, Sequence
from datetime import timedelta
from uuid import UUID

import httpx
import structlog

from memhold import heap
from memhold.core.jobs.job import Job, NoPayload
from memhold.core.jobs.throttle import Throttle
from memhold.core.services import Services
from memhold.core.tx import Tx, system_transaction
from memhold.curation import duplicates, queue
from memhold.curation.duplicates import Pairs
from memhold.curation.neighbours import PAGE, Close
from memhold.curation.similarity import COMPARED
from memhold.db.sql import Row
from memhold.index.models import Model
from memhold.schemas import Result
from memhold.settings.live import LiveSettings

THRESHOLD = 0.85
NEIGHBOURS = 5
# Changed sections are held in memory in lots of this many vector components: 16 MB.
_LOT_COMPONENTS = 4_000_000

_OF_TENANT = f"""FROM documents d WHERE d.tenant_id = $1 AND d.state = 'live' AND {COMPARED}
    AND (d.expires_at IS NULL OR d.expires_at > now())"""


async def scan_tenant(services: Services, tenant_id: UUID) -> tuple[int, int]:
    """How many pairs were found, and how many of those are new to the queue."""
    model = await services.models.active()
    if not model.space.has_vectors:
        return 0, 0
    async with system_transaction(services, tenant_id) as tx:
        changed = await _changed(tx, model)
    found: Pairs = {}
    inserted, pace = 0, Throttle()
    for lot in _lots(changed, _LOT_COMPONENTS // model.space.identity.dimension):
        await pace.keep()
        # Apart, since its cursor holds back vacuuming for as long as its transaction lasts.
        async with system_transaction(services, tenant_id) as tx:
            close = await _close(tx, model, [document["id"] for document in lot], pace)
        async with system_transaction(services, tenant_id) as tx:
            pairs = await duplicates.confirm(tx.conn, model, close, threshold=THRESHOLD, pace=pace)
            inserted += await queue.add(tx, pairs)
            await _mark_scanned(tx, lot, pairs)
        found |= pairs
    return len(found), inserted


async def _changed(tx: Tx, model: Model) -> list[Row]:
    """A document whose vectors are pending waits for a later run."""
    pending = await tx.conn.fetch(
        """SELECT DISTINCT document_id FROM pending_embeddings
           WHERE (tenant_id, space_id) = ($1, $2)""",
        tx.tenant_id,
        model.space.id,
    )
    waiting = {row["document_id"] for row in pending}
    rows = await tx.conn.fetch(
        f"""SELECT d.id, d.version, d.section_count AS sections
            {_OF_TENANT} AND d.version IS DISTINCT FROM (
                SELECT version FROM scanned_documents done
                WHERE (done.tenant_id, done.document_id) = (d.tenant_id, d.id))""",
        tx.tenant_id,
    )
    return [row for row in rows if row["id"] not in waiting]


def _lots(documents: Sequence[Row], sections: int) -> Iterator[list[Row]]:
    lot: list[Row] = []
    held = 0
    for document in documents:
        lot.append(document)
        if (held := held + document["sections"]) >= sections:
            yield lot
            lot, held = [], 0
    if lot:
        yield lot


async def _close(tx: Tx, model: Model, changed: Sequence[UUID], pace: Throttle) -> list[Close]:
    listed = "SELECT $1::uuid AS tenant_id, unnest($2::uuid[]) AS id"
    sections = duplicates.sections_of_documents(model.space, listed)
    keys, vectors = await asyncio.to_thread(
        duplicates.unpack, await tx.conn.fetch(sections, tx.tenant_id, changed)
    )
    if not keys:
        return []
    near = await asyncio.to_thread(
        duplicates.neighbours, model, keys, vectors, threshold=THRESHOLD, keep=NEIGHBOURS
    )
    everything = await tx.conn.cursor(
        duplicates.sections_of_documents(model.space, f"SELECT d.tenant_id, d.id {_OF_TENANT}"),
        tx.tenant_id,
    )
    while page := await everything.fetch(PAGE):
        await pace.keep()
        keys, vectors = await asyncio.to_thread(duplicates.unpack, page)
        if keys:
            await asyncio.to_thread(near.offer, keys, vectors)
    return await asyncio.to_thread(near.found)


async def _mark_scanned(tx: Tx, documents: Sequence[Row], pairs: Pairs) -> None:
    """Also takes back the open pairs whose documents have since been edited apart."""
    ids = [document["id"] for document in documents]
    open_pairs = await tx.conn.fetch(
        """SELECT p.id, doc_a_id, doc_b_id FROM cleanup_pairs p
           WHERE p.tenant_id = $1 AND resolved_at IS NULL AND EXISTS (
               SELECT FROM documents d WHERE d.tenant_id = $1 AND d.id IN (doc_a_id, doc_b_id)
               AND d.updated_at > p.detected_at AND d.id = ANY ($2))""",
        tx.tenant_id,
        ids,
    )
    await tx.conn.execute(
        "DELETE FROM cleanup_pairs WHERE tenant_id = $1 AND id = ANY ($2) AND resolved_at IS NULL",
        tx.tenant_id,
        [row["id"] for row in open_pairs if (row["doc_a_id"], row["doc_b_id"]) not in pairs],
    )
    await tx.conn.execute(
        """INSERT INTO scanned_documents
           SELECT $1, seen.id, seen.version
           FROM unnest($2::uuid[], $3::integer[]) seen (id, version),
           LATERAL (SELECT FROM documents d WHERE (d.tenant_id, d.id) = ($1, seen.id)
                    FOR KEY SHARE SKIP LOCKED) present
           ON CONFLICT (tenant_id, document_id) DO UPDATE SET version = excluded.version""",
        tx.tenant_id,
        ids,
        [document["version"] for document in documents],
    )


WEBHOOK_SECONDS = 10

log = structlog.get_logger(__name__)


class Summary(Result):
    tenants_scanned: int = 0
    pairs_found: int = 0
    pairs_inserted: int = 0
    pairs_skipped: int = 0
    errors: int = 0


async def _clean_up(services: Services, _: NoPayload) -> None:
    async with services.db.connection() as conn:
        tenants = await conn.fetch("SELECT id FROM tenants WHERE cleanup_scan_enabled ORDER BY id")
    summary, pace = Summary(), Throttle()
    for (tenant_id,) in tenants:
        await pace.keep()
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
    heap.malloc_trim()
    log.info("cleanup finished", **summary.model_dump())
    if url := services.live.current.cleanup_webhook_url:
        await _notify(url, summary)


async def _notify(url: str, summary: Summary) -> None:
    """A webhook's URL is often its secret, so a failure is logged without it."""
    try:
        async with (
            asyncio.timeout(WEBHOOK_SECONDS),
            httpx.AsyncClient(timeout=None) as http,
            http.stream("POST", url, json=summary.model_dump()) as response,
        ):
            if not response.is_success:
                log.warning("the cleanup webhook refused", status=response.status_code)
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        log.warning("the cleanup webhook could not be reached", cause=type(error).__name__)


def _interval(live: LiveSettings) -> timedelta | None:
    return timedelta(hours=live.cleanup_interval_hours) if live.cleanup_enabled else None


CLEAN_UP = Job(name="clean_up", payload=NoPayload, handler=_clean_up, every=_interval, at_boot=True)
