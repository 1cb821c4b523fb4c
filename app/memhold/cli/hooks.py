"""Commands for an agent's client to run as a conversation starts, goes on and ends.

They must never hold a conversation up. So they give up at a deadline, and exit 0 whatever happens,
with the reason on standard error.
"""

import asyncio
import json
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memhold.cli import marked_block
from memhold.cli.options import Token, Url, command_group, required_token, required_url
from memhold.cli.output import plain

if TYPE_CHECKING:
    from memhold.client import Memory

# Start-up included, a hook stays under two seconds.
DEADLINE_SECONDS = 1.25
LOG_CHARS = 100_000

app = typer.Typer()
hook = command_group(app, "hook", "Run by an agent's client, such as Claude Code.")


@hook.command()
def start(url: Url = None, token: Token = None) -> None:
    """Print the hot cache, for the client to add to a new conversation."""

    async def work(memory: "Memory") -> None:
        text = (await memory.call("generate_index", depth="hot"))["text"]
        sys.stdout.buffer.write("".join(f"{plain(line)}\n" for line in text.splitlines()).encode())

    _run_hook(work, url, token)


@hook.command()
def log(url: Url = None, token: Token = None) -> None:
    """Mine the agent's last reply for patterns. Takes a hook event, or plain text."""

    async def work(memory: "Memory") -> None:
        given = _standard_input()
        event = _event(given)
        text = _decoded(given) if event is None else event.get("last_assistant_message") or ""
        storable = text[-LOG_CHARS:].replace("\0", " ").encode(errors="replace").decode()
        if storable.strip():
            await memory.call("log_output", content=storable)
            await memory.call("mine_patterns", action="run", limit=1)

    _run_hook(work, url, token)


@hook.command()
def index(
    url: Url = None,
    token: Token = None,
    file: Annotated[
        Path | None, typer.Option(help="Default: Claude Code's own MEMORY.md, or ./MEMORY.md.")
    ] = None,
) -> None:
    """Refresh memhold's block in MEMORY.md, and leave the rest of the file as it is."""

    async def work(memory: "Memory") -> None:
        text = (await memory.call("generate_index", depth="memory_md"))["text"]
        marked_block.replace(file or _memory_file(), text)

    _run_hook(work, url, token)


def _run_hook(
    work: Callable[["Memory"], Awaitable[None]], url: str | None, token: str | None
) -> None:
    deadline = threading.Timer(DEADLINE_SECONDS, _give_up)
    deadline.start()
    try:
        from memhold.client import connect

        async def connected() -> None:
            async with connect(required_url(url), required_token(token)) as memory:
                await work(memory)

        asyncio.run(connected())
    except Exception as error:
        _complain(str(error))
    finally:
        deadline.cancel()


def _give_up() -> None:
    """Ends the process, since nothing can cancel a name look-up or a read of standard input."""
    try:
        _complain(f"gave up after {DEADLINE_SECONDS} seconds. Is the server running?")
    finally:
        os._exit(0)


def _complain(reason: str) -> None:
    print(f"memhold hook skipped: {plain(reason)}", file=sys.stderr, flush=True)


def _memory_file() -> Path:
    """Claude Code keeps a project's memory folder beside its transcripts."""
    transcript = (_event(_standard_input()) or {}).get("transcript_path")
    return (Path(transcript).expanduser().parent / "memory" if transcript else Path()) / "MEMORY.md"


def _event(data: bytes) -> dict[str, Any] | None:
    try:
        event = json.loads(data)
    except ValueError:
        return None
    return event if isinstance(event, dict) and "hook_event_name" in event else None


def _standard_input() -> bytes:
    return b"" if sys.stdin.isatty() else sys.stdin.buffer.read()


def _decoded(data: bytes) -> str:
    from memhold.text.encoding import detect_encoding  # slow to load, and events don't need it

    return data.decode(detect_encoding(data, len(data) + 1), errors="replace")
