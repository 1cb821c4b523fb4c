"""mcp-memory-service, the fastest other memory server that needs no LLM, set up at its best."""

import json
import os
import secrets
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks import BenchmarkError, process
from benchmarks.client import Client
from benchmarks.report import announce
from memhold.embeddings.settings import DEFAULT_MODEL

NAME, VERSION = "mcp-memory-service", "12.4.0"
FOLDER = Path(__file__).resolve().parent.parent / ".peers" / f"{NAME}-{VERSION}"

_PROGRAMS = FOLDER / "venv" / "bin"
_HOME = FOLDER / "home"
_MODEL = _HOME / ".cache/mcp_memory/onnx_models/all-MiniLM-L6-v2/onnx"
_INSTALLED = FOLDER / "installed"


def install() -> None:
    """Into an environment of its own, once, on the Python that runs this."""
    if not hasattr(sqlite3.Connection, "enable_load_extension"):
        raise BenchmarkError(
            f"{NAME} needs a Python whose sqlite3 loads extensions, such as Debian's or "
            "Homebrew's, and both must run on one build. Install memhold on such a Python."
        )
    if _INSTALLED.exists() and _INSTALLED.read_text() == sys.version:
        return
    announce(f"Installing {NAME} {VERSION} into {FOLDER}")
    process.run([sys.executable, "-m", "venv", "--clear", _PROGRAMS.parent])
    process.run([_PROGRAMS / "pip", "install", f"{NAME}[sqlite]=={VERSION}", "tokenizers<1"])
    _MODEL.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(hf_hub_download(DEFAULT_MODEL, "onnx/model.onnx"), _MODEL / "model.onnx")
    tokenizer = json.loads(Path(hf_hub_download(DEFAULT_MODEL, "tokenizer.json")).read_bytes())
    # As published, the file pads every text to 128 tokens: several times a query's real cost.
    (_MODEL / "tokenizer.json").write_text(json.dumps(tokenizer | {"padding": None}))
    _INSTALLED.write_text(sys.version)


@contextmanager
def running() -> Iterator[Client]:
    """On an empty database, on loopback, behind a key."""
    port, key = process.free_port(), secrets.token_hex(32)
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory(prefix="memhold-peer-") as folder:
        env = {
            "PATH": os.defpath,
            "HOME": str(_HOME),
            "HF_HUB_OFFLINE": "1",
            "MCP_API_KEY": key,
            "MCP_HTTP_HOST": "127.0.0.1",
            "MCP_HTTP_PORT": str(port),
            "MCP_MDNS_ENABLED": "false",
            "MCP_MEMORY_BASE_DIR": folder,
            "MCP_MEMORY_ONNX_ALLOW_DOWNLOAD": "0",
            "MCP_MEMORY_USE_ONNX": "1",
            # Like memhold's duplicate guard, which is off: it would cost time and refuse writes.
            "MCP_SEMANTIC_DEDUP_ENABLED": "false",
        }
        command, log = (_PROGRAMS / "memory", "server", "--http"), Path(folder, "serve.log")
        with (
            process.serving(command, env=env, log=log, ready_url=f"{url}/api/health"),
            Client(url, key) as client,
        ):
            yield client
            if "hash embeddings" in log.read_text():
                raise BenchmarkError(f"{NAME} ran without its model. Delete {FOLDER} and retry.")
