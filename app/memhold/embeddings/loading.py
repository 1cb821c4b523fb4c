"""Finds or downloads a model's files, and loads them. All of it blocks, so call it in a thread."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache

from memhold import heap
from memhold.embeddings.cache import cached_path
from memhold.embeddings.network import Network
from memhold.embeddings.profiles import Usage
from memhold.errors import SetupError

TOKENIZER = "tokenizer.json"
CONFIG = "config.json"
POOLING = "1_Pooling/config.json"
WINDOW = "sentence_bert_config.json"
PROMPTS = "config_sentence_transformers.json"
MODULES = "modules.json"
WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx", "model.safetensors")


def locate(model: str, *, weights: Sequence[str], revision: str | None) -> tuple[Path, Path]:
    """The model's folder, and the first of `weights` in it. Once cached, it needs no network."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        if folder.is_absolute() or model.startswith("."):
            raise SetupError(f"The model folder {model} does not exist.")
        try:
            folder = _cached(model, weights, revision) or _download(model, weights, revision)
        except Exception as error:  # the hub's client raises from several unrelated families
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise SetupError(
                f"The model {model} could not be downloaded from huggingface.co ({cause}). "
                "Check the name and the network."
            ) from None
    found = _first_present(folder, weights)
    if not found or not (folder / TOKENIZER).is_file():
        raise SetupError(f"The model {model} needs {TOKENIZER} and {' or '.join(weights)}.")
    return folder, found


@contextmanager
def explained(model: str, remedy: str) -> Iterator[None]:
    """Turns whatever goes wrong with a model's files into one message that ends in `remedy`."""
    try:
        yield
    except SetupError as error:
        raise SetupError(f"{error} {remedy}") from None
    except Exception as error:  # neither onnxruntime nor tokenizers has a base class for errors
        raise SetupError(f"The model {model} could not be loaded ({error}). {remedy}") from None


def load_network(folder: Path, weights: Path, *, key: str, window: int) -> Network:
    """`key` tells these weights from all others, and names the graph that is built from them."""
    graph = _built_graph(folder, key) if weights.suffix == ".safetensors" else weights
    network = Network(tokenizer=folder / TOKENIZER, graph=graph, window=window)
    heap.malloc_trim()
    return network


def declared_usage(folder: Path, usage: Usage) -> Usage:
    """`usage`, corrected by the model's sentence-transformers files."""

    def read(name: str) -> Any:
        path = folder / name
        return json.loads(path.read_bytes()) if path.is_file() else {}

    if any(module["type"].endswith(".Dense") for module in read(MODULES)):
        raise RuntimeError("it has a Dense layer after pooling, which memhold does not run")
    pooling = read(POOLING)
    if pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls":
        usage = replace(usage, pooling="first")
    elif pooling.get("pooling_mode_lasttoken") or pooling.get("pooling_mode") == "lasttoken":
        usage = replace(usage, pooling="last")
    elif pooling:
        usage = replace(usage, pooling="mean")
    prompts = read(PROMPTS).get("prompts", {})
    return replace(
        usage,
        query_prefix=prompts.get("query") or usage.query_prefix,
        passage_prefix=prompts.get("document") or prompts.get("passage") or usage.passage_prefix,
        window=min(usage.window, read(WINDOW).get("max_seq_length") or usage.window),
    )


def _built_graph(folder: Path, key: str) -> Path:
    graph = cached_path(key, ".onnx")
    if graph.exists():
        return graph
    with FileLock(graph.with_suffix(".lock")):
        if not graph.exists():
            # In a process of its own, which takes the full-size weights with it when it ends.
            partial = graph.with_suffix(".partial")
            done = subprocess.run(
                [sys.executable, "-P", "-m", "memhold.embeddings.bert", folder, partial],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            if done.returncode:
                cause = done.stderr.strip().rpartition("\n")[2]
                raise RuntimeError(cause or "its conversion was killed, perhaps for lack of memory")
            partial.replace(graph)
    return graph


def _cached(model: str, weights: Sequence[str], revision: str | None) -> Path | None:
    tokenizer = try_to_load_from_cache(model, TOKENIZER, revision=revision)
    if not isinstance(tokenizer, str):
        return None
    folder = Path(tokenizer).parent
    return folder if _first_present(folder, weights) else None


def _download(model: str, weights: Sequence[str], revision: str | None) -> Path:
    # Asking for the list fails at once when the hub is away, where a download retries for long.
    info = model_info(model, revision=revision, timeout=30)
    offered = {file.rfilename for file in info.siblings or ()}
    chosen = [name for name in weights if name in offered][:1]
    if not chosen or TOKENIZER not in offered:
        raise FileNotFoundError(f"it needs {TOKENIZER} and {' or '.join(weights)}")
    print(f"Downloading the model {model}, this once", file=sys.stderr, flush=True)
    for name in (CONFIG, POOLING, WINDOW, PROMPTS, MODULES, *chosen):
        if name in offered:
            hf_hub_download(model, name, revision=revision)
    # Last, since `_cached` takes it as the sign that the rest is there.
    return Path(hf_hub_download(model, TOKENIZER, revision=revision)).parent


def _first_present(folder: Path, names: Sequence[str]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)
