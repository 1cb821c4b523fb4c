"""The `ollama` and `openai` providers against a real Ollama, which serves the default model."""

from functools import partial

import numpy as np
import pytest

from memhold.embeddings import cache, remote
from memhold.embeddings.calibration import samples
from memhold.errors import SetupError
from tests.llm.ollama import EMBEDDING_MODEL


@pytest.fixture(params=["ollama", "openai"])
def connect(request, opened, ollama_url, monkeypatch):
    # On a busy machine, a real model takes longer than a caller would wait.
    monkeypatch.setattr(remote, "QUERY", remote.BULK)
    monkeypatch.setattr(remote, "INTERACTIVE", remote.BULK)
    return partial(
        opened,
        embedding_provider=request.param,
        ollama_url=ollama_url,
        ollama_model=EMBEDDING_MODEL,
        openai_base_url=f"{ollama_url}/v1",
        openai_embedding_model=EMBEDDING_MODEL,
    )


async def test_vectors_and_calibration_agree_with_the_same_model_run_here(connect, minilm):
    embedder = await connect()
    notes = samples()[1][:40]
    theirs, ours = await embedder.embed_passages(notes), await minilm.embed_passages(notes)
    assert (theirs * ours).sum(axis=1).min() > 0.96
    for cosine in (0.7, 0.8, 0.9):
        assert embedder.calibrate(cosine) == pytest.approx(cosine, abs=0.03)


async def test_vectors_can_be_shortened(connect, monkeypatch):
    questions, notes = samples()
    monkeypatch.setattr(cache, "samples", lambda: (questions, [note[:1] for note in notes]))
    vector = await (await connect(embedding_dimensions=128)).embed_query("語" * 5000)
    assert (len(vector), np.linalg.norm(vector)) == (128, pytest.approx(1))


async def test_a_model_that_is_not_pulled_stops_the_boot(connect):
    with pytest.raises(SetupError, match=r"HTTP 404.*not found"):
        await connect(ollama_model="absent", openai_embedding_model="absent")
