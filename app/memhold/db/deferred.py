"""Writes that no reply waits for, such as counts of use. They are gathered, and written together.

The last moment's are lost if the process is killed or the database is away. So this is only for
what memhold can do without.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import structlog

from memhold.db.database import Database, Scope
from memhold.db.sql import Connection
from memhold.errors import Unavailable

T = TypeVar("T")
Write = Callable[[Connection, list[T]], Awaitable[None]]

DELAY_SECONDS = 0.25
# A call that would like to see them goes on without, rather than wait for a database in trouble.
PATIENCE_SECONDS = 1.0
# Of one kind. More can only gather while the database is away, and are dropped.
MOST_WAITING = 10_000

log = structlog.get_logger(__name__)


class Deferred:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiting: defaultdict[Write[Any], list[Any]] = defaultdict(list)
        self._hurry = asyncio.Event()
        self._writer: asyncio.Task[None] | None = None

    def add(self, write: Write[T], item: T) -> None:
        """`write` gets all its items at once, in a transaction that sees every tenant's rows."""
        if len(self._waiting[write]) < MOST_WAITING:
            self._waiting[write].append(item)
        if not self._writer or self._writer.done():
            self._writer = asyncio.create_task(self._write_soon())

    async def flush(self) -> None:
        """Waits for all that was added to be written. The caller holds no connection."""
        for _ in range(2):  # the first may have begun before the last item came
            if self._writer and not self._writer.done():
                self._hurry.set()
                await asyncio.wait([self._writer], timeout=PATIENCE_SECONDS)

    async def _write_soon(self) -> None:
        timer = asyncio.get_running_loop().call_later(DELAY_SECONDS, self._hurry.set)
        await self._hurry.wait()
        timer.cancel()
        taken, self._waiting = self._waiting, defaultdict(list)
        try:
            if not self._db.disk.is_full():
                await self._write(taken)
        except Unavailable as error:
            log.warning("counts of use and receipts were lost", cause=str(error))
        except Exception:
            log.exception("counts of use and receipts were lost")
        self._hurry.clear()
        if self._waiting:
            self._writer = asyncio.create_task(self._write_soon())

    async def _write(self, taken: dict[Write[Any], list[Any]]) -> None:
        async with self._db.transaction() as conn:
            await self._db.set_scope(conn, Scope(subject_id="", operator=True))
            await conn.execute("SET LOCAL synchronous_commit = off")
            for write, items in taken.items():
                await write(conn, items)
