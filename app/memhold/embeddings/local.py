"""The `local` provider: a sentence-embedding model, run in this process."""

import asyncio
import hashlib
import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from memhold.embeddings.base import Embedder, Identity, Vectors
from memhold.embeddings.cache import kept_calibration, measure_calibration
from memhold.embeddings.calibration import Calibration
from memhold.embeddings.loading import WEIGHTS, declared_usage, explained, load_network, locate
from memhold.embeddings.network import Feed
from memhold.embeddings.pieces import Cutter
from memhold.embeddings.pools import InferencePools
from memhold.embeddings.profiles import PROFILES, usage_by_name
from memhold.errors import SetupError

REMEDY = (
    "Set LOCAL_EMBEDDING_MODEL to a folder that holds the model's files, "
    "or EMBEDDING_PROVIDER=none to search by keywords only."
)
_MARKER_TOKENS = 2  # the start and end markers around every text


class LocalEmbedder(Embedder):
    def __init__(self, model: str) -> None:
        """Blocks while the model is downloaded and loaded."""
        if profile := PROFILES.get(model):
            folder, weights = locate(model, weights=[profile.weights], revision=profile.revision)
            sha256 = profile.sha256
        else:
            folder, weights = locate(model, weights=WEIGHTS, revision=None)
            with weights.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            profile = next((known for known in PROFILES.values() if known.sha256 == sha256), None)
        self._profile, self._sha256 = profile, sha256
        self._usage = profile.usage if profile else declared_usage(folder, usage_by_name(model))
        self._network = load_network(folder, weights, key=sha256, window=self._usage.window)
        overhead = _MARKER_TOKENS + self._network.count(self._usage.passage_prefix)
        self.cutter = Cutter(self._network.count, self._usage.window - overhead)
        self._pools = InferencePools()
        dimension = len(self._vector(self._feed("a first run", query=True)))
        self.identity = Identity("local", model, dimension)

    @property
    def answers_at_once(self) -> bool:
        return self._pools.have_a_short_queue

    async def embed_query(self, text: str) -> Vectors:
        return await self._embed_one(text, query=True)

    async def embed_passages(self, texts: Sequence[str], *, bulk: bool = False) -> Vectors:
        return await self.embed(texts, query=False, bulk=bulk)

    def use_all_cores(self) -> None:
        self._pools.use_all_cores()

    async def find_calibration(self) -> Calibration:
        if self._profile:
            return self._profile.calibration
        key = f"{self._sha256} {self._usage}"
        return kept_calibration(key) or await measure_calibration(key, self.embed)

    async def embed(self, texts: Sequence[str], *, query: bool, bulk: bool = False) -> Vectors:
        if len(texts) == 1 and not bulk:
            return (await self._embed_one(texts[0], query=query))[np.newaxis]
        vectors = np.empty((len(texts), self.identity.dimension), np.float32)

        def fill(row: int) -> None:
            vectors[row] = self._vector(self._feed(texts[row], query=query))

        await self._pools.each(fill, len(texts), bulk=bulk)
        return vectors

    async def _embed_one(self, text: str, *, query: bool) -> Vectors:
        # Tokenised here, since a thread would give up the GIL for it and be slow to get it back.
        feed = self._feed(text, query=query)
        return await self._pools.one(partial(self._vector, feed), is_query=query)

    def _feed(self, text: str, *, query: bool) -> Feed:
        prefix = self._usage.query_prefix if query else self._usage.passage_prefix
        return self._network.encode(prefix + text)

    def _vector(self, feed: Feed) -> Vectors:
        output = self._network.run(feed).astype(np.float32, copy=False)
        if output.ndim == 2:  # a row for each token, unless the graph has pooled them itself
            row = {"first": 0, "last": -1}.get(self._usage.pooling)
            output = output.sum(axis=0) if row is None else output[row]
        vector: Vectors = output / math.sqrt(output @ output)
        return vector


async def open_local(model: str, dimension: int | None) -> LocalEmbedder:
    with explained(model, REMEDY):
        embedder = await asyncio.to_thread(LocalEmbedder, model)
        embedder.calibration = await embedder.find_calibration()
    if dimension not in (None, embedder.identity.dimension):
        raise SetupError(
            f"The model {model} gives {embedder.identity.dimension} dimensions, not {dimension}. "
            "Unset EMBEDDING_DIMENSIONS, or choose a model of that size."
        )
    return embedder
