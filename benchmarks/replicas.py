"""Several servers over one embedded database, each of which can be killed and started again."""

import os
import re
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks import process
from benchmarks.client import Client
from benchmarks.server import MEMHOLD, Server, fetch


class Replica:
    def __init__(self, folder: Path, env: dict[str, str]) -> None:
        address = f"127.0.0.1:{process.free_port()}"
        self.url = f"http://{address}"
        self.env = env | {"SERVER_ADDR": address}
        self.log = folder / f"{address}.log"
        self.pid = 0
        self._running = ExitStack()

    def start(self) -> None:
        self.pid = self._running.enter_context(
            process.serving(
                [*MEMHOLD, "serve"], env=self.env, log=self.log, ready_url=f"{self.url}/~/ready"
            )
        )

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        self.stop()

    def stop(self) -> None:
        self._running.close()


@dataclass(frozen=True)
class Cluster(Server):
    replicas: list[Replica]
    data_dir: Path

    def kill_postgres(self) -> None:
        """memhold itself starts its embedded database again."""
        self._postmaster().kill()

    @contextmanager
    def frozen_postgres(self) -> Iterator[None]:
        stopped = [self._postmaster()]
        stopped[0].suspend()
        try:
            for child in stopped[0].children():
                with suppress(psutil.NoSuchProcess):
                    child.suspend()
                    stopped.append(child)
            yield
        finally:
            for each in stopped:
                with suppress(psutil.NoSuchProcess):
                    each.resume()

    def _postmaster(self) -> psutil.Process:
        pid_file = self.data_dir / "postgres/cluster/postmaster.pid"
        return psutil.Process(int(pid_file.read_text().split()[0]))

    def logged(self, phrase: str) -> int:
        return sum(replica.log.read_text().count(phrase) for replica in self.replicas)

    def deadlocks(self) -> int:
        """As PostgreSQL itself counts them."""
        return int(self.fetch("SELECT sum(deadlocks) FROM pg_stat_database"))

    def fetch(self, statement: str) -> Any:
        return fetch(self.data_dir, statement)


@contextmanager
def cluster(size: int, data_dir: Path | None = None, /, **settings: str) -> Iterator[Cluster]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="memhold-cluster-")))
        data_dir = data_dir or folder / "data"
        env = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
        env |= {"MEMORY_DATA_DIR": str(data_dir), "RATE_LIMIT_RPS": "0", **settings}
        replicas = [Replica(folder, env) for _ in range(size)]
        for replica in replicas:
            replica.start()
            stack.callback(replica.stop)
        key = re.findall(r"mmcp_[0-9a-f]{64}", process.run([*MEMHOLD, "bootstrap"], env=env))[0]
        yield Cluster(stack.enter_context(Client(replicas[0].url, key)), replicas, data_dir)
