"""Notes that 0.1.0 stored gain the links of their text, and keep the links that they had."""

import asyncpg
import pytest

from memhold.core import NoPayload
from memhold.db.address import connect_arguments
from memhold.storage.text_links import renew_links
from tests.promises.release import EMBEDDING
from tests.promises.test_releases import load_dump
from tests.promises.test_upgrade import RELEASE

pytestmark = pytest.mark.slow

LINKS = """SELECT t.path, e.in_text, e.label FROM edges e JOIN documents s ON s.id = e.source_id
           JOIN documents t ON t.id = e.target_id
           WHERE s.path = 'ops/db/runbook' AND edge_type = 'relates_to' ORDER BY 1"""


async def test_an_imported_wikilink_is_neither_doubled_nor_lost(empty_database_url, new_instance):
    await load_dump(empty_database_url, RELEASE)
    conn = await asyncpg.connect(**connect_arguments(empty_database_url))
    await conn.execute(
        """SET memhold.operator = 'on';
           UPDATE documents SET content = '- needs [[new]]\n- [[ops/old]]' WHERE slug = 'runbook';
           INSERT INTO edges (tenant_id, source_id, target_id, edge_type, label)
           SELECT s.tenant_id, s.id, t.id, 'relates_to', 'needs' FROM documents s, documents t
           WHERE (s.path, t.path) = ('ops/db/runbook', 'ops/new')"""
    )
    await conn.close()
    instance = await new_instance(empty_database_url, embedding=EMBEDDING, bootstrapped=False)
    await renew_links.handler(instance.services, NoPayload())
    found = list(map(tuple, await instance.sql(LINKS)))
    assert found == [("ops/new", False, "needs"), ("ops/old", True, None)]
