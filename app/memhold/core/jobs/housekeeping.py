"""Keeps the queue's own log from growing for ever."""

from datetime import timedelta

from memhold.core.jobs.job import Job, NoPayload
from memhold.core.services import Services


async def _prune(services: Services, _: NoPayload) -> None:
    async with services.db.connection() as conn:
        for table in ("pgqueuer_log", "pgqueuer_statistics"):
            await conn.execute(f"DELETE FROM {table} WHERE created < now() - interval '1 day'")


PRUNE_JOB_LOG = Job(
    name="prune_job_log", payload=NoPayload, handler=_prune, every=lambda _: timedelta(hours=1)
)
