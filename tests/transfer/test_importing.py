import json
import shutil
import signal
import subprocess

import pytest

from memhold.authz.identity import credentials
from memhold.errors import Forbidden
from memhold.transfer.importing.operations import import_path
from memhold.transfer.reading import sources
from tests.support.instance import ToolError, eventually
from tests.support.outages import BLOCKED
from tests.support.process import COMMAND
from tests.transfer import samples
from tests.transfer.helpers import exported, finished, managed_tenant, start, texts, upload
from tests.transfer.samples import EXPORTS, lines, write, zipped

pytestmark = pytest.mark.slow

COUNTS = ("total", "imported", "skipped", "failed")


def counts(job):
    return [job[name] for name in COUNTS]


async def edges(caller):
    found = [
        edge
        for note in await caller.call("list_documents")
        for edge in await caller.call("list_edges", document_id=note["id"])
    ]
    ends = {(e["source_path"], e["edge_type"], e.get("label"), e["target_path"]) for e in found}
    return sorted(ends, key=str)


@pytest.mark.parametrize("name", EXPORTS)
async def test_the_counts_add_up_and_a_second_import_adds_nothing(manager, name):
    file, data, records = EXPORTS[name]
    preview = await upload(manager, data, file, dry_run=True)
    assert await exported(manager) == []

    first = await upload(manager, data, file)
    assert first["status"] == "succeeded"
    assert first["total"] == first["imported"] + first["skipped"] + first["failed"] == records
    assert counts(preview) == counts(first)
    stored = await exported(manager), await edges(manager)
    assert first["imported"] >= len(stored[0]) > 0
    named = [problem for problem in first["problems"] if problem["outcome"] != "warning"]
    assert len(named) == first["skipped"] + first["failed"]

    second = await upload(manager, data, file)
    assert counts(second) == [records, 0, records - first["failed"], first["failed"]]
    assert (await exported(manager), await edges(manager)) == stored


async def test_wikilinks_become_edges_and_dangling_ones_are_reported(manager):
    job = await upload(manager, zipped(samples.VAULT))
    checklist, pipeline = "ops/release-checklist", (await exported(manager))[0]["path"]
    assert await edges(manager) == [
        (pipeline, "relates_to", None, checklist),
        (checklist, "relates_to", "depends_on", pipeline),
    ]
    assert [problem["outcome"] for problem in job["problems"]] == ["failed", "warning", "skipped"]
    assert "'Gone'" in job["problems"][1]["reason"]


async def test_a_purge_erases_what_an_import_said_about_the_note(manager):
    job = await upload(manager, zipped({"c/secret.md": "[[Missing]]", "b.md": "[[Other]]"}))
    await manager.call("delete_document", category="c", slug="secret", purge=True)
    assert [p["location"] for p in (await finished(manager, job["id"]))["problems"]] == ["b.md"]


async def test_use_and_hotness_come_along(manager):
    await upload(manager, EXPORTS["michael-denyer"][1], "list.json")
    assert "Lint with ruff." in str(await manager.blocks("generate_index", depth="hot"))


async def test_a_summary_comes_along_as_an_annotation(instance, manager):
    await upload(manager, EXPORTS["engram"][1], "engram.jsonl")
    query = "SELECT derived_by, summary FROM annotations WHERE tenant_id = $1"
    assert [tuple(row) for row in await instance.sql(query, manager.tenant_id)] == [
        ("engram", "Release day")
    ]


async def test_a_wikilink_prefers_the_note_in_its_own_folder(manager):
    await upload(manager, zipped({"a/index.md": "1", "b/index.md": "2", "b/n.md": "[[INDEX]]"}))
    assert await edges(manager) == [("b/n", "relates_to", None, "b/index")]


async def test_a_superseded_record_is_archived(manager):
    await upload(manager, EXPORTS["gregpriday"][1], "scan.json")
    archived = [line["markdown"] for line in await exported(manager) if line["archived"]]
    assert archived == ["Invoices go out weekly."]


async def test_a_job_succeeds_only_once_all_is_embedded(instance, manager):
    await upload(manager, zipped({f"{n}.md": f"Note {n}" for n in range(120)}))
    pending = "SELECT FROM pending_embeddings WHERE tenant_id = $1"
    assert not await instance.sql(pending, manager.tenant_id)
    for table in ("import_records", "import_names"):
        assert not await instance.sql(
            f"SELECT FROM {table} WHERE tenant_id = $1", manager.tenant_id
        )


async def test_an_edited_file_overwrites_and_keeps_what_it_does_not_mention(manager):
    before = await manager.store("Old", "ops/a", tags=["kept"])
    job = await upload(manager, zipped({"ops/a.md": "New", "b.md": "Other"}))
    after = await manager.get(before, format="markdown")
    assert (job["imported"], job["overwritten"]) == (2, 1)
    assert (after["content"], after["version"], after["tags"]) == ("New", 2, ["kept"])


async def test_a_record_that_the_store_refuses_fails_alone(manager):
    job = await upload(manager, zipped({"a.md": f"# {'x' * 501}\ntext", "b.md": "fine"}))
    assert (counts(job), await texts(manager)) == ([2, 1, 0, 1], {"misc/b": "fine"})
    assert job["problems"][0]["location"] == "a.md"


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (b"not a zip", "not a readable zip"),
        (zipped({"a.md": "\0\0"}), "no record could be imported"),
        (zipped(dict.fromkeys(map(str, range(10_001)), "")), "memhold import"),
        (zipped({"m.json": json.dumps([{"memory": "x", "user_id": u} for u in "ab"])}), "2 people"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_job_fails_with_the_reason_and_stores_nothing(manager, data, error):
    job = await upload(manager, data)
    assert job["status"] == "failed"
    assert error in job["error"]
    assert await texts(manager) == {}


async def test_a_request_without_a_usable_upload_is_refused_at_once(new_instance):
    manager = await managed_tenant(await new_instance(import_max_upload_bytes=1000))
    assert "archive" in (await manager.request("POST", "/api/import", json={})).json()["error"]
    assert "memhold import" in (await start(manager, bytes(2000))).json()["error"]
    assert (await start(manager, bytes(200_000))).status_code == 413
    assert (await start(manager, b"x", format="csv")).status_code == 400


async def test_only_a_manager_uploads_and_only_its_tenant_sees_the_job(instance, manager, team):
    assert (await start(team, zipped({"a.md": "x"}))).status_code == 403
    assert (await start(team, b"x", tenant_id=manager.tenant_id)).status_code == 404
    job = await upload(manager, zipped({"a.md": "x"}))
    for other in (team, await instance.key(manager.tenant_id)):
        assert (await other.request("GET", f"/api/import/{job['id']}")).status_code == 404


async def test_a_job_stops_when_its_submitter_loses_the_right(instance, manager):
    async with instance.services.db.transaction() as conn:
        await conn.execute("LOCK import_records")
        job = (await start(manager, zipped({"a.md": "x"}))).json()
        await instance.sql(
            "DELETE FROM tuples WHERE (object_id, relation) = ($1, 'manager')", manager.tenant_id
        )
    assert "no longer" in (await finished(manager, job["id"]))["error"]
    assert await texts(manager) == {}


async def test_no_client_may_name_a_path_on_the_server(instance, manager, tmp_path):
    async with instance.services.db.connection() as conn:
        subject = await credentials.by_secret(conn, manager.key, kind="key")
    with pytest.raises(Forbidden, match="command line"):
        await import_path.run(instance.services, subject, {"path": tmp_path})


async def test_import_memory_is_searchable_at_once_and_skips_conflicts(team):
    arguments = {"data": "Deploy with ERR_CONN_42 in mind", "name": "CLAUDE.md", "owner": "ops"}
    assert (await team.call("import_memory", **arguments))["created"] == 1
    assert (await team.search("ERR_CONN_42", owner="ops"))[0]["path"] == "misc/CLAUDE"

    arguments["data"] = "Changed"
    kept = await team.call("import_memory", **arguments)
    assert (kept["skipped"], kept["errors"]) == (1, [])
    assert "on_conflict" in kept["notices"][0]["reason"]
    replaced = await team.call("import_memory", **arguments, on_conflict="overwrite")
    assert (replaced["overwritten"], await texts(team)) == (1, {"misc/CLAUDE": "Changed"})


async def test_an_import_cannot_make_a_note_derived_and_so_erasable(team):
    await team.store("Kept", "a/kept")
    source = await team.store("Source", "a/source")
    line = {"type": "document", "path": "a/kept", "markdown": "Kept"}
    line |= {"attributes": {"derived_by": "me"}, "sources": [{"path": "a/source"}]}
    result = await team.call("import_memory", data=lines(line), on_conflict="overwrite")
    assert "derived" in result["errors"][0]["reason"]
    await team.call("delete_document", document_id=source["id"])
    assert await texts(team) == {"a/kept": "Kept"}


async def test_import_memory_refuses_more_than_a_thousand_records(team):
    with pytest.raises(ToolError, match="over 1,000 records"):
        await team.call("import_memory", data=lines(*({"memory": str(n)} for n in range(1001))))
    assert await texts(team) == {}


async def test_a_limited_key_imports_and_links_only_within_its_categories(instance, team):
    await team.store("Hidden", "secret/a")
    limited = await instance.key(team.tenant_id, categories=["open"])
    data = lines(
        {"type": "document", "path": "open/a", "markdown": "x"},
        {"type": "document", "path": "secret/a", "markdown": "x"},
        {"type": "link", "source": {"path": "open/a"}, "target": {"path": "secret/a"}},
    )
    result = await limited.call("import_memory", data=data, on_conflict="overwrite")
    assert (result["created"], result["skipped"], len(result["errors"])) == (1, 1, 1)
    assert (await texts(team), await edges(team)) == ({"open/a": "x", "secret/a": "Hidden"}, [])


async def test_an_import_killed_halfway_is_finished_by_a_server(new_instance, new_memhold):
    idle = await new_instance(jobs=())
    memhold = new_memhold(DATABASE_URL=idle.database_url)
    files = {f"c/{n}.md": f"Note {n}, after [[{n - 1}]]" for n in range(120)}
    folder = write(memhold.folder / "notes", files)
    command = [*COMMAND, "import", "--tenant", "default", folder]

    async with idle.services.db.transaction() as conn:
        # The last file takes this path, so the second lot is stopped after some of its notes.
        await conn.execute(
            """SET LOCAL memhold.operator = 'on';
               INSERT INTO documents (tenant_id, category, slug, title, doc_type, content,
                                      frequent_words, section_count)
               SELECT id, 'c', '99', '', '', '', '{}', 0 FROM tenants WHERE name = 'default'"""
        )
        memhold.process = subprocess.Popen(command, env=memhold.env, start_new_session=True)  # noqa: ASYNC220
        await eventually(lambda: idle.sql(BLOCKED), seconds=120)
        memhold.stop(signal.SIGKILL)
        await conn.execute("DELETE FROM documents WHERE slug = '99'")
    assert len(await idle.sql("SELECT FROM documents")) == 50
    shutil.rmtree(folder)

    server = await new_instance(idle.database_url, bootstrapped=False)
    succeeded = "SELECT * FROM imports WHERE status = 'succeeded'"
    (job,) = await eventually(lambda: server.sql(succeeded), seconds=120)
    assert counts(job) == [120, 120, 0, 0]
    (stored,) = await server.sql(
        """SELECT * FROM (SELECT count(*), max(version) FROM documents) notes,
                         (SELECT count(*) FROM edges) links"""
    )
    assert tuple(stored) == (120, 1, 119)


async def test_nothing_is_opened_for_a_caller_without_the_right(team, manager, monkeypatch):
    opened = []
    monkeypatch.setattr(sources, "open_bytes", lambda *given, **_: opened.append(given))
    archive, elsewhere = zipped({"a.md": "Text"}), {"tenant_id": manager.tenant_id}
    answers = [
        await start(team, archive),
        await start(team, archive, **elsewhere),
        await team.request("POST", "/api/import/text", json={"data": "Text", **elsewhere}),
    ]
    assert ([answer.status_code for answer in answers], opened) == ([403, 404, 404], [])


async def test_an_admin_is_told_where_to_follow_an_import_in_another_tenant(instance, team):
    form = {"data": {"tenant_id": team.tenant_id}, "files": {"archive": ("a.md", b"A note.")}}
    started = await instance.admin.request("POST", "/api/admin/import", **form)
    address = started.headers["Location"]
    assert (await instance.admin.request("GET", address)).json()["id"] == started.json()["id"]
    unnamed = await instance.admin.request("GET", address.partition("?")[0])
    assert (unnamed.status_code, "give its tenant_id" in unnamed.text) == (404, True)
