"""What no call can go below, and where a search, a recall and a store spend the rest of their time.

The calls are timed through /mcp, and again in this process, where their waits can be seen.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Annotated, Any
from unittest.mock import patch

import asyncpg
import typer

from benchmarks import bulk, speed
from benchmarks.client import Client
from benchmarks.report import JsonOption, Table, publish, run_command
from benchmarks.server import LocalServer, local_server
from memhold.authz.identity import credentials
from memhold.catalog import TOOLS
from memhold.core import Services
from memhold.embeddings.network import Network

CALLS = 40
METHOD = (
    f"{CALLS} calls of each kind, {1000 * speed.PAUSE_SECONDS:.0f} ms apart, in the tenant of the "
    "speed benchmark. A model's run and a statement can be at the same time, and then count for "
    "the model. Python is the rest of a call in process, and HTTP what /mcp adds to that."
)

Span = tuple[float, float]

app = typer.Typer(add_completion=False)


@app.command(help=__doc__)
def main(
    locomo: Annotated[Path | None, typer.Option(exists=True, help="As for `speed`.")] = None,
    json_path: JsonOption = None,
) -> None:
    workload = speed.locomo_workload(locomo) if locomo else speed.notes_workload()
    with local_server() as server, server.create_tenant().client as client:
        for number, text in enumerate(workload.memories[: -2 * CALLS]):
            speed.MEMHOLD.store(client, number, text)
        server.wait_until_linked()
        publish(asyncio.run(_measure(server, client, workload)), json_path)


async def _measure(server: LocalServer, client: Client, workload: speed.Workload) -> list[Table]:
    questions = [{"query": each} for each in workload.questions][: 2 * CALLS]
    notes = workload.memories[-2 * CALLS :]
    calls: dict[str, Sequence[dict[str, Any]]] = {
        "search_memory": questions,
        "recall": questions,
        "store_memory": [{"path": f"notes/m{n}", "content": text} for n, text in enumerate(notes)],
    }
    async with bulk.attached(server) as services:
        floor = await _floor(services, client, questions[0]["query"], notes[0])
        rows = {tool: await _account(services, client, tool, each) for tool, each in calls.items()}
    return [
        Table(title="The floor", rows=floor, method="Medians.", decimals=2),
        Table(title="Mean time, in ms", rows=rows, method=METHOD),
    ]


async def _floor(
    services: Services, client: Client, query: str, note: str
) -> dict[str, dict[str, float]]:
    async def refused() -> None:
        client.request("tools/call", {"name": "none"})

    embedder = (await services.models.active()).embedder
    async with services.db.connection(lengthy=True) as conn:
        await conn.execute("CREATE TABLE floor ()")
        steps: dict[str, Callable[[], Awaitable[object]]] = {
            "A tool call that is refused at once": refused,
            "The model, for a question": partial(embedder.embed_query, query),
            "The model, for a note": partial(embedder.embed_passages, [note]),
            "A statement": partial(conn.fetchval, "SELECT 1"),
            "A commit that waits for the disk": partial(conn.execute, "INSERT INTO floor SELECT"),
        }
        return {
            name: {"ms": median([_ms([await _timed(step)]) for _ in range(CALLS)])}
            for name, step in steps.items()
        }


async def _account(
    services: Services, client: Client, tool: str, calls: Sequence[dict[str, Any]]
) -> dict[str, float]:
    async def through_mcp(arguments: dict[str, Any]) -> None:
        client.blocks(tool, **arguments)

    async with services.db.connection() as conn:
        subject = await credentials.by_bearer(conn, client.token)
    assert subject
    run, found = partial(TOOLS[tool].run, services, subject), defaultdict(list)
    for number, (here, there) in enumerate(zip(calls[::2], calls[1::2], strict=True)):
        over_http = _ms([await _timed(partial(through_mcp, there))])
        await services.deferred.flush()
        with _waits() as (runs, statements):
            whole = _ms([await _timed(partial(run, here))])
        if number >= 3:  # the first load a model or a copy of the index
            waiting = _ms(runs + statements)
            found["all"].append(over_http)
            found["models"].append(_ms(runs))
            found["database"].append(waiting - _ms(runs))
            found["Python"].append(whole - waiting)
            found["HTTP"].append(over_http - whole)
            found["statements"].append(len(statements))
    return {name: fmean(values) for name, values in found.items()}


@contextmanager
def _waits() -> Iterator[tuple[list[Span], list[Span]]]:
    """Notes when a model runs, and when a statement does."""
    runs: list[Span] = []
    statements: list[Span] = []
    run = Network.run

    def timed_run(*arguments: Any) -> Any:
        start, output = time.perf_counter(), run(*arguments)
        runs.append((start, time.perf_counter()))
        return output

    def timed(method: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        async def call(*arguments: Any, **options: Any) -> Any:
            start, result = time.perf_counter(), await method(*arguments, **options)
            statements.append((start, time.perf_counter()))
            return result

        return call

    names = ("execute", "executemany", "fetch", "fetchmany", "fetchrow", "fetchval")
    methods = {name: timed(getattr(asyncpg.Connection, name)) for name in names}
    with patch.multiple(asyncpg.Connection, **methods), patch.object(Network, "run", timed_run):
        yield runs, statements


async def _timed(step: Callable[[], Awaitable[object]]) -> Span:
    await asyncio.sleep(speed.PAUSE_SECONDS)
    start = time.perf_counter()
    await step()
    return start, time.perf_counter()


def _ms(spans: list[Span]) -> float:
    """In which at least one of them lasts."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total, reached = total + max(0, end - max(start, reached)), max(reached, end)
    return 1000 * total


if __name__ == "__main__":
    run_command(app)
