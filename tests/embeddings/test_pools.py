import asyncio
import threading

import pytest

from memhold.embeddings.pools import SHORT_QUEUE, InferencePools


@pytest.fixture
def pools():
    return InferencePools()


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


async def test_a_query_runs_while_every_other_thread_is_stuck(pools, gate):
    stuck = asyncio.gather(*(pools.each(lambda _: gate.wait(), 9, bulk=b) for b in (True, False)))
    await asyncio.sleep(0)
    assert await pools.one(lambda: "answer", is_query=True) == "answer"
    gate.set()
    await stuck


async def test_only_a_few_callers_find_the_queue_short(pools, gate):
    short, queries = [], []
    for _ in range(2 * SHORT_QUEUE):
        short.append(pools.have_a_short_queue)
        queries.append(asyncio.create_task(pools.one(gate.wait, is_query=True)))
        await asyncio.sleep(0)
    gate.set()
    await asyncio.gather(*queries)
    assert short == [True] * SHORT_QUEUE + [False] * SHORT_QUEUE
    assert pools.have_a_short_queue


async def test_a_small_store_passes_a_large_one(pools):
    done = []
    large = asyncio.create_task(pools.each(done.append, 1000, bulk=False))
    await asyncio.sleep(0)
    await pools.each(lambda _: done.append("small"), 1, bulk=False)
    await large
    assert done.index("small") < 500
    assert len(done) == 1001


async def test_bulk_work_stands_aside_for_a_query(pools, gate, monkeypatch):
    monkeypatch.setattr("memhold.embeddings.pools.BULK_WAIT_SECONDS", 60)
    done = []
    query = asyncio.create_task(pools.one(gate.wait, is_query=True))
    bulk = asyncio.create_task(pools.each(done.append, 1, bulk=True))
    await pools.each(lambda _: None, 50, bulk=False)
    assert done == []
    gate.set()
    await asyncio.gather(query, bulk)
    assert done == [0]


async def test_bulk_work_is_not_starved(pools, gate):
    done = []
    query = asyncio.create_task(pools.one(gate.wait, is_query=True))
    await pools.each(done.append, 3, bulk=True)
    assert sorted(done) == [0, 1, 2]
    gate.set()
    await query
