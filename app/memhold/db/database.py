"""The connection pool, and transactions that row-level security holds to a scope."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

import asyncpg
import structlog
from pgvector.asyncpg import register_vector

from memhold import metrics
from memhold.db.address import connect_arguments, verify_database
from memhold.db.migrate import migrate
from memhold.db.sql import Connection, Params, Row
from memhold.errors import Unavailable

ACQUIRE_TIMEOUT = 10.0
CLOSE_TIMEOUT = 5.0
TENANT_SHARE = 0.8

_CONNECTION_LOST = (
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
)
_AWAY = "the database cannot be reached. Try again shortly."
_BUSY = "the database is busy. Try again shortly."

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class Database:
    pool: "asyncpg.Pool[Row]"
    arguments: dict[str, Any]
    role: str | None
    _shares: WeakValueDictionary[UUID, asyncio.Semaphore] = field(
        default_factory=WeakValueDictionary
    )

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """As the connecting role and with no scope: for the global tables and for DDL."""
        try:
            async with asyncio.timeout(ACQUIRE_TIMEOUT):  # the pool's own would cost a task
                conn = await self.pool.acquire()
        except TimeoutError as error:
            raise Unavailable(_BUSY) from error
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise Unavailable(_AWAY) from error
        try:
            yield conn
        except asyncpg.TransactionRollbackError as error:
            raise Unavailable("another write got in the way; nothing changed. Retry.") from error
        except _CONNECTION_LOST as error:
            raise Unavailable(_AWAY) from error
        except (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            if _is_lost(conn):
                raise Unavailable(_AWAY) from error
            raise
        finally:
            await self.pool.release(conn, timeout=ACQUIRE_TIMEOUT)

    @asynccontextmanager
    async def transaction(
        self, *, snapshot: bool = False, tenant_id: UUID | None = None
    ) -> AsyncIterator[Connection]:
        """With `snapshot`, every statement sees one moment. Call `set_scope` before any other.

        It counts against the share of `tenant_id`, so that no tenant holds the whole pool.
        """
        isolation: Any = "repeatable_read" if snapshot else "read_committed"
        share = await self._take_share(tenant_id) if tenant_id else None
        try:
            async with self.connection() as conn, conn.transaction(isolation=isolation):
                yield conn
        finally:
            if share:
                share.release()

    async def _take_share(self, tenant_id: UUID) -> asyncio.Semaphore:
        most = max(2, int(self.pool.get_max_size() * TENANT_SHARE))
        share = self._shares.setdefault(tenant_id, asyncio.Semaphore(most))
        try:
            async with asyncio.timeout(ACQUIRE_TIMEOUT if share.locked() else None):
                await share.acquire()
        except TimeoutError:
            raise Unavailable(_BUSY) from None
        return share

    async def set_scope(self, conn: Connection, scope: "Scope") -> None:
        bind = Params()
        await conn.execute(self.scoping(bind, scope), *bind)

    def scoping(self, bind: Params, scope: "Scope") -> str:
        """The statement of `set_scope`, for a caller that has more to do in the same round trip."""
        settings = {
            "role": self.role or "none",
            "memhold.subject": scope.subject_id,
            "memhold.operator": "on" if scope.operator else "",
            "memhold.readable": _array([*scope.readable, *scope.writable]),
            "memhold.shared": _array(scope.shared),
            "memhold.writable": _array(scope.writable),
        }
        if not scope.durable:
            settings["synchronous_commit"] = "off"
        calls = (f"set_config('{name}', {bind(value)}, true)" for name, value in settings.items())
        return f"SELECT {', '.join(calls)}"


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What row-level security lets one transaction touch."""

    subject_id: str
    operator: bool = False
    readable: Iterable[UUID] = ()
    shared: Iterable[UUID] = ()
    writable: Iterable[UUID] = ()
    # Receipts and counts of use are not worth making every read wait for the disk.
    durable: bool = True


@asynccontextmanager
async def open_database(
    url: str, *, pool_size: int, statement_cache: bool, slow_query_ms: int = 0
) -> AsyncIterator[Database]:
    await verify_database(url)
    arguments = connect_arguments(url)
    if not statement_cache:
        arguments["statement_cache_size"] = 0
    role = await migrate(arguments)
    pool = await asyncpg.create_pool(
        **arguments,
        min_size=1,
        max_size=pool_size,
        init=partial(_prepare, slow_query_ms),
        reset=_keep_as_is,
    )
    try:
        yield Database(pool, arguments, role)
    finally:
        # A pool that is cancelled while closing drops its connections.
        with suppress(TimeoutError):
            await asyncio.wait_for(pool.close(), CLOSE_TIMEOUT)


async def _prepare(slow_query_ms: int, conn: asyncpg.Connection) -> None:
    schema = await conn.fetchval(
        "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
    )
    await register_vector(conn, schema=schema)
    await conn.set_type_codec("jsonb", schema="pg_catalog", encoder=_json, decoder=json.loads)
    if slow_query_ms:
        conn.add_query_logger(partial(_log_if_slow, slow_query_ms))


def _log_if_slow(slow_query_ms: int, query: asyncpg.connection.LoggedQuery) -> None:
    """The bound values are left out, since they are users' text."""
    if (ms := query.elapsed * 1000) >= slow_query_ms:
        metrics.SLOW_QUERIES.inc()
        log.warning("slow query", ms=round(ms), statement=" ".join(query.query.split())[:2000])


async def _keep_as_is(conn: asyncpg.Connection) -> None:
    """Settings and locks end with their transaction, so a reset would only cost a round trip."""


def _json(value: Any) -> str:
    # The job queue hands over text that it has encoded itself.
    return value if isinstance(value, str) else json.dumps(value)


def _array(ids: Iterable[UUID]) -> str:
    return "{" + ",".join(map(str, ids)) + "}"


def _is_lost(conn: Connection) -> bool:
    try:
        return conn.is_closed()
    except asyncpg.InterfaceError:  # the pool has already taken a dead connection back
        return True
