import pytest

from tests.support.attention import share
from tests.support.instance import ToolError

ATTRIBUTES = {
    "memory_type": "preference",
    "tags": ["editor", "ui"],
    "keywords": ["theme"],
    "importance": 0.8,
    "owner": "ada",
    "project": "atlas",
    "role": "user",
    "session_id": "s-1",
    "pinned": True,
    "sensitivity": ["health"],
    "consent": True,
    "metadata": {"n": 1, "list": ["a"], "flag": False},
}


async def update(team, note, **arguments):
    return await team.call("update_memory", document_id=note["id"], **arguments)


async def test_attributes_come_back_as_they_were_given(team):
    given = ATTRIBUTES | {"title": "Theme", "occurred_at": "2024-02-03T04:05:06Z"}
    assert given.items() <= (await team.get(await team.store("Light.", **given))).items()


async def test_attributes_change_and_clear_while_the_text_stays(team):
    note = await team.store("# Theme\r\n\r\n  Solarized   light.\n")
    before = await team.get(note)
    assert ATTRIBUTES.items() <= (await update(team, note, **ATTRIBUTES)).items()
    assert (await update(team, note, importance="low"))["owner"] == "ada"

    cleared = await update(team, note, clear=list(ATTRIBUTES))
    assert (set(cleared) & set(ATTRIBUTES), cleared["version"]) == (set(), 4)
    assert (await team.get(note))["sections"] == before["sections"]
    text = (await team.get(note, format="markdown"))["content"]
    assert text == "# Theme\r\n\r\n  Solarized   light.\n"


async def test_a_new_title_is_searchable(team):
    note = await team.store("Light.")
    await update(team, note, title="Zanzibar")
    assert (await team.search("zanzibar"))[0]["doc_title"] == "Zanzibar"


async def test_a_note_cannot_be_pinned_and_expire(team):
    note = await team.store("For a week.", ttl_days=7)
    with pytest.raises(ToolError, match="cannot be pinned and also expire"):
        await update(team, note, pinned=True, hot=True)
    assert (await team.call("memory_stats"))["hot_count"] == 0
    assert "expires_at" not in await update(team, note, pinned=True, clear=["ttl_days"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give an attribute"),
        ({"content": "New."}, "unknown argument 'content'"),
        ({"clear": ["title"]}, "clear: it takes any of memory_type"),
        ({"clear": ["owner"], "owner": "ada"}, "owner is both given and cleared"),
        ({"importance": 2}, "importance"),
        ({"memory_type": "dream"}, "memory_type"),
        ({"tags": [str(n) for n in range(21)]}, "tags"),
        ({"ttl_days": 0}, "ttl_days"),
        ({"metadata": {"a": {"b": 1}}}, "metadata: 'a' must be text"),
        ({"metadata": {"a": "x" * 8192}}, "metadata: keep it under 8192 bytes"),
        ({"owner": "ada", "expected_version": 7}, "conflict: expected version 7"),
    ],
)
async def test_a_bad_update_is_refused_and_changes_nothing(team, arguments, message):
    note = await team.store("As it was.")
    with pytest.raises(ToolError, match=message):
        await update(team, note, **arguments)
    assert (await team.get(note))["version"] == 1


async def test_a_viewer_may_set_hot_and_nothing_else(instance, team):
    note, guest = await team.store("Ours."), await instance.tenant()
    await share(instance, note, guest)
    assert (await update(guest, note, hot=True))["hot"] is True
    for change in ({"pinned": True, "hot": True}, {"clear": ["owner"]}):
        with pytest.raises(ToolError, match=r"^forbidden"):
            await update(guest, note, **change)


async def test_each_selector_narrows_lists_and_searches(team):
    chosen = {"memory_type": "fact", "owner": "ada", "project": "atlas", "role": "user"}
    chosen |= {"session_id": "s", "tags": ["a", "b"]}
    await team.store("Deploy one.", "x/y/one", occurred_at="2024-05-06T18:00:00Z", **chosen)
    await team.store("Deploy two.", "notes/two", tags=["a"], occurred_at="2024-05-07")
    chosen |= {"category": "x", "subcategory": "y", "date_to": "2024-05-06"}
    for name, value in [*chosen.items(), ("date_from", "2024-05-07")]:
        selectors = {name: value, "tenant_id": team.tenant_id}
        listed = [note["path"] for note in await team.call("list_documents", **selectors)]
        found = [hit["path"] for hit in await team.search("deploy", **selectors)]
        assert listed == found == ["notes/two" if name == "date_from" else "x/y/one"], name
