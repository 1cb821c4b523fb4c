import asyncio
from datetime import UTC, datetime
from uuid import UUID

from memhold.core import NoPayload, Target, begin, system_transaction
from memhold.curation.sweeps import tidy_attention
from memhold.storage import queries
from memhold.storage.conversations import with_session
from memhold.usage import counts
from tests.support.attention import backdate, briefing, use, uses_of
from tests.support.instance import subject_of


async def test_a_fetch_and_a_top_three_hit_are_uses(instance, team):
    for number in range(5):
        await team.store(f"Deploy step {number}.")
    notes = [{"id": hit["document_id"]} for hit in await team.search("deploy step")][:5]
    await team.get(notes[4])
    await team.get(notes[4], offset=3)
    await team.search("deploy step", explain=True)
    assert [await uses_of(instance, note) for note in notes] == [1, 1, 1, 0, 1]


async def test_a_hit_of_low_relevance_is_no_use(instance, team):
    note = await team.store("Deploy on Tuesdays.")
    assert [hit["relevance"] for hit in await team.search("zebra", tenant_id=team.tenant_id)] == [
        "low"
    ]
    assert await uses_of(instance, note) == 0


async def test_a_search_waits_neither_for_another_nor_for_a_writer(instance, team):
    note = await team.store("Contended.")
    subject = await subject_of(instance, team)
    async with (
        begin(instance.services, subject, tenant_id=None, writes=False) as other_search,
        system_transaction(instance.services, subject.home) as writer,
    ):
        counts.record(other_search, [(subject.home, UUID(note["id"]))])
        await writer.conn.execute(
            "SELECT FROM documents WHERE tenant_id = $1 FOR UPDATE", subject.home
        )
        async with asyncio.timeout(60):
            await asyncio.gather(*(team.search("contended") for _ in range(8)))
    assert await uses_of(instance, note) == 9


async def test_folding_keeps_the_counts_and_a_row_for_each_recent_day(instance, team):
    note = await team.store("Much used.")
    await use(team, note, 3)
    await backdate(instance, note, "document_uses", "used_at", days=5)
    await use(team, note, 2)
    await tidy_attention.handler(instance.services, NoPayload())
    rows = await instance.sql(
        "SELECT uses FROM document_uses WHERE document_id = $1 ORDER BY used_at", note["id"]
    )
    assert [row["uses"] for row in rows] == [3, 2]


async def test_uses_go_with_their_note_even_if_counted_late(instance, team):
    note = await team.store("Short-lived.")
    await team.get(note)
    subject = await subject_of(instance, team)
    async with begin(instance.services, subject, tenant_id=None, writes=False) as late:
        await instance.admin.call(
            "delete_document", document_id=note["id"], tenant_id=team.tenant_id, purge=True
        )
        assert await uses_of(instance, note) == 0
        counts.record(late, [(subject.home, UUID(note["id"]))])
    await tidy_attention.handler(instance.services, NoPayload())
    assert await uses_of(instance, note) == 0


async def test_crediting_the_same_uses_again_adds_nothing(instance, team):
    note = await team.store("Imported.")
    subject = await subject_of(instance, team)
    for _ in range(2):
        async with begin(instance.services, subject, tenant_id=None, writes=True) as tx:
            document = await queries.by_id(tx, note["id"])
            await counts.credit(tx, document, uses=7, last_used_at=datetime(2025, 1, 1, tzinfo=UTC))
    assert await uses_of(instance, note) == 7


async def test_turns_share_a_session_until_it_has_been_idle(instance, team):
    async def session_of(caller):
        subject = await subject_of(instance, caller)
        async with begin(instance.services, subject, tenant_id=None, writes=True) as tx:
            tx.target = Target(subject.home)
            return (await with_session(tx, {"role": "user"}))["session_id"]

    first = await session_of(team)
    assert await session_of(team) == first != await session_of(await instance.key(team.tenant_id))
    await instance.sql(
        "UPDATE open_sessions SET active_at = now() - interval '31 minutes' WHERE tenant_id = $1",
        team.tenant_id,
    )
    assert await session_of(team) != first


async def test_a_write_is_no_use(instance, team):
    place = {"category": "notes", "slug": "rewritten"}
    for number in range(3):
        sent = await team.request("POST", "/api/documents", json=place | {"content": f"v{number}"})
    note = sent.json()
    stored = await team.store("Over MCP.", "notes/rewritten")
    path = f"/api/documents/{note['id']}"
    [section] = (await team.request("PATCH", path, json={"title": "T"})).json()["sections"]
    for method, route, body in [
        ("PATCH", f"{path}/attributes", {"tags": ["a"]}),
        ("PATCH", f"/api/sections/{section['id']}", {"content": "Edited."}),
        ("POST", f"/api/sections/{section['id']}/verify", {}),
        ("POST", f"{path}/restore", {"version": 1}),
    ]:
        (await team.request(method, route, json=body)).raise_for_status()
    assert await uses_of(instance, note) == 0
    assert "notes/rewritten" not in await briefing(team, "hot")

    read = await team.get(note)
    assert await uses_of(instance, note) == 1
    assert note.keys() - {"tags"} == (stored.keys() | read.keys()) - {"tags"}
