import asyncio
import json
from datetime import timedelta
from uuid import UUID, uuid4

import numpy as np
import pytest

from memhold.core import NoPayload
from memhold.core.jobs import enqueue_if_due
from memhold.curation.duplicates import Key, Neighbours
from memhold.curation.scan import clean_up, scan_tenant
from memhold.curation.sweeps import sweep_documents, sweep_records
from tests.support.curation import age, merge, scan, section_ids
from tests.support.instance import ToolError, eventually

TEXT = "The nightly backup job copies every database to the second region, and checks the copy."
OTHER = "Lunch is served on the roof terrace at noon, unless it rains."


@pytest.fixture
async def twins(team):
    await team.store(OTHER)
    return await team.store(f"# One\n\n{TEXT}", "a/1"), await team.store(f"{TEXT} Always.", "b/2")


async def test_a_pair_is_queued_once_and_an_unchanged_tenant_is_not_compared(instance, team, twins):
    await team.store(TEXT, "journal/monday")
    await (await instance.tenant()).store(TEXT)

    (pair,) = await scan(instance, team)

    assert {pair["doc_a_path"], pair["doc_b_path"]} == {"a/1", "b/2"}
    assert 0.85 <= pair["similarity"] < 1
    assert await scan_tenant(instance.services, UUID(team.tenant_id)) == (0, 0)
    await team.store(TEXT)
    assert len(await scan(instance, team)) == 3


@pytest.mark.parametrize("sections", [1, 2, 3, 100])
async def test_lots_of_any_size_cover_every_note_but_one_that_waits_for_vectors(
    instance, team, monkeypatch, sections
):
    space = (await instance.services.models.active()).space
    room = sections * space.identity.dimension
    monkeypatch.setattr("memhold.curation.scan._LOT_COMPONENTS", room)
    notes = [await team.store(f"# One\n\n{TEXT}\n\n# Two\n\n{OTHER} {n}") for n in range(5)]
    waiting, *ready = sorted(UUID(note["id"]) for note in notes)
    tenant_id = UUID(team.tenant_id)
    await instance.sql(
        """INSERT INTO pending_embeddings (tenant_id, space_id, section_id, document_id, retry_at)
           SELECT tenant_id, $3, id, document_id, 'infinity' FROM sections
           WHERE (tenant_id, document_id) = ($1, $2)""",
        tenant_id,
        waiting,
        space.id,
    )

    try:
        assert len(await scan(instance, team)) == 10
    finally:  # or later tests would wait for this one's vectors
        await instance.sql("DELETE FROM pending_embeddings WHERE tenant_id = $1", tenant_id)
    scanned = await instance.sql(
        "SELECT document_id FROM scanned_documents WHERE tenant_id = $1 ORDER BY 1", tenant_id
    )
    assert [document_id for (document_id,) in scanned] == ready


async def test_a_dismissed_pair_never_returns(instance, team, twins):
    (pair,) = await scan(instance, team)
    with pytest.raises(ToolError, match="merged_into"):
        await team.call("mark_cleanup_done", queue_id=pair["id"], resolution="merged")
    await team.call("mark_cleanup_done", queue_id=pair["id"], resolution="ignored", note="Both.")
    await team.store(f"{TEXT} Every day.", "b/2")

    assert await scan(instance, team) == []
    (resolved,) = await team.call("get_cleanup_queue", include_resolved=True)
    assert (resolved["resolution"], resolved["resolution_note"]) == ("ignored", "Both.")


async def test_a_merge_settles_its_pair(instance, team, twins):
    (pair,) = await scan(instance, team)
    await merge(team, *twins, await section_ids(team, twins[0]))

    assert await team.call("get_cleanup_queue") == []
    (resolved,) = await team.call("get_cleanup_queue", include_resolved=True)
    assert resolved["merged_into"] == twins[0]["id"]
    done = {"queue_id": pair["id"], "resolution": "merged", "merged_into": twins[0]["id"]}
    assert (await team.call("mark_cleanup_done", **done))["status"] == "resolved"


async def test_a_pair_leaves_the_queue_when_one_is_deleted_or_rewritten(instance, team, twins):
    await scan(instance, team)
    await team.call("delete_document", document_id=twins[0]["id"])
    assert await team.call("get_cleanup_queue") == []
    await team.call("restore_document", document_id=twins[0]["id"])
    assert len(await scan(instance, team)) == 1
    await team.store("Invoices go out on the first working day of each month.", "b/2")
    assert await scan(instance, team) == []


async def test_a_pair_is_absent_for_whoever_cannot_read_both(instance, team, twins):
    (pair,) = await scan(instance, team)
    for caller in (await instance.key(team.tenant_id, categories=["a"]), await instance.tenant()):
        assert await caller.call("get_cleanup_queue", include_resolved=True) == []
        with pytest.raises(ToolError, match="not found"):
            await caller.call("mark_cleanup_done", queue_id=pair["id"], resolution="ignored")


def test_near_pairs_are_found_among_thousands_by_comparing_a_small_share():
    random = np.random.default_rng(0)
    originals = random.normal(size=(3000, 64))
    vectors = np.vstack([originals, originals + random.normal(scale=0.45, size=originals.shape)])
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    keys = [Key(UUID(int=0), uuid4(), UUID(int=number)) for number in range(len(vectors))]
    near = Neighbours(keys, vectors, least=0.75, keep=5)

    near.offer(keys, vectors)

    found = {frozenset((a.section_id.int, b.section_id.int)) for a, b in near.found()}
    assert found <= {frozenset((number, number + 3000)) for number in range(3000)}
    assert len(found) > 0.98 * 3000
    assert near.comparisons < 0.12 * len(keys) ** 2


async def test_two_replicas_run_one_cleanup_and_call_the_webhook_once(new_instance):
    calls = []

    async def webhook(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        calls.append(json.loads(await reader.readuntil(b"}")))
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    async def idle():
        scheduled = await first.sql("SELECT FROM schedules WHERE job = 'clean_up'")
        queued = await first.sql("SELECT FROM pgqueuer WHERE entrypoint = 'clean_up'")
        return scheduled and not queued

    first = await new_instance(jobs=[clean_up])
    second = await new_instance(first.database_url, bootstrapped=False, jobs=[clean_up])
    teams = [await first.tenant(), await first.tenant(cleanup_scan_enabled=False)]
    await eventually(idle)
    for team in teams * 2:
        await team.store(TEXT)
    async with await asyncio.start_server(webhook, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/hook"
        for replica in (first, second):
            await replica.configure(cleanup_webhook_url=url)
        await first.sql("UPDATE schedules SET last_run_at = now() - interval '25 hours'")
        await asyncio.gather(
            *(enqueue_if_due(r.services, clean_up, timedelta(hours=24)) for r in (first, second))
        )
        await eventually(idle)

    pairs = {"pairs_found": 1, "pairs_inserted": 1, "pairs_skipped": 0}
    assert calls == [{"tenants_scanned": 3, **pairs, "errors": 0}]


async def test_the_sweep_purges_what_expired_or_was_deleted_long_ago(instance, team):
    old, expired, lasting, long_gone, just_gone = [await team.store(TEXT) for _ in range(5)]
    for stored, days in ((expired, -1), (lasting, 1)):
        await instance.sql(
            "UPDATE documents SET expires_at = now() + $2 WHERE id = $1",
            stored["id"],
            timedelta(days=days),
        )
    for stored in (long_gone, just_gone):
        await team.call("delete_document", document_id=stored["id"])
    for stored, days in ((old, 4000), (long_gone, 31), (just_gone, 29)):
        await age(instance, stored, days)

    await sweep_documents.handler(instance.services, NoPayload())

    left = await instance.sql("SELECT id::text FROM documents WHERE tenant_id = $1", team.tenant_id)
    assert {row[0] for row in left} == {old["id"], lasting["id"], just_gone["id"]}


async def test_the_sweep_removes_long_dead_keys_and_old_receipts(instance, team):
    for label, column, days in (
        ("long revoked", "revoked_at", 8),
        ("long expired", "expires_at", 8),
        ("just revoked", "revoked_at", 6),
    ):
        key = await instance.admin.call("create_api_key", tenant_id=team.tenant_id, label=label)
        statement = f"UPDATE credentials SET {column} = now() - $2::interval WHERE id = $1"
        await instance.sql(statement, key["id"], timedelta(days=days))
    await team.store(TEXT)
    both = [(await team.call("search_memory", query="backup"))["recall_id"] for _ in range(2)]
    await instance.sql(
        "UPDATE recall_receipts SET created_at = now() - interval '73 hours' WHERE id = $1", both[0]
    )

    await sweep_records.handler(instance.services, NoPayload())

    keys = await instance.admin.call("list_api_keys", tenant_id=team.tenant_id)
    assert {key["label"] for key in keys} == {"test", "just revoked"}
    receipts = await instance.sql("SELECT id::text FROM recall_receipts WHERE id = ANY ($1)", both)
    assert [row[0] for row in receipts] == both[1:]


async def test_a_queued_scan_does_nothing_once_it_is_turned_off(new_instance):
    instance = await new_instance()
    await (await instance.tenant()).store("The pager rota turns weekly.")
    for is_on in (False, True):
        await instance.configure(cleanup_enabled=is_on)
        await clean_up.handler(instance.services, NoPayload())
        assert len(await instance.sql("SELECT version FROM scanned_documents")) == is_on
