import pytest

from memhold.curation.verifying import list_stale_sections
from tests.support.curation import age, guest, merge, section_ids
from tests.support.instance import ToolError

OPENING = "The deploy script is in tools/deploy.sh and is run by hand. " * 4
HIDDEN = "xylophone"
NOTE = f"# Deploys\n\n## Steps\n\n{OPENING}The password hint is {HIDDEN}."


@pytest.fixture
async def strict(instance):
    return await instance.tenant(staleness_mode="hard")


@pytest.fixture
async def stale(instance, strict):
    stored = await strict.store(NOTE, "ops/deploys")
    await age(instance, stored, 91)
    return stored


@pytest.mark.parametrize(
    ("mode", "path", "days", "expected"),
    [
        ("off", "ops/a", 400, {"content": "Text."}),
        ("advisory", "ops/a", 90, {"content": "Text.", "age_days": 90}),
        ("advisory", "ops/a", 91, {"content": "Text.", "age_days": 91, "status": "stale"}),
        ("hard", "preferences/a", 91, {"content": "Text.", "age_days": 91}),
        ("hard", "projects/state", 15, {"age_days": 15, "status": "needs_verification"}),
        ("hard", "journal/a", 91, {"content": "Text.", "age_days": 91, "status": "stale"}),
    ],
)
async def test_age_shows_by_the_mode_and_the_type(instance, mode, path, days, expected):
    team = await instance.tenant(staleness_mode=mode)
    stored = await team.store("Text.", path)
    await age(instance, stored, days)
    (section,) = (await team.get(stored))["sections"]
    assert {k: v for k, v in section.items() if k in ("content", "age_days", "status")} == expected


async def test_withheld_text_is_in_no_reply_beyond_its_preview(instance, strict, stale):
    other = await strict.store("# Scripts\n\nThe deploy script is run by hand.")
    (section,) = await section_ids(strict, stale)
    named = {"document_id": stale["id"]}
    await instance.admin.call("update_tenant", tenant_id=strict.tenant_id, duplicate_guard=True)
    calls = [
        ("search_memory", {"query": "password hint"}),
        ("search_memory", {"query": "password hint", "snippet": True}),
        ("search_memory", {"query": "password hint", "response": "both", "explain": True}),
        ("get_document", {"category": "ops", "slug": "deploys", "format": "markdown"}),
        ("get_document_by_id", named),
        ("get_document_history", {**named, "version": 1, "offset": 200}),
        ("get_related", {"document_id": other["id"]}),
        ("list_documents", {"include_content": True}),
        ("generate_index", {"depth": "full"}),
        ("generate_index", {"depth": "memory_md"}),
        ("memory_stats", {}),
        ("lint_memory", {}),
        ("store_memory", {"content": NOTE.replace(HIDDEN, "tuba")}),
        ("update_section", {"section_id": section, "heading": "Renamed"}),
        ("restore_document", {**named, "version": 1}),
        ("delete_document", named),
        ("get_document_history", {**named, "version": 4}),
        ("restore_document", named),
    ]
    replies = [await strict.blocks(tool, **arguments) for tool, arguments in calls]
    replies.append(await merge(strict, other, stale, await section_ids(strict, stale)))
    replies.append(await instance.run(list_stale_sections, tenant_id=strict.tenant_id))
    await strict.store("# Scripts\n\nAll new.", other["path"])
    replies.append(await strict.call("get_document_history", document_id=other["id"], version=2))

    assert [reply for reply in replies if HIDDEN in str(reply)] == []
    assert all("tools/deploy.sh" in str(reply) for reply in (*replies[:6], *replies[-3:]))


async def test_a_forced_read_needs_a_reason_and_is_audited(instance, strict, stale):
    with pytest.raises(ToolError, match="give a reason"):
        await strict.get(stale, force_read=True, reason=" ")
    forced = {"force_read": True, "reason": "incident"}
    replies = [
        await strict.get(stale, format="markdown", **forced),
        await strict.search("password hint", tenant_id=strict.tenant_id, **forced),
        await strict.call("get_document_history", document_id=stale["id"], version=1, **forced),
    ]
    assert all(HIDDEN in str(reply) for reply in replies)
    entries = await instance.sql(
        "SELECT target, reason FROM audit_log WHERE tenant_id = $1 AND action = 'force_read'",
        strict.tenant_id,
    )
    assert list(map(tuple, entries)) == [(f"document:{stale['id']}", "incident")] * 3


async def test_verifying_shows_the_text_again_and_takes_an_editor(instance, strict, stale):
    (listed,) = await instance.run(list_stale_sections, tenant_id=strict.tenant_id)
    assert (listed.path, listed.age_days, listed.withheld) == ("ops/deploys", 91, True)
    viewer = await guest(instance, (stale, "viewer"))
    with pytest.raises(ToolError, match="forbidden"):
        await viewer.call("mark_verified", section_id=str(listed.section_id))

    await strict.call("mark_verified", section_id=str(listed.section_id))

    assert (await viewer.get(stale, format="markdown"))["content"] == NOTE
    (version,) = await strict.call("get_document_history", document_id=stale["id"], version=1)
    assert version["content"] == NOTE
    assert await instance.run(list_stale_sections, tenant_id=strict.tenant_id) == []


async def test_only_new_words_make_a_section_fresh(strict, stale):
    await strict.store(f"{NOTE}\n\n## Rollback\n\nRun it again.", "ops/deploys")
    old, new = (await strict.get(stale))["sections"]
    assert (old["status"], new["age_days"]) == ("needs_verification", 0)
    assert old["verify_hints"] == ["tools/deploy.sh"]
    edited = await strict.call("update_section", section_id=old["id"], content="By CI now.")
    assert edited["age_days"] == 0


async def test_a_section_is_not_verified_if_its_note_has_changed_since_it_was_read(team):
    note = await team.store("Port 5432.")
    (section,) = (await team.get(note))["sections"]
    edited = await team.call("update_section", section_id=section["id"], content="Port 6432.")

    with pytest.raises(ToolError, match="conflict: expected version 1"):
        await team.call("mark_verified", section_id=section["id"], expected_version=1)

    assert (await team.get(note))["sections"][0]["verified_at"] == edited["verified_at"]
    await team.call("mark_verified", section_id=section["id"], expected_version=2)
    assert (await team.get(note))["sections"][0]["verified_at"] > edited["verified_at"]
