from datetime import UTC, datetime, timedelta

import pytest

from memhold.accounts.keys import (
    create_api_key,
    create_my_key,
    list_my_keys,
    purge_api_key,
    revoke_api_key,
    revoke_my_key,
    rotate_my_key,
)
from memhold.errors import Conflict, Forbidden, NotFound
from tests.support.instance import ToolError, subject_of


async def works(instance, key):
    return await subject_of(instance, instance.caller(key)) is not None


async def issue(instance, team, **options):
    return await instance.admin.call(
        "create_api_key", tenant_id=team.tenant_id, label="k", **options
    )


async def test_only_a_hash_of_the_key_is_kept(instance, team):
    made = await issue(instance, team)
    assert made["key"].startswith(f"mmcp_{made['prefix']}")
    assert made["expires_at"] is None
    (row,) = await instance.sql("SELECT c::text FROM credentials c WHERE id = $1", made["id"])
    assert made["key"][5:] not in row[0]
    assert "key" not in (await instance.admin.call("list_api_keys", tenant_id=team.tenant_id))[0]


async def test_rotation_keeps_the_subject_the_limits_and_the_lifetime(instance, team):
    old = await issue(instance, team, expires_in_days=10, read_only=True, categories=["a"])
    before = await subject_of(instance, instance.caller(old["key"]))
    new = await instance.admin.call("rotate_api_key", key_id=old["id"])
    after = await subject_of(instance, instance.caller(new["key"]))

    assert (after.id, after.read_only, after.categories) == (before.id, True, ("a",))
    assert abs(after.expires_at - datetime.now(UTC) - timedelta(days=10)) < timedelta(minutes=5)
    assert not await works(instance, old["key"])
    with pytest.raises(ToolError, match=r"^not found"):
        await instance.admin.call("rotate_api_key", key_id=old["id"])


async def test_an_old_key_works_through_its_grace_and_then_can_be_purged(instance, team):
    old = await issue(instance, team)
    await instance.admin.call("rotate_api_key", key_id=old["id"], grace_hours=1)
    assert await works(instance, old["key"])
    again = await instance.admin.call("rotate_api_key", key_id=old["id"], grace_hours=1)
    assert again["expires_at"] is None
    with pytest.raises(Conflict):
        await instance.run(purge_api_key, key_id=old["id"])

    await instance.sql(
        "UPDATE credentials SET expires_at = expires_at - interval '1 hour' WHERE id = $1",
        old["id"],
    )
    assert not await works(instance, old["key"])
    await instance.run(purge_api_key, key_id=old["id"])
    assert not await instance.sql("SELECT FROM credentials WHERE id = $1", old["id"])


async def test_issuing_a_key_grants_nothing(instance, team):
    outsider = await instance.person()
    for subject_id in (outsider.subject_id, "*"):
        with pytest.raises(ToolError, match="not a member"):
            await issue(instance, team, subject_id=subject_id)


async def test_a_category_key_sees_and_writes_only_its_categories(instance, team):
    await team.store("deploy steps", "ci/steps")
    hidden = await team.store("deploy salaries", "hr/pay")
    bot = await instance.key(team.tenant_id, categories=["ci"])

    assert [hit["path"] for hit in await bot.search("deploy")] == ["ci/steps"]
    with pytest.raises(ToolError, match=r"^not found"):
        await bot.get(hidden)
    refusals = set()
    for path in ("hr/pay", "hr/missing"):
        with pytest.raises(ToolError, match=r"^forbidden") as refusal:
            await bot.store("x", path, expected_version=7)
        refusals.add(str(refusal.value))
    assert len(refusals) == 1
    assert (await bot.store("more", "ci/more"))["status"] == "ok"


async def test_a_limited_key_of_an_admin_neither_administers_nor_reaches_further(instance, team):
    note = await team.store("text", "ci/note")
    admin_id = (await subject_of(instance, instance.admin)).id
    limited = await instance.key(instance.admin.tenant_id, subject_id=admin_id, categories=["ci"])
    with pytest.raises(ToolError, match=r"^forbidden"):
        await limited.call("list_tenants")
    with pytest.raises(ToolError, match=r"^not found"):
        await limited.get(note, tenant_id=team.tenant_id)


async def test_own_keys_act_as_their_maker_and_expire_no_later_than_its_key(instance):
    person, other = await instance.person(), await instance.person()
    expiring = await instance.key(person.tenant_id, subject_id=person.subject_id, expires_in_days=1)
    me = await subject_of(instance, expiring)

    made = await create_my_key.run(instance.services, me, {"label": "mine", "expires_in_days": 30})
    assert (await subject_of(instance, instance.caller(made.key))).id == person.subject_id
    assert made.expires_at == me.expires_at
    assert (await list_my_keys.run(instance.services, me, {}))[0].id == made.id
    with pytest.raises(NotFound):
        await revoke_my_key.run(
            instance.services, await subject_of(instance, other), {"key_id": made.id}
        )

    await instance.admin.call(
        "update_tenant", tenant_id=person.tenant_id, self_service_policy="admin_only"
    )
    with pytest.raises(Forbidden):
        await create_my_key.run(instance.services, me, {"label": "again"})


async def test_a_key_that_an_admin_issued_elsewhere_is_not_ones_own_to_renew(instance, team):
    person = await instance.person()
    await instance.admin.call(
        "grant_tenant_access", tenant_id=team.tenant_id, email=person.email, relation="member"
    )
    lent = await issue(instance, team, subject_id=person.subject_id, expires_in_days=1)
    me = await subject_of(instance, person)

    with pytest.raises(NotFound):
        await rotate_my_key.run(instance.services, me, {"key_id": lent["id"]})
    assert await rotate_my_key.run(instance.services, me, {"key_id": me.credential_id})


async def test_an_admins_key_for_another_tenant_works_there_or_is_refused(instance, team):
    admin_id = (await subject_of(instance, instance.admin)).id
    visiting = await instance.key(team.tenant_id, subject_id=admin_id)

    assert (await team.get(await visiting.store("text")))["tenant_id"] == team.tenant_id
    with pytest.raises(ToolError, match="not a member"):
        await issue(instance, team, subject_id=admin_id, read_only=True)


async def test_a_service_is_listed_by_its_label_until_its_last_key_is_purged(instance):
    person = await instance.person()

    async def listed():
        grants = await instance.admin.call("list_tenant_grants", tenant_id=person.tenant_id)
        return {grant["email"] or grant["service"] for grant in grants}

    first = await issue(instance, person)
    second = await instance.admin.call("rotate_api_key", key_id=first["id"])
    await instance.run(purge_api_key, key_id=first["id"])
    assert await listed() == {person.email, "k"}
    assert await instance.caller(second["key"]).store("Still a member.")
    service = await subject_of(instance, instance.caller(second["key"]))

    for key_id in (second["id"], str((await subject_of(instance, person)).credential_id)):
        await instance.admin.call("revoke_api_key", key_id=key_id)
        await instance.run(purge_api_key, key_id=key_id)
    assert await listed() == {person.email}
    log = await instance.admin.call("get_audit_log", tenant_id=person.tenant_id)
    removed = [entry["target"] for entry in log if entry["action"] == "remove_service"]
    assert removed == [f"user:{service.id}"]


async def test_the_system_admin_outlasts_its_keys(new_instance):
    instance = await new_instance()
    admin = await subject_of(instance, instance.admin)
    await instance.run(revoke_api_key, key_id=admin.credential_id)
    await instance.run(purge_api_key, key_id=admin.credential_id)
    made = await instance.run(create_api_key, tenant_id=admin.home, subject_id=admin.id, label="k")
    assert await instance.caller(made.key).call("list_tenants")
