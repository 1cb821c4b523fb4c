import pytest

from tests.support.curation import guest
from tests.support.instance import ToolError


async def recall(caller):
    return (await caller.call("search_memory", query="quince", semantic_weight=0))["recall_id"]


async def report(caller, recall_id, outcome):
    return await caller.call("report_recall_outcome", recall_id=recall_id, outcome=outcome)


async def counts(instance, stored):
    statement = "SELECT hit_count, miss_count FROM section_outcomes WHERE document_id = $1"
    return list(map(tuple, await instance.sql(statement, stored["id"])))


async def test_only_the_first_report_of_a_search_counts(instance, team):
    stored = await team.store("Quince jam.")
    first = await recall(team)
    await report(team, first, "success")
    assert (await report(team, first, "failure"))["outcome"] == "success"
    await report(team, await recall(team), "failure")
    assert await counts(instance, stored) == [(1, 1)]


async def test_a_guest_counts_in_a_shared_tenant_but_not_in_a_personal_one(instance, team):
    shared = await team.store("Quince jam.")
    personal = await (await instance.person()).store("Quince tart.")
    visitor = await guest(instance, (shared, "viewer"), (personal, "viewer"))
    await report(visitor, await recall(visitor), "success")
    assert (await counts(instance, shared), await counts(instance, personal)) == ([(1, 0)], [])


async def test_anothers_receipt_and_an_old_one_are_not_found(instance, team):
    await team.store("Quince jam.")
    recall_id = await recall(team)
    with pytest.raises(ToolError, match="not found"):
        await report(await instance.key(team.tenant_id), recall_id, "success")
    await instance.sql(
        "UPDATE recall_receipts SET created_at = now() - interval '73 hours' WHERE id = $1",
        recall_id,
    )
    with pytest.raises(ToolError, match="not found"):
        await report(team, recall_id, "success")


async def test_lint_names_a_note_that_keeps_failing(team):
    await team.store("Quince jam.", "food/jam")
    for _ in range(3):
        await report(team, await recall(team), "failure")
    findings = await team.call("lint_memory", checks=["unhelpful"])
    assert "food/jam" in [finding["document_path"] for finding in findings]
