"""Token buckets, in this process or shared through Valkey.

A bucket is kept as one number, the time at which it will be full again. A request moves that time
on by one interval, and has to wait if it would then lie more than a burst ahead.
"""

import asyncio
import time
from collections import OrderedDict

import structlog

from memhold.errors import SetupError

MAX_BUCKETS = 100_000
SHARED_TIMEOUT = 0.5
SHARED_RETRY_SECONDS = 5.0

# The same rule, on the store's clock. Lua numbers would be cut to integers, so it returns text.
_TAKE = """
local clock = redis.call('TIME')
local now, interval = clock[1] + clock[2] / 1e6, tonumber(ARGV[1])
local ahead = math.max((tonumber(redis.call('GET', KEYS[1])) or 0) - now, 0)
local wait = ahead - (ARGV[2] - 1) * interval
if wait > 0 then return tostring(wait) end
local expiry = math.ceil((ahead + interval) * 1000)
redis.call('SET', KEYS[1], string.format('%.6f', now + ahead + interval), 'PX', expiry)
return '0'
"""

log = structlog.get_logger(__name__)


class Buckets:
    def __init__(self) -> None:
        self._full_at: OrderedDict[str, float] = OrderedDict()

    async def take(self, key: str, *, rate: float, burst: int) -> float:
        """0 if a token was taken, or else the seconds until there is one."""
        now = time.monotonic()
        ahead = max(self._full_at.get(key, 0) - now, 0)
        if (wait := ahead - (burst - 1) / rate) > 0:
            return wait
        self._full_at[key] = now + ahead + 1 / rate
        self._full_at.move_to_end(key)
        if len(self._full_at) > MAX_BUCKETS:
            self._full_at.popitem(last=False)
        return 0

    async def close(self) -> None:
        self._full_at.clear()


class SharedBuckets(Buckets):
    """While the store is away, each process counts for itself."""

    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            from valkey.asyncio import Valkey

            self._store = Valkey.from_url(url)
        except ImportError:
            raise SetupError(
                "RATE_LIMIT_STORAGE_URL needs an extra package: pip install 'memhold[redis]'"
            ) from None
        except ValueError:
            raise SetupError(
                "RATE_LIMIT_STORAGE_URL is invalid: write it as valkey://host:6379"
            ) from None
        self._take = self._store.register_script(_TAKE)
        self._away_until = 0.0

    async def take(self, key: str, *, rate: float, burst: int) -> float:
        if time.monotonic() >= self._away_until:
            try:
                async with asyncio.timeout(SHARED_TIMEOUT):
                    return float(await self._take([f"memhold:rate:{key}"], [1 / rate, burst]))
            except Exception as error:
                self._away_until = time.monotonic() + SHARED_RETRY_SECONDS
                log.warning("RATE_LIMIT_STORAGE_URL does not answer", cause=type(error).__name__)
        return await super().take(key, rate=rate, burst=burst)

    async def answers(self) -> bool:
        await self.take("probe", rate=1, burst=1)
        return time.monotonic() >= self._away_until

    async def close(self) -> None:
        await self._store.aclose()
