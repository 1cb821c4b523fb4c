"""An embedder whose model runs elsewhere, and may be away at any time."""

import asyncio
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import structlog

from memhold.embeddings.base import FUSION_WEIGHT, Identity, Piece, Vectors
from memhold.embeddings.cache import kept_calibration, measure_calibration
from memhold.embeddings.pieces import Cutter
from memhold.embeddings.profiles import E5, usage_by_name
from memhold.embeddings.service import Failure, Service
from memhold.errors import SetupError, Unavailable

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


log = structlog.get_logger()

# Calibrating takes many requests, which must not keep a throttled provider throttled.
CALIBRATION_RETRY_SECONDS = 300


class RemoteEmbedder:
    fusion_weight = FUSION_WEIGHT
    answers_at_once = False

    def __init__(self, identity: Identity, requests: Requester) -> None:
        self.identity = identity
        self._requests = requests
        self._usage = usage_by_name(identity.model)
        self._cutter = Cutter()
        self._bulk_turn = asyncio.Lock()
        self._calibration = kept_calibration(str(identity))
        self._calibrating: asyncio.Task[None] | None = None
        self._calibrate_after = 0.0

    def cut(self, heading: str | None, content: str) -> list[Piece]:
        return self._cutter.cut(heading, content)

    async def embed_query(self, text: str) -> Vectors:
        vector: Vectors = (await self._embed([text], query=True, patience=QUERY))[0]
        return vector

    async def embed_passages(self, texts: Sequence[str], *, bulk: bool = False) -> Vectors:
        if not bulk:
            return await self._embed(texts, query=False, patience=INTERACTIVE)
        async with self._bulk_turn:  # jobs together must not fill the provider's queue
            return await self._embed(texts, query=False, patience=BULK)

    # Until it is measured, a model is taken to score as high as e5 does. That understates
    # similarity, and a missed duplicate does less harm than a refused note.
    def calibrate(self, cosine: float) -> float:
        return (self._calibration or E5.calibration).between_notes(cosine)

    def calibrate_query(self, cosine: float) -> float:
        return (self._calibration or E5.calibration).to_question(cosine)

    async def ensure_calibration(self) -> None:
        """If the provider fails meanwhile, a later good reply starts another try."""
        if not self._calibration and time.monotonic() >= self._calibrate_after:
            embed = partial(self._vectors, patience=INTERACTIVE)
            try:
                self._calibration = await measure_calibration(str(self.identity), embed)
            except Failure as failure:
                self._calibrate_after = time.monotonic() + CALIBRATION_RETRY_SECONDS
                log.warning("The embedding model is not calibrated yet", cause=str(failure))

    async def close(self) -> None:
        if self._calibrating:
            self._calibrating.cancel()
            await asyncio.wait([self._calibrating])
        await self._requests.service.close()

    async def _embed(self, texts: Sequence[str], *, query: bool, patience: RetryPolicy) -> Vectors:
        try:
            vectors = await self._vectors(texts, query=query, patience=patience)
        except Failure as failure:
            remedy = "Try again later." if failure.passing else self._requests.service.remedy
            raise Unavailable(
                f"The embedding provider {self.identity.provider} {failure}. {remedy}"
            ) from None
        if not self._calibration and (not self._calibrating or self._calibrating.done()):
            self._calibrating = asyncio.create_task(self.ensure_calibration())
        return vectors

    async def _vectors(
        self, texts: Sequence[str], *, query: bool, patience: RetryPolicy
    ) -> Vectors:
        prefix = self._usage.query_prefix if query else self._usage.passage_prefix
        if query:  # passages are pieces, which fit already
            texts = [self._cutter.clip(text, self._cutter.window) for text in texts]
        # Several providers refuse a blank text.
        texts = [prefix + (text if text.strip() else ".") for text in texts]
        return await self._requests.embed(texts, query=query, patience=patience)


async def open_remote(
    service: Service, *, provider: str, model: str, dimension: int | None
) -> RemoteEmbedder:
    """A provider that refuses stops the boot. One that is away does so only for want of a size."""
    requests = Requester(service, dimension)
    # With no size we cannot go on without a reply, and Ollama may have to load the model first.
    patience = QUERY if dimension else replace(BULK, attempts=2, pause=10)
    try:
        dimension = (await requests.embed(["memhold"], query=True, patience=patience)).shape[1]
    except Failure as failure:
        detail = f" ({failure.detail})" if failure.detail else ""
        problem = f"The embedding provider {provider} {failure}{detail}. {service.remedy}"
        if failure.passing and dimension:
            log.warning("Searching by keywords until the provider answers", problem=problem)
            return RemoteEmbedder(Identity(provider, model, dimension), requests)
        await service.close()
        hint = " To start without it, set EMBEDDING_DIMENSIONS." if failure.passing else ""
        raise SetupError(problem + hint) from None
    embedder = RemoteEmbedder(Identity(provider, model, dimension), requests)
    await embedder.ensure_calibration()
    return embedder
