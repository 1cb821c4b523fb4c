"""Adds a Citus worker and moves a tenant to it, under load: is any write lost, or any row foreign?

DATABASE_URL names a distributed database that nobody else uses.
"""

import asyncio
import itertools
import os
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Annotated, Literal

import typer

from benchmarks import BenchmarkError, process, report
from benchmarks.client import Client
from benchmarks.load import WORDS
from benchmarks.server import MEMHOLD, Tenant, local_server
from memhold.db.address import connect_arguments, connected
from memhold.db.citus.cluster import Node

Mode = Literal["force_logical", "block_writes"]

_SHARD = "get_shard_id_for_distribution_column('tenant_labels', $1::uuid)"
_ISOLATE = (
    "SELECT isolate_tenant_to_new_shard('tenant_labels', $1::uuid, 'CASCADE', 'block_writes')"
)
_MOVE = f"""SELECT citus_move_shard_placement(shardid, nodename, nodeport, $2, $3, $4)
            FROM pg_dist_shard_placement WHERE shardid = {_SHARD}"""
_REBALANCE = "SELECT rebalance_table_shards(shard_transfer_mode => $1)"

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@dataclass
class Load:
    tenants: list[Tenant]
    step: str = "Before"
    is_over: threading.Event = field(default_factory=threading.Event)
    # By step.
    counts: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    # The tenant, path and text of each acknowledged write.
    written: list[tuple[Tenant, str, str]] = field(default_factory=list)

    def work(self, seed: int) -> None:
        chance = random.Random(seed)
        for number in itertools.count():
            if self.is_over.is_set():
                return
            # Half of the calls go to the tenant that moves.
            tenant = chance.choice(self.tenants if number % 2 else self.tenants[:1])
            counts, start = self.counts[self.step], time.perf_counter()
            try:
                self._store_and_find(tenant, f"w{seed}n{number}", chance, counts)
            except BenchmarkError as error:
                counts["refused" if "unavailable:" in str(error) else "errors"] += 1
            slowest = round(1000 * (time.perf_counter() - start))
            counts["slowest, ms"] = max(counts["slowest, ms"], slowest)

    def _store_and_find(
        self, tenant: Tenant, word: str, chance: random.Random, counts: Counter[str]
    ) -> None:
        path, text = f"notes/{word}", " ".join([word, *chance.choices(WORDS, k=8)])
        with Client(tenant.client.url, tenant.client.token) as client:
            client.call("store_memory", path=path, content=text)
            self.written.append((tenant, path, text))
            counts["writes"] += 1
            hits = client.call("search_memory", query=text)["results"]
        counts["not found at once"] += all(hit["path"] != path for hit in hits)
        counts["foreign rows"] += sum(hit["tenant_id"] != tenant.id for hit in hits)

    def lost(self) -> int:
        def is_there(tenant: Tenant, path: str, text: str) -> bool:
            try:
                note = tenant.client.call("get_document", path=path, format="markdown")
            except BenchmarkError:
                return False
            return bool(note["content"] == text)

        return sum(not is_there(*each) for each in self.written)


def run(
    url: str, worker: Node, *, mode: Mode, clients: int, tenants: int, seconds: float
) -> dict[str, Counter[str]]:
    """The counts of each step. `seconds` is how long the load runs before and after."""

    async def sql(statement: str, *values: object) -> None:
        async with connected(connect_arguments(url)) as conn:
            await conn.execute(statement, *values)

    with local_server(DATABASE_URL=url) as server, ThreadPoolExecutor(clients) as pool:
        load = Load([server.create_tenant() for _ in range(tenants)])
        moved, env = load.tenants[0].id, server.process.env
        add = [*MEMHOLD, "distribute", "--worker", str(worker)]
        steps = {
            "Before": lambda: time.sleep(seconds),
            "Adding a worker": lambda: process.run(add, env=env),
            "Giving a tenant its own shard": lambda: asyncio.run(sql(_ISOLATE, moved)),
            "Moving that shard": lambda: asyncio.run(sql(_MOVE, moved, *worker, mode)),
            "Rebalancing": lambda: asyncio.run(sql(_REBALANCE, mode)),
            "After": lambda: time.sleep(seconds),
        }
        working = [pool.submit(load.work, seed) for seed in range(clients)]
        try:
            for load.step, step in steps.items():
                start = time.monotonic()
                step()
                load.counts[load.step]["seconds"] = round(time.monotonic() - start)
        finally:
            load.is_over.set()
        for each in working:
            each.result()
        load.counts["After"]["lost"] = load.lost()
    return {step: load.counts[step] for step in steps}


@app.command(help=__doc__)
def main(
    worker: Annotated[str, typer.Argument(help="HOST:PORT of a node that it does not have yet.")],
    mode: Annotated[Mode, typer.Option(help="How shards are moved.")] = "force_logical",
    clients: Annotated[int, typer.Option(min=1, max=50)] = 4,
    tenants: Annotated[int, typer.Option(min=1, max=200)] = 20,
    seconds: Annotated[float, typer.Option(min=1, max=600)] = 20,
    json: report.JsonOption = None,
) -> None:
    if not (url := os.environ.get("DATABASE_URL")):
        raise BenchmarkError("set DATABASE_URL to a distributed database")
    node = Node.parse(worker)
    steps = run(url, node, mode=mode, clients=clients, tenants=tenants, seconds=seconds)
    faults = ("errors", "not found at once", "foreign rows", "lost")
    columns = ("seconds", "writes", "slowest, ms", "refused", *faults)
    rows = {step: {name: float(counts[name]) for name in columns} for step, counts in steps.items()}
    method = (
        f"{clients} clients store a note and search for it, over {tenants} tenants and with no "
        "pause. At the end every acknowledged note is read back."
    )
    report.publish([report.Table(title="Moving", rows=rows, method=method, decimals=0)], json)
    if any(counts[name] for counts in steps.values() for name in faults):
        raise BenchmarkError("a call failed, a write was lost or a foreign row was seen")


if __name__ == "__main__":
    report.run_command(app)
