"""Moves, when the other side runs the first release. Its code comes from the git history."""

import asyncio
import subprocess
from pathlib import Path
from uuid import UUID

import httpx
import pytest

from memhold.remote import Remote
from memhold.transfer.sync.client import Syncer
from tests.support.instance import Caller
from tests.transfer.helpers import exported, move, texts

pytestmark = pytest.mark.slow


@pytest.fixture
async def release(tmp_path, new_memhold, empty_database_url):
    """Its command, and the first caller of its server."""
    command = ["git", "-C", Path(__file__).parents[2], "archive", "e35d051"]
    archive = await asyncio.to_thread(subprocess.run, command, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the commit of the first release")
    (code := tmp_path / "release").mkdir()
    await asyncio.to_thread(subprocess.run, ["tar", "xC", code], input=archive.stdout, check=True)
    memhold = new_memhold(DATABASE_URL=empty_database_url, PYTHONPATH=str(code / "app"))
    key = await asyncio.to_thread(memhold.bootstrap)
    await asyncio.to_thread(memhold.start)
    async with httpx.AsyncClient(base_url=memhold.url, trust_env=False) as http:
        caller = Caller(http, key)
        feed = (await caller.request("GET", "/api/changes")).json()
        assert "knows_moves" not in feed
        caller.tenant_id = feed["tenant_id"]
        yield memhold, caller


async def store_linked(caller):
    await caller.store("Text", "n/a")
    await caller.store("Other", "n/other")
    await caller.call("link_documents", source_id="n/a", target_id="n/other", edge_type="supports")


async def ends(caller):
    links = await exported(caller, "link")
    return [
        (e["source"]["path"], e["target"]["path"]) for e in links if e["edge_type"] == "supports"
    ]


async def test_its_server_gets_a_move_as_a_deletion_and_a_new_note(release, instance, manager):
    memhold, server = release
    client = Syncer(instance.services, UUID(manager.tenant_id))
    async with Remote(memhold.url, server.key) as remote:
        await store_linked(manager)
        await client.sync(remote)
        await server.store("Edited", "n/a")
        await move(manager, "n/a", "n/b")
        await manager.store("New", "n/a")
        for path in ("n/b", "n/c", "n/b"):
            assert not (await client.sync(remote)).problems
            assert (await client.sync(remote)).counts.total() == 0
            for side in (server, manager):
                assert await texts(side) == {"n/a": "New", path: "Edited", "n/other": "Other"}
                assert await ends(side) == [(path, "n/other")]
            await move(manager, path, "n/c" if path == "n/b" else "n/b")


async def test_its_client_keeps_a_moved_note_at_its_first_path(release, instance, manager):
    memhold, laptop = release

    async def sync():
        arguments = ("sync", "--url", instance.url, "--tenant", laptop.tenant_id)
        return await asyncio.to_thread(memhold.output, *arguments, MEMORY_TOKEN=manager.key)

    await store_linked(manager)
    await sync()
    await move(manager, "n/a", "n/b")
    await laptop.store("Edited", "n/a")
    await laptop.store("Clashes", "n/b")
    await sync()
    found = await texts(manager)
    (aside,) = (path for path in found if path.startswith("n/b-conflict-"))
    assert found == {"n/b": "Edited", aside: "Clashes", "n/other": "Other"}
    assert await texts(laptop) == {"n/a": "Edited", "n/b": "Clashes", "n/other": "Other"}

    await manager.store("New", "n/a")
    await sync()
    await manager.store("Again", "n/b")
    await sync()
    assert "0 received, 0 sent" in await sync()
    assert await texts(laptop) == {"n/a": "New", "n/b": "Clashes", "n/other": "Other"}
    assert await texts(manager) == found | {"n/a": "New", "n/b": "Again"}
    assert await ends(manager) == [("n/b", "n/other")]

    # Once it is upgraded, it catches up.
    await asyncio.to_thread(memhold.stop)
    memhold.env["PYTHONPATH"] = str(Path(__file__).parents[2] / "app")
    await asyncio.to_thread(memhold.start)
    await sync()
    assert await texts(laptop) == await texts(manager) == found | {"n/a": "New", "n/b": "Again"}
    assert await ends(laptop) == await ends(manager) == [("n/b", "n/other")]
