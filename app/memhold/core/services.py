"""What one process holds: its settings, its database and its models."""

import asyncio
import os
from collections.abc import AsyncIterator, Hashable
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import structlog

from memhold import heap, logs
from memhold.authz.identity.settings import SignInSettings
from memhold.db.database import Database, open_database
from memhold.db.deferred import Deferred
from memhold.db.disk import Disk
from memhold.db.embedded import embedded_database
from memhold.embeddings.settings import EmbeddingSettings
from memhold.errors import MemholdError, SetupError
from memhold.index.cache.keeping import IndexCache
from memhold.index.models import Models
from memhold.llm import LlmClient, LlmSettings, open_llm
from memhold.settings.boot import Settings, from_environment
from memhold.settings.live import Live, initial_settings

FOLLOW_SECONDS = 2.0

log = structlog.get_logger(__name__)


@dataclass(frozen=True, kw_only=True)
class Services:
    settings: Settings
    live: Live
    db: Database
    deferred: Deferred
    models: Models
    index_cache: IndexCache
    llm: LlmClient | None
    # A bad value is kept as its error, so that commands which sign nobody in still work.
    sign_in_or_error: SignInSettings | SetupError
    # For calls that must take turns, by what they wait for. A lock lasts while a call has it.
    turns: WeakValueDictionary[Hashable, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    @property
    def sign_in(self) -> SignInSettings:
        if isinstance(self.sign_in_or_error, SetupError):
            raise self.sign_in_or_error
        return self.sign_in_or_error

    async def follow_changes(self) -> None:
        """Polls for new live settings and a new model, since a pooler drops notifications."""
        while True:
            await asyncio.sleep(FOLLOW_SECONDS)
            self.index_cache.forget_idle()
            heap.malloc_trim()
            try:
                async with self.db.connection() as conn:
                    await self.live.refresh(conn)
                logs.set_level(self.live.current.log_level)
                await self.models.refresh()
            except MemholdError as error:
                log.warning("could not follow changes", cause=str(error))
            except Exception:
                log.exception("could not follow changes")


@asynccontextmanager
async def open_services(
    settings: Settings, embedding: EmbeddingSettings | None = None, llm: LlmSettings | None = None
) -> AsyncIterator[Services]:
    """Starts or finds the database and migrates it. The model loads when first needed."""
    embedding = embedding or from_environment(EmbeddingSettings)
    live = Live(initial_settings())
    async with AsyncExitStack() as stack:
        if llm_client := open_llm(llm or from_environment(LlmSettings)):
            stack.push_async_callback(llm_client.close)
        disk = Disk(None if settings.database_url else settings.memory_data_dir)
        if os.path.isdir(settings.memory_data_dir):  # noqa: ASYNC240, PTH112  # Path's can raise
            disk.is_low()  # PostgreSQL may need the reserve to start
        url = stack.enter_context(database_of(settings))
        db = await stack.enter_async_context(
            open_database(
                url,
                pool_size=settings.database_pool_size,
                statement_cache=settings.database_statement_cache,
                slow_query_ms=settings.slow_query_ms,
                disk=disk,
            )
        )
        async with db.connection() as conn:
            await live.seed(conn)
        deferred = Deferred(db)
        stack.push_async_callback(deferred.flush)
        models = Models(db, embedding)
        stack.push_async_callback(models.close)
        yield Services(
            settings=settings,
            live=live,
            db=db,
            deferred=deferred,
            models=models,
            index_cache=IndexCache(settings.search_cache_mb * 10**6),
            llm=llm_client,
            sign_in_or_error=read_sign_in(),
        )


def database_of(settings: Settings) -> AbstractContextManager[str]:
    """The database's URL. Unlike opening the services, this leaves its schema as it is."""
    if settings.database_url:
        return nullcontext(settings.database_url.get_secret_value())
    return embedded_database(settings.memory_data_dir)


def read_sign_in() -> SignInSettings | SetupError:
    try:
        return from_environment(SignInSettings)
    except SetupError as error:
        return error
