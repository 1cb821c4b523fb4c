"""System admins, of whom an instance always keeps one."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from uuid import UUID

from memhold.authz import tuples
from memhold.core import Tx
from memhold.db.sql import Connection
from memhold.errors import Conflict


async def ids(conn: Connection) -> list[str]:
    return [admin.id for admin in await tuples.subjects(conn, tuples.SYSTEM, "admin")]


async def any_exists(conn: Connection) -> bool:
    return bool(await ids(conn))


async def add(tx: Tx, subject_id: UUID | str, *, home: UUID) -> None:
    await tuples.write(tx.conn, tuples.Tuple(tuples.SYSTEM, "admin", tuples.user(subject_id)))
    await tx.audit("grant_system_admin", f"user:{subject_id}", tenant_id=home)


async def lock(conn: Connection) -> None:
    """Makes other changes to the set of admins wait until this transaction ends."""
    await conn.execute("SELECT pg_advisory_xact_lock(hashtext('memhold.admins'))")


@asynccontextmanager
async def keeping_one(tx: Tx) -> AsyncIterator[None]:
    await lock(tx.conn)
    existed = await any_exists(tx.conn)
    yield
    if existed and not await any_exists(tx.conn):
        raise Conflict("this would remove the last system admin. Make another one first.")
