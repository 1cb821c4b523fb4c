"""Records what this release stores, for every later one to open. Run it once, when releasing:

python -m tests.promises.release
"""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path

from memhold.db.embedded.programs import bin_dir
from memhold.version import VERSION
from tests.support import postgres
from tests.support.instance import running
from tests.support.process import Memhold

RELEASES = Path(__file__).with_name("releases")
EMBEDDING = {"embedding_provider": "fake", "embedding_dimensions": 16}
MASTER_KEY = "00" * 32
RUNBOOK = "# Runbook\r\n\r\n## Failover\r\nSee PAY-4821.  \r\n\r\n## 迁移\r\nFridays.\r\n"
# With headings that have no body: first, between others, and last.
RESTORES = (
    "# Restores\n\n## Never restore on the primary\n## Steps\nStop the pooler.\n\n"
    "## Ask the quokka\n\n## Checks\nCount the rows.\n\n## Tell the wombat"
)
TURN = {"occurred_at": "2025-03-04T05:06:07Z", "role": "user", "session_id": "s1"}


async def fill_drills(instance):
    """A tenant with RESTORES in every state. Returns its id and a key."""
    lead = await instance.person((await instance.tenant(staleness_mode="off")).tenant_id, "admin")
    await lead.store(RESTORES.replace("Stop", "Pause"), "drills/live")
    notes = {
        "live": await lead.store(RESTORES, "drills/live", pinned=True, **TURN),
        "archived": await lead.store(RESTORES, "drills/archived", ttl_days=36_500),
        "deleted": await lead.store(RESTORES, "drills/deleted"),
        "private": await lead.store(RESTORES, "drills/private", sensitivity=["health"]),
        "plain": await lead.store("## Steps\nNothing is missing here.", "drills/plain"),
    }
    for note in notes.values():
        await lead.call("mark_verified", section_id=(await lead.get(note))["sections"][-1]["id"])
    await lead.call("delete_document", document_id=notes["deleted"]["id"])
    await lead.call(
        "link_documents",
        source_id=notes["live"]["id"],
        target_id=notes["archived"]["id"],
        edge_type="supersedes",
    )
    return {"tenant_id": lead.tenant_id, "key": lead.key}


async def fill(instance):
    """Stores some of everything. Returns the keys, and calls whose answers must not change."""
    team = await instance.tenant(staleness_mode="off", guidance="Runbooks only.")
    lead, guest = await instance.person(team.tenant_id, role="admin"), await instance.person()
    await lead.store("# Runbook\nA first draft.", "ops/db/runbook")
    runbook = await lead.store(
        RUNBOOK, "ops/db/runbook", tags=["db"], importance=0.9, pinned=True, metadata={"tier": 1}
    )
    old, new = await lead.store("Port 5433.", "ops/old"), await lead.store("Port 5434.", "ops/new")
    gone = await lead.store("Deleted, and restorable.", "ops/gone")
    await lead.call("delete_document", document_id=gone["id"])
    for target, edge_type in ((old, "supersedes"), (runbook, "supports")):
        await lead.call(
            "link_documents", source_id=new["id"], target_id=target["id"], edge_type=edge_type
        )
    await instance.admin.call("update_group", name="reviewers", add=[guest.email])
    await lead.call(
        "grant_document_access", document_id=runbook["id"], group="reviewers", relation="viewer"
    )
    bot = await instance.key(team.tenant_id, read_only=True, categories=["other"])

    drills = await fill_drills(instance)

    calls = [
        (lead, "get_document_by_id", {"document_id": runbook["id"]}),
        (lead, "get_document_by_id", {"document_id": runbook["id"], "format": "markdown"}),
        (lead, "get_document_history", {"document_id": runbook["id"], "version": 1}),
        (lead, "list_documents", {}),
        (lead, "list_documents", {"state": "archived"}),
        (lead, "list_documents", {"state": "deleted"}),
        (lead, "list_edges", {"document_id": old["id"]}),
        (lead, "get_audit_log", {"tenant_id": team.tenant_id}),
        (lead, "update_my_tenant_settings", {}),
        (guest, "list_documents", {}),
        (bot, "list_documents", {}),
        (instance.admin, "list_groups", {}),
    ]
    return {
        "tenant_id": team.tenant_id,
        "key": lead.key,
        "drills": drills,
        "calls": [
            {
                "key": who.key,
                "tool": tool,
                "arguments": args,
                "result": await who.call(tool, **args),
            }
            for who, tool, args in calls
        ],
    }


def dump(url):
    """Plain SQL that any connection can run, since the embedded PostgreSQL may lack psql."""
    options = [
        "--inserts",
        "--enable-row-security",
        "--no-owner",
        "--no-privileges",
        "--no-comments",
    ]
    text = subprocess.check_output(
        [bin_dir() / "pg_dump", *options, "--exclude-extension=vector", url],
        env=os.environ | {"PGOPTIONS": "-c memhold.operator=on"},
    ).decode()
    unportable = r"--.*|\\(un)?restrict .*|SET transaction_timeout.*"
    return re.sub(rf"(?m)^({unportable})\n+", "", text)


async def record(folder):
    with postgres.server() as server, postgres.open_folder() as scratch:
        url = await postgres.create_database(server)
        async with running(
            url, scratch, embedding=EMBEDDING, memory_master_key=MASTER_KEY
        ) as instance:
            expected = await fill(instance)
        (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        (folder / "database.sql").write_bytes(dump(url).encode())
        memhold = Memhold(scratch, DATABASE_URL=url, MEMORY_MASTER_KEY=MASTER_KEY)
        memhold.output("backup", folder / "instance.backup")
        for name in ("export.jsonl", "export.zip"):
            memhold.output("export", "--tenant", expected["tenant_id"], folder / name)
            drills = expected["drills"]["tenant_id"]
            memhold.output("export", "--tenant", drills, folder / f"drills-{name}")


if __name__ == "__main__":
    (RELEASES / VERSION).mkdir(parents=True)
    asyncio.run(record(RELEASES / VERSION))
