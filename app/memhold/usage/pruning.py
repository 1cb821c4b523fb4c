"""The job that keeps the tables of uses, logs and open sessions small."""

from datetime import timedelta

from memhold.core.jobs.job import Job, NoPayload
from memhold.core.services import Services
from memhold.core.tx import system_transaction
from memhold.storage import conversations
from memhold.usage import counts
from memhold.usage.mining import candidates, logs


async def _tidy(services: Services, _: NoPayload) -> None:
    async with system_transaction(services) as tx:
        await logs.prune(tx)
        await candidates.prune(tx)
        await conversations.prune(tx)
    async with system_transaction(services) as tx:
        await counts.fold(tx.conn)


TIDY_ATTENTION = Job(
    name="tidy_attention", payload=NoPayload, handler=_tidy, every=lambda _: timedelta(minutes=30)
)
