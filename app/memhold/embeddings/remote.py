"""An embedder whose model runs elsewhere, and may be away at any time."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import structlog

from memhold.embeddings import requester
from memhold.embeddings.base import FUSION_WEIGHT, Identity, Piece, Vectors
from memhold.embeddings.cache import kept_calibration, measure_calibration
from memhold.embeddings.pieces import Cutter
from memhold.embeddings.profiles import E5, usage_by_name
from memhold.embeddings.requester import Requester, RetryPolicy
from memhold.embeddings.service import Failure, Service
from memhold.errors import SetupError, Unavailable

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
        vector: Vectors = (await self._embed([text], query=True, patience=requester.QUERY))[0]
        return vector

    async def embed_passages(self, texts: Sequence[str], *, bulk: bool = False) -> Vectors:
        if not bulk:
            return await self._embed(texts, query=False, patience=requester.INTERACTIVE)
        async with self._bulk_turn:  # jobs together must not fill the provider's queue
            return await self._embed(texts, query=False, patience=requester.BULK)

    # Until it is measured, a model is taken to score as high as e5 does. That understates
    # similarity, and a missed duplicate does less harm than a refused note.
    def calibrate(self, cosine: float) -> float:
        return (self._calibration or E5.calibration).between_notes(cosine)

    def calibrate_query(self, cosine: float) -> float:
        return (self._calibration or E5.calibration).to_question(cosine)

    async def ensure_calibration(self) -> None:
        """If the provider fails meanwhile, a later good reply starts another try."""
        if not self._calibration and time.monotonic() >= self._calibrate_after:
            embed = partial(self._vectors, patience=requester.INTERACTIVE)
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
    patience = requester.QUERY if dimension else replace(requester.BULK, attempts=2, pause=10)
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
