from datetime import UTC, datetime

from memhold.usage.stats import memory_activity
from tests.support.attention import link
from tests.support.instance import subject_of


async def test_stats_count_what_the_selectors_pick(instance, team):
    about = await team.store("Invoices and refunds.", "billing/about", memory_type="fact")
    await team.store("## Due\nInvoices are due in May.\n## Late\nCharge 2%.", "billing/terms")
    turn = await team.store(
        "Invoices confuse me", "chat/one", role="user", session_id="s", occurred_at="2020-01-02"
    )
    await link(instance, about, turn)
    await team.call("update_memory", document_id=about["id"], hot=True)

    stats = await team.call("memory_stats", tenant_id=team.tenant_id)
    assert [stats[name] for name in ("documents", "sections", "sessions")] == [3, 4, 1]
    assert stats["links"] == 1
    assert stats["by_category"] == {"billing": 2, "chat": 1}
    assert (stats["by_type"], stats["by_role"]) == ({"fact": 1}, {"user": 1})
    assert stats["about"] == {"billing": "Invoices and refunds."}
    assert stats["oldest"].startswith("2020-01-02")
    assert [stats["top_keywords"][0][field] for field in ("keyword", "count")] == ["invoices", 3]
    assert (stats["hot_count"], stats["pending_embeddings"]) == (1, 0)

    chat = await team.call("memory_stats", tenant_id=team.tenant_id, category="chat")
    assert [chat[name] for name in ("documents", "links", "content_bytes")] == [1, 0, 19]


async def test_an_empty_memory_has_stats_too(team):
    stats = await team.call("memory_stats", tenant_id=team.tenant_id)
    assert (stats["documents"], stats["by_category"], stats["top_keywords"]) == (0, {}, [])


async def test_sections_that_wait_for_their_vectors_are_counted(instance, team):
    note = await team.store("Waiting for a vector.")
    await instance.sql(
        """INSERT INTO pending_embeddings (tenant_id, space_id, section_id, document_id)
           SELECT tenant_id, 1, id, document_id FROM sections WHERE document_id = $1""",
        note["id"],
    )
    stats = await team.call("memory_stats", tenant_id=team.tenant_id)
    await team.call("delete_document", document_id=note["id"])
    assert stats["pending_embeddings"] == 1


async def test_activity_has_a_row_for_every_day(instance, team):
    note = await team.store("Read twice today.")
    for _ in range(2):
        await team.get(note)
    arguments = {"days": 3, "tenant_id": team.tenant_id}
    days = await memory_activity.run(instance.services, await subject_of(instance, team), arguments)
    assert [(day.notes, day.recalls) for day in days] == [(0, 0), (0, 0), (1, 2)]
    assert days[-1].day == datetime.now(UTC).date()
