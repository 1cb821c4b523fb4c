"""Counts requests in fixed windows, in this process or shared through Valkey.

Sign-in routes go through slowapi. The others call its engine, `limits`, since their caller is known
only after authentication. Both keep the same count for an address.
"""

import asyncio
import math
import os
import time
import warnings
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import Any

import slowapi
import structlog
from limits import RateLimitItem, RateLimitItemPerSecond
from limits.aio.storage import RedisStorage
from limits.aio.strategies import FixedWindowRateLimiter
from limits.storage import MemoryStorage
from slowapi.errors import RateLimitExceeded
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from memhold.errors import SetupError
from memhold.server.http.context import network_of

MAX_CALLERS = 100_000
MAX_WINDOW_SECONDS = 86_400
SHARED_TIMEOUT = 0.5
SHARED_RETRY_SECONDS = 5.0
ADDRESS = "address"

log = structlog.get_logger(__name__)


def window_for(rate: float, burst: int) -> RateLimitItem:
    """As long as a token bucket takes to refill, with room for all that it could allow by then."""
    seconds = math.ceil(min(burst / rate, MAX_WINDOW_SECONDS))
    return RateLimitItemPerSecond(burst + math.ceil(rate * seconds), seconds)


class _BoundedMemory(MemoryStorage):
    """The stock storage has no cap on its keys, and sweeps them all every 10 ms."""

    STORAGE_SCHEME = ["bounded-memory"]  # noqa: RUF012

    def __init__(self, uri: str) -> None:
        super().__init__(uri)
        self.timer.cancel()
        self.expirations = OrderedDict()

    def incr(self, key: str, expiry: float, amount: int = 1) -> int:
        if not self.get(key):
            self.expirations[key] = time.time() + expiry
        self.storage[key] += amount
        if len(self.expirations) > MAX_CALLERS:
            self.clear(next(iter(self.expirations)))
        return self.storage[key]


class _Limiter(slowapi.Limiter):
    """Its methods return 0 if the request may pass, or else the seconds to wait."""

    def __init__(self, uri: str, **options: Any) -> None:
        # Left to itself, slowapi reads the working folder's .env. It warns that this is no file.
        with warnings.catch_warnings(action="ignore"):
            super().__init__(
                network_of, storage_uri=uri, storage_options=options, config_filename=os.devnull
            )
        self.logger.disabled = True  # it would log each request of a flood
        self._window = ""
        self._check = self.shared_limit(lambda: self._window, ADDRESS)(lambda request: None)

    def get_app_config(self, key: str, default_value: Any = None) -> Any:
        """Ignores slowapi's RATELIMIT_* variables, which may be meant for another program."""
        return default_value

    def hit(self, window: RateLimitItem, *key: str) -> float:
        return 0 if self.limiter.hit(window, *key) else self._wait(window, *key)

    def hit_sign_in(self, window: RateLimitItem, request: Request) -> float:
        self._window = str(window)
        try:
            self._check(request)
        except RateLimitExceeded:
            return self._wait(window, network_of(request), ADDRESS)
        return 0

    def _wait(self, window: RateLimitItem, *key: str) -> float:
        return _seconds_until(self.limiter.get_window_stats(window, *key).reset_time)


class Rates:
    """Counts in this process. Each method returns 0, or the seconds that the caller must wait."""

    def __init__(self) -> None:
        self._local = _Limiter("bounded-memory://")

    async def hit(self, window: RateLimitItem, caller: str, kind: str) -> float:
        return self._local.hit(window, caller, kind)

    async def hit_sign_in(self, window: RateLimitItem, request: Request) -> float:
        return self._local.hit_sign_in(window, request)

    async def aclose(self) -> None:
        self._local.reset()


class SharedRates(Rates):
    """Counts in Valkey. While it is away, each process counts for itself."""

    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            from valkey import Valkey
            from valkey.asyncio import Valkey as AsyncValkey

            self._pool = AsyncValkey.from_url(url).connection_pool
            self._sync_pool = Valkey.from_url(url, socket_timeout=SHARED_TIMEOUT).connection_pool
        except ImportError:
            raise SetupError(
                "RATE_LIMIT_STORAGE_URL needs an extra package: pip install 'memhold[redis]'"
            ) from None
        except ValueError:
            raise SetupError(
                "RATE_LIMIT_STORAGE_URL is invalid: write it as valkey://host:6379"
            ) from None
        storage = RedisStorage("async+valkey://", connection_pool=self._pool)
        self._shared = FixedWindowRateLimiter(storage)
        self._sign_in = _Limiter("valkey://", connection_pool=self._sync_pool)
        self._away_until = 0.0

    async def hit(self, window: RateLimitItem, caller: str, kind: str) -> float:
        async def shared() -> float:
            if await self._shared.hit(window, caller, kind):
                return 0
            stats = await self._shared.get_window_stats(window, caller, kind)
            return _seconds_until(stats.reset_time)

        wait = await self._ask(shared)
        return await super().hit(window, caller, kind) if wait is None else wait

    async def hit_sign_in(self, window: RateLimitItem, request: Request) -> float:
        """In a thread, since slowapi talks to the store synchronously."""
        wait = await self._ask(
            lambda: run_in_threadpool(self._sign_in.hit_sign_in, window, request)
        )
        return await super().hit_sign_in(window, request) if wait is None else wait

    async def answers(self) -> bool:
        await self.hit(window_for(1, 1), "doctor", "probe")
        return time.monotonic() >= self._away_until

    async def aclose(self) -> None:
        self._sync_pool.disconnect()
        await self._pool.aclose()

    async def _ask(self, store: Callable[[], Awaitable[float]]) -> float | None:
        if time.monotonic() >= self._away_until:
            try:
                async with asyncio.timeout(SHARED_TIMEOUT):
                    return await store()
            except Exception as error:
                self._away_until = time.monotonic() + SHARED_RETRY_SECONDS
                log.warning("RATE_LIMIT_STORAGE_URL does not answer", cause=type(error).__name__)
        return None


def _seconds_until(reset_time: float) -> float:
    """Half a second more, since Valkey rounds a key's remaining life to the nearest second."""
    return max(reset_time - time.time(), 0) + 0.5
