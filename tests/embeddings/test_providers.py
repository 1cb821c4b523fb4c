import subprocess
import sys

import numpy as np
import pytest

from memhold.embeddings.base import Identity
from memhold.embeddings.providers import configured
from memhold.embeddings.settings import DEFAULT_MODEL, EmbeddingSettings
from memhold.errors import SetupError


def test_empty_variables_count_as_unset(monkeypatch):
    for name in EmbeddingSettings.model_fields:
        monkeypatch.setenv(name.upper(), "")
    assert configured(EmbeddingSettings()) == ("local", DEFAULT_MODEL, None)


@pytest.mark.parametrize(
    ("settings", "missing"),
    [
        ({"embedding_provider": "openai"}, "OPENAI_EMBEDDING_MODEL"),
        ({"embedding_provider": "gcp"}, "GCP_PROJECT"),
        ({"embedding_provider": "aws"}, "AWS_EMBEDDING_MODEL"),
        ({"embedding_provider": "aws", "aws_embedding_model": "cohere.embed-v4:0"}, "AWS_REGION"),
    ],
)
async def test_a_missing_setting_is_named(opened, settings, missing):
    with pytest.raises(SetupError, match=f"needs {missing}"):
        await opened(**settings)


async def test_a_missing_extra_is_named(opened, monkeypatch):
    monkeypatch.setitem(sys.modules, "memhold.embeddings.gcp", None)
    with pytest.raises(SetupError, match=r"\[gcp\]"):
        await opened(embedding_provider="gcp")


async def test_an_identity_wins_over_the_configured_provider(opened):
    identity = Identity("fake", "hashed-words", 768)
    embedder = await opened(identity, embedding_provider="openai", embedding_dimensions=12)
    assert embedder.identity == identity


async def test_none_has_no_vectors(opened):
    embedder = await opened(embedding_provider="none", embedding_dimensions=384)
    assert embedder.identity.dimension == len(await embedder.embed_query("Text")) == 0
    assert embedder.cut("Heading", "Text") == []


async def test_fake_puts_texts_that_share_words_near(opened):
    embedder = await opened(embedding_provider="fake")
    passages = await embedder.embed_passages(["the Spare Key", "a spare tyre", "lunch at noon"])
    same, some, none = passages @ await embedder.embed_query("the spare key")
    assert same == pytest.approx(1)
    assert some > 0.25 > none


@pytest.mark.parametrize("dimension", [1, 384, 3072])
async def test_fake_gives_unit_vectors_of_any_size(opened, dimension):
    embedder = await opened(embedding_provider="fake", embedding_dimensions=dimension)
    vectors = await embedder.embed_passages(["", "?", "a b", "c"])
    assert (vectors.shape, vectors.dtype) == ((4, dimension), np.float32)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)


def test_no_model_library_is_imported_before_it_is_needed():
    script = (
        "import sys, memhold.embeddings.providers, memhold.embeddings.rerank;"
        "print({'onnxruntime', 'tokenizers', 'botocore', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
