"""The job that keeps the tables of uses, logs and open sessions small."""

from datetime import timedelta

from memhold.core import NoPayload, Services, job, system_transaction
from memhold.storage import conversations
from memhold.usage import counts
from memhold.usage.mining import candidates, logs


@job(every=lambda _: timedelta(minutes=30))
async def tidy_attention(services: Services, _: NoPayload) -> None:
    async with system_transaction(services) as tx:
        await logs.prune(tx)
        await candidates.prune(tx)
        await conversations.prune(tx)
    async with system_transaction(services) as tx:
        await counts.fold(tx.conn)
