"""A database in trouble: behind a line that freezes or breaks, or with locks held on it."""

import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import parse_qsl, urlencode, urlsplit

import asyncpg

from memhold.db.address import connect_arguments
from memhold.db.watch import CITUS_WAITS
from tests.support import citus
from tests.support.instance import eventually

# Which process waits for which.
WAITS = (
    CITUS_WAITS
    if citus.WORKERS
    else (
        "SELECT unnest(pg_blocking_pids(pid)) AS pid, pid AS waiter FROM pg_locks WHERE NOT granted"
    )
)
BLOCKED = f"""SELECT w.* FROM ({WAITS}) w JOIN pg_stat_activity a ON a.pid = waiter
              WHERE datname = current_database()"""


class Line:
    """Relays to the real PostgreSQL, which other tests share and so cannot be stopped."""

    def __init__(self, host, port):
        self._host, self._port = host, port
        self.flowing = asyncio.Event()
        self.flowing.set()
        # A connection that has carried this text breaks in place of answering its COMMIT.
        self.breaks_after = None

    async def relay(self, reader, writer):
        if self._host.startswith("/"):
            far = await asyncio.open_unix_connection(f"{self._host}/.s.PGSQL.{self._port}")
        else:
            far = await asyncio.open_connection(self._host, self._port)
        marked = committing = False

        async def pump(source, sink):
            nonlocal marked, committing
            with suppress(OSError):
                while (data := await source.read(2**16)) and not (committing and sink is writer):
                    await self.flowing.wait()
                    marked |= bool(self.breaks_after) and self.breaks_after in data
                    committing |= marked and sink is not writer and b"COMMIT\0" in data
                    sink.write(data)
            sink.close()

        await asyncio.gather(pump(reader, far[1]), pump(far[0], writer))


@asynccontextmanager
async def line_to(database_url):
    dsn = urlsplit(connect_arguments(database_url)["dsn"])
    given = {"host": dsn.hostname, "port": dsn.port or 5432} | dict(parse_qsl(dsn.query))
    line = Line(given.pop("host"), given.pop("port"))
    async with await asyncio.start_server(line.relay, "127.0.0.1", 0) as server:
        query = urlencode(given | {"sslmode": "disable"})
        line.url = f"postgresql://127.0.0.1:{server.sockets[0].getsockname()[1]}?{query}"
        try:
            yield line
        finally:
            line.flowing.set()


class Holder:
    def __init__(self, conn):
        self.conn = conn

    async def waiters(self):
        text = f"SELECT count(DISTINCT waiter) FROM ({WAITS}) w WHERE pid = pg_backend_pid()"
        return await self.conn.fetchval(text)

    async def awaited_by(self, count):
        async def reached():
            return await self.waiters() == count

        await eventually(reached)


@asynccontextmanager
async def holding(instance, statement, *values):
    """Another session, whose transaction has run the statement and stays open."""
    conn = await asyncpg.connect(**instance.services.db.arguments)
    try:
        await conn.execute("BEGIN")
        await conn.execute("SET LOCAL memhold.operator = on")
        await conn.execute(statement, *values)
        yield Holder(conn)
        await conn.execute("ROLLBACK")
    finally:
        await conn.close()


@asynccontextmanager
async def holding_note(instance, stored):
    (note,) = await instance.sql("SELECT tenant_id FROM documents WHERE id = $1", stored["id"])
    statement = "SELECT FROM documents WHERE (tenant_id, id) = ($1, $2) FOR UPDATE"
    async with holding(instance, statement, note["tenant_id"], stored["id"]) as holder:
        yield holder


@asynccontextmanager
async def failing(instance, table, condition, *, when, on="INSERT"):
    """PostgreSQL raises the named condition for each new row of which `when` holds."""
    async with instance.services.db.connection() as conn:
        await conn.execute(
            f"""CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN RAISE {condition}; END'"""
        )
        await conn.execute(
            f"""CREATE TRIGGER fail BEFORE {on} ON {table} FOR EACH ROW WHEN ({when})
                EXECUTE FUNCTION fail()"""
        )
    try:
        yield
    finally:
        async with instance.services.db.connection() as conn:
            await conn.execute("DROP FUNCTION fail CASCADE")
