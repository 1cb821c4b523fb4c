"""Lets long background work give way to the requests that its process is serving."""

import asyncio
import time

GLANCE_SECONDS = 0.02
# The process counts as busy if it used this share of a core during a glance.
BUSY_SHARE = 0.2
# Bounded, or steady traffic would starve the work.
MAX_GLANCES = 50
STINT_SECONDS = 0.1


async def stand_aside() -> None:
    """Whatever time the process spends while this sleeps, it spends on somebody's request."""
    for _ in range(MAX_GLANCES):
        before = time.process_time()
        await asyncio.sleep(GLANCE_SECONDS)
        if time.process_time() - before < BUSY_SHARE * GLANCE_SECONDS:
            return


class Throttle:
    """For a loop of short steps, which stands aside after each stint of them."""

    def __init__(self) -> None:
        self._began = time.monotonic()

    async def keep(self) -> None:
        if time.monotonic() - self._began > STINT_SECONDS:
            await stand_aside()
            self._began = time.monotonic()
