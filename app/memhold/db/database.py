"""The connection pool, and transactions that row-level security holds to a scope."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import UUID

import asyncpg
import structlog
from pgvector.asyncpg import register_vector

from memhold import metrics
from memhold.db import failures
from memhold.db.address import connect_arguments, verify_database
from memhold.db.citus import layout
from memhold.db.citus.routing import Coordinator
from memhold.db.disk import Disk
from memhold.db.migrate import migrate
from memhold.db.shares import Shares
from memhold.db.sql import Connection, Params, Row
from memhold.db.watch import Watch
from memhold.errors import Unavailable

# In seconds. PostgreSQL enforces these four, inside a transaction.
LOCK_TIMEOUT = 10.0
READ_TIMEOUT = 60.0
WRITE_TIMEOUT = 300.0
IDLE_TIMEOUT = 60.0
# These are enforced here, so they also hold for a connection that has silently broken.
ACQUIRE_TIMEOUT = 10.0
LOOKUP_TIMEOUT = 30.0
TRANSACTION_TIMEOUT = 900.0
# For rolling back, handing back or closing. Then the connection is dropped, to the same effect.
CLOSE_TIMEOUT = 2.0

_DRIVER_ERRORS = (
    OSError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class Database:
    pool: "asyncpg.Pool[Row]"
    arguments: dict[str, Any]
    role: str | None
    watch: Watch
    disk: Disk
    is_distributed: bool
    _shares: Shares
    _deadlines: dict[Connection, asyncio.Timeout] = field(default_factory=dict)

    def connection(self, *, lengthy: bool = False) -> AbstractAsyncContextManager[Connection]:
        """As the connecting role and with no scope: for the global tables and for DDL.

        `lengthy` is for work that grows with all that is stored, and is never cut short.
        """
        return self._held(None, seconds=None if lengthy else LOOKUP_TIMEOUT)

    @asynccontextmanager
    async def transaction(
        self, *, snapshot: bool = False, tenant_id: UUID | None = None
    ) -> AsyncIterator[Connection]:
        """With `snapshot`, every statement sees one moment. Call `set_scope` before any other.

        It counts against the share of `tenant_id`, so that no tenant holds the whole pool.
        """
        isolation = "REPEATABLE READ" if snapshot else "READ COMMITTED"
        limits = _limits(
            lock=LOCK_TIMEOUT,
            statement=READ_TIMEOUT if snapshot else WRITE_TIMEOUT,
            idle_in_transaction_session=IDLE_TIMEOUT,
        )
        async with self._held(tenant_id, seconds=TRANSACTION_TIMEOUT) as conn:
            # Sent with BEGIN, the limits cost no round trip, and no pooler passes them on.
            begin = f"BEGIN ISOLATION LEVEL {isolation}; {limits}"
            may_write = self.is_distributed and not snapshot
            await conn.execute(f"{begin}; {layout.BEFORE_WRITES}" if may_write else begin)
            yield conn
            end = conn.execute("COMMIT") if snapshot else _commit(conn, self._deadlines[conn])
            if await end != "COMMIT":
                raise RuntimeError("a statement failed unnoticed, so it was all rolled back")

    async def lift_limits(self, conn: Connection) -> None:
        """For the rest of a transaction whose work grows with all that is stored or imported.

        Only the limit on waiting for a lock stays.
        """
        self._deadlines[conn].reschedule(None)
        self.watch.remove(conn)
        await conn.execute(_limits(statement=0, idle_in_transaction_session=0))

    @asynccontextmanager
    async def _held(
        self, tenant_id: UUID | None, *, seconds: float | None
    ) -> AsyncIterator[Connection]:
        conn = await self._acquire(tenant_id)
        answered, deadline = False, asyncio.timeout(seconds)
        self._deadlines[conn] = deadline
        if seconds:
            self.watch.add(conn)
        try:
            async with deadline:
                yield conn
            answered = True
        except _DRIVER_ERRORS as error:
            if refusal := self._refusal(error, conn, expired=deadline.expired()):
                raise refusal from error
            raise
        finally:
            del self._deadlines[conn]
            self.watch.remove(conn, answered=answered)
            if answered:
                await self._release(conn, tenant_id)
            else:  # anyio, which the MCP SDK runs on, cancels every later wait too
                await asyncio.shield(self._roll_back(conn, tenant_id))

    async def _roll_back(self, conn: Connection, tenant_id: UUID | None) -> None:
        try:
            await conn.execute("ROLLBACK", timeout=CLOSE_TIMEOUT)
        except _DRIVER_ERRORS:
            with suppress(asyncpg.InterfaceError):  # the pool has already taken it back
                conn.terminate()
        finally:
            await self._release(conn, tenant_id)

    async def _release(self, conn: Connection, tenant_id: UUID | None) -> None:
        try:
            with suppress(*_DRIVER_ERRORS):  # the pool then drops the connection
                await self.pool.release(conn, timeout=CLOSE_TIMEOUT)
        finally:
            self._shares.give_back(tenant_id)

    async def _acquire(self, tenant_id: UUID | None) -> Connection:
        try:
            await self._shares.take(tenant_id, seconds=ACQUIRE_TIMEOUT)
        except TimeoutError:
            if self.watch.is_in_doubt:
                raise Unavailable(failures.SILENT) from None
            failures.warn("calls found no free database connection", tenant=str(tenant_id or ""))
            raise Unavailable(failures.BUSY) from None
        try:
            if self.watch.is_silent:
                raise Unavailable(failures.SILENT)
            async with asyncio.timeout(ACQUIRE_TIMEOUT):  # the pool's own would cost a task
                return await self.pool.acquire()
        except BaseException as error:
            self._shares.give_back(tenant_id)
            if isinstance(error, TimeoutError):
                self.watch.suspect()
                raise Unavailable(failures.SILENT) from error
            if isinstance(error, _DRIVER_ERRORS):
                failures.warn("the database cannot be reached", cause=type(error).__name__)
                raise failures.refusal_for(error) or Unavailable(failures.AWAY) from error
            raise

    def _refusal(self, error: Exception, conn: Connection, *, expired: bool) -> Unavailable | None:
        if expired:
            failures.warn("a call held its database connection too long, and was cancelled")
            return Unavailable(failures.TOO_LONG)
        if isinstance(error, asyncpg.DiskFullError):
            self.disk.note_failure()
        if refusal := failures.refusal_for(error):
            return refusal
        if not _was_lost(conn, error):
            return None
        if self.watch.is_silent:
            return Unavailable(failures.SILENT)
        failures.warn("a database connection was lost", cause=type(error).__name__)
        return Unavailable(failures.AWAY)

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


@asynccontextmanager
async def open_database(
    url: str,
    *,
    pool_size: int,
    statement_cache: bool,
    slow_query_ms: int = 0,
    disk: Disk | None = None,
) -> AsyncIterator[Database]:
    await verify_database(url)
    arguments = connect_arguments(url)
    if not statement_cache:
        arguments["statement_cache_size"] = 0
    role, is_distributed = await migrate(arguments)
    if is_distributed:  # a route is part of a plan, so none may be used twice
        arguments["statement_cache_size"] = 0
    pool = await asyncpg.create_pool(
        **arguments,
        connection_class=Coordinator if is_distributed else asyncpg.Connection,
        min_size=1,
        max_size=pool_size,
        init=partial(_prepare, slow_query_ms),
        reset=_keep_as_is,
    )
    watch = Watch(arguments)
    watching = asyncio.create_task(watch.run())
    try:
        yield Database(
            pool, arguments, role, watch, disk or Disk(), is_distributed, Shares(pool_size)
        )
    finally:
        watching.cancel()
        # A pool that is cancelled while closing drops its connections.
        with suppress(TimeoutError):
            await asyncio.wait_for(pool.close(), CLOSE_TIMEOUT)


def _limits(**seconds: float) -> str:
    return "; ".join(f"SET LOCAL {name}_timeout = {s * 1000:.0f}" for name, s in seconds.items())


async def _commit(conn: Connection, deadline: asyncio.Timeout) -> str:
    """Once COMMIT has been sent, only PostgreSQL's answer tells whether it took effect."""
    if conn.is_closed():
        raise asyncpg.ConnectionDoesNotExistError
    try:
        return await conn.execute("COMMIT")
    except BaseException as error:
        if deadline.expired() or _was_lost(conn, error):
            failures.warn("a commit got no answer, so its outcome is unknown")
            raise Unavailable(failures.UNKNOWN, outcome="unknown") from error
        raise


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


def _was_lost(conn: Connection, error: BaseException) -> bool:
    if isinstance(error, asyncpg.PostgresError):
        return failures.is_broken_off(error)
    try:
        return isinstance(error, _DRIVER_ERRORS) and conn.is_closed()
    except asyncpg.InterfaceError:  # the pool has already taken a dead connection back
        return True
