"""What only a distributed database can get wrong. On a cluster, all other tests run on one too."""

import asyncio
import itertools
import json
import shutil
from contextlib import asynccontextmanager
from uuid import UUID

import asyncpg
import pytest

from benchmarks import moving
from memhold.assets import MIGRATIONS
from memhold.authz.model import COMMON_POOL
from memhold.core import begin
from memhold.db import migrate, revisions
from memhold.db.address import connect_arguments
from memhold.db.citus import cluster, snapshots
from memhold.db.citus.cluster import Node
from memhold.db.citus.spelling import Reach, respelled
from memhold.db.sql import confine
from memhold.errors import Conflict, InvalidInput, SetupError
from memhold.transfer.backup import back_up, restore
from tests.support import citus, postgres
from tests.support.instance import ToolError, running, subject_of
from tests.transfer.helpers import exported

KEY = b"k" * 32


async def place_of(instance, tenant_id):
    """Its worker, and its shard."""
    ((host, port, shard),) = await instance.sql(
        """SELECT nodename, nodeport, shardid FROM pg_dist_shard_placement
           WHERE shardid = get_shard_id_for_distribution_column('documents', $1::uuid)""",
        tenant_id,
    )
    return Node(host, port), shard


async def team_on(instance, worker):
    """Never on the common pool's shard, so that its reads span two."""
    _, of_pool = await place_of(instance, COMMON_POOL)
    while True:
        team = await instance.tenant()
        node, shard = await place_of(instance, team.tenant_id)
        if node == worker and shard != of_pool:
            return team


@asynccontextmanager
async def down(instance, worker):
    """For this instance's database only."""
    ((name,),) = await instance.sql("SELECT current_database()")
    async with citus.connected(citus.SERVER_URL, worker) as conn:
        await conn.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        cut = "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = $1"
        await conn.execute(cut, name)
        try:
            yield
        finally:
            await conn.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


@pytest.mark.parametrize(
    ("text", "node"),
    [("w1", ("w1", 5432)), ("10.0.0.2:6000", ("10.0.0.2", 6000)), ("[::1]:7", ("::1", 7))],
)
def test_a_node_is_a_host_and_perhaps_a_port(text, node):
    assert Node.parse(text) == node == Node.parse(str(Node(*node)))


@pytest.mark.parametrize("text", ["", "w1:", "w1:0", "w1:70000", "w 1", "postgresql://w1", "a,b"])
def test_anything_else_is_no_node(text):
    with pytest.raises(InvalidInput, match="HOST:PORT"):
        Node.parse(text)


def test_a_statement_hides_its_tenants_from_citus_only_on_a_route():
    statement = "SELECT 1 FROM documents d WHERE d.tenant_id = ANY ((SELECT $1::uuid[])::uuid[])"
    assert {reach: respelled(statement, reach).partition("ANY ")[2] for reach in Reach} == {
        Reach.EVERY_SHARD: "(($1::uuid[])::uuid[])",
        Reach.ONE_SHARD: "((unseen($1)::uuid[])::uuid[])",
        Reach.SOME_SHARDS: "(((SELECT unseen($1))::uuid[]::uuid[])::uuid[])",
    }


@citus.unless_distributed("this server has Citus")
async def test_a_server_without_citus_is_refused_and_left_empty(empty_database_url):
    with pytest.raises(SetupError, match=r"superuser|does not run Citus"):
        await cluster.distribute(empty_database_url, coordinator=None, workers=[], shards=4)
    conn = await asyncpg.connect(**connect_arguments(empty_database_url))
    assert await migrate.schema_revision(conn) is None
    await conn.close()


@citus.needed
async def test_a_full_database_is_distributed_once_its_servers_have_stopped(
    empty_database_url, tmp_path, new_memhold
):
    async def answers(caller):
        hits = await caller.search("pager rota")
        links = await caller.call("list_edges", document_id=note["id"])
        history = await caller.call("get_document_history", document_id=note["id"])
        return await exported(caller), [(h["path"], h["score"]) for h in hits], links, history

    url = empty_database_url
    nodes = [
        f"--coordinator={citus.coordinator_of(url)}",
        *(f"--worker={w}" for w in citus.WORKERS),
    ]
    memhold = new_memhold(DATABASE_URL=url)
    async with running(url, tmp_path) as before:
        person = await before.person()
        await person.store("# Rota\nIt turns weekly.", "ops/rota")
        note = await person.store("## Pager\nSee [[rota]].", "ops/pager")
        await person.call("edit_document", document_id=note["id"], append="## More\nAsk first.")
        expected = await answers(person)
        assert (
            "Stop every one" in (await asyncio.to_thread(memhold.run, "distribute", *nodes)).stderr
        )

    assert "--worker" in memhold.run("distribute").stderr
    for arguments in (nodes, []):
        assert str(citus.WORKERS[1]) in memhold.output("distribute", "--shards=4", *arguments)
    async with running(url, tmp_path, bootstrapped=False) as after:
        assert after.services.db.is_distributed
        assert await answers(after.caller(person.key)) == expected
        left = await after.sql("SELECT pg_relation_size('documents')")
        assert left[0][0] == 0


@citus.needed
async def test_doctor_names_a_worker_that_lacks_a_setting_or_is_down(new_instance, new_memhold):
    async def finding():
        said = await asyncio.to_thread(memhold.run, "doctor", "--json")
        return next(each for each in json.loads(said.stdout) if each["check"] == "workers")

    instance, worker = await new_instance(), citus.WORKERS[0]
    memhold = new_memhold(DATABASE_URL=instance.database_url)
    assert (await finding())["status"] == "ok"
    async with down(instance, worker):
        assert f"{worker} does not answer" in (await finding())["message"]
    async with citus.connected(instance.database_url, worker) as conn:
        await conn.execute("SET citus.enable_ddl_propagation = off")
        name = await conn.fetchval("SELECT current_database()")
        await conn.execute(f"ALTER DATABASE {name} RESET plan_cache_mode")
    assert f"{worker} lacks the settings plan_cache_mode" in (await finding())["message"]
    await citus.distribute(instance.database_url)
    assert (await finding())["status"] == "ok"


@citus.needed
async def test_distributing_again_shards_a_table_that_was_left_out(new_instance):
    instance = await new_instance()
    async with instance.services.db.connection() as conn:
        await conn.execute("CREATE TABLE remarks (tenant_id uuid, document_id uuid)")
        await conn.execute("CALL protect_table('remarks', 'document_id')")
    assert "Not sharded: remarks" in await cluster.find_fault(instance.services.db)
    await citus.distribute(instance.database_url)
    assert await cluster.find_fault(instance.services.db) is None


@citus.needed
async def test_without_the_coordinators_address_nothing_is_changed(empty_database_url):
    url = empty_database_url
    with pytest.raises(InvalidInput, match="--coordinator"):
        await cluster.distribute(url, coordinator=None, workers=citus.WORKERS, shards=4)
    async with citus.connected(url, citus.coordinator_of(url)) as conn:
        assert await migrate.schema_revision(conn) is None


@citus.needed
async def test_the_workers_hold_the_fence_without_any_route(instance, team):
    theirs = await instance.tenant()
    await theirs.store("Wombat plans.")
    await team.store("Our own.")
    subject = await subject_of(instance, team)
    async with begin(instance.services, subject, tenant_id=None, writes=False) as tx:
        confine(tx.conn, (), is_fenced=False)
        for table in ("documents", "sections", "postings", "document_versions"):
            seen = await tx.conn.fetch(f"SELECT DISTINCT tenant_id FROM {table}")
            assert {key for (key,) in seen} - {COMMON_POOL} == {UUID(team.tenant_id)}


@citus.needed
async def test_a_tenant_needs_only_its_own_worker(new_instance):
    instance = await new_instance()
    of_pool, _ = await place_of(instance, COMMON_POOL)
    other = next(worker for worker in citus.WORKERS if worker != of_pool)
    near, far = await team_on(instance, of_pool), await team_on(instance, other)

    async def works(team, **here):
        note = await team.store("## Pager\nThe rota turns weekly. See [[gone]].", **here)
        await team.call("edit_document", document_id=note["id"], append="Ask first.", **here)
        for _ in range(2):  # from the tables, and from a copy
            assert await team.search("pager rota", **here)
        assert (await team.call("recall", query="pager rota", **here))["notes"]
        assert await team.call("list_documents", **here)
        for tool in ("get_document", "get_document_history"):
            assert await team.call(tool, document_id=note["id"], **here)
        await team.call("delete_document", document_id=note["id"], **here)

    async with down(instance, other):
        await works(near)
        await instance.key(near.tenant_id)
        with pytest.raises(ToolError, match="unavailable"):
            await far.store("Not now.")
    async with down(instance, of_pool):
        await far.store("A store does not read the common pool.")
        await works(far, tenant_id=far.tenant_id)
        with pytest.raises(ToolError, match="unavailable"):
            await far.search("pager rota")
    await works(far)


@citus.needed
async def test_private_rows_are_reached_from_a_scope_on_another_worker(instance):
    person = await instance.person()
    home, _ = await place_of(instance, person.tenant_id)
    team = await team_on(instance, next(each for each in citus.WORKERS if each != home))
    grant = {"tenant_id": team.tenant_id, "email": person.email, "relation": "member"}
    await instance.admin.call("grant_tenant_access", **grant)
    scoped = person.scoped(tenant=team.tenant_id)
    await scoped.call("log_output", content="We use Postgres for the ledger.")
    assert (await scoped.call("mine_patterns"))["candidates"]


@citus.needed
async def test_a_write_to_one_worker_commits_in_two_phases(new_instance):
    instance = await new_instance()
    team = await instance.tenant()
    note = await team.store("First.")
    decided = "SELECT gid FROM pg_dist_transaction"
    before = set(map(tuple, await instance.sql(decided)))
    await team.call("update_memory", document_id=note["id"], importance=0.9)
    assert set(map(tuple, await instance.sql(decided))) - before


@citus.needed
async def test_a_later_migration_keeps_it_distributed(new_instance, tmp_path, monkeypatch):
    instance = await new_instance()
    team = await instance.tenant()
    await team.store("Kept.")
    folder = shutil.copytree(MIGRATIONS, tmp_path / "alembic")
    (folder / "versions/9999_later.py").write_text(f'''
from memhold.db.revisions import execute
revision, down_revision = "9999", "{migrate.latest_revision()}"
def upgrade():
    execute("""
        ALTER TABLE documents ADD language text;
        CREATE INDEX documents_by_language ON documents (tenant_id, language);
        UPDATE documents SET language = 'en';
        CREATE TABLE remarks (
            tenant_id uuid REFERENCES tenants ON DELETE CASCADE, document_id uuid,
            PRIMARY KEY (tenant_id, document_id),
            FOREIGN KEY (tenant_id, document_id) REFERENCES documents ON DELETE CASCADE);
        CALL protect_table('remarks', 'document_id');
        INSERT INTO remarks SELECT tenant_id, id FROM documents;""")
''')
    monkeypatch.setattr(revisions, "MIGRATIONS", folder)
    await revisions.upgrade(connect_arguments(instance.database_url))
    assert await cluster.find_fault(instance.services.db) is None
    joined = """SELECT language FROM remarks r
                JOIN documents d ON (d.tenant_id, d.id) = (r.tenant_id, r.document_id)"""
    assert [language for (language,) in await instance.sql(joined)] == ["en"]
    await instance.admin.call("delete_tenant", tenant_id=team.tenant_id)
    assert await instance.sql("SELECT tenant_id FROM remarks") == []


@citus.needed
async def test_a_backup_under_writes_is_of_one_moment(new_instance, postgres_url, tmp_path):
    instance = await new_instance()
    teams = [await team_on(instance, worker) for worker in citus.WORKERS]

    async def write(team):
        for number in itertools.count():
            await team.store(f"Note {number}.")

    writers = [asyncio.create_task(write(team)) for team in teams * 2]
    await teams[0].store("One at least.")
    await back_up(instance.database_url, tmp_path / "backup", master_key=KEY)
    for writer in writers:
        assert writer.cancel()
    url = await postgres.create_database(postgres_url)
    await restore(url, tmp_path / "backup", replace=False)
    restored = await new_instance(url, bootstrapped=False)
    notes, parents, versions = [
        {str(key) for (key,) in await restored.sql(statement)}
        for statement in (
            "SELECT id FROM documents",
            "SELECT object_id FROM tuples WHERE object_type = 'document'",
            "SELECT document_id FROM document_versions",
        )
    ]
    assert notes
    assert notes == parents == versions
    assert await restored.caller(teams[0].key).search("one at least")


@citus.needed
async def test_a_backup_refuses_beside_a_long_write(new_instance, tmp_path, monkeypatch):
    instance = await new_instance()
    monkeypatch.setattr(snapshots, "TRIES", 1)
    async with instance.services.db.transaction():
        with pytest.raises(Conflict, match="a long write"):
            await back_up(instance.database_url, tmp_path / "backup", master_key=KEY)
    assert not (tmp_path / "backup").exists()


@citus.needed
async def test_a_worker_is_added_and_a_tenant_moved_under_load(empty_database_url, monkeypatch):
    monkeypatch.setenv("EMBEDDING_PROVIDER", "fake")
    first, second = citus.WORKERS[:2]
    await citus.distribute(empty_database_url, [first])
    options = {"mode": "block_writes", "clients": 2, "tenants": 4, "seconds": 1}
    steps = await asyncio.to_thread(moving.run, empty_database_url, second, **options)
    assert all(steps[step]["writes"] for step in ("Before", "After"))
    for fault in ("errors", "not found at once", "foreign rows", "lost"):
        assert not any(counts[fault] for counts in steps.values()), steps
