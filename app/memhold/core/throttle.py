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
    """Sleeps while the process is busy: any CPU time used during the sleep went to requests."""
    for _ in range(MAX_GLANCES):
        before = time.process_time()
        await asyncio.sleep(GLANCE_SECONDS)
        if time.process_time() - before < BUSY_SHARE * GLANCE_SECONDS:
            return


class Throttle:
    """For a loop of short steps. It gives way to requests every tenth of a second."""

    def __init__(self) -> None:
        self._began = time.monotonic()

    async def keep(self) -> None:
        if time.monotonic() - self._began > STINT_SECONDS:
            await stand_aside()
            self._began = time.monotonic()
