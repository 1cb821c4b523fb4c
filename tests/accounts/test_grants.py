from uuid import uuid4

import pytest

from memhold.accounts.explain import list_document_readers
from tests.support.instance import ToolError


@pytest.fixture
async def lead(instance, team):
    return await instance.person(team.tenant_id, role="owner")


@pytest.fixture
async def guest(instance):
    return await instance.person()


async def share(lead, note, guest, relation="viewer", tool="grant_document_access"):
    return await lead.call(tool, document_id=note["id"], email=guest.email, relation=relation)


async def test_a_note_shared_singly_shows_everywhere_and_nothing_else_does(lead, guest):
    shared = await lead.store("The launch is in March.", "plans/launch")
    await lead.store("The launch budget is secret.", "plans/budget")
    assert (await share(lead, shared, guest))["status"] == "granted"

    (hit,) = await guest.search("launch")
    assert (hit["document_id"], hit["tenant_id"]) == (shared["id"], lead.tenant_id)
    assert hit["tenant_name"].startswith("team-")
    assert [row["path"] for row in await guest.call("list_documents")] == ["plans/launch"]
    assert [row["doc_count"] for row in await guest.call("generate_index")] == [1]
    assert (await guest.call("get_document", category="plans", slug="launch"))["id"] == shared["id"]
    assert await guest.call("get_related", document_id=shared["id"]) == []

    await share(lead, shared, guest, tool="revoke_document_access")
    assert await guest.search("launch") == []


async def test_an_editor_edits_but_neither_deletes_nor_shares(lead, guest):
    note = await lead.get(await lead.store("draft"))
    edit = {"section_id": note["sections"][0]["id"], "content": "final wording"}
    await share(lead, note, guest)
    with pytest.raises(ToolError, match=r"^forbidden"):
        await guest.call("update_section", **edit)

    await share(lead, note, guest, "editor")
    await guest.call("update_section", **edit)
    assert (await lead.search("wording"))[0]["content"] == "final wording"
    with pytest.raises(ToolError, match=r"^forbidden"):
        await guest.call("delete_document", document_id=note["id"])
    with pytest.raises(ToolError, match=r"^forbidden"):
        await share(guest, note, guest, "editor")


async def test_grants_go_with_a_deleted_note(instance, lead, guest):
    note = await lead.store("text")
    await share(lead, note, guest)
    await lead.call("delete_document", document_id=note["id"])
    grants = "SELECT FROM tuples WHERE object_id = $1 AND subject_type = 'user'"
    assert not await instance.sql(grants, note["id"])


async def test_a_tenant_shared_with_a_nested_group_is_explained_and_audited(instance, lead, guest):
    inner, outer = f"inner-{uuid4()}", f"outer-{uuid4()}"
    await instance.admin.call("update_group", name=inner, add=[guest.email])
    made = await instance.admin.call("update_group", name=outer, add=[f"group:{inner}"])
    assert made == {"name": outer, "members": [f"group:{inner}"]}
    note = await lead.store("text")
    await lead.call("grant_tenant_access", tenant_id=lead.tenant_id, group=outer, relation="viewer")

    assert (await guest.get(note))["id"] == note["id"]
    assert await lead.call("explain_access", document_id=note["id"], email=guest.email) == {
        "allowed": True,
        "relation": "viewer",
        "via": [
            f"document:{note['id']}#tenant@tenant:{lead.tenant_id}",
            f"tenant:{lead.tenant_id}#viewer@group:{outer}#member",
            f"group:{outer}#member@group:{inner}#member",
            f"group:{inner}#member@user:{guest.email}",
        ],
    }
    readers = await instance.run(list_document_readers, document_id=note["id"])
    assert {(lead.email, "editor"), (guest.email, "viewer")} < {
        (r.name, r.relation) for r in readers
    }
    entry = (await lead.call("get_audit_log", tenant_id=lead.tenant_id))[0]
    assert (entry["actor"], entry["action"]) == (lead.email, "grant_tenant_access")
    assert entry["target"].endswith(f"#viewer@group:{outer}")

    await instance.admin.call("delete_group", name=inner)
    with pytest.raises(ToolError, match=r"^not found"):
        await guest.get(note)
    assert (await instance.admin.call("get_instance_audit_log"))[0]["action"] == "delete_group"


async def test_only_a_tenant_admin_makes_managers(instance, lead, guest):
    grant = {"tenant_id": lead.tenant_id, "email": guest.email, "relation": "manager"}
    with pytest.raises(ToolError, match=r"^forbidden"):
        await lead.call("grant_tenant_access", **grant)
    await instance.admin.call("update_user_role", email=lead.email, role="admin")
    await lead.call("grant_tenant_access", **grant)

    listed = await guest.call("list_tenant_grants", tenant_id=lead.tenant_id)
    assert {"email": guest.email, "subject_id": guest.subject_id, "relation": "manager"} in listed
    with pytest.raises(ToolError, match=r"^forbidden"):
        await guest.call("revoke_tenant_access", **grant)


async def test_a_personal_tenant_stays_personal(instance, lead, guest):
    with pytest.raises(ToolError, match="grant_document_access"):
        await guest.call(
            "grant_tenant_access", tenant_id=guest.tenant_id, email=lead.email, relation="viewer"
        )
    with pytest.raises(ToolError, match="only one user"):
        await instance.person(guest.tenant_id)
    await lead.call(
        "grant_tenant_access", tenant_id=lead.tenant_id, email=guest.email, relation="viewer"
    )
    with pytest.raises(ToolError, match=r"^conflict"):
        await instance.admin.call("update_tenant", tenant_id=lead.tenant_id, type="personal")


async def test_a_system_admin_reaches_a_tenant_only_by_naming_it(instance, lead, guest):
    note = await lead.store("The axolotl plan.")
    assert await instance.admin.search("axolotl", semantic_weight=0, category="plans") == []
    with pytest.raises(ToolError, match=r"^not found"):
        await instance.admin.get(note)
    assert await instance.admin.search("axolotl", tenant_id=lead.tenant_id)
    assert (await share(instance.admin, note, guest))["status"] == "granted"


async def test_everyone_reads_the_common_pool_and_home_wins_a_clash(new_instance):
    instance = await new_instance()
    pool, team = "00000000-0000-0000-0000-000000000001", await instance.tenant()
    await instance.admin.store("common", "a/b", tenant_id=pool)
    assert (await team.call("get_document", category="a", slug="b"))["tenant_name"] == "default"
    with pytest.raises(ToolError, match=r"^forbidden"):
        await team.store("mine", "a/b", tenant_id=pool)
    await team.store("mine", "a/b")
    assert (await team.call("get_document", category="a", slug="b"))["tenant_id"] == team.tenant_id


async def test_a_revocation_holds_at_once_on_another_server(instance, new_memhold, lead, guest):
    other = new_memhold(DATABASE_URL=instance.database_url).start()
    note = await lead.store("text")
    await share(lead, note, guest)

    async def status_and_error():
        call = {"name": "get_document_by_id", "arguments": {"document_id": note["id"]}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        reply = await guest.request("POST", f"{other.url}/mcp", json=message)
        return reply.status_code, reply.json().get("result", {}).get("isError")

    assert await status_and_error() == (200, False)
    await share(lead, note, guest, tool="revoke_document_access")
    assert await status_and_error() == (200, True)
    await instance.admin.call("revoke_user", email=guest.email)
    assert await status_and_error() == (401, None)


@pytest.mark.parametrize(
    "change", [{"ttl_days": 1}, {"pinned": True}, {"consent": True}, {"clear": ["sensitivity"]}]
)
async def test_an_editor_neither_erases_a_note_nor_lifts_its_protection(lead, guest, change):
    note = await lead.store("text", sensitivity=["health"])
    await share(lead, note, guest, "editor")

    with pytest.raises(ToolError, match=r"^forbidden"):
        await guest.call("update_memory", document_id=note["id"], **change)
    assert (await guest.call("update_memory", document_id=note["id"], tags=["a"]))["version"] == 2
    assert (await lead.call("update_memory", document_id=note["id"], **change))["version"] == 3


async def test_a_grant_can_be_seen_and_revoked_while_its_note_is_archived(lead, guest):
    old, new = await lead.store("old"), await lead.store("new")
    await share(lead, old, guest)
    await lead.call(
        "link_documents", source_id=new["id"], target_id=old["id"], edge_type="supersedes"
    )

    (grant,) = await lead.call("list_document_grants", document_id=old["id"])
    assert grant["email"] == guest.email
    await share(lead, old, guest, tool="revoke_document_access")
    await lead.call("restore_document", document_id=old["id"])
    with pytest.raises(ToolError, match=r"^not found"):
        await guest.get(old)
