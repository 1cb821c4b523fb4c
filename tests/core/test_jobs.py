import asyncio
from contextlib import suppress
from datetime import timedelta
from uuid import uuid4

import pytest

from memhold.core import Job, NoPayload, jobs
from memhold.core.jobs import running_jobs
from memhold.errors import Unavailable
from tests.support.instance import eventually


@pytest.fixture
def services(instance):
    return instance.services


def job_of(handler, **options):
    return Job(name=f"test_{uuid4().hex}", payload=NoPayload, handler=handler, **options)


async def enqueue(services, job):
    async with services.db.transaction() as conn:
        await job.enqueue(conn, NoPayload())


async def queued(instance, job):
    return await instance.sql("SELECT status::text FROM pgqueuer WHERE entrypoint = $1", job.name)


async def drained(instance, job):
    async def empty():
        return not await queued(instance, job)

    await eventually(empty)


async def test_a_job_rolls_back_with_its_transaction(instance, services):
    job = job_of(None)
    with suppress(LookupError):
        async with services.db.transaction() as conn:
            await job.enqueue(conn, NoPayload())
            raise LookupError
    assert await queued(instance, job) == []


async def test_a_failed_job_is_retried_and_its_error_is_not_stored(instance, services, monkeypatch):
    waits, failures = [], [Unavailable("away"), ValueError("words of a note")]
    monkeypatch.setattr(jobs, "back_off", lambda attempts: waits.append(attempts) or timedelta(0))

    async def flaky(*_):
        if failures:
            raise failures.pop()

    job = job_of(flaky)
    await enqueue(services, job)
    async with running_jobs(services, [job]):
        await drained(instance, job)

    assert waits == [0, 1]
    assert not await instance.sql("SELECT FROM pgqueuer_log WHERE traceback::text LIKE '%a note%'")


def test_the_wait_doubles_up_to_a_ceiling():
    assert [jobs.back_off(n).total_seconds() for n in (0, 1, 4, 10_000)] == [1, 2, 16, 300]


async def test_a_job_under_way_at_shutdown_goes_back_to_the_queue(instance, services):
    started = asyncio.Event()

    async def endless(*_):
        started.set()
        await asyncio.Future()

    job = job_of(endless)
    await enqueue(services, job)
    async with running_jobs(services, [job]):
        await started.wait()
    assert [row[0] for row in await queued(instance, job)] == ["queued"]


async def test_the_runner_outlives_its_connection(new_instance):
    instance, runs = await new_instance(), asyncio.Queue()
    job = job_of(lambda *_: runs.put("ran"))
    async with running_jobs(instance.services, [job]):
        await enqueue(instance.services, job)
        await drained(instance, job)
        await instance.sql(
            """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
               WHERE datname = current_database() AND pid <> pg_backend_pid()
                 AND backend_type = 'client backend'"""
        )
        await enqueue(instance.services, job)
        await drained(instance, job)
    assert runs.qsize() == 2


async def test_a_scheduled_job_is_queued_once_however_many_replicas_ask(instance, services):
    job = job_of(None)
    await asyncio.gather(
        *(jobs.enqueue_if_due(services, job, timedelta(hours=1)) for _ in range(5))
    )
    assert len(await queued(instance, job)) == 1

    await instance.sql("DELETE FROM pgqueuer WHERE entrypoint = $1", job.name)
    await jobs.enqueue_if_due(services, job, timedelta(hours=1))
    assert await queued(instance, job) == []


async def test_a_job_for_boot_runs_then_unless_it_is_switched_off(instance, services):
    ran = asyncio.Queue()
    off = job_of(None, at_boot=True, every=lambda _: None)
    once = job_of(lambda *_: ran.put("ran"), at_boot=True)
    async with running_jobs(services, [off, once]):
        await asyncio.wait_for(ran.get(), 60)
    assert not await instance.sql("SELECT FROM schedules WHERE job = $1", off.name)
    assert once.due_after(services.live.current, booting=False) is None
