"""What a release stored opens whole in every later one."""

import json

import asyncpg
import pytest

from memhold.db.address import connect_arguments
from memhold.transfer.backup import restore
from memhold.transfer.importing.operations import get_import, start_import
from tests.promises.release import EMBEDDING, RELEASES, RUNBOOK
from tests.support.instance import eventually

pytestmark = pytest.mark.parametrize(
    "release", sorted(RELEASES.iterdir()), ids=lambda path: path.name
)


def as_then(now, then):
    """`now` without the fields that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_then(value, then[name]) for name, value in now.items() if name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


async def load_dump(url, release):
    conn = await asyncpg.connect(**connect_arguments(url))
    await conn.execute("CREATE EXTENSION IF NOT EXISTS vector")
    await conn.execute((release / "database.sql").read_bytes().decode())
    await conn.close()


async def load_backup(url, release):
    await restore(url, release / "instance.backup", replace=False)


async def imported(instance, team, path):
    archive = path.read_bytes()
    job = await instance.run(
        start_import, tenant_id=team.tenant_id, archive=archive, name=path.name
    )

    async def finished():
        now = await instance.run(get_import, tenant_id=team.tenant_id, import_id=job.id)
        return now.status in ("succeeded", "failed") and now

    assert ((done := await eventually(finished)).status, done.failed) == ("succeeded", 0)


@pytest.mark.parametrize("load", [load_dump, load_backup])
async def test_the_database_answers_as_it_did(release, load, empty_database_url, new_instance):
    await load(empty_database_url, release)
    instance = await new_instance(empty_database_url, embedding=EMBEDDING, bootstrapped=False)
    expected = json.loads((release / "expected.json").read_text())

    for call in expected["calls"]:
        result = await instance.caller(call["key"]).call(call["tool"], **call["arguments"])
        assert as_then(result, call["result"]) == call["result"], call["tool"]

    lead = instance.caller(expected["key"])
    hit = (await lead.search("PAY-4821", semantic_weight=0))[0]
    assert (hit["heading"], "similarity" in hit) == ("Failover", True)
    await lead.call("update_section", section_id=hit["section_id"], content="Ask the pangolin.")
    assert (await lead.search("pangolin", semantic_weight=0))[0]["section_id"] == hit["section_id"]


@pytest.mark.parametrize("name", ["export.jsonl", "export.zip"])
async def test_an_export_imports_whole(release, name, instance, team):
    await imported(instance, team, release / name)
    place = {"category": "ops", "subcategory": "db", "slug": "runbook"}
    runbook = await team.call("get_document", **place, format="markdown")
    assert (runbook["content"], runbook["tags"], runbook["metadata"]["tier"]) == (
        RUNBOOK,
        ["db"],
        1,
    )
    assert "supports" in [
        e["edge_type"] for e in await team.call("list_edges", document_id=runbook["id"])
    ]
    assert [row["path"] for row in await team.call("list_documents", state="archived")] == [
        "ops/old"
    ]
