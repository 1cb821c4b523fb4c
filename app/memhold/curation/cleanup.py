"""The cleanup job: scans each tenant that wants it, and tells the webhook how it went."""

import asyncio
from datetime import timedelta

import httpx
import structlog

from memhold import heap
from memhold.core.jobs.job import Job, NoPayload
from memhold.core.jobs.throttle import Pace
from memhold.core.schemas import Result
from memhold.core.services import Services
from memhold.curation.scan import scan_tenant
from memhold.settings.live import LiveSettings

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
    summary, pace = Summary(), Pace()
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
    heap.give_back()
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
