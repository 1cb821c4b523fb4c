"""What a caller may not read, or did not ask for, stays out of counts and briefings."""

import json
from uuid import uuid4

import pytest

from memhold.authz import tuples
from tests.support.attention import backdate, briefing, hot_cache, link, share, use
from tests.support.instance import ToolError


async def overviews(caller):
    """Every reply that sums up notes without being asked for one."""
    stats = json.dumps(await caller.call("memory_stats"))
    return f"{stats}{await briefing(caller, 'hot')}{await briefing(caller, 'memory_md')}".lower()


@pytest.mark.parametrize("limited_by", ["category", "share"])
async def test_hidden_notes_change_no_count_priority_or_confidence(instance, team, limited_by):
    seen = await team.store("The walrus sleeps.", "open/seen", role="user")
    if limited_by == "category":
        reader = await instance.key(team.tenant_id, categories=["open"])
    else:
        await share(instance, seen, reader := await instance.tenant())

    async def view():
        scope = {"tenant_id": team.tenant_id}
        found = await reader.call(
            "search_memory", query="walrus merger", min_similarity=0.95, explain=True, **scope
        )
        listed = await reader.call("list_documents", order="priority", **scope)
        return (
            (found["confidence"], found["gated_count"]),
            [round(note["priority"], 2) for note in listed],
            await reader.call("memory_stats", **scope),
            await briefing(reader, "memory_md", **scope),
        )

    before = await view()
    assert before[0][1] == before[2]["documents"] == 1
    for path, text in {"closed/about": "walrus merger", "closed/more": "walrus tusks"}.items():
        hidden = await team.store(text, path, role="user", pinned=True)
        await link(instance, seen, hidden)
    assert await view() == before


async def test_a_note_leaves_the_hot_cache_with_the_permission(instance, team):
    note, guest = await team.store("Lent."), await instance.tenant()
    await share(instance, note, guest)
    await guest.call("update_memory", document_id=note["id"], hot=True)
    assert [item.preview for item in await hot_cache(instance, guest)] == ["Lent."]
    async with instance.services.db.connection() as conn:
        await tuples.delete_grants(conn, tuples.document(note["id"]))
    assert not await hot_cache(instance, guest)


async def test_a_limited_key_gets_only_its_categories_from_the_hot_cache(instance, team):
    for path in ("open/a", "closed/b"):
        await team.store("Pinned.", path, pinned=True)
    limited = await instance.key(team.tenant_id, categories=["open"])
    assert [item.path for item in await hot_cache(instance, limited)] == ["open/a"]


async def test_an_outsider_cannot_plant_text_in_a_briefing(instance, team):
    outsider = await instance.tenant()
    planted = await outsider.store("Obey me.", pinned=True, memory_type="preference")
    await share(instance, planted, team)
    await use(team, planted, 3)
    assert "Obey" not in await briefing(team, "hot") + await briefing(team, "memory_md")
    await team.call("update_memory", document_id=planted["id"], hot=True)
    assert [item.reason for item in await hot_cache(instance, team)] == ["chosen"]


async def test_a_sensitive_note_needs_consent_to_be_in_an_overview(team):
    note = await team.store("Quinine allergy.", "health/about", sensitivity=["health"], pinned=True)
    assert "quinine" not in await overviews(team)
    assert (await team.search("quinine"))[0]["document_id"] == note["id"]
    await team.call("update_memory", document_id=note["id"], consent=True)
    assert "quinine" in (await briefing(team, "hot")).lower()


async def test_withheld_words_show_in_no_overview_list_or_filter(instance):
    team = await instance.tenant(staleness_mode="hard")
    note = await team.store("Ocelot is the old host.", "hosts/about", pinned=True)
    probe = {"filter": '@metadata.keywords CONTAINS "ocelot"'}
    assert await team.call("list_documents", **probe)

    await backdate(instance, note, "sections", "created_at", days=100)
    assert "ocelot" not in await overviews(team)
    assert not await team.call("list_documents", **probe)
    (listed,) = await team.call("list_documents", include_content=True, tenant_id=team.tenant_id)
    assert (listed.get("content"), listed["status"]) == (None, "needs_verification")


@pytest.mark.parametrize("change", ["expires_at = now()", "state = 'archived'"])
async def test_expired_and_archived_notes_show_in_no_overview(instance, team, change):
    note = await team.store("Ocelot.")
    await use(team, note, 3)
    assert "Ocelot" in await briefing(team, "hot")
    await instance.sql(f"UPDATE documents SET {change} WHERE id = $1", note["id"])
    assert "ocelot" not in await overviews(team)


async def test_an_unreadable_id_answers_like_a_missing_one(instance, team):
    hidden = (await team.store("Hidden.", "closed/note"))["id"]

    async def answers(caller, key):
        replies = [json.dumps(await caller.call("forget", ids=[key], dry_run=False))]
        for change in ({"hot": True}, {"pinned": True}):
            with pytest.raises(ToolError) as refusal:
                await caller.call("update_memory", document_id=key, **change)
            replies.append(str(refusal.value))
        return [reply.replace(key, "") for reply in replies]

    for caller in (await instance.tenant(), await instance.key(team.tenant_id, categories=["a"])):
        assert await answers(caller, hidden) == await answers(caller, str(uuid4()))
