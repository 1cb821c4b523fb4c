"""Purges that 0.1.0 recorded only in its audit log become tombstones."""

from uuid import uuid4

import asyncpg

from memhold.db import revisions
from memhold.db.address import connect_arguments
from tests.promises.release import RELEASES
from tests.promises.test_releases import load_dump


async def test_requested_purges_of_existing_tenants_are_backfilled(empty_database_url):
    await load_dump(empty_database_url, RELEASES / "0.1.0-e35d051")
    conn = await asyncpg.connect(**connect_arguments(empty_database_url))
    await conn.execute("SET memhold.operator = 'on'")
    tenant = await conn.fetchval("SELECT tenant_id FROM documents LIMIT 1")
    by_key, by_sync = uuid4(), uuid4()
    await conn.executemany(
        """INSERT INTO audit_log (tenant_id, actor, credential, action, target)
           VALUES ($1, 'someone', $2, $3, $4)""",
        [
            (tenant, f"key:{uuid4()}", "purge_document", f"document:{by_key}"),
            (tenant, "cli", "purge_document", f"document:{by_sync}"),
            (tenant, "job", "purge_document", f"document:{uuid4()}"),
            (tenant, "cli", "delete_document", f"document:{uuid4()}"),
            (uuid4(), "cli", "purge_document", f"document:{uuid4()}"),
        ],
    )
    await conn.execute("UPDATE sections SET created_at = '8000-01-01'")
    await revisions.upgrade(connect_arguments(empty_database_url))

    found = set(map(tuple, await conn.fetch("TABLE tombstones")))
    in_future = await conn.fetchval("SELECT count(*) FROM sections WHERE created_at > now()")
    await conn.close()
    assert (found, in_future) == ({(tenant, by_key), (tenant, by_sync)}, 0)
