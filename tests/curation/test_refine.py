import asyncio
from datetime import UTC, datetime
from uuid import UUID

import pytest

from memhold.core import system_transaction
from memhold.storage import links, queries
from tests.support.attention import share
from tests.support.instance import ToolError, eventually
from tests.support.outages import BLOCKED
from tests.support.refinement import ALIKE, NEAR_COPIES, age, derived_notes, refine, reflection

FADED = {"importance": 0.1, "occurred_at": "2020-01-01T00:00:00Z"}


def taken(refined):
    return [(each["action"], each["status"], each["document_ids"]) for each in refined["actions"]]


async def listed(caller, **arguments):
    return {note["id"] for note in await caller.call("list_documents", **arguments)}


async def test_the_newest_copy_supersedes_the_others_after_a_preview(instance, team):
    old, new = [await team.store("Ship on Tuesdays.") for _ in range(2)]
    pair = [new["id"], old["id"]]
    preview = await team.call("refine_memories", operation="consolidation")
    assert taken(preview) == [("supersede", "planned", pair)]
    assert await listed(team) == set(pair)

    assert taken(await refine(team, "consolidation")) == [("supersede", "applied", pair)]
    assert await listed(team, state="archived") == {old["id"]}
    log = await instance.admin.call("get_audit_log", tenant_id=team.tenant_id)
    assert [entry["target"] for entry in log if entry["action"] == "refine_supersede"] == [
        f"document:{new['id']} document:{old['id']}"
    ]


async def test_consolidation_waits_for_a_racing_supersede_without_a_deadlock(instance, team):
    old, new = [UUID((await team.store("Ship on Tuesdays."))["id"]) for _ in range(2)]
    async with system_transaction(instance.services, UUID(team.tenant_id)) as racing:
        await links.one_superseder_at_a_time(racing)
        refining = asyncio.create_task(refine(team, "consolidation"))
        await eventually(lambda: instance.sql(BLOCKED))
        await links.link(racing, old, new, "supersedes")
    assert taken(await refining) == [("supersede", "skipped", [str(new), str(old)])]


async def test_a_copy_that_expires_or_is_about_someone_else_supersedes_nothing(team):
    lasting = await team.store("Prefers tea.", owner="ada")
    await team.store("Prefers tea.", owner="ada", ttl_days=1)
    other = await team.store("Prefers tea.", owner="bo")
    await refine(team, "consolidation")
    assert await listed(team) == {lasting["id"], other["id"]}


@pytest.mark.parametrize(
    "other",
    [
        {"title": "Production"},
        {"path": "scratch/copy"},
        {"path": "notes/eu/copy"},
        {"sensitivity": ["hr"]},
        {"consent": True},
        {"metadata": {"region": "eu"}},
        {"memory_type": "belief"},
        {"importance": 1},
        {"session_id": "s1"},
    ],
    ids=str,
)
async def test_the_same_text_with_other_details_is_no_copy(team, other):
    notes = [await team.store("Backups are on.", **details) for details in (other, {})]
    await refine(team, "consolidation")
    assert await listed(team) == {note["id"] for note in notes}


async def test_the_same_line_split_from_two_headings_is_no_copy(team):
    await team.store("## Staging\nBackups are on.\n\n## Production\nBackups are on.", split=True)
    await refine(team, "consolidation")
    assert len(await listed(team)) == 2


async def test_copies_have_the_same_grants(instance, team):
    old, new = [await team.store("Backups are on.") for _ in range(2)]
    visitor = await instance.person()
    await share(instance, old, visitor)
    await refine(team, "consolidation")
    assert await listed(team) == {old["id"], new["id"]}
    await share(instance, new, visitor)
    await refine(team, "consolidation")
    assert await listed(team) == {new["id"]}


async def test_the_copy_that_stays_gets_the_labels_and_the_latest_date_of_all(team):
    lasting = await team.store("Backups are on.", tags=["a"], occurred_at="2020-01-01T00:00:00Z")
    for tag, year in (("b", 2022), ("c", 2021)):
        details = {"tags": [tag], "keywords": [tag], "occurred_at": f"{year}-01-01T00:00:00Z"}
        await team.store("Backups are on.", f"notes/{tag}", ttl_days=1, **details)
    await refine(team, "consolidation")
    assert await listed(team) == {lasting["id"]}
    kept = await team.get(lasting)
    assert (kept["tags"], kept["keywords"]) == (["a", "b", "c"], ["b", "c"])
    assert (kept["occurred_at"][:4], kept.get("expires_at")) == ("2022", None)


async def test_copies_whose_labels_would_not_fit_in_one_both_stay(team):
    for side in "ab":
        await team.store("Backups are on.", tags=[f"{side}{number}" for number in range(11)])
    (action,) = (await refine(team, "consolidation"))["actions"]
    assert (action["status"], len(await listed(team))) == ("skipped", 2)
    assert "pass a limit (tags" in action["reason"]


async def test_near_copies_are_linked_and_queued_once(team):
    old, new = [await team.store(text) for text in NEAR_COPIES]
    pair = [new["id"], old["id"]]
    assert taken(await refine(team, "consolidation")) == [("queue_merge", "applied", pair)]
    (queued,) = await team.call("get_cleanup_queue")
    assert {queued["doc_a_id"], queued["doc_b_id"]} == set(pair) == await listed(team)
    assert await team.call("list_edges", document_id=old["id"])
    assert taken(await refine(team, "consolidation")) == []


async def test_budget_ids_query_and_selectors_bound_a_refinement(team):
    notes = [await team.store(text, tags=[text]) for text in ("kafka", "redis") for _ in range(3)]
    kafka = {note["id"] for note in notes[:3]}
    for narrowing in ({"ids": list(kafka)}, {"query": "kafka"}, {"tags": ["kafka"]}):
        preview = await refine(team, "consolidation", dry_run=True, **narrowing)
        assert {key for each in preview["actions"] for key in each["document_ids"]} == kafka
    refined = await refine(team, "consolidation", budget=1)
    assert (refined["applied"], len(await listed(team))) == (1, 5)
    assert "budget" in refined["warnings"][0]


@pytest.mark.parametrize("operation", ["consolidation", "decay", "cleanup", "reflection"])
async def test_pinned_system_and_other_tenants_notes_are_untouched(instance, operation):
    owner, other = await instance.person(), await instance.tenant()
    for protection in ({"pinned": True}, {"role": "system"}):
        await owner.store("- Same\n- Same\n- Same", split=True, **FADED, **protection)
    foreign = await other.store("- Same\n- Same\n- Same", split=True, **FADED)
    await instance.admin.call(
        "grant_tenant_access", tenant_id=other.tenant_id, email=owner.email, relation="viewer"
    )
    assert foreign["id"] in await listed(owner)
    assert taken(await refine(owner, operation)) == []


async def test_cleanup_archives_what_is_old_unimportant_and_unused(instance):
    owner = await instance.person()
    faded, used = [await owner.store(text, **FADED) for text in ("Old lunch menu", "Old wifi name")]
    await owner.store("Old but vital", **FADED | {"importance": 1})
    await owner.store("New and slight", importance=0, memory_type="fact")
    await owner.get(used)
    assert taken(await refine(owner, "cleanup")) == [("archive", "applied", [faded["id"]])]
    assert (await owner.call("restore_document", document_id=faded["id"]))["id"] == faded["id"]


async def test_cleanup_needs_a_manager(team):
    with pytest.raises(ToolError, match=r"forbidden.*manager"):
        await refine(team, "cleanup")


async def test_decay_demotes_idle_hot_notes_and_reports_the_lowest_first(instance, team):
    fresh, faded = await team.store("Fresh"), await team.store("Faded", **FADED)
    await team.call("update_memory", document_id=faded["id"], hot=True)
    await instance.sql(
        "UPDATE hot_marks SET marked_at = now() - interval '15 days' WHERE document_id = $1",
        faded["id"],
    )
    reports = [("report", "reported", [note["id"]]) for note in (faded, fresh)]
    assert taken(await refine(team, "decay")) == [("demote", "applied", [faded["id"]]), *reports]
    again = await refine(team, "decay")
    assert [each["priority"] for each in again["actions"]] == [0.04, 0.6]


async def test_a_reflection_quotes_and_cites_its_sources_once(team):
    sources, made = await reflection(team)
    note = await team.get(made, format="markdown")
    assert note["derived_by"] == "memhold"
    for source, text in zip(sources, ALIKE, strict=True):
        (section,) = (await team.get(source))["sections"]
        assert f"> {text}" in note["content"]
        assert section["id"] in note["metadata"]["source_sections"]
    assert taken(await refine(team, "reflection")) == []


async def test_a_reflection_never_spans_categories(team):
    for text, category in zip(ALIKE, ["notes", "notes", "secrets"], strict=True):
        await team.call("store_memory", content=text, category=category)
    assert taken(await refine(team, "reflection")) == []


async def test_a_derived_note_is_read_only_by_who_can_read_every_source(instance, team):
    (*some, last), made = await reflection(team)
    guest = await instance.person()
    for note in (made, *some):
        await share(instance, note, guest)
    with pytest.raises(ToolError, match="not found"):
        await guest.get(made)
    assert await guest.search("Stripe", semantic_weight=0) == []
    await share(instance, last, guest)
    assert (await guest.get(made))["derived_by"] == "memhold"


@pytest.mark.parametrize("change", ["edit", "delete", "withhold consent"])
async def test_a_derived_note_is_erased_when_a_source_changes(instance, team, change):
    (source, *_), _ = await reflection(team)
    if change == "edit":
        await team.store("Something else.", source["path"])
    elif change == "delete":
        await team.call("delete_document", document_id=source["id"])
    else:
        await team.call("update_memory", document_id=source["id"], sensitivity=["money"])
    assert await derived_notes(instance, team) == []


async def test_a_derived_note_expires_with_its_first_source(team):
    sources, made = await reflection(team, ttl_days=3)
    assert (await team.get(made))["expires_at"] == sources[0]["expires_at"]


async def test_a_derived_note_is_as_old_as_its_oldest_source(instance):
    team = await instance.tenant(staleness_mode="hard")
    sources = [await team.store(text) for text in ALIKE]
    await age(instance, sources[0], 80)
    (action,) = (await refine(team, "reflection"))["actions"]
    (section,) = (await team.get({"id": action["created_id"]}))["sections"]
    assert section["age_days"] == 80


async def test_a_summary_counts_and_quotes_the_newest(team):
    await team.store("# Plan\nKafka goes first. Then redis.", tags=["x"], **FADED)
    newest = await team.store("- Kafka is live! Cake on Friday.", tags=["x"])
    await team.store("Not selected.")
    summary = await team.call("summarize_memory", tags=["x"])
    assert [quote["text"] for quote in summary["quotes"]] == ["Kafka is live!", "Kafka goes first."]
    assert summary["quotes"][0]["document_id"] == newest["id"]
    assert (summary["count"], summary["top_keywords"][0]["keyword"]) == (2, "kafka")
    assert datetime.fromisoformat(summary["oldest"]) == datetime(2020, 1, 1, tzinfo=UTC)
    assert len((await team.call("summarize_memory", limit=1))["quotes"]) == 1
    assert len(await listed(team)) == 3


async def test_a_summary_covers_only_what_the_caller_can_read(instance, team):
    await team.store("Merger with Initech.", "secrets/merger")
    await team.store("Lunch is at noon.")
    limited = await instance.key(team.tenant_id, categories=["notes"])
    summary = await limited.call("summarize_memory")
    assert summary["count"] == 1
    assert "initech" not in str(summary).lower()


async def test_a_copy_that_is_erased_during_planning_is_passed_over(instance, team, monkeypatch):
    erased, _ = [await team.store("Same words here.") for _ in range(2)]
    where = queries.where

    async def after_an_erasure(*args):
        await instance.sql("DELETE FROM documents WHERE id = $1", UUID(erased["id"]))
        return await where(*args)

    monkeypatch.setattr(queries, "where", after_an_erasure)
    assert (await refine(team, "consolidation"))["actions"] == []
