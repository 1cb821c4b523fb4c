"""System admins, of whom an instance always keeps one."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from memhold.core.tx import Tx
from memhold.db.sql import Connection
from memhold.errors import Conflict


async def any_exists(conn: Connection) -> bool:
    return bool(
        await conn.fetchval(
            """SELECT true FROM tuples
               WHERE (object_type, object_id, relation) = ('system', 'memory', 'admin') LIMIT 1"""
        )
    )


async def lock(conn: Connection) -> None:
    """Puts changes to the set of admins in a queue, until the transaction ends."""
    await conn.execute("SELECT pg_advisory_xact_lock(hashtext('memhold.admins'))")


@asynccontextmanager
async def keeping_one(tx: Tx) -> AsyncIterator[None]:
    await lock(tx.conn)
    existed = await any_exists(tx.conn)
    yield
    if existed and not await any_exists(tx.conn):
        raise Conflict("this would remove the last system admin. Make another one first.")
