"""Builds the configured model's vectors beside the old ones, then switches.

All progress is in the database, so running it again carries on after any interruption.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import TypeVar
from uuid import UUID

import asyncpg

from memhold.core import Services, system_transaction
from memhold.db.failures import Collided, Locked
from memhold.db.sql import Connection
from memhold.embeddings.base import Identity
from memhold.errors import Conflict, SetupError
from memhold.index import servers, spaces, vectors
from memhold.index.models import RETRY_SECONDS, Model
from memhold.index.spaces import Space
from memhold.storage.index_jobs import LOT, OfTenant, embed_lot, embed_pending

# A server's reported problem may have been fixed since, so it gets time to try again.
GRACE_SECONDS = 2 * RETRY_SECONDS
# Far longer than any request that began before the switch.
KEEP_OLD_VECTORS = timedelta(minutes=10)

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Progress:
    done: int
    total: int
    waiting_for: str | None = None


Report = Callable[[Progress], None]


async def switch_model(services: Services, report: Report) -> tuple[Identity, bool]:
    """The configured model, and whether it took a switch to make it the active one."""
    embedder = await services.models.embedder()
    async with services.db.connection() as conn:
        active = await spaces.in_state(conn, "active")
    (space,) = active or [(await services.models.active()).space]
    switching = space.identity != embedder.identity
    if switching:
        space = await start(services, embedder.identity)
        await _list_missing(services, space)
        await _catch_up(services, Model(space, embedder), report)
        await _giving_way(services, partial(_activate, space=space))
    report(await _embed_pending(services, Model(space, embedder), report))
    return space.identity, switching


async def start(services: Services, identity: Identity) -> Space:
    """The building space: from now on every write lists its sections as pending there."""

    async def create(conn: Connection) -> Space:
        for space in await spaces.in_state(conn, "building"):
            if space.identity == identity:
                return space
            await vectors.drop_space(conn, space)
        return await spaces.create(conn, identity, state="building")

    return await _giving_way(services, create)


async def abandon(services: Services) -> Identity | None:
    """Drops the building space, and says which model it was for."""

    async def drop(conn: Connection) -> Identity | None:
        for space in await spaces.in_state(conn, "building"):
            await vectors.drop_space(conn, space)
            return space.identity
        return None

    return await _giving_way(services, drop)


async def drop_old_vectors(services: Services) -> None:
    async def drop(conn: Connection) -> None:
        await servers.forget_dead(conn)
        await spaces.drop_old_vectors(conn)

    await _giving_way(services, drop, locked=False)


async def _catch_up(services: Services, model: Model, report: Report) -> None:
    """Returns once few sections are pending, and every server can embed with the model."""
    failed_at = None
    while True:
        progress = await _embed_pending(services, model, report)
        async with services.db.connection() as conn:
            await _require_building(conn, model.space)
            running = await servers.running(conn)
        unready = [s for s in running if s.next_model != str(model.space.identity) or s.problem]
        if progress.total - progress.done > LOT:
            continue
        if not unready:
            return
        if failed := next((server for server in unready if server.problem), None):
            failed_at = failed_at or time.monotonic()
            if time.monotonic() - failed_at > GRACE_SECONDS:
                raise SetupError(
                    f"The server on {failed.name} cannot embed with {model.space.identity}: "
                    f"{failed.problem} Nothing was switched, and the new vectors are kept. "
                    "Restart that server with what it lacks, then run `memhold reembed` again."
                )
        report(Progress(done=progress.done, total=progress.total, waiting_for=unready[0].name))
        await asyncio.sleep(0.5)


async def _embed_pending(services: Services, model: Model, report: Report) -> Progress:
    """Embeds as many sections as are pending now, and gives the progress after that."""
    async with system_transaction(services) as tx:
        by_tenant = await vectors.count_pending(tx.conn, model.space)
        total = await tx.conn.fetchval("SELECT coalesce(sum(sections), 0)::bigint FROM term_totals")
    done = total - sum(by_tenant.values())
    for tenant_id, left in by_tenant.items():
        while left > 0:
            report(Progress(done=done, total=total))
            # None is left if a server's job has taken them, or the run was cancelled.
            embedded = await embed_lot(services, model, tenant_id) or left
            done, left = done + min(embedded, left), left - embedded
    async with system_transaction(services) as tx:
        left = sum((await vectors.count_pending(tx.conn, model.space)).values())
    return Progress(done=total - left, total=total)


async def _list_missing(services: Services, space: Space) -> None:
    async def batch(conn: Connection, after: vectors.Key) -> vectors.Key | None:
        await _require_building(conn, space)
        return await vectors.list_missing(conn, space, after=after)

    after: vectors.Key | None = (UUID(int=0), UUID(int=0))
    while after and space.has_vectors:
        after = await _giving_way(services, partial(batch, after=after))


async def _activate(conn: Connection, space: Space) -> None:
    """The servers' job embeds any last sections."""
    await _require_building(conn, space)
    await spaces.activate(conn, space, keep_old=KEEP_OLD_VECTORS)
    await vectors.forget_pending_outside(conn, space)
    for tenant_id in await vectors.count_pending(conn, space):
        await embed_pending.enqueue(conn, OfTenant(tenant_id=tenant_id))


async def _require_building(conn: Connection, space: Space) -> None:
    if space not in await spaces.in_state(conn, "building"):
        raise Conflict(
            "this run was cancelled, or another `memhold reembed` has taken over. "
            "Run it again if you still want this model."
        )


async def _giving_way(
    services: Services, step: Callable[[Connection], Awaitable[T]], *, locked: bool = True
) -> T:
    """Runs a step as the tables' owner, again and again until it gets its locks quickly.

    Requests queue behind a step that waits, and in a deadlock PostgreSQL might fail one of them.
    So the step backs off well before `deadlock_timeout`. `locked` holds back all writes of notes.
    """
    while True:
        try:
            async with services.db.transaction() as conn:
                await services.db.lift_limits(conn)
                await conn.execute(
                    "SET LOCAL lock_timeout = '300ms'; SET LOCAL memhold.operator = 'on'"
                )
                if locked:
                    await spaces.lock(conn)
                return await step(conn)
        except (Locked, Collided, asyncpg.ForeignKeyViolationError):
            await asyncio.sleep(0.5)  # a foreign key fails if a tenant was deleted meanwhile
