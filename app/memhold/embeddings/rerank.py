"""Optional reranking of a search: a cross-encoder reads the query with each passage."""

import asyncio
import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from memhold.embeddings.pools import InferencePools
from memhold.errors import SetupError, Unavailable

if TYPE_CHECKING:
    from memhold.embeddings.network import Network

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
REVISION = "233902d25c440f23af6f7d6e94d2946bac0bee0a"
WINDOW = 256
RETRY_SECONDS = 60
REMEDY = "Search without reranking, or copy the model into the Hugging Face cache."


class Reranker:
    """Costs nothing until the first `score`, which fetches and loads the model."""

    def __init__(self) -> None:
        self._pools = InferencePools()
        self._loading: asyncio.Task[Network] | None = None
        self._retry_at = math.inf

    async def score(self, query: str, passages: Sequence[str]) -> list[float]:
        """How well each passage answers the query, from 0 to 1. `Unavailable` without the model.

        A pair is read up to `WINDOW` tokens, so pass the matching piece of a long section.
        """
        if not passages:
            return []
        network = await self._network()
        scores = [0.0] * len(passages)

        def fill(index: int) -> None:
            logit = float(network.run(network.encode(query, passages[index]))[0])
            scores[index] = 1 / (1 + math.exp(-logit))

        await self._pools.each(fill, len(passages), bulk=False)
        return scores

    async def _network(self) -> "Network":
        if self._loading is None or time.monotonic() > self._retry_at:
            self._retry_at = math.inf
            self._loading = asyncio.create_task(asyncio.to_thread(_load))
        try:
            return await asyncio.shield(self._loading)  # others wait for the same load
        except SetupError as error:
            self._retry_at = min(self._retry_at, time.monotonic() + RETRY_SECONDS)
            raise Unavailable(error.message) from None


def _load() -> "Network":
    from memhold.embeddings.loading import explained, load_network, locate

    with explained(MODEL, REMEDY):
        folder, weights = locate(MODEL, weights=["model.safetensors"], revision=REVISION)
        return load_network(folder, weights, key=REVISION, window=WINDOW)
