"""Further processes that accept from the first one's socket.

Uvicorn's own workers outlive a killed parent and keep the port. Each of these ends when its
standard input closes.
"""

import asyncio
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog

RESTART_SECONDS = 1.0

log = structlog.get_logger(__name__)


@asynccontextmanager
async def running(
    count: int, listener: socket.socket, *, until: asyncio.Event
) -> AsyncIterator[None]:
    """They finish their requests when `until` is set, at the same time as this process does."""
    keepers = [asyncio.create_task(_keep_one(listener, until)) for _ in range(count)]
    try:
        yield
    finally:
        until.set()
        await asyncio.gather(*keepers)


def stop_with_parent() -> None:
    loop = asyncio.get_running_loop()

    def stop() -> None:
        loop.remove_reader(sys.stdin)
        signal.raise_signal(signal.SIGTERM)

    loop.add_reader(sys.stdin, stop)


async def _keep_one(listener: socket.socket, until: asyncio.Event) -> None:
    stopping = asyncio.create_task(until.wait())
    while not until.is_set():
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "memhold.serving", str(listener.fileno())),
            stdin=asyncio.subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # so that Ctrl-C reaches only the first process
        )
        ended = asyncio.create_task(worker.wait())
        await asyncio.wait([ended, stopping], return_when=asyncio.FIRST_COMPLETED)
        assert worker.stdin
        worker.stdin.close()
        status = await ended
        if not until.is_set():
            log.warning("a worker ended; starting another", status=status)
            with suppress(TimeoutError):
                await asyncio.wait_for(until.wait(), RESTART_SECONDS)
