"""One moment on all nodes, for a backup. Citus takes each node's snapshot by itself."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import asyncpg

from memhold.db.address import connected
from memhold.db.citus.layout import WRITES_LOCK
from memhold.errors import Conflict

# New writes queue behind each try, so it is short.
TRY_SECONDS, TRIES = 2, 15

_PLACEMENTS = "SELECT array_agg(groupid ORDER BY shardid) FROM pg_dist_placement"


@asynccontextmanager
async def one_moment(conn: asyncpg.Connection, arguments: dict[str, Any]) -> AsyncIterator[None]:
    """For a repeatable-read transaction that has yet to read. Writes wait only while it begins."""
    async with connected(arguments) as other:
        await _begin(conn, other)
        yield
        # A shard that has moved is empty in the snapshot of its new worker.
        if await conn.fetchval(_PLACEMENTS) != await other.fetchval(_PLACEMENTS):
            raise Conflict("a shard was moved meanwhile. Back up once the moves are done.")


async def _begin(conn: asyncpg.Connection, other: asyncpg.Connection) -> None:
    for _ in range(TRIES):
        with suppress(asyncpg.LockNotAvailableError):
            async with other.transaction():
                await other.execute(f"SET LOCAL lock_timeout = '{TRY_SECONDS}s'")
                await other.execute(f"SELECT pg_advisory_xact_lock({WRITES_LOCK})")
                # Finishes the commits that a worker's failure left half done.
                await other.execute("SELECT recover_prepared_transactions()")
                await conn.execute("SELECT count(*) FROM tenant_labels")
                return
        await other.execute(f"SELECT pg_sleep({TRY_SECONDS})")
    raise Conflict(
        "a long write is under way, so the workers have no moment in common. "
        "Back up once it has ended, or stop the servers first."
    )
