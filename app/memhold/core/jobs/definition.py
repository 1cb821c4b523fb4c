"""What a job is, and how a write asks for one."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, TypeVar, cast, get_type_hints

from pgqueuer import Queries
from pydantic import BaseModel

from memhold.core.services import Services
from memhold.db.sql import Connection
from memhold.settings.live import LiveSettings

P = TypeVar("P", bound=BaseModel)


class NoPayload(BaseModel):
    pass


@dataclass(frozen=True, kw_only=True)
class Job(Generic[P]):
    """Runs at least once, so its handler must be safe to repeat. Payloads hold no note text."""

    name: str
    payload: type[P]
    handler: Callable[[Services, P], Awaitable[None]]
    # Across all replicas.
    concurrency: Callable[[Services], int] = lambda _: 1
    # For a scheduled job, the time between runs; it gives None while the job is switched off.
    every: Callable[[LiveSettings], timedelta | None] | None = None
    at_boot: bool = False

    def due_after(self, live: LiveSettings, *, booting: bool) -> timedelta | None:
        """How long after its last run it is queued again. None if it is not to be queued now."""
        interval = self.every(live) if self.every else None
        switched_off = self.every is not None and interval is None
        return timedelta(0) if booting and self.at_boot and not switched_off else interval

    async def enqueue(self, conn: Connection, payload: P, *, key: str | None = None) -> None:
        """The job is dropped if one with the same `key` waits or is running."""
        await enqueue(conn, self.name, payload, key=key and f"{self.name}:{key}")


def job(**options: Any) -> Callable[[Callable[[Services, P], Awaitable[None]]], Job[P]]:
    """Takes the options of `Job`. The queue stores the function's name, so it must not change."""

    def define(handler: Callable[[Services, P], Awaitable[None]]) -> Job[P]:
        _, payload, _ = get_type_hints(handler).values()
        return Job(name=handler.__name__, payload=payload, handler=handler, **options)

    return define


async def enqueue(
    conn: Connection,
    name: str,
    payload: BaseModel,
    *,
    delay: timedelta | None = None,
    key: str | None = None,
) -> None:
    """Commits or rolls back with `conn`'s transaction."""
    queue, data = Queries.from_asyncpg_connection(cast(Any, conn)), payload.model_dump_json()
    await queue.enqueue(
        name, data.encode(), execute_after=delay, dedupe_key=key, on_conflict="skip"
    )
