import io
import json
import zipfile
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.instance import ToolError
from tests.transfer.helpers import (
    aged_note,
    ages,
    export,
    exported,
    link,
    managed_tenant,
    texts,
    upload,
)
from tests.transfer.samples import EXPORTS, lines, zipped

ODD_TEXTS = {
    "odd/ends": "# Title\r\n\r\ntrailing  \rmixed\n\n\n",
    "odd/mark": "\ufeffstarts with a byte order mark",
    "odd/Case": "upper",
    "odd/case": "lower \u2028 \x85 😀 e\u0301",
    "odd/a.b/CLAUDE": '---\ntags: [not, read]\n---\n[[odd/case]] {"memory": "x"}',
}
ATTRIBUTES = {
    "title": "Another title",
    "memory_type": "fact",
    "tags": ["b", "a"],
    "keywords": ["k"],
    "importance": 0,
    "owner": "o",
    "project": "p",
    "role": "user",
    "session_id": "s",
    "occurred_at": "1999-12-31T23:59:59.000001Z",
    "ttl_days": 30,
    "sensitivity": ["pii"],
    "consent": True,
    "metadata": {"n": 1.5, "list": ["x"], "flag": False},
}


@pytest.fixture(scope="module")
async def full(instance):
    """A tenant with something of everything."""
    caller = await managed_tenant(instance)
    await upload(
        caller, zipped({f"{name}/{file}": data for name, (file, data, _) in EXPORTS.items()})
    )
    stored = [await caller.store(text, path) for path, text in ODD_TEXTS.items()]
    stored.append(await caller.store("Everything set", "odd/all", **ATTRIBUTES))
    await link(instance, stored[0], stored[-1], "depends_on", label="needs", strength=0.25)
    namesakes = [
        {
            "type": "document",
            "path": "odd/case",
            "markdown": "Old",
            "archived": True,
            "created_at": at,
        }
        for at in ("2020-01-01T00:00:00Z", "2021-01-01T00:00:00Z")
    ]
    derived = {
        "type": "document",
        "path": "odd/derived",
        "markdown": "upper, quoted",
        "attributes": {"derived_by": "reflection"},
        "sources": [{"path": "odd/Case"}],
    }
    assert (await caller.call("import_memory", data=lines(*namesakes, derived)))["created"] == 3
    return caller


@pytest.mark.parametrize("kind", ["jsonl", "markdown"])
async def test_export_import_and_export_again_give_the_same(new_instance, full, kind):
    elsewhere = await managed_tenant(await new_instance())
    job = await upload(elsewhere, await export(full, format=kind), "export")
    assert job["failed"] == 0
    assert await export(elsewhere) == await export(full)
    assert (await texts(elsewhere)).items() >= ODD_TEXTS.items()


async def test_an_imported_derived_note_is_still_erased_with_its_source(manager, full):
    await upload(manager, await export(full, category="odd"), "export.jsonl")
    assert "odd/derived" in await texts(manager)
    await manager.call("delete_document", category="odd", slug="Case")
    assert "odd/derived" not in await texts(manager)


async def test_the_zip_holds_each_text_as_a_plain_file(full):
    archive = zipfile.ZipFile(io.BytesIO(await export(full, format="markdown", category="odd")))
    assert archive.read("odd/ends.md").decode() == ODD_TEXTS["odd/ends"]
    assert len({name.lower() for name in archive.namelist()}) == len(archive.namelist()) == 10


async def test_tool_pages_add_up_to_the_export_and_import_one_by_one(instance, team, manager):
    notes = {f"c/{n}.md": f"{'word ' * 300} [[{n + 1}]] [[{n + 2}]] [[{n + 3}]]" for n in range(50)}
    await upload(manager, zipped(notes), "x.zip")
    pages, cursor = [], None
    while not pages or cursor:
        (block,) = await manager.blocks("export_memory", cursor=cursor)
        assert len(block) < 50_000
        pages.append(json.loads(block)["data"])
        cursor = json.loads(block).get("next_cursor")
        result = await team.call("import_memory", data=pages[-1])
        assert (result["errors"], result["notices"]) == ([], [])
    assert len(pages) > 2
    assert "".join(pages).encode().splitlines()[1:] == (await export(manager)).splitlines()[1:]
    assert await export(team) == await export(manager)


async def test_a_caller_exports_only_what_it_may_read(instance, team, full):
    limited = await instance.key(full.tenant_id, categories=["engram"], read_only=True)
    assert {line["path"].split("/")[0] for line in await exported(limited)} == {"engram"}
    assert len(await exported(limited, "link")) == 1
    assert (await exported(limited, "header"))[0]["documents"] == 2
    response = await team.request("GET", "/api/export", params={"tenant_id": full.tenant_id})
    assert response.status_code == 404


async def test_deleted_notes_and_their_links_are_left_out(instance, team):
    kept, deleted = await team.store("Kept", "a/kept"), await team.store("Deleted")
    await link(instance, kept, deleted)
    await team.call("delete_document", document_id=deleted["id"])
    assert (await texts(team), await exported(team, "link")) == ({"a/kept": "Kept"}, [])


async def test_withheld_text_needs_the_audited_override(instance):
    caller = await instance.tenant(staleness_mode="hard")
    await caller.call("import_memory", data=lines({"memory": "Old", "created_at": "2020-01-01"}))
    with pytest.raises(ToolError, match="force_read"):
        await caller.call("export_memory")
    assert "Old" in (await caller.call("export_memory", force_read=True, reason="move"))["data"]
    audited = "SELECT reason FROM audit_log WHERE (tenant_id, action) = ($1, 'force_read')"
    assert [row["reason"] for row in await instance.sql(audited, caller.tenant_id)] == ["move"]


@pytest.mark.parametrize("cursor", ["x", "WzksW11d", "WzEsWzFdXQ==", "é"])
async def test_a_cursor_that_we_did_not_give_is_refused(team, cursor):
    with pytest.raises(ToolError, match="invalid input: cursor"):
        await team.call("export_memory", cursor=cursor)


async def test_a_line_has_every_attribute_that_is_set(full):
    (line,) = [line for line in await exported(full) if line["path"] == "odd/all"]
    given = ATTRIBUTES.keys() - {"title", "ttl_days", "occurred_at"}
    assert line["attributes"].keys() == given | {"expires_at"}
    assert line["occurred_at"] == ATTRIBUTES["occurred_at"]


@pytest.mark.parametrize("kind", ["jsonl", "markdown"])
async def test_each_sections_age_travels(instance, team, manager, kind):
    note = await aged_note(instance, team)
    await upload(manager, await export(team, format=kind), "export")
    assert await ages(instance, manager) == [0, 400, 0]
    assert await export(manager) == await export(team)

    await team.call("mark_verified", section_id=(await team.get(note))["sections"][1]["id"])
    for options, expected in [({"dry_run": "true"}, 400), ({"on_conflict": "skip"}, 400), ({}, 0)]:
        await upload(manager, await export(team, format=kind), "export", **options)
        assert await ages(instance, manager) == [0, expected, 0]


async def test_an_overwrite_keeps_the_later_check_of_an_unchanged_section(instance, manager):
    async def overwrite(last, *days):
        times = [(datetime.now(UTC) - timedelta(days=n, hours=1)).isoformat() for n in days]
        text = f"## A\n\nOne\n\n## B\n\nTwo\n\n## C\n\n{last}\n"
        line = {"type": "document", "path": "n/aged", "markdown": text, "section_times": times}
        await upload(manager, lines(line).encode(), "export.jsonl")
        return await ages(instance, manager)

    assert await overwrite("Three", 100, 200, 5) == [100, 200, 5]
    assert await overwrite("Four", 150, 20, 300) == [100, 20, 300]
    assert await overwrite("Four", 1) == [100, 20, 300], "the times do not match the sections"


@pytest.mark.parametrize(
    "times", [{"section_times": ["8000-01-01T00:00:00Z"]}, {"updated_at": "8000-01-01T00:00:00Z"}]
)
async def test_a_time_in_the_future_counts_as_now(instance, manager, times):
    data = lines({"type": "document", "path": "n/aged", "markdown": "Text", **times}).encode()
    await upload(manager, data, "export.jsonl")
    assert await ages(instance, manager) == [0]
    first = await export(manager)
    await upload(manager, data, "export.jsonl")
    assert await export(manager) == first
