import asyncio
import json
import socket
import subprocess
import sys

import pytest

from memhold.cli import marked_block
from memhold.cli.hooks import _decoded
from memhold.cli.marked_block import BEGIN, END
from tests.support.process import COMMAND, free_port

pytestmark = pytest.mark.slow

# A busy test machine must not pass for a server that is away.
PATIENT = [
    sys.executable,
    "-c",
    "from memhold.cli import hooks, main; hooks.DEADLINE_SECONDS = 60; main.main()",
]


@pytest.fixture
def hook(instance, team, tmp_path):
    async def run(*arguments, stdin="", command=PATIENT, url=instance.url, token=team.key):
        done = await asyncio.to_thread(
            subprocess.run,
            [*command, "hook", *arguments],
            input=stdin if isinstance(stdin, str) else json.dumps(stdin),
            env={"MEMORY_URL": url, "MEMORY_TOKEN": token},
            cwd=tmp_path,
            capture_output=True,
            encoding="utf-8",
            timeout=100,
        )
        assert done.returncode == 0, done.stderr
        return done

    return run


async def test_start_prints_the_hot_cache_as_plain_text(team, hook):
    await team.store("Déploy \x1b[2J on Tuesdays.", "notes/deploy", pinned=True)
    assert "- [pinned] notes/deploy: Déploy \\x1b[2J on Tuesdays." in (await hook("start")).stdout


async def test_log_mines_the_last_reply_or_plain_text(team, hook):
    event = {"hook_event_name": "Stop", "last_assistant_message": "Run `make test`.\0\ud83d"}
    for stdin in (event, "x" * 200_000 + "\n$ make test", {"hook_event_name": "Stop"}):
        done = await hook("log", stdin=stdin)
        assert (done.stdout, done.stderr) == ("", "")
    (candidate,) = (await team.call("mine_patterns", action="list"))["candidates"]
    assert (candidate["text"], candidate["logs"]) == ("make test", 2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1250"])
def test_plain_text_is_read_in_its_own_encoding(encoding):
    assert _decoded("mieście Łódź".encode(encoding)) == "mieście Łódź"


async def test_index_keeps_one_block_in_claude_codes_memory_file(team, hook, tmp_path):
    event = {"hook_event_name": "SessionEnd", "transcript_path": str(tmp_path / "p" / "s.jsonl")}
    await team.store(f"Quoting\n{END.decode()}\nis harmless.")
    await hook("index", stdin=event)
    await team.store("Billing moved.")
    assert not (await hook("index", stdin=event)).stderr
    text = (tmp_path / "p" / "memory" / "MEMORY.md").read_text()
    assert (text.count("# Memory index"), text.count("Billing moved.")) == (1, 1)


@pytest.mark.parametrize("name", ["start", "log", "index"])
async def test_a_server_that_never_answers_is_given_up_on(hook, tmp_path, name):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        done = await hook(name, stdin="$ make test", command=COMMAND, url=url)
    assert (done.stdout, "gave up" in done.stderr) == ("", True)
    assert not (tmp_path / "MEMORY.md").exists()


async def test_other_failures_are_explained_without_the_token(hook):
    for settings, reason in [
        ({"url": f"http://127.0.0.1:{free_port()}"}, "did not answer"),
        ({"token": "mmcp_wrong"}, "unknown, expired or revoked"),
        ({"token": "mmcp_a\nb"}, "damaged"),
        ({"token": ""}, "MEMORY_TOKEN"),
        ({"url": ""}, "MEMORY_URL"),
    ]:
        done = await hook("start", **settings)
        assert (done.stdout, reason in done.stderr, "mmcp_" in done.stderr) == ("", True, False)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"Mine", b"Mine\n\nB\nnew\nE\n"),
        (b"caf\xe9\r\n", b"caf\xe9\r\n\r\nB\r\nnew\r\nE\r\n"),
        (b"\xef\xbb\xbfB\r\nold\r\nE \r\nMine", b"\xef\xbb\xbfB\r\nnew\r\nE \r\nMine"),
    ],
)
def test_the_rest_of_a_file_keeps_its_bytes_mode_and_links(tmp_path, before, after):
    def spelled(text):
        return text.replace(b"E", END).replace(b"B", BEGIN)

    real, link = tmp_path / "real.md", tmp_path / "MEMORY.md"
    real.write_bytes(spelled(before))
    real.chmod(0o600)
    link.symlink_to(real)
    marked_block.replace(link, "new\n")
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (spelled(after), 0o600)


@pytest.mark.parametrize("content", [BEGIN + b"\nMine", "Mine".encode("utf-16")])
def test_a_file_that_cannot_be_edited_safely_is_left_alone(tmp_path, content):
    (path := tmp_path / "MEMORY.md").write_bytes(content)
    with pytest.raises(ValueError, match=r"stray memhold markers|UTF-16"):
        marked_block.replace(path, "new")
    assert path.read_bytes() == content
