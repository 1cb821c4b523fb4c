import asyncio
import threading

import pytest

from memhold.embeddings import pools as lanes_module
from memhold.embeddings.pools import InferencePools


@pytest.fixture
def lanes():
    return InferencePools()


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


async def test_a_query_runs_while_every_other_thread_is_stuck(lanes, gate):
    stuck = asyncio.gather(*(lanes.each(lambda _: gate.wait(), 9, bulk=b) for b in (True, False)))
    await asyncio.sleep(0)
    assert await lanes.query(lambda: "answer") == "answer"
    gate.set()
    await stuck


async def test_a_small_store_passes_a_large_one(lanes):
    done = []
    large = asyncio.create_task(lanes.each(done.append, 1000, bulk=False))
    await asyncio.sleep(0)
    await lanes.each(lambda _: done.append("small"), 1, bulk=False)
    await large
    assert done.index("small") < 500
    assert len(done) == 1001


async def test_bulk_work_stands_aside_for_a_query(lanes, gate, monkeypatch):
    monkeypatch.setattr(lanes_module, "PATIENCE_SECONDS", 60)
    done = []
    query = asyncio.create_task(lanes.query(gate.wait))
    bulk = asyncio.create_task(lanes.each(done.append, 1, bulk=True))
    await lanes.each(lambda _: None, 50, bulk=False)
    assert done == []
    gate.set()
    await asyncio.gather(query, bulk)
    assert done == [0]


async def test_bulk_work_is_not_starved(lanes, gate):
    done = []
    query = asyncio.create_task(lanes.query(gate.wait))
    await lanes.each(done.append, 3, bulk=True)
    assert sorted(done) == [0, 1, 2]
    gate.set()
    await query
