"""A whole memhold inside the test process, served on loopback, and callers for it."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from unittest import mock
from urllib.parse import quote, urlencode
from uuid import uuid4

import asyncpg
import httpx

from memhold.accounts.onboarding.bootstrap import bootstrap
from memhold.authz.identity import credentials
from memhold.authz.subject import OPERATOR
from memhold.core import Services, open_services, system_transaction
from memhold.db.sql import ByShard, confine
from memhold.embeddings.settings import EmbeddingSettings
from memhold.server.app import create_app
from memhold.server.process.serve import Server
from memhold.settings.boot import Settings
from memhold.storage.index_jobs import embed_pending
from memhold.transfer.importing.job import run_import

MCP_HEADERS = {"Accept": "application/json, text/event-stream"}
# The jobs that a caller waits for. The others start by the clock, and would change notes at a
# moment that depends on the machine's speed: a test runs their handlers itself, or names them.
AWAITED_JOBS = (embed_pending, run_import)


class ToolError(Exception):
    pass


async def eventually(probe, *, seconds=30):
    """The probe's first true result."""
    async with asyncio.timeout(seconds):
        while not (result := await probe()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return result


async def subject_of(instance, caller):
    async with instance.services.db.connection() as conn:
        subject = await credentials.by_bearer(conn, caller.key)
    if not caller.end_user:
        return subject
    return subject.for_end_user(caller.end_user, subject.home, may_be_new=True)


@dataclass
class Caller:
    """One credential, speaking MCP or plain HTTP."""

    http: httpx.AsyncClient
    key: str | None
    tenant_id: str | None = None
    email: str | None = None
    subject_id: str | None = None
    address: str = "/mcp"
    end_user: str | None = None

    def for_user(self, end_user):
        return replace(self, end_user=end_user, tenant_id=None, email=None, subject_id=None)

    def scoped(self, **scope):
        return replace(self, address=f"/mcp?{urlencode(scope)}")

    async def request(self, method, path, *, headers=None, **options):
        bearer = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        if self.end_user:
            named = quote(self.end_user, safe="")
            bearer |= {"Memhold-End-User": named, "Memhold-End-User-Encoding": "percent"}
        return await self.http.request(method, path, headers=bearer | (headers or {}), **options)

    async def rpc(self, method, params=None, *, path=None):
        path = path or self.address
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        headers = MCP_HEADERS | {"Content-Type": "application/json"}
        response = await self.request("POST", path, content=json.dumps(message), headers=headers)
        return response.raise_for_status().json()["result"]

    async def blocks(self, tool, /, **arguments):
        result = await self.rpc("tools/call", {"name": tool, "arguments": arguments})
        texts = [block["text"] for block in result["content"]]
        if result.get("isError"):
            raise ToolError(texts[0])
        return texts

    async def call(self, tool, /, **arguments):
        return json.loads((await self.blocks(tool, **arguments))[0])

    async def store(self, content, path=None, **arguments):
        category, *middle, slug = (path or f"notes/{uuid4().hex[:12]}").split("/")
        place = {"category": category, "subcategory": "".join(middle), "slug": slug}
        return await self.call("store_memory", content=content, **place, **arguments)

    async def get(self, stored, **arguments):
        return await self.call("get_document_by_id", document_id=stored["id"], **arguments)

    async def search(self, query, **arguments):
        return (await self.call("search_memory", query=query, **arguments))["results"]


@dataclass
class Instance:
    services: Services
    app: object
    url: str
    database_url: str
    http: httpx.AsyncClient
    admin: Caller = field(init=False)

    def caller(self, key, tenant_id=None):
        return Caller(self.http, key, tenant_id)

    async def run(self, operation, **arguments):
        """Runs an operation as the operator."""
        return await operation.run(self.services, OPERATOR, arguments)

    async def key(self, tenant_id, **limits):
        made = await self.admin.call("create_api_key", tenant_id=tenant_id, label="test", **limits)
        return self.caller(made["key"], tenant_id)

    async def tenant(self, **settings):
        """A member of a new shared tenant."""
        tenant_id = (await self.admin.call("create_tenant", name=f"team-{uuid4().hex[:12]}"))["id"]
        if settings:
            await self.admin.call("update_tenant", tenant_id=tenant_id, **settings)
        return await self.key(tenant_id)

    async def person(self, tenant_id=None, role="member"):
        """A new user with a key: of that tenant, or else the owner of a new personal one."""
        email = f"{uuid4().hex[:12]}@example.org"
        if tenant_id is None:
            tenant_id = (await self.admin.call("create_tenant", name=email, type="personal"))["id"]
            role = "owner"
        user = await self.admin.call("grant_user", email=email, tenant_id=tenant_id, role=role)
        caller = await self.key(tenant_id, subject_id=user["id"])
        caller.email, caller.subject_id = email, user["id"]
        return caller

    async def sql(self, statement, *values):
        """Sees and changes every tenant's rows."""
        await self.services.deferred.flush()
        try:
            async with system_transaction(self.services) as tx:
                return await tx.conn.fetch(statement, *values)
        except (asyncpg.FeatureNotSupportedError, asyncpg.InternalServerError):
            async with system_transaction(self.services) as tx:  # Citus cannot split it up
                tenants = await tx.conn.fetchval("SELECT array_agg(id) FROM tenants")
                confine(tx.conn, tenants, is_fenced=True)
                return await ByShard(tx.conn).fetch(statement, *values)

    async def configure(self, **live_settings):
        await self.sql("UPDATE instance_config SET settings = settings || $1", live_settings)
        async with self.services.db.connection() as conn:
            await self.services.live.refresh(conn)

    async def embedded(self):
        """Waits until no section is pending."""

        async def none_pending():
            return not await self.sql("SELECT FROM pending_embeddings LIMIT 1")

        await eventually(none_pending, seconds=120)


@asynccontextmanager
async def running(
    database_url, data_dir, *, embedding=None, bootstrapped=True, jobs=AWAITED_JOBS, **settings
):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # asyncio leaves it unset on such a socket, and each reply would then wait 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        boot = Settings(
            database_url=database_url, memory_data_dir=data_dir, server_addr=address, **settings
        )
        model = EmbeddingSettings(**{"embedding_provider": "fake"} | (embedding or {}))
        async with (
            open_services(boot, model) as services,
            httpx.AsyncClient(base_url=f"http://{address}", timeout=120, trust_env=False) as http,
        ):
            await services.models.active()
            instance = Instance(
                services, create_app(services), f"http://{address}", database_url, http
            )
            await instance.configure(rate_limit_rps=0)
            if bootstrapped:
                made = await instance.run(bootstrap)
                instance.admin = instance.caller(made.api_key, str(made.tenant_id))
            server = Server(instance.app)
            serving = asyncio.create_task(server.serve([listener]))
            try:
                with mock.patch("memhold.catalog.JOBS", jobs):
                    await http.get("/~/ready")
                yield instance
            finally:
                await http.aclose()
                server.should_exit = True
                await serving
