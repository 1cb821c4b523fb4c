"""Opens the embedder that the settings name. Each provider is imported only when it is used."""

import asyncio
from dataclasses import astuple
from typing import TYPE_CHECKING

from memhold.embeddings.base import Embedder, Identity
from memhold.embeddings.fake import FAKE_DIMENSION, FakeEmbedder
from memhold.embeddings.settings import EmbeddingSettings
from memhold.errors import SetupError

if TYPE_CHECKING:
    from memhold.embeddings.service import Service

_MODEL_SETTINGS = {
    "local": "local_embedding_model",
    "ollama": "ollama_model",
    "openai": "openai_embedding_model",
    "gcp": "gcp_embedding_model",
    "aws": "aws_embedding_model",
}


def configured(settings: EmbeddingSettings) -> tuple[str, str, int | None]:
    """The provider, the model, and the dimension unless that is left to the model. No I/O."""
    provider, dimension = settings.embedding_provider, settings.embedding_dimensions
    if provider == "none":
        return provider, "keywords", 0
    if provider == "fake":
        return provider, "hashed-words", dimension or FAKE_DIMENSION
    return provider, settings.required(_MODEL_SETTINGS[provider], by=provider), dimension


async def open_embedder(
    settings: EmbeddingSettings, *, identity: Identity | None = None
) -> Embedder:
    """The configured embedder, or that of `identity` at the configured addresses.

    Raises `SetupError`, with the fix, if it cannot be had.
    """
    provider, model, dimension = astuple(identity) if identity else configured(settings)
    if provider in ("none", "fake"):
        return FakeEmbedder(Identity(provider, model, dimension or 0))
    if provider == "local":
        from memhold.embeddings.local import open_local

        return await open_local(model, dimension)
    from memhold.embeddings.remote import open_remote

    # In a thread, since a running server may do this and the cloud libraries load slowly.
    service = await asyncio.to_thread(_service, settings, provider=provider, model=model)
    return await open_remote(service, provider=provider, model=model, dimension=dimension)


def _service(settings: EmbeddingSettings, *, provider: str, model: str) -> "Service":
    from memhold.embeddings.service import Ollama, OpenAi

    try:
        match provider:
            case "ollama":
                return Ollama(settings, model)
            case "openai":
                return OpenAi(settings, model)
            case "gcp":
                from memhold.embeddings.gcp import Vertex

                return Vertex(settings, model)
            case "aws":
                from memhold.embeddings.aws import Bedrock

                return Bedrock(settings, model)
    except ImportError:
        raise SetupError(
            f"The embedding provider {provider} needs the {provider} extra. "
            f'In memhold\'s folder, run: pip install ".[{provider}]"'
        ) from None
    raise SetupError(f"This version of memhold has no embedding provider {provider}. Upgrade it.")
