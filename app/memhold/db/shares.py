"""Shares the pool's connections out among tenants."""

import asyncio
from collections import Counter
from uuid import UUID

# This part of the pool goes only to a tenant that holds no connection yet.
KEPT_BACK = 0.4


class Shares:
    """A connection that comes free goes to the waiting tenant that holds the fewest.

    The holder None stands for short look-ups that belong to no tenant, and counts as holding none.
    """

    def __init__(self, size: int) -> None:
        self._free = size
        self._kept_back = int(size * KEPT_BACK)
        self._held: Counter[UUID | None] = Counter()
        self._waiting: dict[asyncio.Future[None], UUID | None] = {}

    async def take(self, holder: UUID | None, *, seconds: float | None = None) -> None:
        if self._may_take(holder):
            return self._count(holder, 1)
        turn = asyncio.get_running_loop().create_future()
        self._waiting[turn] = holder
        try:
            async with asyncio.timeout(seconds):
                await turn
        except (asyncio.CancelledError, TimeoutError):
            self._waiting.pop(turn, None)
            if not turn.cancelled():  # its turn came at the same moment
                self.give_back(holder)
            raise

    def give_back(self, holder: UUID | None) -> None:
        self._count(holder, -1)
        while self._waiting:
            turn, first = min(self._waiting.items(), key=lambda each: self._held[each[1]])
            if not self._may_take(first):
                return
            del self._waiting[turn]
            if not turn.cancelled():
                self._count(first, 1)
                turn.set_result(None)

    def _may_take(self, holder: UUID | None) -> bool:
        return self._free > (self._kept_back if self._held[holder] else 0)

    def _count(self, holder: UUID | None, change: int) -> None:
        self._free -= change
        if holder:
            self._held[holder] += change
            if not self._held[holder]:
                del self._held[holder]
