"""What size costs: search in large tenants, beside other tenants, and during an import.

With a largest tenant of 1,000,000 sections, loading takes about 30 minutes and about 13 GB of disk.
Give --folder to keep it for later runs. Run it on an idle machine.
"""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import compress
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

# In sections.
SMALL, SIZES = 1000, (1000, 10_000, 100_000, 1_000_000)
BYSTANDERS = (2000,) * 35
# So many real sections are embedded. The tenants' are made from them.
REAL = 20_000
WARM_UP_SEARCHES = 10
# Between searches beside an import: without a pause they would starve it, and meet little of it.
PAUSE_SECONDS = 0.03

app = typer.Typer(add_completion=False)


@dataclass(frozen=True, kw_only=True)
class Bench:
    """Two servers: one holds a small tenant alone, the other one of every size."""

    quiet: LocalServer
    crowded: LocalServer
    alone: Tenant
    tenants: dict[int, Tenant]
    unused_queries: Iterator[str]

    def query(self) -> str:
        for query in self.unused_queries:
            return query
        raise BenchmarkError("no distinct query is left; lower --searches or --runs")


@app.command(help=__doc__)
def main(
    largest: Annotated[int, typer.Option(min=10_000, help="In sections.")] = SIZES[-1],
    searches: Annotated[int, typer.Option(min=2, help="For each tenant in each run.")] = 60,
    runs: Annotated[int, typer.Option(min=1)] = 3,
    folder: Annotated[Path | None, typer.Option(help="Keep the large database here.")] = None,
    cache: Annotated[Path, typer.Option(help="Where the vectors are kept.")] = vectors.CACHE,
    json_path: JsonOption = None,
) -> None:
    announce("Reading docstrings")
    real = REAL // SECTIONS_PER_DOCUMENT
    documents = corpus.documents(real + 500)  # the rest give the queries
    sizes = [size for size in SIZES if size <= largest]
    with ExitStack() as stack:
        quiet = stack.enter_context(local_server(CLEANUP_ENABLED="false"))
        crowded = stack.enter_context(local_server(folder=folder, CLEANUP_ENABLED="false"))
        (alone,) = asyncio.run(_filled(quiet, [SMALL], documents[:real], cache))
        tenants = asyncio.run(_filled(crowded, [*sizes, *BYSTANDERS], documents[:real], cache))
        bench = Bench(
            quiet=quiet,
            crowded=crowded,
            alone=alone,
            tenants=dict(zip(sizes, tenants, strict=False)),
            unused_queries=iter(corpus.queries(documents[real:])),
        )
        for tenant in (bench.alone, *bench.tenants.values()):
            stack.enter_context(tenant.client)
        tables = [
            _search_times(bench, searches=searches, runs=runs),
            _memory(bench),
            _during_import(bench, documents[real:][:100], searches=searches, runs=runs),
            asyncio.run(_exactness(bench, searches=searches)),
            _during_cleanup(bench, searches=searches, runs=runs),
        ]
    publish(tables, json_path)


async def _filled(
    server: LocalServer, sizes: list[int], documents: list[Document], cache: Path
) -> list[Tenant]:
    """A tenant of each size. One that an earlier run has filled is used again."""
    tenants = [server.tenant_named(f"tenant-{at}-of-{size}") for at, size in enumerate(sizes)]
    empty = [not each.client.call("list_documents", limit=1) for each in tenants]
    async with bulk.attached(server) as services:
        # Left running, it would build vector graphs midway, and slow every write after that.
        # And a first boot leaves more in memory than a later one.
        server.process.stop()
        await update_config.run(services, OPERATOR, {"cleanup_enabled": False})
        prepared = await bulk.prepare(services, documents, cache=cache) if any(empty) else []
        space = (await services.models.active()).space
        for tenant, size in compress(zip(tenants, sizes, strict=True), empty):
            announce(f"Writing {size:,} sections")
            texts = bulk.mixed(prepared, size // SECTIONS_PER_DOCUMENT)
            made = (await bulk.with_vectors(space, *each) for each in texts)
            await bulk.write(services, UUID(tenant.id), made)
        announce("Building graphs and lists")
        await bulk.settle(services)
        server.process.start()
    return tenants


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
        f"bulk, not through /mcp. Each section joins halves of two of {REAL:,} paragraphs of "
        "docstrings, and its vector is the mean of the model's for those two."
    )
    return Table(title="Search by tenant size", rows=rows, method=method, decimals=2)


def _search_round(bench: Bench, searches: int) -> dict[str, float]:
    """Tenants take turns, so that a slow spell of the machine falls on all alike."""
    others = sum(bench.tenants) - SMALL + sum(BYSTANDERS)
    alone, small = f"{SMALL:,} sections, alone", f"{SMALL:,} sections, beside {others:,}"
    times: dict[str, list[float]] = {alone: [], small: []}
    pair = [(alone, bench.alone), (small, bench.tenants[SMALL])]
    for _ in range(searches):
        query = bench.query()  # each of the two servers sees it once
        for label, tenant in pair:
            times[label].append(_timed_search(tenant, query))
        pair.reverse()
        for size in list(bench.tenants)[1:]:
            taken = _timed_search(bench.tenants[size], bench.query())
            times.setdefault(f"{size:,} sections", []).append(taken)
    return {label: median(taken) for label, taken in times.items()}


def _memory(bench: Bench) -> Table:
    servers = bench.quiet, bench.crowded
    small, large = (process.resident_megabytes(server.process.pid) for server in servers)
    rows = {
        f"{SMALL:,} sections": {"MB": small, "ratio": 1.0},
        f"{max(bench.tenants):,} sections": {"MB": large, "ratio": large / small},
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
        f"while `memhold import` stores and embeds {SMALL:,} sections in another; medians of "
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


async def _exactness(bench: Bench, *, searches: int) -> Table:
    announce("Comparing with exact scans")
    queries = [bench.query() for _ in range(searches)]
    async with bulk.attached(bench.crowded) as services:
        rows = {
            f"{size:,} sections": await exactness.measure(services, UUID(tenant.id), queries)
            for size, tenant in bench.tenants.items()
        }
    method = (
        f"Percent of a full scan's top 10 that each arm of search has in its own, over {searches} "
        "queries. The arms are called in process."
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
