import asyncio
import signal
from datetime import UTC, datetime
from uuid import UUID, uuid4

import pytest

from benchmarks.client import Client
from benchmarks.reverting import Scribbler
from memhold.core import system_transaction
from memhold.documents import revert_plan
from tests.support.changes import LONG_AGO, labelled, picture
from tests.support.instance import Caller, ToolError, eventually
from tests.support.outages import BLOCKED


@pytest.fixture
async def lead(instance, team):
    return await instance.person(team.tenant_id, role="admin")


@pytest.fixture
async def agent(instance, team):
    return await labelled(instance, team.tenant_id, "agent")


def revert(lead, **arguments):
    asked = {"actor": "agent", "since": LONG_AGO, "dry_run": False}
    return lead.call("revert_changes", **asked | arguments)


def undo(lead, reverted):
    return lead.call("undo_revert", revert_id=reverted["revert_id"], dry_run=False)


async def text(caller, path):
    return (await caller.call("get_document", path=path, format="markdown"))["content"]


def link(caller, source, edge_type, target):
    return caller.call("link_documents", source_id=source, target_id=target, edge_type=edge_type)


def left(reverted):
    return {item["path"]: item["reason"] for item in reverted["items"] if "reason" in item}


@pytest.mark.slow
async def test_mixed_changes_are_taken_back_exactly_and_that_is_undone(instance, lead, agent):
    """`benchmarks.reverting` does the same with a thousand."""
    scribbler, guest = Scribbler(seed=16, notes=12), await instance.person()
    with Client(instance.url, lead.key) as client:
        await asyncio.to_thread(scribbler.furnish, client, guest.email)
    before = await picture(instance, lead.tenant_id)
    with Client(instance.url, agent.key) as client:
        assert len(await asyncio.to_thread(scribbler.scribble, client, 120)) == 12
    after = await picture(instance, lead.tenant_id)

    preview = await lead.call("revert_changes", actor="agent", since=LONG_AGO)
    assert await picture(instance, lead.tenant_id) == after
    reverted = await revert(lead, expected_plan=preview["plan"])
    assert (reverted["left"], reverted["items"]) == (0, preview["items"])
    assert await picture(instance, lead.tenant_id) == before
    assert (await revert(lead))["items"] == []

    await undo(lead, reverted)
    assert await picture(instance, lead.tenant_id) == after


async def test_a_server_that_is_killed_half_way_has_changed_nothing(new_instance, new_memhold):
    instance = await new_instance()
    team = await instance.tenant()
    lead = await instance.person(team.tenant_id, role="admin")
    agent = await labelled(instance, team.tenant_id, "agent")
    for number in range(3):
        await lead.store("Right.", f"ops/n{number}")
    before = await picture(instance, team.tenant_id)
    await link(agent, "ops/n0", "supports", "ops/n1")
    for number in range(3):
        await agent.store("Wrong.", f"ops/n{number}")
    after = await picture(instance, team.tenant_id)

    server = await asyncio.to_thread(new_memhold(DATABASE_URL=instance.database_url).start)
    # Notes are put back newest first, so this stops the revert at its last one.
    held = "SELECT FROM sections WHERE (tenant_id, document_id) = ($1, $2) FOR UPDATE"
    waiting = f"{BLOCKED} AND w.pid = $1"
    async with system_transaction(instance.services) as tx:
        await tx.conn.execute(
            held, team.tenant_id, next(UUID(k) for k in after if after[k]["path"] == "ops/n0")
        )
        pid = await tx.conn.fetchval("SELECT pg_backend_pid()")
        remote = Caller(instance.http, lead.key, address=f"{server.url}/mcp")
        call = asyncio.create_task(revert(remote))
        await eventually(lambda: instance.sql(waiting, pid))
        server.stop(signal.SIGKILL)
        assert isinstance((await asyncio.gather(call, return_exceptions=True))[0], Exception)

    assert await picture(instance, team.tenant_id) == after
    assert (await revert(lead))["changes"] == 4
    assert await picture(instance, team.tenant_id) == before


async def test_swapped_and_reused_paths_come_back(instance, lead, agent):
    for name in "abc":
        await lead.store(f"Text {name}.", f"ops/{name}")
    before = await picture(instance, lead.tenant_id)
    for old, new in ("at", "ba", "tb"):
        await agent.call("edit_document", path=f"ops/{old}", move_to=f"ops/{new}")
    await agent.call("delete_document", path="ops/c")
    await agent.store("Impostor.", "ops/c")
    after = await picture(instance, lead.tenant_id)

    reverted = await revert(lead)
    assert await picture(instance, lead.tenant_id) == before
    assert [hit["path"] for hit in await lead.search("Impostor", semantic_weight=0)] == []
    await undo(lead, reverted)
    assert await picture(instance, lead.tenant_id) == after


async def test_what_someone_else_changed_afterwards_is_left_and_listed(team, lead, agent):
    for name in "abc":
        await lead.store(f"Text {name}.", f"ops/{name}")
    await agent.store("Wrong.", "ops/a")
    await team.call("update_memory", path="ops/a", tags=["checked"])
    # b cannot go back, so it stays in the way of c.
    await agent.call("edit_document", path="ops/b", move_to="ops/t")
    await agent.call("edit_document", path="ops/c", move_to="ops/d")
    await agent.call("edit_document", path="ops/t", move_to="ops/c")
    await team.store("Another.", "ops/b")
    await agent.store("New.", "ops/new")
    await team.store("Old.", "ops/old")
    await link(team, "ops/new", "supersedes", "ops/old")
    await agent.store("Relied on.", "ops/basis")
    await link(team, "ops/a", "depends_on", "ops/basis")

    reverted = await revert(lead)
    assert left(reverted) == {
        "ops/a": "test changed it afterwards",
        "ops/basis": "test gave it a depends_on link afterwards",
        "ops/c": "another note now has its path ops/b",
        "ops/d": "another note now has its path ops/c",
        "ops/new": "test gave it a supersedes link afterwards",
    }
    assert (reverted["changes"], "revert_id" in reverted) == (0, False)
    assert await text(lead, "ops/a") == "Wrong."


async def test_reverts_build_on_each_other_and_an_undo_spares_other_work(lead, agent):
    await lead.store("One.", "ops/a")
    await agent.store("Two.", "ops/a")
    later = datetime.now(UTC).isoformat()
    await agent.store("Three.", "ops/a")
    await revert(lead, since=later)
    assert await text(lead, "ops/a") == "Two."
    await agent.store("Four.", "ops/a")
    await agent.store("Junk.", "ops/b")
    reverted = await revert(lead)
    assert (await text(lead, "ops/a"), reverted["changes"]) == ("One.", 3)

    await lead.store("Mine.", "ops/own")
    await lead.store("Mine too.", "ops/b")
    undone = await undo(lead, reverted)
    assert left(undone) == {"ops/b": "another note now has its path ops/b"}
    assert [await text(lead, f"ops/{n}") for n in ("a", "own")] == ["Four.", "Mine."]
    assert (await undo(lead, reverted))["changes"] == 0
    await revert(lead)
    assert await text(lead, "ops/a") == "One."
    with pytest.raises(ToolError, match="no such revert"):
        await undo(lead, {"revert_id": str(uuid4())})


async def test_only_the_previewed_plan_is_carried_out(lead, agent):
    await agent.store("Junk.", "ops/a")
    preview = await revert(lead, dry_run=True)
    await agent.store("More junk.", "ops/a")
    with pytest.raises(ToolError, match="changed since the preview"):
        await revert(lead, expected_plan=preview["plan"])
    assert await text(lead, "ops/a") == "More junk."


async def test_a_person_means_all_their_keys_and_a_label_just_one(instance, team, lead):
    ada = await instance.person(team.tenant_id)
    await instance.sql("UPDATE users SET name = 'Ada' WHERE email = $1", ada.email)
    laptop = await labelled(instance, team.tenant_id, "laptop", subject_id=ada.subject_id)
    for caller, path in ((ada, "ops/a"), (laptop, "ops/b"), (team, "ops/c")):
        await caller.store("Text.", path)

    async def paths(actor):
        return [item["path"] for item in (await revert(lead, actor=actor, dry_run=True))["items"]]

    await instance.admin.call("revoke_user", email=ada.email)
    for actor in ("ada", ada.email.upper(), ada.subject_id):
        assert await paths(actor) == ["ops/a", "ops/b"]
    for actor in ("Laptop", laptop.key_id, "Ada (laptop)"):
        assert await paths(actor) == ["ops/b"]
    with pytest.raises(ToolError, match=r"fits several actors.* for Ada \(test\), made") as error:
        await paths("test")
    assert " for test, made" in str(error.value)
    with pytest.raises(ToolError, match="no change on record"):
        await paths(lead.email)


async def test_a_deletions_grants_return_unless_their_holder_or_the_right_is_gone(
    instance, lead, agent
):
    note = {"document_id": (await lead.store("Shared.", "ops/a"))["id"]}
    stays, leaves, revoked = [await instance.person() for _ in range(3)]
    for guest in (stays, leaves, revoked):
        await lead.call("grant_document_access", **note, email=guest.email, relation="viewer")
    await agent.call("delete_document", **note)
    await agent.call("restore_document", **note)
    await lead.call("revoke_document_access", **note, email=revoked.email, relation="viewer")
    await instance.admin.call("revoke_user", email=leaves.email)

    reverted = await revert(lead)
    (item,) = reverted["items"]
    assert item["shared_with"] == [f"{stays.email} (viewer)"]
    grants = await lead.call("list_document_grants", **note)
    assert [grant["email"] for grant in grants] == [stays.email]
    await undo(lead, reverted)
    assert await lead.call("list_document_grants", **note) == []


async def test_a_merges_names_and_a_superseded_note_come_back(instance, lead, agent):
    notes = [await lead.get(await lead.store(f"Text {n}.", f"ops/{n}")) for n in "abc"]
    await lead.store("See [[b]].", "ops/index")

    async def linked():
        return [edge["target_path"] for edge in await lead.call("list_edges", path="ops/index")]

    kept = [note["sections"][0]["id"] for note in notes[:2]]
    await agent.call("merge_documents", winner_id="ops/a", loser_id="ops/b", sections_to_keep=kept)
    await link(agent, "ops/a", "supersedes", "ops/c")
    # As for a link from before links had a history.
    await instance.sql("DELETE FROM link_changes WHERE tenant_id = $1", UUID(lead.tenant_id))
    after = await picture(instance, lead.tenant_id)
    reverted = await revert(lead)
    assert (await linked(), await text(lead, "ops/c")) == (["ops/b"], "Text c.")
    await undo(lead, reverted)
    assert (await linked(), await picture(instance, lead.tenant_id)) == (["ops/a"], after)


async def test_what_cannot_come_back_is_said(new_instance):
    instance = await new_instance()
    team = await instance.tenant()
    lead = await instance.person(team.tenant_id, role="admin")
    agent = await labelled(instance, team.tenant_id, "agent", subject_id=lead.subject_id)
    await instance.configure(history_enabled=False)
    await lead.store("Right.", "ops/unkept")
    await instance.configure(history_enabled=True)
    await agent.store("Wrong.", "ops/unkept")
    await lead.store("Right.", "ops/purged")
    await agent.call("delete_document", path="ops/purged", purge=True)
    await lead.store("Brief.", "ops/brief", ttl_days=1)
    await agent.call("update_memory", path="ops/brief", clear=["ttl_days"])
    await instance.sql(
        """UPDATE document_versions SET attributes = attributes || $1
           WHERE attributes ->> 'expires_at' IS NOT NULL""",
        {"expires_at": LONG_AGO},
    )

    reverted = await revert(lead)
    assert reverted["erased"] == 1
    assert left(reverted) == {
        "ops/unkept": "history was off for some of its changes",
        "ops/brief": "its earlier lifetime is over, so it would be erased at once",
    }
    await instance.configure(history_enabled=False)
    with pytest.raises(ToolError, match="history is off"):
        await revert(lead)


async def test_past_the_limit_it_is_refused_and_can_be_done_in_parts(lead, agent, monkeypatch):
    monkeypatch.setattr(revert_plan, "MAX_CHANGES", 2)
    await agent.store("One.", "ops/a")
    later = datetime.now(UTC).isoformat()
    await agent.store("Two.", "ops/a")
    await agent.store("Three.", "ops/a")
    with pytest.raises(ToolError, match="over 2 changes"):
        await revert(lead)
    with pytest.raises(ToolError, match="at most 600"):
        await revert(lead, actor="a" * 601)
    assert [(await revert(lead, since=at))["changes"] for at in (later, LONG_AGO)] == [2, 1]


async def test_it_takes_a_managers_full_key(instance, team, lead, agent):
    await agent.store("Junk.", "ops/a")
    limited = await instance.key(team.tenant_id, subject_id=lead.subject_id, categories=["ops"])
    for caller in (team, limited):
        with pytest.raises(ToolError, match="forbidden"):
            await revert(caller, dry_run=True)


async def test_a_quota_counts_only_what_a_revert_adds_in_all(instance, lead, agent):
    await instance.admin.call("update_tenant", tenant_id=lead.tenant_id, max_notes=1)
    await agent.store("Junk.", "ops/junk")
    await agent.call("delete_document", path="ops/junk")
    await lead.store("Right.", "ops/a")
    await agent.call("delete_document", path="ops/a")
    await agent.call("restore_document", path="ops/junk")
    assert (await revert(lead))["notes"] == 2

    await agent.call("delete_document", path="ops/a")
    await lead.store("Another.", "ops/b")
    with pytest.raises(ToolError, match="past its quota"):
        await revert(lead)
