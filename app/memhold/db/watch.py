"""Finds out why connections are held for long: a lock, or a database that has stopped answering.

A frozen server enforces none of its timeouts, and looks just like a slow statement. So it is asked
on a new connection, and if that gets no answer either, the calls that wait for it are ended.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any, NamedTuple

import asyncpg

from memhold.db import failures
from memhold.db.citus import layout
from memhold.db.sql import Connection, fetch_all

PAUSE_SECONDS = 1.0
SLOW_SECONDS = 2.0
ANSWER_SECONDS = 5.0
# After one silence it may have been this process that stood still.
SILENCES = 2
# A transaction that has sent nothing for this long is probably forgotten.
FORGOTTEN_SECONDS = 30

_WAITS = """SELECT unnest(pg_blocking_pids(pid)) AS pid, pid AS waiter FROM pg_locks
            WHERE NOT granted AND waitstart < now() - interval '1 second'"""
# On all nodes, by the coordinator's processes that they work for.
CITUS_WAITS = """SELECT citus_pid_for_gpid(blocking_gpid) AS pid,
                        citus_pid_for_gpid(waiting_gpid) AS waiter FROM citus_lock_waits"""
_HOLDERS = f"""
counted AS (SELECT pid, count(DISTINCT waiter) AS waiting FROM blocking GROUP BY pid)
SELECT pid, application_name AS program, coalesce(waiting, 0) AS waiting,
       extract(epoch FROM now() - xact_start)::int AS seconds
FROM pg_stat_activity LEFT JOIN counted USING (pid)
WHERE datname = current_database() AND pid NOT IN (SELECT waiter FROM blocking) AND (
    waiting > 0 OR backend_xid IS NOT NULL AND state = 'idle in transaction'
                   AND state_change < now() - interval '{FORGOTTEN_SECONDS} seconds')
ORDER BY 3 DESC, 1 LIMIT 5"""


class LockHolder(NamedTuple):
    pid: int
    program: str
    waiting: int
    # The age of its transaction. PostgreSQL hides that of another role.
    seconds: int | None

    def __str__(self) -> str:
        age = "" if self.seconds is None else f" for {self.seconds} s"
        return f"PostgreSQL process {self.pid} ({self.program or 'unnamed'}) has held locks{age}"


async def lock_holders(conn: Any) -> list[LockHolder]:
    """The sessions that others wait for, and those that sit idle on what they have locked."""
    waits = CITUS_WAITS if await layout.is_distributed(conn) else _WAITS
    return await fetch_all(conn, LockHolder, f"WITH blocking AS ({waits}), {_HOLDERS}")


class Watch:
    def __init__(self, arguments: dict[str, Any]) -> None:
        self._arguments: dict[str, Any] = arguments | {"statement_cache_size": 0}
        self._since: dict[Connection, float] = {}
        self._heard_at = 0.0
        self._asked_at: float | None = None
        self._silences = 0
        self.holders: list[LockHolder] = []

    @property
    def is_silent(self) -> bool:
        return self._silences >= SILENCES

    @property
    def is_in_doubt(self) -> bool:
        """Its last question went unanswered, or the present one has waited unusually long."""
        waited = time.monotonic() - self._asked_at if self._asked_at else 0
        return self._silences > 0 or waited > ANSWER_SECONDS / 10

    def add(self, conn: Connection) -> None:
        self._since[conn] = time.monotonic()

    def remove(self, conn: Connection, *, answered: bool = False) -> None:
        self._since.pop(conn, None)
        if answered:
            self._heard_at = time.monotonic()

    def suspect(self) -> None:
        """For a connection that could not even be opened in time."""
        self._silences = self._silences or 1

    async def run(self) -> None:
        while True:
            oldest = next(iter(self._since.values()), None)
            if self._silences or (oldest and time.monotonic() - oldest > SLOW_SECONDS):
                await self._look()
            else:
                self.holders = []
            if not self._silences:
                await asyncio.sleep(PAUSE_SECONDS)

    async def _look(self) -> None:
        self._asked_at = asked_at = time.monotonic()
        answered = await self._answers()
        self._asked_at = None
        # A pooler with no server connection to spare is silent too, but not to those in use.
        if answered or self._heard_at > asked_at:
            self._silences = 0
            if waited_for := [str(holder) for holder in self.holders if holder.waiting]:
                failures.warn("calls are waiting for a lock", holders=waited_for)
            return
        self._silences += 1
        if self.is_silent:
            failures.warn("the database does not answer; refusing calls until it does")
            for conn in list(self._since):
                with suppress(asyncpg.InterfaceError):  # it has just been lost
                    conn.terminate()

    async def _answers(self) -> bool:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                conn = await asyncpg.connect(**self._arguments)
                try:
                    await conn.execute("BEGIN")  # so that a pooler keeps us on one connection
                    self.holders = await lock_holders(conn)
                    await conn.execute("COMMIT")
                finally:
                    conn.terminate()
        except TimeoutError:
            return False
        except Exception:  # a refusal is an answer, and calls get the same one
            return True
        return True
