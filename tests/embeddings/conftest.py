import os

import pytest

from memhold.embeddings import cache, remote
from memhold.embeddings.providers import open_embedder
from memhold.embeddings.settings import EmbeddingSettings
from tests.llm.ollama import ollama_url

__all__ = ["ollama_url"]


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the developer's providers or credentials, or an earlier calibration."""
    for name in list(os.environ):
        if name.lower() in EmbeddingSettings.model_fields or name.startswith(("AWS_", "GOOGLE_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(cache, "cached_assets_path", lambda *_: tmp_path)
    monkeypatch.setattr(remote, "BACKOFF_SECONDS", 0.001)


@pytest.fixture
async def opened():
    """Opens embedders from keyword settings, and closes them after the test."""
    embedders = []

    async def open_one(identity=None, **settings):
        embedders.append(await open_embedder(EmbeddingSettings(**settings), identity=identity))
        return embedders[-1]

    yield open_one
    for embedder in embedders:
        await embedder.close()


@pytest.fixture(scope="session")
async def minilm():
    embedder = await open_embedder(EmbeddingSettings.model_construct())
    yield embedder
    await embedder.close()
