"""The job that keeps this feature's tables small."""

from datetime import timedelta

from memhold.core.jobs.job import Job, NoPayload
from memhold.core.services import Services
from memhold.core.tx import system_transaction
from memhold.storage import conversations
from memhold.usage import counts
from memhold.usage.mining import candidates, logs


async def _tidy(services: Services, _: NoPayload) -> None:
    async with system_transaction(services) as tx:
        await tx.conn.execute(
            "DELETE FROM output_logs WHERE created_at < now() - $1::interval",
            timedelta(days=logs.KEPT_DAYS),
        )
        await tx.conn.execute(
            """DELETE FROM mined_patterns
               WHERE status = 'pending' AND last_seen_at < now() - $1::interval""",
            timedelta(days=candidates.KEPT_DAYS),
        )
        await tx.conn.execute(
            "DELETE FROM open_sessions WHERE active_at < now() - $1::interval", conversations.IDLE
        )
    async with system_transaction(services) as tx:
        await counts.fold(tx.conn)


TIDY_ATTENTION = Job(
    name="tidy_attention", payload=NoPayload, handler=_tidy, every=lambda _: timedelta(minutes=30)
)
