"""What size costs: search in large tenants, beside other tenants, and during an import.

The first run also embeds the corpus, which takes a few minutes; its vectors are kept for later
runs. The database takes about 2 GB of the temporary folder. Run it on an idle machine.
"""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Annotated
from uuid import UUID

import numpy as np
import typer

from benchmarks import BenchmarkError, bulk, corpus, exactness, process, vectors
from benchmarks.corpus import SECTIONS_PER_DOCUMENT, Document
from benchmarks.report import JsonOption, Table, announce, publish, run_command
from benchmarks.server import MEMHOLD, LocalServer, Tenant, local_server
from memhold.accounts.instance import update_config
from memhold.authz.subject import OPERATOR
from memhold.storage.drafts import Draft

# Tenant sizes, as multiples of the smallest. Together the others are 200 times its size.
SMALL, MEDIUM, DISTINCT, LARGE = 1, 10, 20, 100
BYSTANDERS = (2,) * 35
OTHERS = MEDIUM + DISTINCT + LARGE + sum(BYSTANDERS)
WARM_UP_SEARCHES = 10
# Between searches beside an import: without a pause they would starve it, and meet little of it.
PAUSE_SECONDS = 0.03

app = typer.Typer(add_completion=False)


@dataclass(frozen=True, kw_only=True)
class Bench:
    """Two servers: one holds the small tenant alone, the other every size, by multiple."""

    sections: int
    quiet: LocalServer
    crowded: LocalServer
    alone: Tenant
    tenants: dict[int, Tenant]
    unused_queries: Iterator[str]

    def label(self, size: int) -> str:
        return f"{size * self.sections:,} sections"

    def query(self) -> str:
        for query in self.unused_queries:
            return query
        raise BenchmarkError("no distinct query is left; lower --searches or --runs")


@app.command(help=__doc__)
def main(
    sections: Annotated[
        int, typer.Option(min=10, max=1000, help="The smallest tenant; the largest has 100 times.")
    ] = 1000,
    searches: Annotated[int, typer.Option(min=2, help="For each tenant in each run.")] = 60,
    runs: Annotated[int, typer.Option(min=1)] = 3,
    cache: Annotated[Path, typer.Option(help="Where the vectors are kept.")] = vectors.CACHE,
    json_path: JsonOption = None,
) -> None:
    unit = sections // SECTIONS_PER_DOCUMENT
    announce("Reading docstrings")
    documents = corpus.documents(DISTINCT * unit + max(5 * unit, 100))
    stored, unstored = documents[: DISTINCT * unit], documents[DISTINCT * unit :]
    with ExitStack() as stack:
        quiet, crowded = (
            stack.enter_context(local_server(CLEANUP_ENABLED="false")) for _ in range(2)
        )
        bench = Bench(
            sections=unit * SECTIONS_PER_DOCUMENT,
            quiet=quiet,
            crowded=crowded,
            alone=quiet.create_tenant(),
            tenants={n: crowded.create_tenant() for n in (SMALL, MEDIUM, DISTINCT, LARGE)},
            unused_queries=iter(corpus.queries(unstored)),
        )
        for tenant in (bench.alone, *bench.tenants.values()):
            stack.enter_context(tenant.client)
        prepared = asyncio.run(_fill(bench, stored, cache))
        tables = [
            _search_times(bench, searches=searches, runs=runs),
            _memory(bench),
            _during_import(bench, unstored[:unit], searches=searches, runs=runs),
            asyncio.run(_exactness(bench, prepared, searches=searches)),
            _during_cleanup(bench, searches=searches, runs=runs),
        ]
    publish(tables, json_path)


async def _fill(bench: Bench, documents: list[Document], cache: Path) -> list[Draft]:
    """A tenant larger than the corpus holds it several times over."""
    unit = len(documents) // DISTINCT
    sizes = {tenant.id: size for size, tenant in bench.tenants.items()}
    sizes |= {bench.crowded.create_tenant().id: size for size in BYSTANDERS}
    async with bulk.attached(bench.crowded) as services:
        # Left running, it would build vector graphs midway, and slow every write after that.
        bench.crowded.process.stop()
        prepared = await bulk.prepare(services, documents, cache=cache)
        announce(f"Writing {bench.label(SMALL + OTHERS)}")
        contents = {UUID(key): list(islice(cycle(prepared), n * unit)) for key, n in sizes.items()}
        await bulk.write(services, contents)
        bench.crowded.process.start()
    async with bulk.attached(bench.quiet) as services:
        # Restarted like the other, since a first boot leaves more in memory than a later one.
        bench.quiet.process.stop()
        small = await bulk.prepare(services, documents[:unit], cache=cache)
        await bulk.write(services, {UUID(bench.alone.id): small})
        bench.quiet.process.start()
    return prepared


def _search_times(bench: Bench, *, searches: int, runs: int) -> Table:
    announce("Timing searches")
    _search_round(bench, WARM_UP_SEARCHES)
    rounds = [_search_round(bench, searches) for _ in range(runs)]
    alone, small, *larger = rounds[0]
    bases = {alone: alone, small: alone} | dict.fromkeys(larger, small)
    rows = {
        label: {
            "p50, ms": 1000 * median(p50s[label] for p50s in rounds),
            "ratio": median(p50s[label] / p50s[base] for p50s in rounds),
        }
        for label, base in bases.items()
    }
    method = (
        "The second row's ratio is to the first; those below it are to the second. "
        f"Through /mcp with a key and row-level security; {searches} searches a tenant, taking "
        f"turns, with no query twice; medians of {runs} runs. Text and vectors were loaded in "
        f"bulk, not through /mcp: {bench.label(DISTINCT)} from docstrings, and copies of them."
    )
    return Table(title="Search by tenant size", rows=rows, method=method, decimals=2)


def _search_round(bench: Bench, searches: int) -> dict[str, float]:
    """Tenants take turns, so that a slow spell of the machine falls on all alike."""
    others = OTHERS * bench.sections
    alone, small = f"{bench.label(SMALL)}, alone", f"{bench.label(SMALL)}, beside {others:,}"
    times: dict[str, list[float]] = {alone: [], small: []}
    pair = [(alone, bench.alone), (small, bench.tenants[SMALL])]
    for _ in range(searches):
        query = bench.query()  # each of the two servers sees it once
        for label, tenant in pair:
            times[label].append(_timed_search(tenant, query))
        pair.reverse()
        for size in (MEDIUM, LARGE):
            taken = _timed_search(bench.tenants[size], bench.query())
            times.setdefault(bench.label(size), []).append(taken)
    return {label: median(taken) for label, taken in times.items()}


def _memory(bench: Bench) -> Table:
    servers = bench.quiet, bench.crowded
    small, large = (process.resident_megabytes(server.process.pid) for server in servers)
    rows = {
        bench.label(SMALL): {"MB": small, "ratio": 1.0},
        bench.label(LARGE): {"MB": large, "ratio": large / small},
    }
    method = "Resident memory of each server process after those searches, without PostgreSQL."
    return Table(title="Memory by largest tenant", rows=rows, method=method, decimals=2)


def _during_import(bench: Bench, documents: list[Document], *, searches: int, runs: int) -> Table:
    announce("Timing searches during an import")
    idle, busy = [], []
    with tempfile.TemporaryDirectory(prefix="memhold-import-") as folder:
        for number, document in enumerate(documents):
            Path(folder, f"{number}.md").write_text(document.markdown, encoding="utf-8")
        for _ in range(runs):
            idle.append(_p95([_paced_search(bench) for _ in range(2 * searches)]))
            busy.append(_p95(_searches_while_importing(bench, folder)))
    megabytes = process.resident_megabytes(bench.quiet.process.pid)
    rows = {
        "idle": {"p95, ms": 1000 * median(idle), "ratio": 1.0},
        "importing": {
            "p95, ms": 1000 * median(busy),
            "ratio": median(b / a for a, b in zip(idle, busy, strict=True)),
        },
    }
    method = (
        f"One client searches the small tenant, pausing {1000 * PAUSE_SECONDS:.0f} ms each time, "
        f"while `memhold import` stores and embeds {bench.label(SMALL)} in another; medians of "
        f"{runs} runs. The server then held {megabytes:.0f} MB."
    )
    return Table(title="Search during an import", rows=rows, method=method, decimals=2)


def _searches_while_importing(bench: Bench, folder: str) -> list[float]:
    """From the first stored document, so that the command's start-up does not dilute the times."""
    with bench.quiet.temporary_tenant() as tenant, ThreadPoolExecutor(1) as pool:
        command = [*MEMHOLD, "import", "--tenant", tenant.id, folder]
        importing = pool.submit(process.run, command, env=bench.quiet.process.env)
        while not (importing.done() or tenant.client.call("list_documents", limit=1)):
            time.sleep(PAUSE_SECONDS)
        times = [_paced_search(bench)]
        while not importing.done():
            times.append(_paced_search(bench))
        importing.result()
    return times


async def _exactness(bench: Bench, prepared: list[Draft], *, searches: int) -> Table:
    announce("Comparing with exact scans")
    queries = [bench.query() for _ in range(searches)]
    rows = {}
    async with bulk.attached(bench.crowded) as services:
        for size, kind in ((DISTINCT, "all different"), (LARGE, "five of each")):
            scan = exactness.FullScan(prepared, copies=size // DISTINCT)
            shares = await exactness.measure(services, UUID(bench.tenants[size].id), scan, queries)
            rows[f"{bench.label(size)}, {kind}"] = shares
    method = (
        f"Percent of a full scan's top 10 that each arm of search has in its own, over {searches} "
        "queries. The arms are called in process, on the model's real vectors."
    )
    return Table(title="Exactness", rows=rows, method=method)


def _during_cleanup(bench: Bench, *, searches: int, runs: int) -> Table:
    announce("Timing searches during the first cleanup scan")
    asyncio.run(_enable_cleanup(bench.crowded))
    bench.crowded.process.stop()
    bench.crowded.process.start()
    times = _search_times(bench, searches=searches, runs=runs)
    megabytes = process.resident_megabytes(bench.crowded.process.pid)
    method = (
        "The first table again, while the server with the large tenants scans all that was loaded "
        f"for duplicates; above, the scan is off. That server then held {megabytes:.0f} MB."
    )
    return replace(times, title="Search during the first cleanup scan", method=method)


async def _enable_cleanup(server: LocalServer) -> None:
    async with bulk.attached(server) as services:
        await update_config.run(services, OPERATOR, {"cleanup_enabled": True})


def _paced_search(bench: Bench) -> float:
    time.sleep(PAUSE_SECONDS)
    return _timed_search(bench.alone, bench.query())


def _timed_search(tenant: Tenant, query: str) -> float:
    start = time.perf_counter()
    tenant.client.blocks("search_memory", query=query)
    return time.perf_counter() - start


def _p95(times: list[float]) -> float:
    return float(np.percentile(times, 95))


if __name__ == "__main__":
    run_command(app)
