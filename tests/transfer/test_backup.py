import shutil
import zipfile
from pathlib import Path

import pytest

from memhold.db.address import connect_arguments, connected
from memhold.db.revisions import upgrade
from memhold.errors import Conflict, InvalidInput
from memhold.transfer import backup as backups
from memhold.transfer.backup import back_up, restore
from tests.db.test_address import loopback_cluster
from tests.support import postgres
from tests.support.instance import ToolError, running
from tests.transfer.helpers import export, link, managed_tenant

KEY = bytes(32)
MESSAGE = {"role": "user", "content": [{"type": "text", "text": "Prefers mail."}]}
MANAGED = Path(__file__).parents[2] / ".peers/postgresql-18"


async def query(url, statement):
    async with connected(connect_arguments(url)) as conn:
        await conn.execute("SET memhold.operator = 'on'")
        return await conn.fetchval(statement)


@pytest.fixture
async def managed_url():
    """As a host hands one out: over TLS, for a user who owns the database and nothing else."""
    if not MANAGED.exists():
        pytest.skip("PostgreSQL with TLS is absent: run .ci/peers/postgresql-18.sh")
    with postgres.open_folder() as folder:
        shutil.copytree(MANAGED, folder / "peer", symlinks=True)
        with loopback_cluster(folder / "peer/bin", tls=True) as cluster:
            name = await cluster.database("CREATE EXTENSION vector")
            trust = f"sslmode=verify-full&sslrootcert={cluster.folder}/server.crt"
            yield f"{cluster.url(name, user=name)}?{trust}"


@pytest.fixture(scope="module")
async def original(postgres_url, tmp_path_factory):
    """What an instance held, and a backup of it that was taken while it served."""
    folder, url = tmp_path_factory.mktemp("backup"), await postgres.create_database(postgres_url)
    async with running(url, folder) as instance:
        team, outsider = await managed_tenant(instance), await instance.tenant()
        await team.store("First\tdraft \\N \\. ", "ops/runbook")
        note = await team.store("# Runbook\r\nPromote the standby 😀", "ops/runbook", tags=["a,b"])
        await link(instance, note, await team.store("Private", "ops/other"))
        guest = await instance.admin.call(
            "grant_user", email="guest@example.org", tenant_id=outsider.tenant_id
        )
        await team.call(
            "grant_document_access",
            document_id=note["id"],
            email=guest["email"],
            relation="viewer",
        )
        await team.for_user("u1").call("add_messages", session_id="s", messages=[MESSAGE])
        guest_key = (await instance.key(outsider.tenant_id, subject_id=guest["id"])).key
        return {
            "keys": (team.key, guest_key, outsider.key),
            "note": note,
            "export": await export(team),
            "cursor": (await team.request("GET", "/api/changes")).json()["cursor"],
            "manifest": await back_up(url, folder / "backup.zip", master_key=KEY),
            "path": folder / "backup.zip",
        }


async def test_a_restore_over_tls_as_an_ordinary_user_brings_everything_back(
    original, managed_url, new_instance
):
    assert await query(managed_url, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    assert await query(managed_url, "SHOW is_superuser") == "off"
    await restore(managed_url, original["path"], replace=False)
    for table in original["manifest"].tables:
        assert await query(managed_url, f"SELECT count(*) FROM {table.name}") == table.rows
    unforced = "SELECT count(*) FROM pg_class WHERE relrowsecurity AND NOT relforcerowsecurity"
    assert await query(managed_url, unforced) == 0

    restored = await new_instance(managed_url, bootstrapped=False)
    team, guest, outsider = map(restored.caller, original["keys"])
    note = original["note"]
    assert await export(team) == original["export"]
    assert (await guest.search("standby"))[0]["document_id"] == note["id"]
    with pytest.raises(ToolError, match="not found"):
        await outsider.get(note)
    (first,) = await team.call("get_document_history", document_id=note["id"], version=1)
    assert first["content"] == "First\tdraft \\N \\. "
    assert (await team.for_user("u1").call("get_messages", session_id="s"))["messages"] == [MESSAGE]
    await team.call("import_memory", data="Jobs still run", name="a.md")
    await restored.embedded()
    feed = await team.request("GET", "/api/changes", params={"cursor": original["cursor"]})
    assert feed.json()["restarted"]


async def test_a_database_in_use_is_erased_only_on_request(original, database_url):
    await restore(database_url, original["path"], replace=False)
    with pytest.raises(Conflict, match="--replace"):
        await restore(database_url, original["path"], replace=False)
    await restore(database_url, original["path"], replace=True)
    assert await query(database_url, "SELECT count(*) FROM documents") == 3


async def test_a_damaged_backup_changes_nothing(original, database_url, tmp_path):
    await restore(database_url, original["path"], replace=False)
    with zipfile.ZipFile(original["path"]) as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, b"" if name == "tables/postings.copy" else good.read(name))
    with pytest.raises(InvalidInput, match="damaged"):
        await restore(database_url, tmp_path / "bad", replace=True)
    assert await query(database_url, "SELECT count(*) FROM postings") > 0

    (tmp_path / "cut").write_bytes(original["path"].read_bytes()[:-100])
    with pytest.raises(InvalidInput, match="not a whole memhold backup"):
        await restore(database_url, tmp_path / "cut", replace=True)


async def test_a_backup_of_an_older_schema_is_migrated(postgres_url, empty_database_url, tmp_path):
    await upgrade(connect_arguments(empty_database_url), "0005")
    await query(empty_database_url, "INSERT INTO tenants (name, type) VALUES ('old', 'shared')")
    await back_up(empty_database_url, tmp_path / "old.zip", master_key=KEY)
    target = await postgres.create_database(postgres_url, empty=True)
    await restore(target, tmp_path / "old.zip", replace=False)
    assert await query(target, "SELECT count(*) FROM tenants LEFT JOIN imports ON false") == 2


async def test_the_commands_say_how_the_master_key_travels(original, new_memhold, database_url):
    memhold = new_memhold(DATABASE_URL=database_url)
    assert "set MEMORY_MASTER_KEY" in memhold.output("restore", original["path"])
    assert "master.key" in memhold.output("backup", "again.zip")
    written = memhold.folder / "again.zip"
    assert written.stat().st_mode & 0o077 == 0
    master_key = (memhold.folder / "data/master.key").read_bytes().strip()
    with zipfile.ZipFile(written) as archive:
        assert master_key not in archive.read(backups.MANIFEST)
