import pytest

from memhold.catalog import JOBS
from memhold.ranking.association import score
from tests.support.attention import link, share
from tests.support.instance import ToolError, eventually
from tests.support.refinement import ALIKE, settled


async def related(caller, note=None, **arguments):
    start = {"document_id": note["id"]} if note else {}
    return await caller.call("get_related", **start, **arguments)


def ids(notes):
    return {note.get("document_id") or note["id"] for note in notes}


async def test_a_note_is_linked_once_to_each_note_that_is_alike(instance, team):
    first, *others = [await team.store(text) for text in ALIKE]
    await team.store("Lunch is at noon.")
    await settled(instance, team)
    links = await related(team, first, mode="links")
    assert ids(links) == ids(others)
    assert [(each["edge_type"], each["automatic"]) for each in links] == [("relates_to", True)] * 2


async def test_a_server_makes_the_links_by_itself(new_instance):
    team = await (await new_instance(jobs=JOBS)).tenant()
    first, second = [await team.store(text) for text in ALIKE[:2]]
    assert ids(await eventually(lambda: related(team, first, mode="links"))) == ids([second])


async def test_a_note_gets_five_links_at_most(instance, team):
    await team.store("\n".join(f"- {ALIKE[0]} {number}" for number in range(8)), split=True)
    await settled(instance, team)
    counts = await instance.sql(
        "SELECT count(*) FROM edges WHERE tenant_id = $1 GROUP BY source_id", team.tenant_id
    )
    assert max(row["count"] for row in counts) == 5


async def test_a_rewritten_note_loses_only_its_automatic_links(instance, team):
    note = await team.store(ALIKE[0], "notes/billing")
    await team.store(ALIKE[1])
    chosen = await team.store("Lunch is at noon.")
    await link(instance, note, chosen)
    await settled(instance, team)
    await team.store("Parking is free.", "notes/billing")
    assert ids(await related(team, note, mode="links")) == ids([chosen])


async def test_an_edited_section_is_linked_anew(instance, team):
    other, note = await team.store(ALIKE[0]), await team.store("Lunch is at noon.")
    await settled(instance, team)
    (section,) = (await team.get(note))["sections"]
    await team.call("update_section", section_id=section["id"], content=ALIKE[1])
    await settled(instance, team)
    assert ids(await related(team, note, mode="links")) == ids([other])


async def test_links_reach_only_what_the_writer_could_read(instance, team):
    stranger = await instance.tenant()
    await stranger.store(ALIKE[0])
    await team.store(ALIKE[0], "secrets/billing")
    visible = await team.store(ALIKE[1], "notes/billing")
    await settled(instance, team)
    limited = await instance.key(team.tenant_id, categories=["notes"])
    note = await limited.store(ALIKE[2])
    await settled(instance, team)
    assert ids(await related(team, note, mode="links")) == ids([visible])


async def test_a_burst_of_writes_queues_one_job(instance, team):
    await instance.sql("DELETE FROM pgqueuer WHERE entrypoint = 'link_notes'")
    await team.store("\n".join(f"- Item {number}" for number in range(20)), split=True)
    waiting = "SELECT FROM pgqueuer WHERE entrypoint = 'link_notes' AND status = 'queued'"
    assert len(await instance.sql(waiting)) == 1


async def test_a_walk_neither_shows_nor_crosses_an_unreadable_note(instance, team):
    start, hidden, beyond = [await team.store(text) for text in ("Alpha", "Bravo", "Charlie")]
    await link(instance, start, hidden)
    await link(instance, hidden, beyond)
    limited = await instance.key(team.tenant_id, categories=["notes"])
    await instance.sql("UPDATE documents SET category = 'secrets' WHERE id = $1", hidden["id"])
    guest = await instance.person()
    for note in (start, beyond):
        await share(instance, note, guest)

    assert ids(await related(team, start, mode="links")) == ids([hidden])
    for caller in (limited, guest):
        assert await related(caller, start, mode="links") == []
        walked = await related(caller, start, mode="associate", temperature=1)
        assert ids(walked) == ids([beyond])
        assert walked[0]["discovery_path"] == [{"from_id": start["id"], "via": "meaning"}]
        with pytest.raises(ToolError, match="not found"):
            await related(caller, hidden, mode="associate")


async def test_a_walk_repeats_with_its_seed_and_tells_how_it_went(instance, team):
    topics = [f"topic{number}" for number in range(12)]
    text = "\n".join(f"- {topics[n]} {topics[n - 1]} {topics[n - 5]}" for n in range(len(topics)))
    start, linked, *_ = (await team.store(text, split=True))["documents"]
    await link(instance, start, linked)
    await settled(instance, team)

    walked = await related(team, start, mode="associate", limit=20)
    assert walked == await related(team, start, mode="associate", limit=20)
    paths = {note["document_id"]: note["discovery_path"] for note in walked}
    assert start["id"] not in paths
    assert paths[linked["id"]] == [{"from_id": start["id"], "via": "link"}]
    assert {path[-1]["via"] for path in paths.values()} == {"link", "keywords", "meaning"}
    assert all(path[0]["from_id"] == start["id"] and len(path) <= 3 for path in paths.values())
    assert len(await related(team, text="kafka", mode="associate")) == 5
    at_random = [await related(team, mode="associate", random_seed=seed) for seed in range(3)]
    assert at_random[0] != at_random[1] or at_random[1] != at_random[2]


async def test_a_walk_through_an_empty_memory_finds_nothing(team):
    assert await related(team, mode="associate") == []
    assert await related(team, mode="associate", text="anything") == []


@pytest.mark.parametrize(
    ("overlap", "steps", "new_role", "expected"),
    [(0, 1, False, 0.395), (0.7, 2, False, 0.54), (0.5, 1, False, 0.8175), (0.3, 3, True, 1)],
)
def test_a_partial_overlap_scores_best(overlap, steps, new_role, expected):
    worth = score(overlap=overlap, steps=steps, temperature=0.5, new_role=new_role)
    assert worth == pytest.approx(expected)


async def test_only_a_walk_can_do_without_a_document(team):
    with pytest.raises(ToolError, match="needs document_id"):
        await related(team, text="billing")
