import re
from itertools import permutations

import pytest
import yaml

from memhold.attributes import ATTRIBUTES
from tests.support.curation import age, guest, link, merge, scan, section_ids, text_of
from tests.support.instance import ToolError

WINNER = "---\nowner: ops\n---\n# Backups\n\nNightly.\n\n## Restore\n\nUse the script.\n"
LOSER = "# Backup notes\n\nKept 30 days.\n\n## Checks\n\n```sh\n## not a heading\n```\n"


async def restore(caller, stored, **arguments):
    return await caller.call("restore_document", document_id=stored["id"], **arguments)


async def attributes(caller, stored):
    return {name: value for name, value in (await caller.get(stored)).items() if name in ATTRIBUTES}


async def deliberate_links(caller, stored):
    edges = await caller.call("list_edges", document_id=stored["id"])
    return sorted(edge["edge_type"] for edge in edges if not edge.get("automatic"))


@pytest.fixture
async def pair(team):
    winner, loser = await team.store(WINNER), await team.store(LOSER, sensitivity=["internal"])
    return winner, loser, await section_ids(team, winner) + await section_ids(team, loser)


async def test_the_winner_holds_the_chosen_sections_and_the_losers_links(team, pair):
    winner, loser, (intro, _, days, checks) = pair
    third = await team.store("Disks.")
    await link(team, third, "supports", loser)

    merged = (await merge(team, winner, loser, [intro, checks, days]))["winner"]

    assert await text_of(team, winner) == (
        "---\nowner: ops\n---\n\n# Backups\n\nNightly.\n\n## Checks\n\n"
        "```sh\n## not a heading\n```\n\n## Backup notes\n\nKept 30 days.\n"
    )
    assert merged["sensitivity"] == ["internal"]
    hits = await team.search("30", semantic_weight=0, tenant_id=team.tenant_id)
    assert {hit["document_id"] for hit in hits} == {winner["id"]}
    edges = await team.call("list_edges", document_id=third["id"])
    assert [edge["target_id"] for edge in edges] == [winner["id"]]


@pytest.mark.parametrize("order", [1, -1])
async def test_restoring_both_undoes_a_merge(team, pair, order):
    winner, loser, sections = pair
    await merge(team, winner, loser, sections[2:])
    for stored, text in ((winner, WINNER), (loser, LOSER))[::order]:
        await restore(team, stored)
        assert await text_of(team, stored) == text
    assert [await text_of(team, stored) for stored in (winner, loser)] == [WINNER, LOSER]


async def test_a_merge_that_cannot_be_made_changes_nothing(instance, team, pair):
    winner, loser, sections = pair
    unclosed = await team.store("```\nnever closed")
    (fence,) = await section_ids(team, unclosed)
    editor = await guest(instance, (winner, "editor"), (loser, "editor"))
    elsewhere = await (await instance.tenant()).store("Theirs.")
    for caller, other, keep, error in (
        (team, loser, [], "sections_to_keep"),
        (team, loser, sections[:1] * 2, "twice"),
        (team, loser, [fence], "in neither document"),
        (team, winner, sections[:1], "the same document"),
        (team, unclosed, [fence, sections[1]], "close its code fence"),
        (team, elsewhere, sections[:1], "not found"),
        (editor, loser, sections, "forbidden"),
    ):
        with pytest.raises(ToolError, match=error):
            await merge(caller, winner, other, keep)
    assert [await text_of(team, stored) for stored in (winner, loser)] == [WINNER, LOSER]


async def test_a_merge_of_versions_that_were_not_seen_is_a_conflict(team, pair):
    for stale in ("expected_winner_version", "expected_loser_version"):
        with pytest.raises(ToolError, match="conflict"):
            await merge(team, *pair, **{stale: 7})
    await merge(team, *pair, expected_winner_version=1, expected_loser_version=1)


async def test_the_attributes_of_both_are_joined(team):
    winner = await team.store("One.", tags=["a"], metadata={"k": 1}, owner="ada", importance=0.2)
    theirs = {"owner": "bo", "project": "p", "importance": 0.9, "pinned": True}
    loser = await team.store("Two.", tags=["b", "a"], metadata={"k": 2, "l": 3}, **theirs)
    joined = {"tags": ["a", "b"], "metadata": {"k": 1, "l": 3}, "owner": "ada"}
    expected = await attributes(team, winner) | theirs | joined
    await merge(team, winner, loser)
    assert await attributes(team, winner) == expected


@pytest.mark.parametrize("other", [{}, {"pinned": True}, {"ttl_days": 9}])
@pytest.mark.parametrize("order", [1, -1])
async def test_differing_lifetimes_are_refused_with_a_way_out(instance, team, other, order):
    brief = await team.store("Brief.", ttl_days=1)
    notes = [brief, await team.store("Longer.", **other)][::order]
    member = await instance.person(team.tenant_id)
    with pytest.raises(ToolError, match=f"{brief['path']} expires") as refusal:
        await merge(member, *notes)

    days = re.search(r"ttl_days=(\d+)", str(refusal.value))
    way_out = {"ttl_days": days[1]} if days else {"clear": ["ttl_days"]}
    await member.call("update_memory", document_id=brief["id"], **way_out)

    merged = (await merge(member, *notes))["winner"]
    assert ("expires_at" in merged) == ("ttl_days" in other)
    assert (await restore(member, notes[0]))["loser_state"] == "live"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tags", lambda side: [f"{side}{number}" for number in range(11)]),
        ("sensitivity", lambda side: [f"{side}{number}" for number in range(17)]),
        ("metadata", lambda side: {side: "x" * 5000}),
    ],
)
async def test_a_join_past_a_limit_changes_nothing(team, name, value):
    notes = [await team.store(side, **{name: value(side)}) for side in "ab"]
    with pytest.raises(ToolError, match=f"pass a limit .{name}"):
        await merge(team, *notes)
    assert [(await team.get(note))["version"] for note in notes] == [1, 1]


async def test_front_matter_is_joined_at_the_top_in_any_order(team):
    winner = await team.store("---\nowner: ops\ntier: 1\n---\n# A\n\nOurs.\n\n## More\n\nAlso.")
    theirs = "---\r\ntitle: B\r\nowner:\r\n- dba\r\ntier: 1\r\nzone: eu\r\n...\r\nTheirs."
    loser = await team.store(theirs, "ops/b")
    for order in permutations(range(3)):
        ids = await section_ids(team, winner) + await section_ids(team, loser)
        await merge(team, winner, loser, [ids[number] for number in order])
        nothing, top, body = (await text_of(team, winner)).split("---\n")
        assert (nothing, yaml.safe_load(top)) == ("", {"owner": "ops", "tier": 1, "zone": "eu"})
        assert "# From ops/b:\n# title: B\n# From ops/b:\n# owner:\n# - dba\n" in top
        assert all(text in body for text in ("Ours.", "Also.", "Theirs."))
        assert ":" not in body
        await restore(team, winner)


async def test_front_matter_alone_makes_no_section_and_keeps_its_age(instance):
    team = await instance.tenant(staleness_mode="advisory")
    winner = await team.store("# A\n\nOurs.")
    loser = await team.store("---\nzone: eu\n---\n## B\n\nTheirs.")
    await age(instance, loser, 50)
    sections = (await merge(team, winner, loser))["winner"]["sections"]
    assert await text_of(team, winner) == "---\nzone: eu\n---\n\n# A\n\nOurs.\n\n## B\n\nTheirs.\n"
    assert [section["age_days"] for section in sections] == [50, 50]


async def test_a_heading_with_nothing_under_it_is_kept(team):
    winner = await team.store("## Never on the primary\n\n## Steps\n\nRun it.")
    await merge(team, winner, await team.store("## Ask first\n\n## Then", title="Rules"))
    assert await text_of(team, winner) == (
        "## Never on the primary\n\n## Steps\n\nRun it.\n\n## Ask first\n\n## Then\n"
    )
    only_headings = (await section_ids(team, winner))[::2]
    await merge(team, winner, await team.store("Other."), only_headings)
    assert await text_of(team, winner) == "## Never on the primary\n\n## Ask first\n"


@pytest.mark.parametrize("by_number", [False, True])
async def test_one_restore_undoes_all_of_a_merge_and_the_next_redoes_it(instance, team, by_number):
    text = "The nightly job copies every database to the second region."
    winner = await team.store(text, tags=["a"])
    loser = await team.store(f"{text} Always.", tags=["b"], pinned=True, sensitivity=["hr"])
    third = await team.store("Disks.")
    for source, edge_type in ((winner, "supports"), (loser, "supports"), (loser, "refines")):
        await link(team, source, edge_type, third)
    await scan(instance, team)
    # As in a version from before history recorded every attribute.
    await instance.sql(
        "UPDATE document_versions SET attributes = attributes - 'pinned' WHERE document_id = $1",
        winner["id"],
    )

    async def state():
        notes = await team.call("list_documents", tenant_id=team.tenant_id)
        return await team.call("get_cleanup_queue"), {
            note["id"]: [await read(team, note) for read in (text_of, attributes, deliberate_links)]
            for note in notes
        }

    apart = await state()
    await merge(team, winner, loser)
    together = await state()
    assert (len(apart[0]), together[0]) == (1, [])

    for version, expected in enumerate([apart, together, apart], 1):
        reply = await restore(team, winner, version=version if by_number else None)
        assert await state() == expected
        assert reply["loser_id"] == loser["id"]
        assert "not_restored" not in reply
        assert reply["loser_state"] == ("live" if expected is apart else "deleted")
    assert (await team.search("always", semantic_weight=0))[0]["document_id"] == loser["id"]


async def test_an_undo_brings_back_neither_grants_nor_a_dismissed_pair(instance, team):
    winner, loser = [await team.store(LOSER) for _ in range(2)]
    visitor = await guest(instance, (loser, "viewer"))
    (queued,) = await scan(instance, team)
    await team.call("mark_cleanup_done", queue_id=queued["id"], resolution="ignored")
    await merge(team, winner, loser)
    await restore(team, winner)
    assert await team.call("get_cleanup_queue") == await visitor.call("list_documents") == []


async def test_an_undo_that_cannot_bring_the_loser_back_changes_nothing(instance, team):
    winner, loser = await team.store("Ours.", "a/1"), await team.store("Theirs.", "b/2")
    await merge(team, winner, loser)
    with pytest.raises(ToolError, match=r"forbidden.*categories of both"):
        await restore(await instance.key(team.tenant_id, categories=["a"]), winner)
    await team.store("A newcomer.", "b/2")
    with pytest.raises(ToolError, match="conflict: another document now lives at b/2"):
        await restore(team, winner)
    assert (await team.get(winner))["version"] == 2


@pytest.mark.parametrize("fate", ["purged", "live", "deleted"])
async def test_a_loser_that_was_dealt_with_is_left_as_it_is(instance, fate):
    owner = await instance.person()
    winner, loser = await owner.store("Ours."), await owner.store("Theirs.")
    await merge(owner, winner, loser)
    await restore(owner, loser)
    await owner.store("Corrected.", loser["path"])
    if fate != "live":
        await owner.call("delete_document", document_id=loser["id"], purge=fate == "purged")

    assert (await restore(owner, winner))["loser_state"] == fate

    with pytest.raises(ToolError, match="conflict: this would redo a merge"):
        await restore(owner, winner)
    assert await text_of(owner, winner) == "Ours."
    assert fate != "live" or await text_of(owner, loser) == "Corrected."


async def test_after_a_later_edit_only_that_edit_is_undone(team, pair):
    winner, loser, _ = pair
    await merge(team, *pair)
    await team.store("Rewritten.", winner["path"])
    assert "loser_id" not in await restore(team, winner)
    with pytest.raises(ToolError, match="not found"):
        await team.get(loser)
