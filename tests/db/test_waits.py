"""Every wait for the database ends, and its refusal names the cause."""

import asyncio
from contextlib import AsyncExitStack, suppress

import asyncpg
import pytest

from memhold.accounts.oauth.upkeep import rotate_signing_key
from memhold.authz.identity import credentials
from memhold.cli import doctor
from memhold.core import open_services
from memhold.db import database, disk, watch
from memhold.documents import editing
from memhold.errors import SetupError, Unavailable
from memhold.server.http import health
from memhold.settings.boot import Settings
from tests.support import postgres
from tests.support.instance import ToolError, eventually, running, subject_of
from tests.support.mirrors import Mirrored
from tests.support.outages import failing, holding_note, line_to
from tests.transfer.helpers import managed_tenant

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
async def line(postgres_url):
    async with line_to(await postgres.create_database(postgres_url)) as made:
        yield made


@pytest.fixture(scope="module")
async def instance(line, tmp_path_factory):
    async with running(line.url, tmp_path_factory.mktemp("data"), database_pool_size=5) as made:
        yield made


@pytest.fixture
def watchful(monkeypatch):
    monkeypatch.setattr(watch, "SLOW_SECONDS", 0.05)
    monkeypatch.setattr(watch, "PAUSE_SECONDS", 0.05)


async def test_a_wait_for_a_lock_ends_and_says_so(instance, team, monkeypatch):
    stored = await team.store("One.", "notes/held")
    monkeypatch.setattr(database, "LOCK_TIMEOUT", 0.1)
    async with holding_note(instance, stored):
        with pytest.raises(ToolError, match="holds a lock"):
            await team.store("Two.", "notes/held")
    assert (await team.get(stored))["version"] == 1


async def test_doctor_the_log_and_ready_name_a_lock(instance, team, watchful, monkeypatch, caplog):
    monkeypatch.setattr("memhold.db.failures.LOG_EVERY_SECONDS", 0)
    monkeypatch.setattr(database, "LOCK_TIMEOUT", 60)
    stored, db = await team.store("One.", "notes/held"), instance.services.db

    async def logged():
        return "calls are waiting for a lock" in caplog.text

    async def blames_the_lock():
        return "calls wait for a lock" in (await instance.http.get("/~/ready")).text

    async with holding_note(instance, stored) as holder:
        waiting = asyncio.create_task(team.store("Two.", "notes/held"))
        await eventually(logged)
        status, message = await doctor._locks(instance.services)
        assert status == "warn"
        assert f"pg_terminate_backend({holder.conn.get_server_pid()})" in message
        async with AsyncExitStack() as stack:
            for _ in range(4):
                await stack.enter_async_context(db.connection())
            monkeypatch.setattr(health, "READY_SECONDS", 0.1)
            await eventually(blames_the_lock)
    assert (await waiting)["version"] == 2
    assert (await doctor._locks(instance.services))[0] == "ok"


@pytest.mark.parametrize("limit", ["WRITE_TIMEOUT", "TRANSACTION_TIMEOUT"])
async def test_a_slow_statement_is_ended(instance, monkeypatch, limit):
    monkeypatch.setattr(database, limit, 0.05)
    with pytest.raises(Unavailable, match="took too long"):
        await instance.sql("SELECT pg_sleep(60)")


async def test_a_transaction_that_sits_idle_loses_its_connection(instance, monkeypatch):
    async def sit():
        lost = asyncio.Event()
        async with instance.services.db.transaction() as conn:
            conn.add_termination_listener(lambda _: lost.set())
            await asyncio.wait_for(lost.wait(), 30)

    monkeypatch.setattr(database, "IDLE_TIMEOUT", 0.05)
    with pytest.raises(Unavailable, match="cannot be reached"):
        await sit()


async def test_lengthy_work_has_no_limit_but_that_on_locks(instance):
    db = instance.services.db
    async with db.transaction() as conn:
        await db.lift_limits(conn)
        names = ("statement", "idle_in_transaction_session", "lock")
        assert [await conn.fetchval(f"SHOW {name}_timeout") for name in names] == ["0", "0", "10s"]
        assert db._deadlines[conn].when() is None


async def test_edits_that_queue_behind_a_held_note_give_up(instance, team, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT", 60)
    stored = await team.store("One.", "notes/held")
    async with holding_note(instance, stored) as holder:
        first = asyncio.create_task(team.call("edit_document", path="notes/held", append="Two."))
        await holder.awaited_by(1)
        monkeypatch.setattr(editing, "TURN_SECONDS", 0.05)
        with pytest.raises(ToolError, match="other edits"):
            await team.call("edit_document", path="notes/held", append="Three.")
    assert (await first)["version"] == 2


async def test_a_file_that_the_database_refuses_stops_no_other_of_a_mirror(
    instance, team, tmp_path
):
    async with failing(instance, "documents", "program_limit_exceeded", when="NEW.slug = 'odd'"):
        statuses = await Mirrored(team, tmp_path).statuses({"odd.md": "Odd.", "fine.md": "Fine."})
    assert statuses == {"odd.md": "failed", "fine.md": "added"}


async def test_no_limit_outlasts_its_transaction(instance):
    async with instance.services.db.connection() as conn:
        assert await conn.fetchval("SHOW lock_timeout") == "0"


async def test_a_frozen_database_is_noticed_and_so_is_its_return(
    instance, team, line, watchful, monkeypatch
):
    await team.store("Before.")
    with monkeypatch.context() as patch:
        patch.setattr(watch, "ANSWER_SECONDS", 0.2)
        patch.setattr(health, "READY_SECONDS", 0.1)
        patch.setattr(database, "ACQUIRE_TIMEOUT", 2)
        line.flowing.clear()
        try:
            ready, *calls = await asyncio.gather(
                instance.http.get("/~/ready"),
                *(team.request("GET", "/api/documents") for _ in range(8)),
            )
        finally:
            line.flowing.set()
    for reply in (ready, *calls):
        assert (reply.status_code, "does not answer" in reply.text) == (503, True)

    async def is_ready():
        return (await instance.http.get("/~/ready")).is_success

    await eventually(is_ready)
    assert await team.search("before")


async def test_a_commit_that_gets_no_answer_is_not_called_a_failure(team, line, monkeypatch):
    monkeypatch.setattr(line, "breaks_after", b"Limbo")
    reply = await team.request("POST", "/api/documents", json={"content": "Limbo."})
    line.breaks_after = None
    assert (reply.status_code, reply.json()["outcome"]) == (503, "unknown")
    assert "may or may not" in reply.json()["error"]
    assert len(await team.call("list_documents")) == 1


async def test_a_commit_that_postgresql_turns_into_a_rollback_is_no_success(instance):
    async def overlook_an_error():
        async with instance.services.db.transaction() as conn:
            with suppress(asyncpg.DivisionByZeroError):
                await conn.execute("SELECT 1 / 0")

    with pytest.raises(RuntimeError, match="rolled back"):
        await overlook_an_error()


async def test_a_full_disk_is_named_when_a_transaction_notes_a_keys_use(instance, team):
    key_id = (await subject_of(instance, team)).credential_id
    await instance.sql("UPDATE credentials SET last_used_at = NULL")

    async def look_up():
        async with instance.services.db.transaction() as conn:
            await credentials.by_id(conn, key_id)

    async with failing(instance, "credentials", "disk_full", when="true", on="UPDATE"):
        assert await subject_of(instance, team)
        with pytest.raises(Unavailable, match="disk is full"):
            await look_up()
    instance.services.db.disk._failed_until = 0


async def test_a_data_folder_that_cannot_be_looked_at_stops_only_who_needs_it(line, tmp_path):
    folder = tmp_path / ("x" * 300)  # unlike a mode, this bars root too
    async with open_services(Settings(database_url=line.url, memory_data_dir=folder)):
        pass
    with pytest.raises(SetupError, match="Cannot use the data folder"):
        await open_services(Settings(database_url=None, memory_data_dir=folder)).__aenter__()


async def test_the_loser_of_a_deadlock_is_run_again(instance, team):
    async with instance.services.db.connection() as conn:
        await conn.execute("CREATE SEQUENCE tries")
        await conn.execute("GRANT USAGE ON SEQUENCE tries TO PUBLIC")
    async with failing(instance, "documents", "deadlock_detected", when="nextval('tries') = 1"):
        assert (await team.store("Once."))["version"] == 1


async def test_an_import_that_fails_midway_says_what_it_did(instance, team):
    lines = [f'{{"type":"document","path":"n/d{n}","markdown":"{n}"}}' for n in range(51)]
    data = "\n".join(['{"type":"header","format":"memhold","version":1}', *lines])
    async with failing(instance, "documents", "disk_full", when="NEW.slug = 'd50'"):
        reply = await team.request(
            "POST", "/api/import/text", json={"data": data, "name": "a.jsonl"}
        )
    assert (reply.status_code, reply.json()["outcome"]) == (503, "partial")
    assert "the server goes on with it" in reply.json()["error"]

    async def went_on():
        return len(await team.call("list_documents", category="n", limit=100)) == 51

    await eventually(went_on)


async def test_reads_go_on_when_postgresql_finds_no_room_to_count_them(instance, team, monkeypatch):
    stored = await team.store("The pager rota turns weekly.")
    async with failing(instance, "document_uses", "disk_full", when="true"):
        for read in (
            team.get(stored),
            team.search("pager rota"),
            team.call("recall", query="rota"),
        ):
            monkeypatch.setattr(instance.services.db.disk, "_failed_until", 0)
            assert await read
            await instance.services.deferred.flush()
    assert "disk is full" in (await instance.http.get("/~/ready")).text
    assert await team.store("There is room again.")


async def test_a_low_disk_takes_deletes_and_revocations_but_no_growth(
    instance, tmp_path, monkeypatch
):
    team = await managed_tenant(instance)
    one = await team.store("The pager rota turns weekly.")
    other = await team.store("Deploys are on Fridays.")
    key = await instance.admin.call("create_api_key", tenant_id=team.tenant_id, label="leaver")
    reserve, own = tmp_path / "reserve", instance.services.db.disk
    monkeypatch.setattr(own, "_reserve", reserve)
    monkeypatch.setattr(own, "_failed_until", 0)
    monkeypatch.setattr(disk, "RESERVE_BYTES", 2**20)
    monkeypatch.setattr(disk, "PAUSE_SECONDS", 0.02)
    keeping = asyncio.create_task(own.keep_reserve())

    async def has_reserve():
        return reserve.exists()

    await eventually(has_reserve)
    with monkeypatch.context() as patch:
        for least in ("LOW_BYTES", "ROOMY_BYTES"):
            patch.setattr(disk, least, 2**70)
        with pytest.raises(ToolError, match="disk is full"):
            await team.store("More.")
        assert not reserve.exists()
        assert await team.search("pager rota")
        assert await team.call("delete_document", document_id=one["id"])
        assert await team.call("delete_document", document_id=other["id"], purge=True)
        assert await instance.admin.call("revoke_api_key", key_id=key["id"])
        assert await instance.key(team.tenant_id)
        assert await instance.run(rotate_signing_key, revoke=True)
        assert (await instance.http.get("/~/ready")).text == "ready, but the disk is full"
        assert (await doctor._disk(instance.services))[0] == "fail"
    assert await team.store("More.")
    await eventually(has_reserve)
    keeping.cancel()
