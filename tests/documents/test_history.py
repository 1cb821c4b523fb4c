import json

import pytest

from tests.support.curation import age, guest, merge, section_ids, text_of
from tests.support.instance import ToolError

GOOD = "# Runbook\r\n\r\n## Restart\r\n\r\nDrain the node first.\r\n\r\n## Alerts\r\n\r\nPage Ada."


async def history(caller, stored, **arguments):
    return await caller.call("get_document_history", document_id=stored["id"], **arguments)


async def restore(caller, stored, **arguments):
    return await caller.call("restore_document", document_id=stored["id"], **arguments)


async def test_history_lists_each_change_with_its_actor_newest_first(instance, team):
    ada = await instance.person(team.tenant_id)
    stored = await ada.store(GOOD, "ops/runbook")
    await ada.call("update_section", section_id=(await section_ids(ada, stored))[0], content="Go.")
    await ada.store("Gone.", "ops/runbook")
    await ada.call("delete_document", document_id=stored["id"])

    versions = await history(team, stored)

    assert [(v["version"], v["operation"]) for v in versions] == [
        (4, "delete"), (3, "overwrite"), (2, "update_section"), (1, "create"),
    ]  # fmt: skip
    assert {v["actor"] for v in versions} == {ada.email}
    assert not any("content" in v for v in versions)
    assert (await history(team, stored, version=1))[0]["content"] == GOOD
    assert [v["version"] for v in await history(team, stored, limit=2, offset=1)] == [3, 2]


async def test_one_call_undoes_a_bad_overwrite_and_another_redoes_it(team):
    stored = await team.store(GOOD, "ops/runbook", tags=["ops"])
    await team.store("# Oops\n\nzebra", "ops/runbook", tags=["junk"])

    undone = await restore(team, stored)

    assert (undone["version"], undone["title"], undone["tags"]) == (3, "Runbook", ["ops"])
    assert await text_of(team, stored) == GOOD
    assert (await team.search("drain node", semantic_weight=1))[0]["heading"] == "Restart"
    assert not await team.search("zebra", semantic_weight=0)
    assert (await restore(team, stored))["title"] == "Oops"


async def test_a_restore_never_lifts_a_notes_sensitivity(team):
    stored = await team.store("First.", "a/b")
    await team.store("Second.", "a/b", sensitivity=["health"])
    assert (await restore(team, stored))["sensitivity"] == ["health"]


async def test_a_deleted_note_comes_back_with_its_sections_but_not_its_grants(instance, team):
    stored = await team.store(GOOD)
    sections = await section_ids(team, stored)
    visitor = await guest(instance, (stored, "viewer"))
    await team.call("delete_document", document_id=stored["id"])
    assert not await team.search("drain", tenant_id=team.tenant_id)

    await restore(team, stored)

    assert await section_ids(team, stored) == sections
    assert await team.search("drain", tenant_id=team.tenant_id)
    with pytest.raises(ToolError, match="not found"):
        await visitor.get(stored)


async def test_a_restore_that_cannot_be_made_says_why_and_changes_nothing(team):
    stored = await team.store("Old.", "a/b")
    with pytest.raises(ToolError, match="nothing to undo"):
        await restore(team, stored)
    with pytest.raises(ToolError, match="not found: version 7"):
        await restore(team, stored, version=7)
    await team.call("delete_document", document_id=stored["id"])
    with pytest.raises(ToolError, match="conflict: expected version 1"):
        await restore(team, stored, expected_version=1)
    newer = await team.store("New.", "a/b")
    with pytest.raises(ToolError, match="conflict: another document now lives at a/b"):
        await restore(team, stored)
    assert await text_of(team, newer) == "New."


async def test_only_members_reach_history(instance, team):
    stored = await team.store("Secret, since removed.", "a/b")
    await team.store("Harmless.", "a/b")
    refusals = [
        (await guest(instance, (stored, "editor")), "forbidden"),
        (await instance.tenant(), "not found"),
        (await instance.key(team.tenant_id, categories=["other"]), "not found"),
    ]
    for caller, refusal in refusals:
        for attempt in (history, restore):
            with pytest.raises(ToolError, match=refusal):
                await attempt(caller, stored, version=1)


async def test_a_long_version_is_read_in_parts(team):
    text = " ".join(f"word{number}" for number in range(7000))
    stored, read, more = await team.store(text), "", True
    while more:
        reply, *more = await team.blocks(
            "get_document_history", document_id=stored["id"], version=1, offset=len(read)
        )
        assert len(reply) < 50_000
        read += json.loads(reply)[0]["content"]
    assert read == text


async def test_restored_text_is_as_old_as_it_was(instance):
    team = await instance.tenant(staleness_mode="hard")
    stored = await team.store(GOOD, "ops/runbook")
    await age(instance, stored, 100)
    await team.call("mark_verified", section_id=(await section_ids(team, stored))[1])
    await team.store("Oops.", "ops/runbook")

    sections = (await restore(team, stored))["sections"]

    assert [(s.get("status"), s["age_days"]) for s in sections] == [
        ("needs_verification", 100), (None, 0),
    ]  # fmt: skip


async def test_without_history_a_deleted_note_can_still_be_restored(new_instance):
    instance = await new_instance()
    await instance.configure(history_enabled=False)
    team = await instance.tenant()
    stored = await team.store(GOOD)
    await team.call("delete_document", document_id=stored["id"])

    await restore(team, stored)

    assert await text_of(team, stored) == GOOD
    assert await history(team, stored) == []


async def test_text_that_was_sensitive_comes_back_marked_so(team):
    stored = await team.store("Has zorbitis.", "a/b", sensitivity=["health"])
    await team.store("Is well.", "a/b")
    await team.call("update_memory", document_id=stored["id"], clear=["sensitivity"], consent=True)

    back = await restore(team, stored, version=1)

    assert (back["sensitivity"], back.get("consent")) == (["health"], None)
    summary = await team.call("summarize_memory", tenant_id=team.tenant_id)
    assert summary["quotes"] == []


async def test_history_tells_what_undoing_a_merge_does_to_protection(team):
    winner, loser = await team.store("One."), await team.store("Two.", sensitivity=["health"])
    await merge(team, winner, loser, await section_ids(team, loser))
    (first,) = await team.call("get_document_history", document_id=winner["id"], version=1)
    assert first["restore_changes"] == [{"name": "sensitivity", "old": ["health"], "new": []}]
