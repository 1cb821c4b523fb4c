import asyncio
import time
from unittest.mock import AsyncMock

from memhold.core import throttle


async def test_work_waits_while_the_process_is_busy(monkeypatch):
    readings = iter([0, 1, 1, 2, 2, 2])
    with monkeypatch.context() as patch:
        mine = asyncio.current_task()
        real = time.process_time
        clock = lambda: next(readings) if asyncio.current_task() is mine else real()  # noqa: E731
        patch.setattr(time, "process_time", clock)
        await throttle.stand_aside()
    assert list(readings) == []


async def test_a_loop_stands_aside_only_after_a_stint(monkeypatch):
    monkeypatch.setattr(throttle, "stand_aside", pauses := AsyncMock())
    loop = throttle.Throttle()
    for stint, expected in ((3600, 0), (-1, 1)):
        monkeypatch.setattr(throttle, "STINT_SECONDS", stint)
        await loop.keep()
        assert pauses.await_count == expected
