"""Amazon Bedrock's InvokeModel, for Titan and Cohere, with the usual AWS credentials."""

import asyncio
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import botocore.session
from botocore import exceptions
from botocore.config import Config

from memhold.embeddings.service import Failure, Rows
from memhold.embeddings.settings import EmbeddingSettings
from memhold.errors import SetupError

_THREADS = 16  # botocore blocks; with this many, a query finds one free


class Bedrock:
    concurrency = 4
    remedy = (
        "Check AWS_REGION, AWS_EMBEDDING_MODEL, and that the AWS credentials "
        "allow bedrock:InvokeModel on that model."
    )

    def __init__(self, settings: EmbeddingSettings, model: str) -> None:
        self._model = model
        self._is_titan = "amazon.titan-embed" in model
        if not self._is_titan and "cohere.embed" not in model:
            raise SetupError(
                f"AWS_EMBEDDING_MODEL is {model}, which is neither Titan nor Cohere. "
                "Use an id such as amazon.titan-embed-text-v2:0 or cohere.embed-english-v3."
            )
        self.batch_size = 1 if self._is_titan else 96
        region = settings.required("aws_region", by="aws")
        config = Config(
            retries={"total_max_attempts": 1},  # the embedder decides on retries
            connect_timeout=5,
            max_pool_connections=_THREADS,
        )
        try:
            session = botocore.session.get_session()
            self._client = session.create_client("bedrock-runtime", region, config=config)
        except (exceptions.BotoCoreError, ValueError) as error:
            raise SetupError(f"AWS is not set up ({error}). {self.remedy}") from None
        self._threads = ThreadPoolExecutor(_THREADS, "bedrock")

    async def embed(self, texts: Sequence[str], *, query: bool, dimension: int | None) -> Rows:
        if self._is_titan:
            size = {"dimensions": dimension} if dimension else {}
            return [(await self._invoke({"inputText": texts[0], **size}))["embedding"]]
        body: dict[str, Any] = {
            "texts": texts,
            "input_type": "search_query" if query else "search_document",
            "embedding_types": ["float"],
            "truncate": "END" if "-v3" in self._model else "RIGHT",
            **({"output_dimension": dimension} if dimension else {}),
        }
        embeddings = (await self._invoke(body))["embeddings"]
        return list(embeddings["float"] if isinstance(embeddings, dict) else embeddings)

    async def close(self) -> None:
        self._threads.shutdown(wait=False)
        self._client.close()

    async def _invoke(self, body: dict[str, Any]) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._send, body)

    def _send(self, body: dict[str, Any]) -> Any:
        try:
            reply = self._client.invoke_model(
                modelId=self._model,
                body=json.dumps(body),
                contentType="application/json",
                accept="application/json",
            )
            return json.loads(reply["body"].read())
        except exceptions.ClientError as error:
            http = error.response["ResponseMetadata"]
            raise Failure.of_reply(
                http["HTTPStatusCode"], http["HTTPHeaders"], str(error)
            ) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            raise Failure.unreachable(error) from None
        except exceptions.BotoCoreError as error:
            raise Failure("could not be called", transient=False, detail=str(error)) from None
