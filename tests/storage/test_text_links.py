"""Links that notes' texts make, through the tools and on the real database."""

import asyncio
import random
from contextlib import asynccontextmanager
from uuid import UUID

import pytest

from memhold.core import NoPayload, system_transaction
from memhold.storage import drafts, queries, text_links, writer
from memhold.storage.paths import Path
from tests.support.curation import link, merge, section_ids
from tests.support.instance import ToolError, eventually
from tests.support.outages import BLOCKED
from tests.transfer.helpers import export, exported, managed_tenant, upload


async def out(caller, note):
    """The paths that the note's text links to."""
    found = await caller.call("list_edges", document_id=note["id"])
    return sorted(
        e["target_path"] for e in found if e.get("in_text") and e["source_id"] == note["id"]
    )


@asynccontextmanager
async def writing(instance, caller):
    async with system_transaction(instance.services, UUID(caller.tenant_id)) as tx:
        yield tx


async def save(tx, path, text):
    saved = await writer.save(tx, Path.parse(path), await drafts.prepare(text), {})
    return {"id": str(saved.document.id)}


async def retitle(caller, note, title):
    reply = await caller.request("PATCH", f"/api/documents/{note['id']}", json={"title": title})
    reply.raise_for_status()


async def move(instance, caller, note, path):
    async with writing(instance, caller) as tx:
        document = await queries.lock(tx, UUID(note["id"]))
        await writer.amend(tx, document, Path.parse(path)._asdict(), change="update_attributes")


@pytest.mark.parametrize("target_first", [True, False])
@pytest.mark.parametrize(
    "link",
    [
        "[[deploy]]", "[[DEPLOY|how]]", "![[deploy#Steps]]", "[[ops/deploy]]", "[[how we  ship]]",
        "[[Rollout]]", "[a](../ops/deploy.md#x)", "[a](</ops/deploy.md>)",
        "[a](How%20we%20ship.md)", "[a][b]\n\n[B]: ../ops/deploy.md",
    ],
)  # fmt: skip
async def test_each_form_links_whichever_note_comes_first(team, link, target_first):
    target = ("---\naliases: [Rollout]\n---\n# How we ship\nSlowly.", "ops/deploy")
    if target_first:
        await team.store(*target)
    note = await team.store(f"See {link}", "notes/a")
    if not target_first:
        assert await out(team, note) == []
        await team.store(*target)
    assert await out(team, note) == ["ops/deploy"]


async def test_links_follow_edits_and_unchanged_ones_are_not_rewritten(instance, team):
    for name in "abc":
        await team.store(name, f"n/{name}")
    note = await team.store("[[a]]\n\n- needs [[b]]", "n/s")
    rows = "SELECT id, xmin::text, label FROM edges WHERE source_id = $1 AND label IS NOT NULL"
    before = await instance.sql(rows, note["id"])
    await team.store("[[c]] `[[a]]` [[s]]\n\n- needs [[b]]", "n/s")
    assert await out(team, note) == ["n/b", "n/c"]
    assert await instance.sql(rows, note["id"]) == before
    assert before[0]["label"] == "needs"

    await team.call("restore_document", document_id=note["id"])
    assert await out(team, note) == ["n/a", "n/b"]
    await team.store("Nothing.", "n/s")
    assert await out(team, note) == []


@pytest.mark.parametrize("seed", range(3))
async def test_the_best_of_several_wins_in_any_order_of_arrival(team, seed):
    best_first = [
        ("z/own", {"title": "X", "project": "p"}),
        ("a/b/x", {}),
        ("a/b/titled", {"title": "X"}),
        ("a/x", {}),
        ("a/c/x", {}),
        ("c/x", {}),
        ("b/titled", {"title": "x"}),
        ("a/b/X", {"project": "other"}),
    ]
    writes = [*best_first, ("a/b/source", {"project": "p"})]
    random.Random(seed).shuffle(writes)
    notes = {path: await team.store("[[x]]", path, **more) for path, more in writes}
    for path, _ in best_first:
        assert await out(team, notes["a/b/source"]) == [path]
        await team.call("delete_document", document_id=notes[path]["id"], purge=False)
    assert await out(team, notes["a/b/source"]) == []
    await team.call("restore_document", document_id=notes["c/x"]["id"])
    assert await out(team, notes["a/b/source"]) == ["c/x"]


async def test_a_name_stays_within_its_tenant(instance, team):
    await (await instance.tenant()).store("Theirs", "n/x")
    assert await out(team, await team.store("[[x]] [[n/x]]")) == []


async def test_a_new_title_gains_links_and_keeps_the_old_ones(team):
    target = await team.store("Text", "n/t", title="Old")
    early, late = await team.store("[[Old]]"), await team.store("[[New]]")
    await retitle(team, target, "New")
    assert await out(team, early) == await out(team, late) == ["n/t"]
    await team.store("Text", "n/u", title="Old")
    assert await out(team, early) == ["n/u"]


async def test_a_move_keeps_links_both_ways_through_later_edits(instance, team):
    await team.store("Near", "a/near")
    await team.store("Far", "b/near")
    await team.store("Up", "a/up")
    text = "[[near]] [up](./up.md)"
    moved = await team.store(text, "a/moved")
    linking = await team.store("[[moved]]", "a/one"), await team.store("[m](./moved.md)", "a/two")
    waiting = await team.store("[[b/renamed]]")
    await move(instance, team, moved, "b/renamed")

    await team.store(f"{text} [[one]]", "b/renamed")
    await team.store("Edited [[moved]] [[up]]", "a/one")
    await team.call("delete_document", document_id=moved["id"])
    await team.call("restore_document", document_id=moved["id"])
    assert await out(team, moved) == ["a/near", "a/one", "a/up"]
    assert await out(team, linking[0]) == ["a/up", "b/renamed"]
    assert await out(team, linking[1]) == await out(team, waiting) == ["b/renamed"]

    await team.store("A new note at the old path", "a/moved")
    assert await out(team, linking[1]) == ["a/moved"]


async def test_an_archived_note_keeps_its_links_until_a_live_one_has_the_name(team):
    old, new = await team.store("Old", "a/x"), await team.store("New", "a/y")
    note = await team.store("- supersedes [[y]]\n- [[x]]", "a/s")
    await team.call(
        "link_documents", source_id=new["id"], target_id=old["id"], edge_type="supersedes"
    )
    assert await out(team, note) == ["a/x", "a/y"]
    await team.store("Far, but live", "z/x")
    assert await out(team, note) == ["a/y", "z/x"]
    assert (await team.get(new))["version"] == 1


async def test_a_deliberate_link_outlasts_the_text_and_the_text_outlasts_it(team):
    target, note = await team.store("T", "n/t"), await team.store("[[t]]", "n/s")
    ends = {"source_id": note["id"], "target_id": target["id"], "edge_type": "relates_to"}
    (edge,) = await team.call("list_edges", document_id=note["id"])
    with pytest.raises(ToolError, match="take it out of the text"):
        await team.call("unlink_documents", edge_id=edge["id"])

    await team.call("link_documents", **ends, strength=0.5)
    for text in ("Nothing", "- needs [[t]]"):
        await team.store(text, "n/s")
        (kept,) = await team.call("list_edges", document_id=note["id"])
        assert (kept["id"], kept["strength"], kept.get("in_text")) == (edge["id"], 0.5, None)
    await team.call("unlink_documents", edge_id=edge["id"])
    assert await out(team, note) == ["n/t"]


async def test_a_purge_hands_links_on_and_leaves_no_row(instance, team):
    manager = await instance.person(team.tenant_id, "admin")
    near, _ = await team.store("[[s]]", "a/x"), await team.store("Far", "b/x")
    note = await team.store("[[x]]", "a/s")
    await manager.call("delete_document", document_id=near["id"], purge=True)
    assert await out(team, note) == ["b/x"]
    left = """SELECT name FROM mentions WHERE $1 IN (source_id, target_id)
              UNION ALL SELECT name FROM note_names WHERE document_id = $1"""
    assert await instance.sql(left, near["id"]) == []


async def test_only_the_first_links_of_a_note_count(team):
    await team.store("In", f"n/n{text_links.MAX_LINKS - 1}")
    await team.store("Out", f"n/n{text_links.MAX_LINKS}")
    note = await team.store(" ".join(f"[[n{n}]]" for n in range(text_links.MAX_LINKS + 5)))
    assert await out(team, note) == [f"n/n{text_links.MAX_LINKS - 1}"]


async def test_a_limited_key_sees_what_it_would_without_the_hidden_notes(instance, team):
    limited = await instance.key(team.tenant_id, categories=["open"])
    await team.store("Secret", "hr/layoffs")
    await team.store("Secret", "hr/pay")
    await limited.store("A decoy", "open/decoy", title="hr/layoffs")
    note = await limited.store("[[hr/layoffs]] [[pay]]", "open/probe")
    assert await out(limited, note) == ["open/decoy"]
    assert await out(team, note) == ["hr/pay", "open/decoy"]
    assert (await limited.call("memory_stats"))["links"] == 1


@pytest.mark.parametrize("order", [("source", "target"), ("target", "source")])
async def test_two_writes_that_cannot_see_each_other_are_linked(instance, team, order):
    texts, notes = {"source": "[[target]]", "target": "Text"}, {}
    async with writing(instance, team) as outer:
        notes[order[0]] = await save(outer, f"n/{order[0]}", texts[order[0]])
        notes[order[1]] = await team.store(texts[order[1]], f"n/{order[1]}")
    assert await out(team, notes["source"]) == ["n/target"]


async def test_many_writes_at_once_lose_no_link_and_never_deadlock(team):
    count = 24
    for step in (1, 5):
        texts = [f"[[n{(n + step) % count}]] [[n{(n - step) % count}]]" for n in range(count)]
        plain = [team.store("Plain", f"n/plain{step}-{n}") for n in range(count)]
        linking = [team.store(f"{t} [[plain{step}-{n}]]", f"n/n{n}") for n, t in enumerate(texts)]
        await asyncio.gather(*(each for pair in zip(plain, linking, strict=True) for each in pair))
        assert (await team.call("memory_stats"))["links"] == 3 * count


async def test_a_commit_gives_way_to_a_write_that_holds_its_link(instance, team):
    target, note = await team.store("T", "n/t"), await team.store("[[New]]", "n/s")
    automatic = """INSERT INTO edges (tenant_id, source_id, target_id, edge_type, automatic)
                   VALUES ($1, $2, $3, 'relates_to', true)"""
    await instance.sql(automatic, team.tenant_id, note["id"], target["id"])
    async with writing(instance, team) as tx:
        await save(tx, "n/s", "[[New]] and [[more]]")  # deletes the automatic link
        retitling = asyncio.create_task(retitle(team, target, "New"))
        await eventually(lambda: instance.sql(BLOCKED))
    await retitling
    assert await out(team, note) == ["n/t"]


async def test_notes_from_before_gain_their_links_once(instance, team):
    await team.store("T", "n/t")
    note = await team.store("[[t]]", "n/s")
    for table in ("note_links", "note_names", "mentions", "edges"):
        await instance.sql(f"DELETE FROM {table} WHERE tenant_id = $1", team.tenant_id)
    rows = "SELECT xmin::text FROM note_links WHERE tenant_id = $1"
    await text_links.renew_links.handler(instance.services, NoPayload())
    assert await out(team, note) == ["n/t"]
    done = await instance.sql(rows, team.tenant_id)
    await text_links.renew_links.handler(instance.services, NoPayload())
    assert await instance.sql(rows, team.tenant_id) == done


async def test_an_export_leaves_them_to_the_text(instance, team):
    await team.store("T", "n/t")
    await team.store("[[t]]", "n/s")
    assert await exported(team, "link") == []
    other = await managed_tenant(instance)
    await upload(other, await export(team), "all.jsonl")
    assert await out(other, await other.call("get_document", path="n/s")) == ["n/t"]


@pytest.mark.parametrize("seed", range(4))
async def test_any_series_of_writes_ends_as_if_all_were_resolved_anew(instance, team, seed):
    pick = random.Random(seed).choice
    paths = [f"{folder}/{slug}" for folder in ("a", "a/b", "a/c", "d") for slug in "xyz"]
    forms = ["[[x]]", "[[y]]", "[[b/z]]", "[t](z.md)", "[t](../x.md)", "[[d/y]]", ""]
    linked = "SELECT source_id, target_id FROM edges WHERE tenant_id = $1 AND in_text ORDER BY 1, 2"
    for step in range(60):
        async with writing(instance, team) as tx:
            path, other = Path.parse(pick(paths)), Path.parse(pick(paths))
            note, action = await writer.at_path(tx, path), pick(range(8))
            if not note or action > 3:
                columns = {"title": pick("xyzw"), "project": pick([None, None, "p", "q"])}
                draft = await drafts.prepare(f"Text {pick(forms)} {pick(forms)}")
                await writer.save(tx, path, draft, columns)
            elif action < 2:
                await writer.retire(tx, note, ["archived", "deleted"][action])
            elif action == 2:
                await writer.purge(tx, note)
            elif not await writer.at_path(tx, other):
                await writer.amend(tx, note, other._asdict(), change="update_attributes")
        if step % 6 == 5:
            before = await instance.sql(linked, team.tenant_id)
            await instance.sql(
                """WITH forgotten AS (DELETE FROM mentions WHERE tenant_id = $1)
                   UPDATE note_links SET reader = reader WHERE tenant_id = $1""",
                team.tenant_id,
            )
            assert await instance.sql(linked, team.tenant_id) == before
    assert before


async def test_a_merge_hands_links_to_the_winner_and_its_undo_hands_them_back(team):
    for path in ("a/near", "b/near", "b/dropped"):
        await team.store("Text", path)
    winner = await team.store("Kept", "a/winner")
    loser = await team.store("## One\n[n](./near.md)\n## Two\n[[dropped]]", "b/loser")
    note = await team.store("[[loser]]", "c/note")
    kept = [*await section_ids(team, winner), (await section_ids(team, loser))[0]]
    await merge(team, winner, loser, kept)
    assert (await out(team, note), await out(team, winner)) == (["a/winner"], ["b/near"])
    assert len(await team.call("list_edges", document_id=winner["id"])) == 2

    await team.call("restore_document", document_id=winner["id"])
    assert (await out(team, note), await out(team, winner)) == (["b/loser"], [])
    assert await out(team, loser) == ["b/dropped", "b/near"]


async def test_a_merge_keeps_a_deliberate_link_that_the_winners_text_also_makes(team):
    target, winner = await team.store("Text", "n/t"), await team.store("[[t]]", "n/winner")
    loser = await team.store("Other")
    await link(team, loser, "relates_to", target)
    await merge(team, winner, loser, await section_ids(team, winner))
    (edge,) = await team.call("list_edges", document_id=winner["id"])
    assert "in_text" not in edge
    await team.call("restore_document", document_id=winner["id"])
    assert await out(team, winner) == ["n/t"]


async def test_links_follow_edit_document(team):
    target = await team.store("Text", "a/t")
    note = await team.store("# Journal\n\n- one\n", "a/journal")
    await team.call("edit_document", path="a/journal", append="- met [t](./t.md)")
    await team.call("edit_document", path="a/t", move_to="b/u")
    await team.call("edit_document", path="a/journal", move_to="c/journal")
    await team.call("edit_document", path="c/journal", append="- and [[another]]")
    assert await out(team, note) == ["b/u"]
    await team.call("restore_document", document_id=target["id"])
    assert await out(team, note) == ["a/t"]
    await team.call("edit_document", path="c/journal", old_text="[t](./t.md)", new_text="nobody")
    assert await out(team, note) == []
