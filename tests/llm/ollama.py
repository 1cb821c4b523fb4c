"""A real Ollama on loopback, with a chat model and an embedding model from Hugging Face.

Import `ollama_url` and `real_llm_settings` into a conftest.py to use them as fixtures.
Run as a module, this converts the two models into .peers/, once.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from huggingface_hub import hf_hub_download

from memhold.llm import LlmSettings

CHAT_MODEL = "smollm2"
EMBEDDING_MODEL = "all-minilm"
SOURCES = {
    CHAT_MODEL: "HuggingFaceTB/SmolLM2-135M-Instruct",
    EMBEDDING_MODEL: "sentence-transformers/all-MiniLM-L6-v2",
}
# By name, since not every mirror of the hub can list a model's files.
COMMON_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
OWN_FILES = {
    CHAT_MODEL: ["generation_config.json"],
    EMBEDDING_MODEL: ["modules.json", "1_Pooling/config.json", "sentence_bert_config.json"],
}
PEERS = Path(__file__).parents[2] / ".peers"
HOME = PEERS / "ollama-home"
PROGRAM = shutil.which("ollama", path=PEERS / "ollama" / "bin") or shutil.which("ollama")


@pytest.fixture(scope="session")
def ollama_url():
    if not PROGRAM or missing_models():
        pytest.skip("needs Ollama and its two models: run .ci/peers/ollama.sh")
    with serving() as url:
        yield url


@pytest.fixture(scope="session")
def real_llm_settings(ollama_url):
    """A very small model: its replies have the right shape, and seldom much sense."""
    return LlmSettings(
        llm_base_url=f"{ollama_url}/v1",
        llm_model=CHAT_MODEL,
        llm_api_key=None,
        llm_timeout_seconds=200,
    )


def missing_models():
    library = HOME / "models" / "manifests"
    return [name for name in SOURCES if not any(library.glob(f"*/*/{name}/latest"))]


def environment(url):
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(HOME),
        "OLLAMA_HOST": url,
        "OLLAMA_MODELS": str(HOME / "models"),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",  # several test processes may share the folder
    }


@contextmanager
def serving():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / "serve.log").open("a") as log:
        server = subprocess.Popen([PROGRAM, "serve"], env=environment(url), stdout=log, stderr=log)
    try:
        wait_until_up(url, server)
        yield url
    finally:
        server.terminate()
        server.wait()


def wait_until_up(url, server):
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            httpx.get(url)
            return
        time.sleep(0.05)
    raise RuntimeError(f"Ollama did not start: see {HOME / 'serve.log'}")


def convert(name, url):
    for file in (*COMMON_FILES, *OWN_FILES[name]):
        hf_hub_download(SOURCES[name], file)
    source = Path(hf_hub_download(SOURCES[name], "model.safetensors")).parent
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(source, Path(scratch) / name))
        if name == EMBEDDING_MODEL:
            move_pooling_to_the_top(folder)
        # One thread: with more they spin for each other, and crawl on a busy machine.
        (folder / "Modelfile").write_text("FROM .\nPARAMETER num_thread 1\n")
        subprocess.run([PROGRAM, "create", name], cwd=folder, env=environment(url), check=True)


def move_pooling_to_the_top(folder):
    """`ollama create` flattens subfolders, and either config.json might replace the other."""
    config, pooling, modules = (
        json.loads((folder / name).read_text())
        for name in ("config.json", "1_Pooling/config.json", "modules.json")
    )
    modules[1]["path"] = "."
    (folder / "config.json").write_text(json.dumps(config | pooling))
    (folder / "modules.json").write_text(json.dumps(modules))
    shutil.rmtree(folder / "1_Pooling")


if __name__ == "__main__":
    with serving() as address:
        for model in missing_models():
            convert(model, address)
