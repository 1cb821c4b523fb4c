import asyncio
import json
from functools import partial

import pytest

from memhold.core.services import FOLLOW_SECONDS
from tests.support import commands
from tests.support.instance import eventually

CONFIG = "/api/admin/config"


async def change(instance, **settings):
    return await instance.admin.request("PATCH", CONFIG, json=settings)


async def test_a_change_holds_here_at_once_and_reaches_another_replica(new_instance):
    first = await new_instance()
    second = await new_instance(first.database_url, bootstrapped=False)

    assert (await change(first, snippet_chars=77)).json()["snippet_chars"] == 77
    assert first.services.live.current.snippet_chars == 77

    async def followed():
        return second.services.live.current.snippet_chars == 77

    await eventually(followed)
    assert FOLLOW_SECONDS < 5


async def test_changes_keep_what_they_do_not_name_and_are_audited(new_instance):
    instance = await new_instance()
    await asyncio.gather(
        change(instance, stale_after_days={"audit": 3}, default_opts={"staleness": "hard"}),
        change(instance, stale_after_days="tool=4", default_opts="duplicate_guard=true"),
        change(instance, signup_allowed_domains="A.org, b.org"),
        change(
            instance, cleanup_webhook_url="http://127.0.0.1:9/hook-secret", cleanup_enabled=False
        ),
    )
    settings = (await change(instance, cleanup_webhook_url="")).json()

    assert settings["stale_after_days"].items() >= {"audit": 3, "tool": 4, "journal": 10}.items()
    assert (
        settings["default_opts"].items() >= {"staleness": "hard", "duplicate_guard": True}.items()
    )
    assert settings["signup_allowed_domains"] == ["a.org", "b.org"]
    assert settings["cleanup_webhook_url"] == ""
    audit = await instance.admin.request("GET", "/api/admin/audit")
    assert 'signup_allowed_domains=["a.org","b.org"]' in [entry["target"] for entry in audit.json()]
    assert "hook-secret" not in audit.text


@pytest.mark.parametrize(
    "bad", [{"mmr_lambda": 0}, {"max_request_bytes": 5}, {"colour": 1}, {"default_opts": "x=1"}]
)
async def test_one_bad_value_is_named_and_nothing_changes(instance, bad):
    refused = await change(instance, snippet_chars=99, **bad)
    assert refused.status_code == 400
    assert next(iter(bad)) in refused.json()["error"]
    assert (await instance.admin.request("GET", CONFIG)).json()["snippet_chars"] == 400


async def test_only_system_admins_see_or_change_them(team):
    assert (await team.request("GET", CONFIG)).status_code == 403
    assert (await team.request("PATCH", CONFIG, json={"snippet_chars": 99})).status_code == 403


async def test_the_command_sets_what_a_variable_only_seeds(database_url, tmp_path):
    memhold = partial(
        commands.output,
        DATABASE_URL=database_url,
        MEMORY_DATA_DIR=str(tmp_path),
        MEMORY_SNIPPET_CHARS="50",
    )
    assert await memhold("config", "set", "MEMORY_MMR_LAMBDA=0.5", "snippet_chars=60") == (
        "mmr_lambda=0.5\nsnippet_chars=60\n"
    )
    listed = await memhold("config", "list")
    assert "snippet_chars=60\n" in listed
    assert await memhold("config", "set", *listed.splitlines()) == listed

    findings = {each["check"]: each for each in json.loads(await memhold("doctor", "--json"))}
    assert "MEMORY_SNIPPET_CHARS" in findings["live settings"]["message"]
    faults = {name for name, each in findings.items() if each["status"] != "ok"}
    assert faults - {"disk", "database"} == {"admin", "live settings"}
    # The tests' own PostgreSQL does not flush, and a host's may.
    assert findings["database"]["status"] == "ok" or "fsync" in findings["database"]["message"]
