"""No part of a reply tells of what the caller may not read, or of what was erased."""

import pytest

from memhold.core import NoPayload
from memhold.curation.sweeps import sweep_documents
from tests.support.curation import guest, link

ASKED = [
    {"query": "Which host is the staging database on?"},
    {"query": "staging database zebra quokka"},
    {"query": "staging database quokak"},
    {"query": "Where was the staging database originally?"},
    {"query": "What was the latest staging database?"},
    {"query": "What happened in March 2025?", "category": "open"},
    {"query": "staging database quokka", "history": True},
    {"query": "staging database quokka", "as_of": "2025-06-01"},
    {"query": "staging database", "project": "quokk"},
]
OLD, NEW = "The staging database is on host db-1.", "The staging database moved to host quokka."


async def replies(caller):
    return [await caller.call("recall", **arguments) for arguments in ASKED]


@pytest.mark.parametrize("reading", ["another tenant", "a hidden category", "one shared note"])
async def test_a_newer_note_out_of_sight_changes_no_reply(instance, reading):
    writer = await instance.person()
    old = await writer.store(OLD, "open/old", occurred_at="2025-03-01")
    if reading == "another tenant":
        reader, writer = writer, await instance.tenant()
    elif reading == "a hidden category":
        reader = await instance.key(writer.tenant_id, categories=["open"])
    else:
        reader = await guest(instance, (old, "viewer"))
    before = await replies(reader)
    assert before[0]["notes"][0]["text"] == OLD

    await writer.store(f"{NEW} zebra", "closed/new", occurred_at="2025-03-02", project="quokka")
    await writer.store(NEW, "closed/new")

    assert await replies(reader) == before


@pytest.mark.parametrize("erasing", ["deleted", "expired"])
async def test_an_erased_note_leaves_no_trace_at_any_time(instance, erasing):
    owner = await instance.person()
    await owner.store(OLD, "open/old", occurred_at="2025-03-01")
    before = await replies(owner)

    await owner.store(f"{NEW} zebra", "open/new", occurred_at="2025-03-02", project="quokka")
    stored = await owner.store(NEW, "open/new")
    assert await replies(owner) != before
    if erasing == "deleted":
        await owner.call("delete_document", document_id=stored["id"])
    else:
        await instance.sql("UPDATE documents SET expires_at = now() WHERE id = $1", stored["id"])
        await sweep_documents.handler(instance.services, NoPayload())

    assert await replies(owner) == before


async def test_a_guest_never_sees_removed_text(instance):
    owner = await instance.person()
    stored = await owner.store(NEW, "open/note", occurred_at="2025-03-01")
    await owner.store(OLD, "open/note")
    told = await replies(await guest(instance, (stored, "viewer")))
    assert {note["text"] for reply in told for note in reply["notes"]} == {OLD}
    assert "quokka" in told[-3]["unknown"]


async def test_a_superseding_note_out_of_sight_is_not_named(instance):
    owner = await instance.person()
    old = await owner.store(OLD, "open/old")
    await link(owner, await owner.store(NEW, "closed/new"), "supersedes", old)
    reader = await instance.key(owner.tenant_id, categories=["open"])
    (note,) = (await reader.call("recall", query="staging database host", history=True))["notes"]
    assert (note["status"], note.get("newer")) == ("archived", None)
