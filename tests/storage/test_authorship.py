"""Each section's `by` and `date`."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import UUID, uuid4

from memhold.authz.identity import credentials
from memhold.authz.subject import OPERATOR, SYSTEM_JOB
from memhold.core import begin
from memhold.documents.storing import store_memory
from memhold.storage.authorship import DATE, as_shown
from memhold.transfer.importing.operations import get_import, start_import
from tests.support.curation import guest, section_ids
from tests.support.instance import eventually, subject_of

MARCH, APRIL, MAY = (datetime(2025, month, 1, tzinfo=UTC) for month in (3, 4, 5))
TEXT = "## Port\n5433\n\n## Host\nAtlas"
EDITED = TEXT.replace("5433", "5434")


async def sections(instance, reader, note):
    """The `by` and the `date` of each section, under the reader's row-level security."""
    subject = await subject_of(instance, reader)
    async with begin(instance.services, subject, tenant_id=None, writes=False) as tx:
        rows = await tx.conn.fetch(
            f"""SELECT s.author, {DATE} AS date FROM documents d
                JOIN sections s ON (s.tenant_id, s.document_id) = (d.tenant_id, d.id)
                WHERE d.id = $1 ORDER BY s.ordinal""",
            UUID(str(note["id"])),
        )
        shown = await as_shown(tx, rows, "author")
    return [row["author"] for row in shown], [row["date"] for row in shown]


async def edited_at(caller, note):
    return datetime.fromisoformat((await caller.get(note))["updated_at"])


async def test_each_section_names_who_last_changed_it(instance, team):
    ada, bob = [await instance.person(team.tenant_id) for _ in range(2)]
    by_ada, by_bob = (f"{each.email} (test)" for each in (ada, bob))
    note = await team.store(TEXT, "ops/db")
    assert (await sections(instance, team, note))[0] == ["test", "test"]

    await ada.store(EDITED, "ops/db")
    await bob.call("update_memory", document_id=note["id"], pinned=True, tags=["db"])
    await bob.call("mark_verified", section_id=(await section_ids(bob, note))[0])
    assert (await sections(instance, team, note))[0] == [by_ada, "test"]

    await bob.call("update_section", section_id=(await section_ids(bob, note))[1], content="Zeus")
    await team.call("delete_document", document_id=note["id"])
    await team.call("restore_document", document_id=note["id"])
    reader = await guest(instance, (note, "viewer"))
    assert (await sections(instance, reader, note))[0] == [by_ada, by_bob]

    query = "SELECT author FROM document_versions WHERE document_id = $1 ORDER BY version"
    authors = [author for (author,) in await instance.sql(query, UUID(note["id"]))]
    assert authors == ["test", by_ada, by_ada, by_bob, by_bob, by_bob]


async def test_the_name_outlasts_the_key_without_any_history(new_instance):
    instance = await new_instance()
    await instance.configure(history_enabled=False)
    team = await instance.tenant()
    key = await instance.admin.call("create_api_key", tenant_id=team.tenant_id, label="deploys")
    note = await team.store(TEXT, "ops/db", occurred_at=MARCH.isoformat())
    await instance.caller(key["key"]).store(EDITED, "ops/db")
    await instance.sql("DELETE FROM credentials WHERE id = $1", UUID(key["id"]))
    dates = [await edited_at(team, note), MARCH]
    assert await sections(instance, team, note) == (["deploys", "test"], dates)


async def test_writers_that_are_not_people_or_labelled_keys(instance, team):
    async def name_of(subject):
        arguments = {"content": f"Fact {uuid4()}.", "tenant_id": team.tenant_id}
        stored = await store_memory.run(instance.services, subject, arguments)
        return (await sections(instance, team, {"id": stored.id}))[0][0]

    key = await subject_of(instance, team)
    async with instance.services.db.connection() as conn:
        session = await credentials.derive(
            conn, key, kind="session", label="browser", lifetime=timedelta(hours=1)
        )
    assert await name_of(replace(key, credential_id=session)) == "test"
    assert (await name_of(OPERATOR), await name_of(SYSTEM_JOB)) == ("operator", "system")
    await instance.sql("UPDATE credentials SET label = '' WHERE id = $1", key.credential_id)
    assert await name_of(key) == "unnamed key"


async def test_an_edit_dates_only_the_sections_that_it_changes(instance, team):
    note = await team.store(TEXT, "ops/db", occurred_at=MARCH.isoformat())
    assert (await sections(instance, team, note))[1] == [MARCH, MARCH]

    await team.store(EDITED, "ops/db")
    edit = await edited_at(team, note)
    await team.call("update_memory", document_id=note["id"], tags=["db"])
    await team.call("mark_verified", section_id=(await section_ids(team, note))[1])
    assert (await sections(instance, team, note))[1] == [edit, MARCH]


async def test_a_new_occurred_at_dates_the_whole_note(instance, team):
    note = await team.store(TEXT, "ops/db", occurred_at=MARCH.isoformat())
    await team.store(EDITED, "ops/db", occurred_at=APRIL.isoformat())
    assert (await sections(instance, team, note))[1] == [APRIL, APRIL]

    await team.store(TEXT, "ops/db", occurred_at=APRIL.isoformat())
    assert (await sections(instance, team, note))[1] == [await edited_at(team, note), APRIL]

    await team.call("update_memory", document_id=note["id"], occurred_at=MAY.isoformat())
    assert (await sections(instance, team, note))[1] == [MAY, MAY]


async def test_an_imported_note_keeps_its_own_dates(instance, team):
    async def imported(text, updated_at):
        line = {"type": "document", "path": "ops/db", "markdown": text, "updated_at": updated_at}
        lines = [
            {"type": "header", "format": "memhold", "version": 1},
            line | {"created_at": MARCH},
        ]
        archive = "\n".join(json.dumps(each, default=datetime.isoformat) for each in lines).encode()
        place = {"tenant_id": team.tenant_id}
        job = await instance.run(
            start_import, **place, archive=archive, name="a.jsonl", on_conflict="overwrite"
        )

        async def finished():
            return (await instance.run(get_import, **place, import_id=job.id)).status == "succeeded"

        await eventually(finished)
        return await team.call("get_document", category="ops", slug="db")

    note = await imported(TEXT, APRIL)
    assert await sections(instance, team, note) == (["operator"] * 2, [MARCH, MARCH])
    await imported(EDITED, MAY)
    assert (await sections(instance, team, note))[1] == [MAY, MARCH]
    query = "SELECT rewritten_at FROM documents WHERE id = $1"
    assert (await instance.sql(query, UUID(note["id"])))[0][0] == MAY
