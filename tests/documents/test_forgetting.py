from uuid import uuid4

import pytest

from tests.support.attention import share
from tests.support.instance import ToolError


async def paths(team):
    return [note["path"] for note in await team.call("list_documents", tenant_id=team.tenant_id)]


async def test_a_preview_says_why_and_deletes_nothing(team):
    await team.store("The Berlin office closed.", "notes/berlin", tags=["old"])
    await team.store("Lunch is at noon.", "notes/lunch")
    for arguments, why in [({"query": "berlin"}, "the query's words"), ({"tags": ["old"]}, "tags")]:
        (entry,) = (await team.call("forget", **arguments))["notes"]
        assert (entry["path"], entry["status"]) == ("notes/berlin", "would_delete")
        assert why in entry["reason"]
    assert len(await paths(team)) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"query": "a", "dry_run": False}, "deleting needs ids"), ({}, "give ids, a query or")],
)
async def test_notes_that_were_not_seen_cannot_be_deleted(team, arguments, message):
    with pytest.raises(ToolError, match=message):
        await team.call("forget", **arguments)


async def test_named_notes_are_deleted_unless_pinned_or_system(instance, team):
    plain = await team.store("Plain.")
    pinned = await team.store("Pinned.", "notes/pinned", pinned=True)
    system = await team.store("System.", "notes/system", role="system")
    ids = [plain["id"], plain["id"], pinned["id"], system["id"], str(uuid4())]
    reply = await team.call("forget", ids=ids, dry_run=False)
    statuses = [entry["status"] for entry in reply["notes"]]
    assert (statuses, reply["deleted"]) == (["deleted", "skipped", "skipped", "not_found"], 1)
    assert await paths(team) == ["notes/pinned", "notes/system"]

    log = await instance.admin.call("get_audit_log", tenant_id=team.tenant_id)
    assert (log[0]["action"], log[0]["target"]) == ("forget", f"document:{plain['id']}")
    await team.call("restore_document", document_id=plain["id"])
    assert len(await paths(team)) == 3


async def test_a_source_and_what_was_derived_from_it_can_go_together(instance, team):
    derived, source = await team.store("Derived."), await team.store("Source.")
    await instance.sql("UPDATE documents SET derived_by = 'test' WHERE id = $1", derived["id"])
    await instance.sql(
        "INSERT INTO derivations VALUES ($1, $2, $3)", team.tenant_id, derived["id"], source["id"]
    )
    reply = await team.call("forget", ids=[source["id"], derived["id"]], dry_run=False)
    assert (reply["deleted"], await paths(team)) == (2, [])


async def test_an_editor_from_outside_cannot_forget(instance, team):
    note, guest = await team.store("Ours."), await instance.tenant()
    await share(instance, note, guest, "editor")
    assert (await guest.call("forget", ids=[note["id"]], dry_run=False))["deleted"] == 0
    with pytest.raises(ToolError, match=r"^not found"):
        await guest.call("forget", ids=[note["id"]], dry_run=False, tenant_id=team.tenant_id)
