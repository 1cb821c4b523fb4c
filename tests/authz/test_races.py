"""Taking access away while someone is using it or adding to it."""

import asyncio

import pytest

from memhold.core import Tx
from tests.support.instance import ToolError, eventually
from tests.support.outages import BLOCKED


@pytest.fixture
def race(instance, monkeypatch):
    """Holds `first` where it audits `at`, until `second` ends or waits. Gives both outcomes."""

    async def run(first, second, *, at):
        reached, released, audit = asyncio.Event(), asyncio.Event(), Tx.audit

        async def pausing(tx, action, *details, **options):
            if action == at and not reached.is_set():
                reached.set()
                await released.wait()
            await audit(tx, action, *details, **options)

        async def settled():
            return overtaking.done() or await instance.sql(BLOCKED)

        monkeypatch.setattr(Tx, "audit", pausing)
        held = asyncio.create_task(first)
        await asyncio.wait_for(reached.wait(), 30)
        overtaking = asyncio.create_task(second)
        await eventually(settled)
        released.set()
        return await asyncio.gather(held, overtaking, return_exceptions=True)

    return run


@pytest.mark.parametrize("tool", ["create_api_key", "rotate_api_key"])
async def test_revoking_a_user_takes_the_key_that_is_being_issued(instance, race, tool):
    admin, person = instance.admin, await instance.person()
    (key,) = await admin.call("list_api_keys", tenant_id=person.tenant_id)
    new = {"tenant_id": person.tenant_id, "subject_id": person.subject_id, "label": "late"}

    made, revoked = await race(
        admin.call(tool, **(new if tool == "create_api_key" else {"key_id": key["id"]})),
        admin.call("revoke_user", email=person.email),
        at="create_api_key",
    )

    assert revoked == {"status": "revoked"}
    assert (await instance.caller(made["key"]).request("GET", "/api/documents")).status_code == 401


async def test_revoking_a_user_takes_the_grant_that_is_being_made(instance, race, team):
    admin, person = instance.admin, await instance.person()
    grant = {"tenant_id": team.tenant_id, "email": person.email, "relation": "viewer"}

    await race(
        admin.call("grant_tenant_access", **grant),
        admin.call("revoke_user", email=person.email),
        at="grant_tenant_access",
    )

    assert not await instance.sql("SELECT FROM tuples WHERE subject_id = $1", person.subject_id)


async def test_deleting_a_tenant_takes_the_key_that_its_user_is_getting_elsewhere(
    instance, race, team
):
    admin, person = instance.admin, await instance.person()
    await admin.call(
        "grant_tenant_access", tenant_id=team.tenant_id, email=person.email, relation="member"
    )

    elsewhere, _ = await race(
        instance.key(team.tenant_id, subject_id=person.subject_id),
        admin.call("delete_tenant", tenant_id=person.tenant_id),
        at="create_api_key",
    )

    assert (await elsewhere.request("GET", "/api/documents")).status_code == 401


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("store_memory", {"content": "text"}),
        ("update_tenant", {"staleness_mode": "hard"}),
        ("grant_user", {"email": "late@example.org"}),
        ("create_api_key", {"label": "late"}),
    ],
)
async def test_a_write_to_a_tenant_that_is_being_deleted_finds_it_gone(
    instance, race, team, tool, arguments
):
    deleted, written = await race(
        instance.admin.call("delete_tenant", tenant_id=team.tenant_id),
        instance.admin.call(tool, tenant_id=team.tenant_id, **arguments),
        at="delete_tenant",
    )

    assert deleted == {"status": "deleted"}
    assert str(written).startswith("not found")


async def test_marking_a_note_that_is_being_purged_gets_a_named_error(instance, race, team):
    note = await team.store("text")

    _, marked = await race(
        instance.admin.call(
            "delete_document", tenant_id=team.tenant_id, document_id=note["id"], purge=True
        ),
        team.call("update_memory", document_id=note["id"], hot=True),
        at="purge_document",
    )

    assert isinstance(marked, ToolError)
    assert str(marked).startswith("unavailable")
