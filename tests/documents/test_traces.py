"""What a purge or an erasure must not leave in other rows, and must not stand in the way of."""

import asyncio
import os
from uuid import UUID, uuid4

import pytest

from benchmarks.credentials import made_up
from memhold.core import NoPayload, system_transaction
from memhold.curation import sweeps
from memhold.db.embedded.programs import bin_dir
from memhold.storage import edges
from memhold.storage.eraser import Eraser
from tests.support.curation import section_ids
from tests.support.instance import ToolError
from tests.transfer.helpers import managed_tenant


@pytest.fixture
async def manager(instance):
    return await managed_tenant(instance)


async def dumped(instance, *words):
    """Those that the database holds."""
    process = await asyncio.create_subprocess_exec(
        *(bin_dir() / "pg_dump", "--enable-row-security", "--data-only", instance.database_url),
        env=os.environ | {"PGOPTIONS": "-c memhold.operator=on"},
        stdout=asyncio.subprocess.PIPE,
    )
    dump = (await process.communicate())[0].decode().lower()
    assert process.returncode == 0
    return [word for word in words if word.lower() in dump]


async def merge(caller, winner, loser):
    """Keeps the last section of each."""
    kept = [(await section_ids(caller, note))[-1] for note in (winner, loser)]
    ids = {"winner_id": winner["id"], "loser_id": loser["id"]}
    await caller.call("merge_documents", **ids, sections_to_keep=kept)


async def merged_twice(caller, loser):
    """Each winner has a later merge too, so no record of a merge names the loser."""
    for slug in ("middle", "last"):
        winner = await caller.store(f"## {slug}\n\nText.", f"notes/{slug}")
        await merge(caller, winner, loser)
        extra = await caller.store("## More\n\nMore.", f"notes/more-{slug}")
        kept = await section_ids(caller, winner)
        ids = {"winner_id": winner["id"], "loser_id": extra["id"]}
        await caller.call("merge_documents", **ids, sections_to_keep=kept)
        loser = winner
    return winner


async def targets(caller, note):
    found = await caller.call("list_edges", document_id=note["id"])
    return sorted(
        e["target_path"] for e in found if e.get("in_text") and e["source_id"] == note["id"]
    )


@pytest.mark.parametrize("expires", [False, True])
async def test_a_purge_takes_a_notes_names_from_those_it_was_merged_into(
    instance, manager, expires
):
    words = alias, title, category, slug = [f"w{uuid4().hex}" for _ in range(4)]
    await manager.store("Other.", "notes/other")
    text = f"---\naliases: [{alias}]\n---\n# {title}\n\n## See\n\n[[other]]"
    loser = await manager.store(text, f"{category}/{slug}")
    winner = await merged_twice(manager, loser)
    if expires:
        await instance.sql("UPDATE documents SET expires_at = now() WHERE id = $1", loser["id"])
        await sweeps.sweep_documents.handler(instance.services, NoPayload())
    else:
        await manager.call("delete_document", document_id=loser["id"], purge=True)
    assert await dumped(instance, *words) == []
    assert await targets(manager, winner) == ["notes/other"]
    assert await targets(manager, await manager.store("[[middle]]")) == ["notes/last"]


async def test_the_end_of_retention_keeps_only_names_that_links_go_by(instance, manager):
    loser = await manager.store("# Unused bilby\n\n## Body\n\nText.", "notes/first")
    await merged_twice(manager, loser)
    source = await manager.store("[[first]]")
    await instance.sql("UPDATE documents SET updated_at = '2001-01-01' WHERE id = $1", loser["id"])
    await sweeps.sweep_documents.handler(instance.services, NoPayload())
    assert await dumped(instance, "unused bilby") == []
    assert await targets(manager, source) == ["notes/last"]


async def test_an_erasure_reaches_the_names_that_merges_passed_on(instance, manager):
    token = made_up("Shopify token", "passed on")
    loser = await manager.store(f"# Shop {token}\n\n## Body\n\nText.", "notes/first")
    await merged_twice(manager, loser)
    await manager.call("erase_secrets", document_id=loser["id"])
    assert await dumped(instance, token) == []
    assert await targets(manager, await manager.store("[[first]]")) == ["notes/last"]


async def test_a_text_is_erased_that_only_a_name_or_a_link_has(instance, manager):
    loser = await manager.store("# Open sesame\n\n## Body\n\nText.", "notes/first")
    winner, other = await merged_twice(manager, loser), await manager.store("[[Open sesame]]")
    async with system_transaction(instance.services, UUID(manager.tenant_id)) as tx:
        link = {"strength": 1, "label": "label quoll", "overwrite": True}
        await edges.put(tx, UUID(winner["id"]), UUID(other["id"]), "supports", **link)
    assert await targets(manager, other) == ["notes/last"]
    for text in ("Open sesame", "label quoll"):
        for status in ("erased", "nothing_found"):
            erased = await manager.call("erase_secrets", path="notes/last", text=text)
            assert erased["status"] == status
    assert await targets(manager, other) == []
    assert await dumped(instance, "label quoll") == []


async def test_no_slug_name_or_category_keeps_an_erased_text(instance, manager):
    await instance.admin.call("update_tenant", tenant_id=manager.tenant_id, secrets="off")
    notes = {
        "galah kakapo": await manager.call("store_memory", content="Wifi phrase: galah kakapo"),
        None: await manager.call("store_memory", content="# db password: Xk7#mQ2$vL9!pW\n\nBody"),
        "hunter2abc99": await manager.store("Body", "hunter2abc99/x"),
    }
    for at, text in enumerate(['zq"wallaroo', "zq\\potoroo", "Straße-dingo", "Ключ  Двери"]):
        notes[text] = await manager.store(f"# Login {text}\n\nSee [[vault {text}]]", f"n/p{at}")
        await manager.call("edit_document", path=f"n/p{at}", move_to=f"n/q{at}")
    words = ["galah", "kakapo", "xk7-mq2", "hunter2abc99", "wallaroo", "potoroo", "-dingo", "двери"]
    assert await dumped(instance, *words) == words
    for text, note in notes.items():
        await manager.call("erase_secrets", document_id=note["id"], text=text)
    assert await dumped(instance, *words) == []


@pytest.mark.parametrize(
    ("secret", "slug", "goes"),
    [
        ("correct horse", "horse-wifi-correct-0123456789", True),
        ("correct horse", "wifi-guest-office-horse-0123456789", True),
        ("correct horse", f"{'a' * 44}-corre-0123456789", True),
        ("correct horse", "Horse_Correct", True),
        ("correct horse", "correct-usage", False),
        ("correct horse", "corre-0123456789", False),
        ("npm_" + "a1" * 18, "npm-publishing-0123456789", False),
        ("пароль-1", "step-1", False),
        ("a       ", "a-note", False),
    ],
)
def test_a_slug_goes_if_it_gives_the_secret_away(secret, slug, goes):
    assert (Eraser([secret]).path(f"notes/{slug}", uuid4()).slug != slug) == goes


@pytest.mark.parametrize("way", ["revert", "undo"])
async def test_a_change_is_taken_back_across_erasures(instance, manager, way):
    note = await manager.store("# On first phrase\n\nGood.", "notes/first-phrase")
    agent, where = await instance.person(manager.tenant_id), {"document_id": note["id"]}
    await agent.call("edit_document", **where, append="Bad second phrase.")
    for text in ("first phrase", "second phrase"):
        erased = await manager.call("erase_secrets", **where, text=text)
    if way == "undo":
        await manager.call("restore_document", **where)
    else:
        asked = {"actor": agent.email, "since": "2020-01-01T00:00:00Z", "dry_run": False}
        await manager.call("revert_changes", tenant_id=manager.tenant_id, **asked)
    now = await manager.get(note, format="markdown")
    assert (now["content"], now["title"]) == ("# On [secret]\n\nGood.", "On [secret]")
    assert now["path"] == erased["path"] != note["path"]


async def test_an_erasure_alone_is_nothing_to_undo(manager):
    await manager.store("The first phrase.", "notes/n")
    await manager.call("erase_secrets", path="notes/n", text="first phrase")
    with pytest.raises(ToolError, match="other than by erasing secrets"):
        await manager.call("restore_document", path="notes/n")


async def test_a_merge_is_undone_and_redone_across_erasures(manager):
    winner = await manager.store("One phrase, other phrase.", "notes/w", tags=["One phrase"])
    await merge(manager, winner, await manager.store("Loser.", "notes/l"))
    for text, state in (("One phrase", "live"), ("other phrase", "deleted")):
        await manager.call("erase_secrets", path="notes/w", text=text)
        restored = await manager.call("restore_document", path="notes/w")
        assert (restored["loser_state"], restored["tags"]) == (state, ["[secret]"])
        assert text not in str(restored)


async def test_a_key_cannot_confirm_a_name_from_another_category(instance, manager):
    key = await instance.key(manager.tenant_id, categories=["notes"])
    for old, new in (("hr/layoffs", "notes/staffing"), ("notes/old", "notes/new")):
        await manager.store("Text.", old)
        await manager.call("edit_document", path=old, move_to=new)
    loser = await manager.store("# Dismissals\n\n## Body\n\nText.", "hr/d")
    await merge(manager, await manager.store("Winner.", "notes/w"), loser)
    text = "[[hr/layoffs]] [[Dismissals]] [[old]]"
    assert await targets(key, await key.store(text, "notes/probe")) == ["notes/new"]
    everything = ["notes/new", "notes/staffing", "notes/w"]
    assert await targets(manager, await manager.store(text, "notes/own")) == everything

    guest, shared = await instance.person(), await manager.store("Shared.", "notes/shared")
    grant = {"document_id": shared["id"], "email": guest.email, "relation": "editor"}
    await manager.call("grant_document_access", **grant)
    await guest.call("edit_document", document_id=shared["id"], append="[[old]]")
    assert await targets(manager, shared) == ["notes/new"]
