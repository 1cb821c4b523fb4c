"""A page's work does not grow with the memory."""

import html
import re
from contextvars import ContextVar
from uuid import UUID

import asyncpg
import httpx

from memhold.core import Operation
from memhold.server.console.request import PAGE_SIZE
from tests.support.console import furnish
from tests.support.signin import console_session

DOCUMENTS = 10_000
MAX_QUERIES = 60

# Copies of one stale note, with their sections. Going through the writer would take minutes.
_COPIES = """
WITH copies AS (
    INSERT INTO documents
        (tenant_id, category, slug, title, doc_type, content, frequent_words, section_count)
    SELECT $1, 'bulk' || n % 20, 'note' || n, 'Note ' || n, 'reference', 'Text.', '{text}', 1
    FROM generate_series(1, $2) n RETURNING id
)
INSERT INTO sections SELECT copy.* FROM copies, sections model,
    jsonb_populate_record(model, jsonb_build_object('id', copies.id, 'document_id', copies.id)) copy
WHERE model.id = (SELECT id FROM sections WHERE tenant_id = $1 ORDER BY created_at LIMIT 1)
  AND model.tenant_id = $1
RETURNING true"""


async def add_copies(instance, tenant_id, count):
    await instance.sql(_COPIES, UUID(tenant_id), count)
    async with instance.services.db.connection() as conn:
        await conn.execute("ANALYZE")


def counting_queries(monkeypatch):
    """A variable to set to a list, which then gathers the queries of that task alone."""
    gathered = ContextVar("gathered")

    def counted(method):
        def run(conn, query, *values, **options):
            gathered.get([]).append(query)
            return method(conn, query, *values, **options)

        return run

    for name in ("execute", "fetch", "fetchrow", "fetchval"):
        monkeypatch.setattr(asyncpg.Connection, name, counted(getattr(asyncpg.Connection, name)))
    return gathered


async def test_pages_stay_small_and_make_few_queries_with_many_notes(new_instance, monkeypatch):
    instance = await new_instance(bootstrapped=False)
    furnished = await furnish(instance)
    await add_copies(instance, furnished.tenant_id, DOCUMENTS)
    cookies = (await console_session(instance, instance.admin.key)).cookies
    gathered = counting_queries(monkeypatch)
    in_this_task = httpx.ASGITransport(instance.app)
    async with httpx.AsyncClient(
        transport=in_this_task, base_url=instance.url, cookies=cookies
    ) as browser:
        for name, address in (furnished.pages | {"everything": "/ui/memories"}).items():
            gathered.set(queries := [])
            page = await browser.get(address)
            assert page.status_code == (404 if name == "missing" else 200), name
            assert 0 < len(queries) <= MAX_QUERIES, name
            assert len(page.content) < 60_000, name

        assert f"{DOCUMENTS + 7:,}" in page.text
        following = await browser.get(html.unescape(re.search('"next" href="(.+?)"', page.text)[1]))
    first, second = (set(re.findall('"name" href="(.+?)"', p.text)) for p in (page, following))
    assert (len(first), len(second), first & second) == (PAGE_SIZE, PAGE_SIZE, set())


async def test_lists_are_capped_as_the_manual_says(new_instance):
    instance = await new_instance()
    team = await instance.tenant()
    await team.store("A note to copy.")
    await instance.sql(_COPIES, UUID(team.tenant_id), 2001)

    async def listed(path, **query):
        return (
            await team.request("GET", path, params=query | {"tenant_id": team.tenant_id})
        ).json()

    assert len(await listed("/api/paths", limit=101)) == 100
    assert len(await listed("/api/documents", limit=201)) == 200
    assert len(await listed("/api/index", depth="full")) == 2000
    assert (await listed("/api/index"))[0]["topics"].count("Note ") == 40


async def test_lists_of_people_keys_and_tenants_are_fetched_a_page_at_a_time(
    instance, team, admin, monkeypatch
):
    for _ in range(PAGE_SIZE + 2):
        person = await instance.person(team.tenant_id)
        await instance.admin.call("update_group", name=person.email)
        await instance.admin.call("create_tenant", name=person.email)
    fetched, run = {}, Operation.run

    async def recorded(operation, *arguments):
        fetched[operation.name] = await run(operation, *arguments)
        return fetched[operation.name]

    monkeypatch.setattr(Operation, "run", recorded)
    for address, name in {
        "/ui/tenants": "list_managed_tenants",
        "/ui/groups": "list_groups",
        f"/ui/tenants/{team.tenant_id}/keys": "list_api_keys",
        f"/ui/tenants/{team.tenant_id}/users": "list_users",
        f"/ui/tenants/{team.tenant_id}/members": "list_tenant_grants",
    }.items():
        assert f"{address}?offset={PAGE_SIZE}" in (await admin.get(address)).text
        first = fetched[name]
        await admin.get(address, params={"offset": PAGE_SIZE})
        assert (len(first), first[-1]) == (PAGE_SIZE + 1, fetched[name][0]), address
