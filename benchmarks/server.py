"""The memhold under test: one started here on an empty database, or one that is running."""

import asyncio
import json
import os
import re
import secrets
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from benchmarks import BenchmarkError, process
from benchmarks.client import Client
from memhold.db.address import connect_arguments, connected
from memhold.db.embedded import embedded_database

MEMHOLD = (sys.executable, "-m", "memhold")
STALLED_SECONDS = 300
# The arguments that leave one side of a hybrid search.
ONE_SIDE = {"keywords": {"semantic_weight": 0}, "meaning": {"semantic_weight": 1}}


class Reply(NamedTuple):
    text: str
    fields: dict[str, Any]
    notice: str


@dataclass(frozen=True)
class Tenant:
    """A tenant of the benchmark's own, seen through an ordinary member's key."""

    id: str
    client: Client

    def store(self, path: str, content: str, **attributes: Any) -> str:
        """The new document's id, once it can be found by meaning."""
        *folders, slug = path.split("/")
        place = dict(zip(("category", "subcategory"), folders, strict=False))
        stored = self.submit(**place, slug=slug, content=content, **attributes)
        if stored.get("embedding") == "pending":
            self.wait_until_embedded()
        return str(stored["id"])

    def submit(self, **note: Any) -> dict[str, Any]:
        """The reply of store_memory. A long note may not have its vectors yet."""
        stored: dict[str, Any] = self.client.call("store_memory", **note)
        if stored["status"] != "ok":
            raise BenchmarkError(f"{note['slug']} was not stored: {stored['status']}")
        return stored

    def ask(self, tool: str, query: str, **arguments: Any) -> Reply:
        """From this tenant alone: a running server's common pool may hold notes."""
        text, *notice = self.client.blocks(tool, query=query, tenant_id=self.id, **arguments)
        fields = json.loads(text)
        if fields.get("degraded"):
            raise BenchmarkError("search fell back to keywords; is the embedding provider up?")
        return Reply(text, fields, "".join(notice))

    def search(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        """The hits. Raises if some were cut to fit the reply."""
        _, found, notice = self.ask("search_memory", query, **arguments)
        if notice and len(found["results"]) < arguments["limit"]:
            raise BenchmarkError(f"hits were cut from a reply: {notice}")
        return list(found["results"])

    def section_ids(self, document_id: str) -> list[str]:
        """Through REST, since /mcp cuts a long document short."""
        url = f"{self.client.url.rstrip('/').removesuffix('/mcp')}/api/documents/{document_id}"
        headers = {"Authorization": f"Bearer {self.client.token}"}
        while (reply := httpx.get(url, headers=headers, trust_env=False)).status_code == 429:
            time.sleep(1)
        if not reply.is_success:
            raise BenchmarkError(f"{url} answered {reply.status_code}: {reply.text[:300]}")
        return [section["id"] for section in reply.json()["sections"]]

    def wait_until_embedded(self) -> None:
        """A long document is stored at once, and gets its vectors a little later."""
        fewest, deadline = sys.maxsize, 0.0
        while pending := self.client.call("memory_stats", tenant_id=self.id)["pending_embeddings"]:
            if pending < fewest:
                fewest, deadline = pending, time.monotonic() + STALLED_SECONDS
            elif time.monotonic() > deadline:
                raise BenchmarkError(f"{pending} sections are not being embedded")
            time.sleep(0.2)


@dataclass(frozen=True)
class Server:
    admin: Client

    def create_tenant(self) -> Tenant:
        name = f"benchmark-{secrets.token_hex(4)}"
        return self._member(self.admin.call("create_tenant", name=name))

    def tenant_named(self, name: str) -> Tenant:
        """A new one, unless it exists."""
        known = {each["name"]: each for each in self.admin.call("list_tenants")}
        return self._member(known.get(name) or self.admin.call("create_tenant", name=name))

    def _member(self, tenant: dict[str, Any]) -> Tenant:
        key = self.admin.call("create_api_key", tenant_id=tenant["id"], label=tenant["name"])["key"]
        return Tenant(tenant["id"], Client(self.admin.url, key))

    @contextmanager
    def temporary_tenant(self) -> Iterator[Tenant]:
        tenant = self.create_tenant()
        try:
            with tenant.client:
                yield tenant
        finally:
            self.admin.call("delete_tenant", tenant_id=tenant.id)


@dataclass
class Process:
    """`memhold serve`. It can be stopped and started again, on the same data and address."""

    folder: Path
    env: dict[str, str]
    pid: int = 0
    _running: ExitStack = field(default_factory=ExitStack)

    def start(self) -> None:
        log, ready_url = self.folder / "serve.log", f"{self.env['PUBLIC_BASE_URL']}/~/ready"
        self.pid = self._running.enter_context(
            process.serving([*MEMHOLD, "serve"], env=self.env, log=log, ready_url=ready_url)
        )

    def stop(self) -> None:
        self._running.close()


@dataclass(frozen=True)
class LocalServer(Server):
    process: Process
    data_dir: Path

    def wait_until_linked(self) -> None:
        """Each new note gets its automatic links from a job."""
        while fetch(self.data_dir, "SELECT true FROM backlog LIMIT 1"):
            time.sleep(2)


def fetch(data_dir: Path, statement: str) -> Any:
    """One value, from any tenant's rows."""

    async def ask(url: str) -> Any:
        async with connected(connect_arguments(url)) as conn:
            await conn.execute("SET memhold.operator = on")
            return await conn.fetchval(statement)

    with embedded_database(data_dir) as url:
        return asyncio.run(ask(url))


@contextmanager
def local_server(*, folder: Path | None = None, **settings: str) -> Iterator[LocalServer]:
    """Takes its other settings, such as EMBEDDING_PROVIDER, from the environment.

    Its data is kept only if a `folder` is given.
    """
    with tempfile.TemporaryDirectory(prefix="memhold-benchmark-") as name:
        folder, address = (folder or Path(name)).absolute(), f"127.0.0.1:{process.free_port()}"
        folder.mkdir(parents=True, exist_ok=True)
        url, data_dir = f"http://{address}", folder / "data"
        env = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
        env |= {"MEMORY_DATA_DIR": str(data_dir), "SERVER_ADDR": address, "PUBLIC_BASE_URL": url}
        if search_path := env.get("PYTHONPATH"):
            # The server starts in another folder, where it would import the installed memhold.
            parts = (str(Path(part).resolve()) for part in search_path.split(os.pathsep))
            env["PYTHONPATH"] = os.pathsep.join(parts)
        serve = Process(folder, env | {"RATE_LIMIT_RPS": "0", **settings})
        serve.start()
        try:
            if not (printed := folder / "bootstrap.txt").exists():
                printed.write_text(process.run([*MEMHOLD, "bootstrap"], env=serve.env))
            with Client(url, re.findall(r"mmcp_[0-9a-f]{64}", printed.read_text())[0]) as admin:
                yield LocalServer(admin, serve, data_dir)
        finally:
            serve.stop()


@contextmanager
def open_server(url: str | None, token: str | None) -> Iterator[Server]:
    if url and token:
        with Client(url, token) as admin:
            yield Server(admin)
    elif url or token:
        raise BenchmarkError("--url and --token go together")
    else:
        with local_server() as server:
            yield server
