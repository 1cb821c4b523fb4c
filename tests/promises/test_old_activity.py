"""The changes that 0.1.0 recorded have names, and can be listed and reverted."""

import json

from tests.promises.release import EMBEDDING
from tests.promises.test_releases import load_dump
from tests.promises.test_upgrade import RELEASE
from tests.support.changes import LONG_AGO, picture


async def test_a_releases_changes_are_named_and_reverted(empty_database_url, new_instance):
    await load_dump(empty_database_url, RELEASE)
    instance = await new_instance(empty_database_url, embedding=EMBEDDING, bootstrapped=False)
    lead = instance.caller(json.loads((RELEASE / "expected.json").read_text())["key"])
    here = {"tenant_id": (await lead.call("get_document", path="ops/db/runbook"))["tenant_id"]}

    log = await lead.call("get_audit_log", **here, limit=100)
    changes = await lead.call("list_activity", **here, limit=100)
    words = str([[entry.get(name) for name in ("by", "about")] for entry in log + changes])
    assert not any(
        raw in words for raw in ("service-", "key:", "user:", "document:", "removed key")
    )

    before = await picture(instance, here["tenant_id"])
    actor = next(each["actor"] for each in changes if each["path"] == "ops/db/runbook")
    reverted = await lead.call("revert_changes", **here, actor=actor, since=LONG_AGO, dry_run=False)
    assert reverted["notes"]
    await lead.call("undo_revert", **here, revert_id=reverted["revert_id"], dry_run=False)
    assert await picture(instance, here["tenant_id"]) == before
