"""Builds the configured model's vectors beside the old ones, then switches.

All progress is in the database, so running it again carries on after any interruption.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from memhold.core.services import Services
from memhold.core.tx import system_transaction
from memhold.db.sql import Row
from memhold.embeddings.base import Identity
from memhold.errors import SetupError
from memhold.index import servers, spaces
from memhold.index.models import RETRY_SECONDS, Model
from memhold.ranking.reembed import steps
from memhold.storage.embedding import LOT, embed_lot

# A server's complaint may be from before its fault was mended, so it gets time to try again.
PATIENCE_SECONDS = 2 * RETRY_SECONDS


@dataclass(frozen=True, kw_only=True)
class Progress:
    done: int
    total: int
    waiting_for: str | None = None


Report = Callable[[Progress], None]


async def reembed(services: Services, report: Report) -> tuple[Identity, bool]:
    """The configured model, and whether it took a switch to make it the active one."""
    embedder = await services.models.embedder()
    async with services.db.connection() as conn:
        active = await spaces.in_state(conn, "active")
    (space,) = active or [(await services.models.active()).space]
    switching = space.identity != embedder.identity
    if switching:
        space = await steps.start(services, embedder.identity)
        await steps.list_missing(services, space)
        await _catch_up(services, Model(space, embedder), report)
        await steps.switch(services, space)
    report(await _embed_pending(services, Model(space, embedder), report))
    return space.identity, switching


async def _catch_up(services: Services, model: Model, report: Report) -> None:
    """Returns once few sections are pending, and every server can embed with the model."""
    complained_at = None
    while True:
        progress = await _embed_pending(services, model, report)
        async with services.db.connection() as conn:
            await steps.require_building(conn, model.space)
            unready = _unready(await servers.running(conn), model.space.identity)
        if progress.total - progress.done > LOT:
            continue
        if not unready:
            return
        if failed := next((server for server in unready if server["problem"]), None):
            complained_at = complained_at or time.monotonic()
            if time.monotonic() - complained_at > PATIENCE_SECONDS:
                raise SetupError(
                    f"The server on {failed['name']} cannot embed with {model.space.identity}: "
                    f"{failed['problem']} Nothing was switched, and the new vectors are kept. "
                    "Restart that server with what it lacks, then run `memhold reembed` again."
                )
        report(Progress(done=progress.done, total=progress.total, waiting_for=unready[0]["name"]))
        await asyncio.sleep(0.5)


def _unready(running: list[Row], identity: Identity) -> list[Row]:
    return [row for row in running if row["next_model"] != str(identity) or row["problem"]]


async def _embed_pending(services: Services, model: Model, report: Report) -> Progress:
    """One round, of as many sections as are pending at its start. Says how things then stand."""
    async with system_transaction(services) as tx:
        by_tenant = await steps.pending(tx.conn, model.space)
        total = await tx.conn.fetchval("SELECT coalesce(sum(sections), 0)::bigint FROM term_totals")
    done = total - sum(by_tenant.values())
    for tenant_id, left in by_tenant.items():
        while left > 0:
            report(Progress(done=done, total=total))
            # None is left if a server's job has taken them, or the run was cancelled.
            embedded = await embed_lot(services, model, tenant_id) or left
            done, left = done + min(embedded, left), left - embedded
    async with system_transaction(services) as tx:
        left = sum((await steps.pending(tx.conn, model.space)).values())
    return Progress(done=total - left, total=total)
