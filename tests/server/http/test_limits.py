import asyncio
from contextlib import AsyncExitStack
from uuid import UUID

import asyncpg
import pytest

from memhold.db import database
from memhold.server.http.buckets import Buckets, SharedBuckets
from tests.support import peers
from tests.support.instance import eventually
from tests.support.rest import unfinished_store
from tests.support.signin import connected_app

# One token in 1,000 seconds, so that none comes back while a test runs.
SLOW = {"rate_limit_rps": 0.001, "rate_limit_burst": 3}


@pytest.fixture(autouse=True)
def patient_with_valkey(monkeypatch):
    """A busy test machine must not pass for a store that is away."""
    monkeypatch.setattr("memhold.server.http.buckets.SHARED_TIMEOUT", 60)


async def statuses(caller, count, **headers):
    return [
        (await caller.request("GET", "/api/me", headers=headers)).status_code for _ in range(count)
    ]


@pytest.fixture(params=["in process", "in valkey"])
async def buckets(request):
    if request.param == "in process":
        yield Buckets()
        return
    with peers.valkey() as (url, _):
        shared = SharedBuckets(url)
        yield shared
        assert await shared.answers()
        await shared.close()


async def test_a_bucket_allows_its_burst_and_then_says_how_long_to_wait(buckets):
    waits = [await buckets.take("a", rate=0.001, burst=3) for _ in range(5)]
    assert waits == [0, 0, 0, pytest.approx(1000, abs=60), pytest.approx(1000, abs=60)]
    assert await buckets.take("b", rate=0.001, burst=3) == 0


async def test_waiting_as_long_as_told_earns_a_token(buckets):
    while not (wait := await buckets.take("a", rate=10, burst=2)):
        pass
    await asyncio.sleep(wait + 0.01)
    assert await buckets.take("a", rate=10, burst=2) == 0


async def test_credentials_and_addresses_are_limited_apart(new_instance):
    instance = await new_instance()
    one, other, stranger = await instance.tenant(), await instance.tenant(), instance.caller("bad")
    await instance.configure(**SLOW)

    assert await statuses(one, 4) == [200, 200, 200, 429]
    refused = await one.request("POST", "/mcp")
    assert refused.status_code == 429
    assert int(refused.headers["retry-after"]) > 0
    assert await statuses(stranger, 4) == [401, 401, 401, 429]
    assert await statuses(stranger, 1, **{"X-Forwarded-For": "192.0.2.1"}) == [429]
    assert await statuses(other, 1) == [200]
    assert (await instance.http.get("/~/ready")).is_success


async def test_signing_in_again_or_connecting_another_client_earns_no_more(new_instance):
    instance = await new_instance()
    apps = [await connected_app(instance, instance.admin.key) for _ in range(2)]
    one, other = [instance.caller((await app.tokens())["access_token"]) for app in apps]
    await instance.configure(**SLOW)

    assert await statuses(one, 2) + await statuses(other, 2) == [200, 200, 200, 429]
    pages = [await app.browser.get("/ui/connect") for app in apps * 2]
    assert [page.status_code for page in pages] == [200, 200, 200, 429]


async def test_behind_a_proxy_only_the_trusted_entry_names_the_client(new_instance):
    instance = await new_instance()
    await instance.configure(**SLOW | {"rate_limit_burst": 1}, rate_limit_trusted_proxy_depth=2)

    for chain, expected in [
        ("192.0.2.1, 10.0.0.1", 401),
        ("198.51.100.9, 192.0.2.1:5123, 10.0.0.2", 429),
        ("192.0.2.2, 10.0.0.1", 401),
        ("2001:db8::1, 10.0.0.1", 401),
        ("[2001:db8::2]:443, 10.0.0.1", 429),
    ]:
        assert await statuses(instance.caller("bad"), 1, **{"X-Forwarded-For": chain}) == [expected]


async def test_replicas_share_a_limit_and_outlive_its_store(new_instance):
    with peers.valkey() as (url, store):
        first = await new_instance(rate_limit_storage_url=url)
        second = await new_instance(
            first.database_url,
            bootstrapped=False,
            rate_limit_storage_url=url.replace("valkey", "redis"),
        )
        for replica in (first, second):
            await replica.configure(**SLOW)
        there = second.caller(first.admin.key)
        assert await statuses(first.admin, 2) + await statuses(there, 2) == [200, 200, 200, 429]
        store.kill()
        store.wait()
        assert await statuses(there, 4) == [200, 200, 200, 429]


async def test_a_busy_tenant_is_refused_at_once_while_others_are_served(new_instance):
    instance = await new_instance(max_concurrent_requests=6)
    busy, quiet = await instance.tenant(), await instance.tenant()
    same_tenant = await instance.key(busy.tenant_id)

    async with AsyncExitStack() as stack:
        held = [await stack.enter_async_context(unfinished_store(instance, busy)) for _ in range(3)]
        for caller in (busy, same_tenant):
            refused = await caller.request("GET", "/api/me")
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert await statuses(quiet, 1) == [200]
        assert await held[0].finish() == 201
    assert await statuses(busy, 5) == [200] * 5


async def test_one_tenant_cannot_hold_every_database_connection(new_instance):
    instance = await new_instance(database_pool_size=5)
    busy, quiet = await instance.tenant(), await instance.tenant()
    stored = await busy.store("Contested.")
    locker = await asyncpg.connect(**instance.services.db.arguments)

    async def blocked():
        waiting = "SELECT FROM pg_locks WHERE NOT granted AND relation = 'documents'::regclass"
        return len(await locker.fetch(waiting)) >= 4

    async with locker.transaction():
        await locker.execute("LOCK documents")
        reads = asyncio.gather(*(busy.get(stored) for _ in range(12)))
        await eventually(blocked)
        assert await statuses(quiet, 3) == [200] * 3
    await locker.close()
    assert len(await reads) == 12


@pytest.mark.parametrize("full", ["pool", "share"])
async def test_a_wait_for_the_database_ends_in_a_refusal(new_instance, monkeypatch, full):
    instance = await new_instance(database_pool_size=5)
    team, db = await instance.tenant(), instance.services.db
    async with AsyncExitStack() as held:
        for _ in range(5 if full == "pool" else 4):
            tenant_id = UUID(team.tenant_id) if full == "share" else None
            await held.enter_async_context(db.transaction(tenant_id=tenant_id))
        with monkeypatch.context() as patch:
            patch.setattr(database, "ACQUIRE_TIMEOUT", 0.5)
            refused = await team.request("GET", "/api/documents")
    assert (refused.status_code, "database is busy" in refused.text) == (503, True)
    assert refused.headers["retry-after"]
    assert await team.store("Served again.")
