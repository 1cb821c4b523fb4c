"""Runs inference off the event loop, so that urgent work never queues behind other work."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")

# More threads would gain little, and each keeps working memory of its own.
MAX_THREADS = 4
# How long bulk work gives way before each item. Bounded, or steady traffic would starve it.
BULK_WAIT_SECONDS = 0.02
# A thread keeps to one caller's list for so long at most. Between two turns it stands idle.
TURN_ITEMS, TURN_SECONDS = 8, 0.02
# So many callers may hold a connection while they wait, which saves each a second transaction.
SHORT_QUEUE = 4


class InferencePools:
    """Three thread pools: one for queries, one for what a caller waits for, one for bulk work.

    The threads end when the last reference to this goes, so no call under way is cut off.
    """

    def __init__(self) -> None:
        self._threads = min(_cores(), MAX_THREADS)
        # These leave a core to the event loop, which has more to do for a search than the model.
        self._bulk_threads = max(1, min(_cores() - 1, MAX_THREADS))
        self._queries = ThreadPoolExecutor(self._bulk_threads, "model-query")
        self._interactive = ThreadPoolExecutor(self._threads, "model-interactive")
        self._bulk = ThreadPoolExecutor(self._bulk_threads, "model-bulk")
        self._waiting_callers = 0
        self._quiet = asyncio.Event()
        self._quiet.set()

    def use_all_cores(self) -> None:
        """At a low priority, so that a server on the same machine comes first."""
        self._bulk_threads = self._threads
        self._bulk = ThreadPoolExecutor(self._threads, "model-bulk", _give_way)

    @property
    def have_a_short_queue(self) -> bool:
        return self._waiting_callers < SHORT_QUEUE

    async def one(self, work: Callable[[], Item], *, is_query: bool) -> Item:
        pool = self._queries if is_query else self._interactive
        with self._caller_waits():
            return await asyncio.get_running_loop().run_in_executor(pool, work)

    async def each(self, work: Callable[[int], None], count: int, *, bulk: bool) -> None:
        """Calls `work` with each index. Callers take turns, so a short list passes a long one."""
        loop = asyncio.get_running_loop()
        indexes = iter(range(count))

        def take_a_turn(first: int) -> None:
            ends = time.monotonic() + TURN_SECONDS
            for index in chain([first], islice(indexes, TURN_ITEMS - 1)):
                work(index)
                if time.monotonic() > ends:
                    break

        async def interactive_worker() -> None:
            with self._caller_waits():
                for index in indexes:
                    await loop.run_in_executor(self._interactive, take_a_turn, index)

        async def bulk_worker() -> None:
            for index in indexes:
                with suppress(TimeoutError):
                    async with asyncio.timeout(BULK_WAIT_SECONDS):
                        await self._quiet.wait()
                await loop.run_in_executor(self._bulk, work, index)

        worker = bulk_worker if bulk else interactive_worker
        threads = self._bulk_threads if bulk else self._threads
        await asyncio.gather(*(worker() for _ in range(min(threads, count))))

    @contextmanager
    def _caller_waits(self) -> Iterator[None]:
        self._waiting_callers += 1
        self._quiet.clear()
        try:
            yield
        finally:
            self._waiting_callers -= 1
            if not self._waiting_callers:
                self._quiet.set()


def _give_way() -> None:
    if hasattr(os, "nice"):  # on Linux it lowers only this thread
        os.nice(10)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
