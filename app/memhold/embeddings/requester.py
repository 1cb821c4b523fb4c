"""Gets checked vectors out of a service: batches, time limits, retries and Retry-After."""

import asyncio
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from memhold.embeddings.base import Vectors
from memhold.embeddings.service import Failure, Service

# After a time-out, callers fail at once for this long instead of each waiting in turn.
REST_SECONDS = 15
LONGEST_RETRY_AFTER = 600
BACKOFF_SECONDS = 0.2


@dataclass(frozen=True)
class RetryPolicy:
    """For one request: the seconds that an attempt may take, and the longest pause before one."""

    attempts: int
    timeout: float
    pause: float


QUERY = RetryPolicy(attempts=2, timeout=8, pause=1)
INTERACTIVE = RetryPolicy(attempts=3, timeout=20, pause=3)
BULK = RetryPolicy(attempts=5, timeout=120, pause=60)


class Requester:
    """Learns `dimension` from the first reply, unless it is given. Raises `Failure`."""

    def __init__(self, service: Service, dimension: int | None) -> None:
        self.service = service
        self.dimension = dimension
        self._asks_for_dimension = False
        self._resume_at = 0.0

    async def embed(self, texts: Sequence[str], *, query: bool, patience: RetryPolicy) -> Vectors:
        size = self.service.batch_size
        starts = range(0, len(texts), size)
        waiting = iter(starts)
        batches: dict[int, Vectors] = {}

        async def worker() -> None:
            for start in waiting:
                batches[start] = await self._persist(texts[start : start + size], query, patience)

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(self.service.concurrency, len(starts))):
                    workers.create_task(worker())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        if not batches:
            return np.zeros((0, self.dimension or 0), np.float32)
        return np.concatenate([batches[start] for start in starts])

    async def _persist(self, texts: Sequence[str], query: bool, patience: RetryPolicy) -> Vectors:
        attempt = 0
        while True:
            attempt += 1
            await self._wait_for_turn(patience)
            try:
                async with asyncio.timeout(patience.timeout):
                    return await self._sized(texts, query)
            except TimeoutError:
                self._rest(REST_SECONDS)
                raise Failure(f"did not answer in {patience.timeout:g} s", passing=True) from None
            except Failure as failure:
                self._rest(failure.retry_after or 0)
                if not failure.passing or attempt == patience.attempts:
                    raise
                if failure.retry_after is None:
                    await asyncio.sleep(
                        BACKOFF_SECONDS * 3 ** (attempt - 1) * random.uniform(0.5, 1)
                    )

    async def _wait_for_turn(self, patience: RetryPolicy) -> None:
        pause = self._resume_at - time.monotonic()
        if pause > patience.pause:
            raise Failure(f"is busy for another {pause:.0f} s", passing=True, retry_after=pause)
        if pause > 0:
            await asyncio.sleep(pause)

    def _rest(self, seconds: float) -> None:
        self._resume_at = max(self._resume_at, time.monotonic() + min(LONGEST_RETRY_AFTER, seconds))

    async def _sized(self, texts: Sequence[str], query: bool) -> Vectors:
        # Models of one size refuse to be told it, so it is sent only where their own differs.
        asked = self.dimension if self._asks_for_dimension else None
        vectors = await self._request(texts, query, asked)
        self.dimension = self.dimension or vectors.shape[1]
        if vectors.shape[1] != self.dimension and not asked:
            self._asks_for_dimension = True
            vectors = await self._request(texts, query, self.dimension)
        if vectors.shape[1] != self.dimension:
            raise Failure(
                f"gives {vectors.shape[1]} dimensions, not {self.dimension}",
                passing=False,
                detail="unset EMBEDDING_DIMENSIONS, or choose a model of that size",
            )
        return vectors

    async def _request(self, texts: Sequence[str], query: bool, dimension: int | None) -> Vectors:
        unusable = Failure("did not reply with a vector for each text", passing=False)
        try:
            rows = await self.service.embed(texts, query=query, dimension=dimension)
            vectors = np.array(rows, np.float32)
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise unusable from None
        except RuntimeError as error:  # the service was closed while this call was under way
            raise Failure.unreachable(error) from None
        if lengths.shape != (len(texts), 1) or not (np.isfinite(lengths).all() and lengths.all()):
            raise unusable
        vectors /= lengths  # shortened vectors often come back unnormalised
        return vectors
