"""Cross-encoders, which read a query together with each passage."""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import structlog

from memhold.embeddings.pools import InferencePools
from memhold.errors import SetupError, Unavailable

if TYPE_CHECKING:
    from memhold.embeddings.network import Network

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
REVISION = "233902d25c440f23af6f7d6e94d2946bac0bee0a"
# A tenth of the time, for most of the gain.
SMALL_MODEL = "cross-encoder/ms-marco-TinyBERT-L2-v2"
SMALL_REVISION = "81d1926f67cb8eee2c2be17ca9f793c7c3bd20cc"
WINDOW = 256
RETRY_SECONDS = 60
# How long after its first use callers wait for a model that they can do without.
PATIENCE_SECONDS = 15
# Passages that a thread takes at once. Handing one over costs as much as the small model does.
_LOT = 4
REMEDY = "Search without reranking, or copy the model into the Hugging Face cache."

log = structlog.get_logger(__name__)


class Reranker:
    """Costs nothing until its first use, which fetches and loads the model."""

    def __init__(self, model: str = MODEL, revision: str = REVISION) -> None:
        self._model, self._revision = model, revision
        self._pools = InferencePools()
        self._loading: asyncio.Task[Network | Unavailable] | None = None
        self._retry_at = math.inf
        self._patient_until: float | None = None

    async def score(self, query: str, passages: Sequence[str]) -> list[float]:
        """How well each passage answers the query, from 0 to 1. `Unavailable` without the model.

        A pair is read up to `WINDOW` tokens, so pass the matching piece of a long section.
        """
        if not passages:
            return []
        network = await asyncio.shield(self._started())  # others wait for the same load
        if isinstance(network, Unavailable):
            raise Unavailable(network.message)
        return [1 / (1 + math.exp(-logit)) for logit in await self._run(network, query, passages)]

    async def logits_if_at_hand(self, query: str, passages: Sequence[str]) -> list[float]:
        """None at all while the model cannot be had."""
        loading = self._started()
        if not loading.done():
            self._patient_until = self._patient_until or time.monotonic() + PATIENCE_SECONDS
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    asyncio.shield(loading), self._patient_until - time.monotonic()
                )
        if not loading.done() or isinstance(network := loading.result(), Unavailable):
            self._patient_until = -math.inf
            return []
        return await self._run(network, query, passages)

    async def _run(self, network: "Network", query: str, passages: Sequence[str]) -> list[float]:
        logits = [0.0] * len(passages)

        def fill(lot: int) -> None:
            for at in range(lot * _LOT, min((lot + 1) * _LOT, len(passages))):
                logits[at] = float(network.run(network.encode(query, passages[at]))[0])

        await self._pools.each(fill, math.ceil(len(passages) / _LOT), bulk=False)
        return logits

    def _started(self) -> "asyncio.Task[Network | Unavailable]":
        if self._loading is None or time.monotonic() > self._retry_at:
            self._retry_at = math.inf
            self._loading = asyncio.create_task(asyncio.to_thread(self._load))
        return self._loading

    def _load(self) -> "Network | Unavailable":
        from memhold.embeddings.loading import explained, load_network, locate

        try:
            with explained(self._model, REMEDY):
                folder, weights = locate(
                    self._model, weights=["model.safetensors"], revision=self._revision
                )
                # The number goes up when the graph is built in another way.
                return load_network(folder, weights, key=f"{self._revision} 2", window=WINDOW)
        except SetupError as error:
            log.warning("cannot rerank", cause=error.message)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            return Unavailable(error.message)
