"""The providers with no model: `fake`, for tests, and `none`, whose vectors have no dimensions."""

import asyncio
import re
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from memhold.embeddings.base import Embedder, Identity, Vectors

FAKE_DIMENSION = 384
_WORD = re.compile(r"\w+")


class FakeEmbedder(Embedder):
    """A hashed bag of words: texts that share words are near, the same on every machine."""

    answers_at_once = True

    def __init__(self, identity: Identity) -> None:
        self.identity = identity

    async def embed_query(self, text: str) -> Vectors:
        return self._vector(text)

    async def embed_passages(self, texts: Sequence[str], *, bulk: bool = False) -> Vectors:
        vectors = np.empty((len(texts), self.identity.dimension), np.float32)
        for row, text in enumerate(texts):
            vectors[row] = self._vector(text)
            if row % 16 == 15:
                await asyncio.sleep(0)  # a long list must not hold up other requests
        return vectors

    def _vector(self, text: str) -> Vectors:
        if not (size := self.identity.dimension):
            return np.zeros(0, np.float32)
        words = _WORD.findall(text.casefold()) or [text]
        # Each word takes four signed places, so that one collision is not a shared word.
        digests = b"".join(blake2b(word.encode(), digest_size=16).digest() for word in words)
        hashes = np.frombuffer(digests, "<i4")
        vector = np.bincount(hashes % size, np.sign(hashes), size).astype(np.float32)
        if not vector.any():  # the signs cancelled out
            vector[0] = 1
        vector /= np.linalg.norm(vector)
        return vector
