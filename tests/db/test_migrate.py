import asyncio
import shutil
import subprocess
import sys

import asyncpg
import pytest

from memhold.assets import MIGRATIONS
from memhold.db import revisions
from memhold.db.address import connect_arguments
from memhold.db.migrate import latest_revision
from memhold.errors import SetupError


async def test_replicas_that_start_together_migrate_once(empty_database_url):
    script = (
        "import asyncio, sys; from memhold.db.migrate import migrate;"
        "from memhold.db.address import connect_arguments;"
        "asyncio.run(migrate(connect_arguments(sys.argv[1])))"
    )
    replicas = [
        await asyncio.create_subprocess_exec(
            sys.executable, "-c", script, empty_database_url, stderr=subprocess.PIPE
        )
        for _ in range(3)
    ]
    assert [(await replica.communicate())[1] for replica in replicas] == [b""] * 3
    conn = await asyncpg.connect(**connect_arguments(empty_database_url))
    assert [tuple(row) for row in await conn.fetch("TABLE alembic_version")] == [
        (latest_revision(),)
    ]
    await conn.close()


async def test_a_data_migration_reaches_every_tenants_rows(new_instance, tmp_path, monkeypatch):
    instance = await new_instance()
    for _ in range(2):
        await (await instance.tenant()).store("text")
    scripts = shutil.copytree(MIGRATIONS, tmp_path / "alembic")
    (scripts / "versions" / "9999_retitle.py").write_text(
        "from memhold.db.revisions import execute\n"
        f"revision, down_revision = '9999', '{latest_revision()}'\n"
        "def upgrade(): execute(\"UPDATE documents SET title = 'reached'\")\n"
    )
    monkeypatch.setattr(revisions, "MIGRATIONS", scripts)

    await revisions.upgrade(instance.services.db.arguments)

    assert [row[0] for row in await instance.sql("SELECT title FROM documents")] == ["reached"] * 2
    with pytest.raises(SetupError, match=r"schema 9999.*Upgrade memhold"):
        await new_instance(instance.database_url)
