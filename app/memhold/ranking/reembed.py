"""Builds the configured model's vectors beside the old ones, then switches.

All progress is in the database, so running it again carries on after any interruption.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar
from uuid import UUID

import asyncpg

from memhold.core.services import Services
from memhold.core.tx import system_transaction
from memhold.db.sql import Connection, Row
from memhold.embeddings.base import Identity
from memhold.errors import Conflict, SetupError
from memhold.index import servers, spaces
from memhold.index.models import RETRY_SECONDS, Model
from memhold.index.spaces import Space
from memhold.storage.embedding import EMBED_PENDING, LOT, OfTenant, embed_lot

# A server's complaint may be from before its fault was mended, so it gets time to try again.
PATIENCE_SECONDS = 2 * RETRY_SECONDS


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
        await list_missing(services, space)
        await _catch_up(services, Model(space, embedder), report)
        await switch(services, space)
    report(await _embed_pending(services, Model(space, embedder), report))
    return space.identity, switching


async def _catch_up(services: Services, model: Model, report: Report) -> None:
    """Returns once few sections are pending, and every server can embed with the model."""
    complained_at = None
    while True:
        progress = await _embed_pending(services, model, report)
        async with services.db.connection() as conn:
            await require_building(conn, model.space)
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
        by_tenant = await pending(tx.conn, model.space)
        total = await tx.conn.fetchval("SELECT coalesce(sum(sections), 0)::bigint FROM term_totals")
    done = total - sum(by_tenant.values())
    for tenant_id, left in by_tenant.items():
        while left > 0:
            report(Progress(done=done, total=total))
            # None is left if a server's job has taken them, or the run was cancelled.
            embedded = await embed_lot(services, model, tenant_id) or left
            done, left = done + min(embedded, left), left - embedded
    async with system_transaction(services) as tx:
        left = sum((await pending(tx.conn, model.space)).values())
    return Progress(done=total - left, total=total)


T = TypeVar("T")

# Far longer than any request that began before the switch.
KEEP_OLD_VECTORS = timedelta(minutes=10)
_SECTIONS_AT_ONCE = 2000


async def start(services: Services, identity: Identity) -> Space:
    """The building space: from now on every write lists its sections as pending there."""

    async def create(conn: Connection) -> Space:
        await spaces.lock(conn)
        for space in await spaces.in_state(conn, "building"):
            if space.identity == identity:
                return space
            await spaces.drop(conn, space)
        return await spaces.create(conn, identity, state="building")

    return await _giving_way(services, create)


async def abandon(services: Services) -> Identity | None:
    """Drops the building space, and says which model it was for."""

    async def drop(conn: Connection) -> Identity | None:
        await spaces.lock(conn)
        for space in await spaces.in_state(conn, "building"):
            await spaces.drop(conn, space)
            return space.identity
        return None

    return await _giving_way(services, drop)


async def list_missing(services: Services, space: Space) -> None:
    """Marks as pending every live section that has no vector in the space."""
    after: tuple[UUID, UUID] | None = (UUID(int=0), UUID(int=0))

    async def next_lot(conn: Connection) -> tuple[UUID, UUID] | None:
        assert after
        await _lock_building(conn, space)
        last: tuple[UUID, UUID] | None = await conn.fetchval(
            f"""WITH lot AS (
                    SELECT tenant_id, id, document_id FROM sections WHERE (tenant_id, id) > ($2, $3)
                    ORDER BY tenant_id, id LIMIT {_SECTIONS_AT_ONCE}
                ), listed AS (
                    INSERT INTO pending_embeddings (tenant_id, space_id, section_id, document_id)
                    SELECT tenant_id, $1, id, document_id FROM lot s
                    WHERE (SELECT state = 'live' FROM documents d
                           WHERE (d.tenant_id, d.id) = (s.tenant_id, s.document_id))
                      AND (SELECT true FROM {space.table} v
                           WHERE (v.tenant_id, v.section_id) = (s.tenant_id, s.id) LIMIT 1) IS NULL
                    ON CONFLICT DO NOTHING)
                SELECT (tenant_id, id) FROM lot ORDER BY tenant_id DESC, id DESC LIMIT 1""",
            space.id,
            *after,
        )
        return last

    while after and space.has_vectors:
        after = await _giving_way(services, next_lot)


async def pending(conn: Connection, space: Space) -> dict[UUID, int]:
    """How many sections of each tenant lack their vectors. Needs the operator's scope."""
    rows = await conn.fetch(
        "SELECT tenant_id, count(*) FROM pending_embeddings WHERE space_id = $1 GROUP BY 1",
        space.id,
    )
    return {row[0]: row[1] for row in rows}


async def switch(services: Services, space: Space) -> None:
    """Makes the building space the active one. The servers' job embeds any last sections."""

    async def swap(conn: Connection) -> None:
        await _lock_building(conn, space)
        await conn.execute(
            """UPDATE embedding_spaces SET state = 'retired', drop_vectors_at = now() + $1
               WHERE state = 'active'""",
            KEEP_OLD_VECTORS,
        )
        await conn.execute("UPDATE embedding_spaces SET state = 'active' WHERE id = $1", space.id)
        await conn.execute("DELETE FROM pending_embeddings WHERE space_id <> $1", space.id)
        for tenant_id in await pending(conn, space):
            await EMBED_PENDING.enqueue(conn, OfTenant(tenant_id=tenant_id))

    await _giving_way(services, swap)


async def drop_old_vectors(services: Services) -> None:
    """The space's row stays, so that a server with the previous settings still boots."""

    async def drop(conn: Connection) -> None:
        await servers.forget_dead(conn)
        for row in await conn.fetch(
            """UPDATE embedding_spaces SET drop_vectors_at = NULL
               WHERE drop_vectors_at <= now() AND id NOT IN (SELECT space_id FROM servers)
               RETURNING *"""
        ):
            await conn.execute(f"DROP TABLE IF EXISTS {Space.from_row(row).table}")

    await _giving_way(services, drop)


async def require_building(conn: Connection, space: Space) -> None:
    if space not in await spaces.in_state(conn, "building"):
        raise Conflict(
            "this run was cancelled, or another `memhold reembed` has taken over. "
            "Run it again if you still want this model."
        )


async def _lock_building(conn: Connection, space: Space) -> None:
    await spaces.lock(conn)
    await require_building(conn, space)


async def _giving_way(services: Services, step: Callable[[Connection], Awaitable[T]]) -> T:
    """Runs a step as the tables' owner, again and again until it gets its locks quickly.

    Requests queue behind a step that waits, and in a deadlock PostgreSQL might fail one of them.
    So the step backs off well before the second after which deadlocks are looked for.
    """
    while True:
        try:
            async with services.db.transaction() as conn:
                await conn.execute(
                    "SET LOCAL lock_timeout = '300ms'; SET LOCAL memhold.operator = 'on'"
                )
                return await step(conn)
        except (asyncpg.LockNotAvailableError, asyncpg.ForeignKeyViolationError):
            await asyncio.sleep(0.5)  # The second means that a tenant was deleted meanwhile.
