import asyncio

import pytest

from tests.support.curation import guest, link, text_of
from tests.support.instance import ToolError


async def edges(caller, stored):
    return await caller.call("list_edges", document_id=stored["id"])


async def unlink(caller, edge):
    return await caller.call("unlink_documents", edge_id=edge["id"])


async def test_an_edge_shows_from_both_ends_and_is_made_only_once(team):
    api = await team.store("# API\n\nServes.", "svc/api")
    db = await team.store("# DB\n\nStores.", "svc/db")

    made = await link(team, api, "depends_on", db)

    assert await link(team, api, "depends_on", db) == made
    (edge,) = await edges(team, db)
    assert await edges(team, api) == [edge]
    assert (edge["source_path"], edge["target_title"]) == ("svc/api", "DB")
    assert await unlink(team, edge) == {"status": "unlinked"}
    assert await edges(team, api) == []


async def test_superseding_archives_the_target_until_the_last_such_edge_goes(team):
    old, new, newer = [await team.store(f"Port {port}.") for port in (5433, 5434, 5435)]
    first, second = [await link(team, each, "supersedes", old) for each in (new, newer)]

    assert first["target_archived"]
    assert not await team.search("5433", semantic_weight=0)
    assert len(await edges(team, old)) == 2
    assert "target_restored" not in await unlink(team, first)
    assert (await unlink(team, second))["target_restored"]
    assert await team.search("5433", semantic_weight=0)


async def test_an_archived_note_frees_its_path_and_stays_archived_while_that_is_taken(team):
    old = await team.store("Old.", "a/b")
    edge = await link(team, await team.store("New."), "supersedes", old)
    occupant = await team.store("Another.", "a/b")

    await unlink(team, edge)

    assert await text_of(team, occupant) == "Another."
    assert [d["id"] for d in await team.call("list_documents", state="archived")] == [old["id"]]


async def test_two_notes_cannot_supersede_each_other_even_at_the_same_moment(team):
    a, b = await team.store("A."), await team.store("B.")
    results = await asyncio.gather(
        link(team, a, "supersedes", b), link(team, b, "supersedes", a), return_exceptions=True
    )
    (refusal,) = (result for result in results if isinstance(result, ToolError))
    assert "cycle" in str(refusal)
    assert len(await team.call("list_documents", tenant_id=team.tenant_id)) == 1


async def test_a_deleted_notes_edges_are_hidden_and_come_back_with_it(team):
    a, b = await team.store("A."), await team.store("B.")
    await link(team, a, "supports", b)
    await team.call("delete_document", document_id=b["id"])
    assert await edges(team, a) == []
    await team.call("restore_document", document_id=b["id"])
    assert len(await edges(team, a)) == 1


async def test_edges_to_what_a_caller_cannot_read_look_absent(instance, team):
    shown, also, hidden = [await team.store("Text.", path) for path in ("a/1", "a/2", "b/3")]
    visible = await link(team, shown, "refines", also)
    invisible = await link(team, shown, "refines", hidden)
    await link(team, hidden, "causes", shown)

    for caller in (
        await guest(instance, (shown, "editor"), (also, "viewer")),
        await instance.key(team.tenant_id, categories=["a"]),
    ):
        assert [edge["id"] for edge in await edges(caller, shown)] == [visible["id"]]
        with pytest.raises(ToolError, match="not found"):
            await unlink(caller, invisible)
        with pytest.raises(ToolError, match="not found"):
            await link(caller, shown, "supports", hidden)


async def test_linking_needs_the_source_writable_and_superseding_both(instance, team):
    mine, theirs = await team.store("Mine."), await team.store("Theirs.")
    visitor = await guest(instance, (mine, "editor"), (theirs, "viewer"))

    assert await link(visitor, mine, "refines", theirs)
    for source, edge_type, target, error in (
        (theirs, "refines", mine, "forbidden"),
        (mine, "supersedes", theirs, "forbidden"),
        (mine, "refines", mine, "invalid input: .*itself"),
        (mine, "likes", theirs, "invalid input: edge_type"),
        (mine, "refines", await visitor.store("At home."), "invalid input: .*different tenants"),
    ):
        with pytest.raises(ToolError, match=error):
            await link(visitor, source, edge_type, target)


@pytest.mark.parametrize("argument", ["expected_version", "expected_target_version"])
async def test_nothing_is_superseded_if_either_end_has_changed_since_it_was_read(team, argument):
    old, new = await team.store("Old."), await team.store("New.")
    ends = {"source_id": new["id"], "target_id": old["id"], "edge_type": "supersedes"}

    with pytest.raises(ToolError, match="conflict: expected version 2"):
        await team.call("link_documents", **ends, **{argument: 2})

    assert (await edges(team, old), await text_of(team, old)) == ([], "Old.")
    assert (await team.call("link_documents", **ends, **{argument: 1}))["target_archived"]
