"""The modules that are started by name, and the entries that must start fast."""

import asyncio
import json
import socket
import subprocess
import sys

import pytest

from memhold.db.embedded.locks import LockFile
from memhold.server.api.openapi import describe
from memhold.server.api.routes import ENDPOINTS
from memhold.version import VERSION
from tests.promises.release import RELEASES

pytestmark = pytest.mark.slow

HEAVY = {"sqlalchemy", "asyncpg", "fastapi", "numpy"}


def start(module, *arguments, **options):
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def test_the_command_starts():
    done = start("memhold", "--help")
    assert (done.returncode, "serve" in done.stdout) == (0, True)


def test_a_worker_serves_the_socket_that_it_is_given(new_memhold, database_url):
    memhold = new_memhold(DATABASE_URL=database_url)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-P", "-m", "memhold.serving", str(listener.fileno())]
        with (
            subprocess.Popen(
                command, env=memhold.env, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]
            ) as worker,
            socket.create_connection(listener.getsockname(), timeout=120) as client,
        ):
            client.sendall(b"GET /~/version HTTP/1.0\r\nHost: localhost\r\n\r\n")
            with client.makefile() as reply:
                assert VERSION in reply.read()
    assert worker.returncode == 0


def test_the_keeper_starts_and_leaves_a_folder_that_has_one(tmp_path):
    (tmp_path / "gate.lock").touch()
    with LockFile(tmp_path / "keeper.lock") as duty:
        assert duty.try_acquire()
        done = start("memhold.db.embedded", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_converter_starts_and_reads_its_folder(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    done = start("memhold.embeddings.bert", tmp_path, tmp_path / "model.onnx")
    assert (done.returncode, "only a plain BERT" in done.stderr) == (1, True)


@pytest.mark.parametrize("arguments", ["--help", "hook start", "hook log", "hook index"])
async def test_help_and_hooks_load_none_of_the_server(instance, team, tmp_path, arguments):
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "from memhold.cli import hooks, main; hooks.DEADLINE_SECONDS = 60; main.main()"
    )
    done = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, "-c", program, *arguments.split()],
        input="We deploy on Tuesdays.",
        env={"MEMORY_URL": instance.url, "MEMORY_TOKEN": team.key},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    loaded = set(done.stdout.splitlines()[-1].split())
    assert (done.stderr, "memhold.cli.main" in loaded, HEAVY & loaded) == ("", True, set())


def test_the_openapi_document_keeps_the_names_of_its_schemas():
    published = (RELEASES / "0.1.0-e35d051/schema_names.txt").read_text().split()
    assert set(published) <= describe(ENDPOINTS)["components"]["schemas"].keys()
