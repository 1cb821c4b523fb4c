import asyncio

from memhold.db.deferred import Deferred
from tests.support.instance import eventually


async def test_items_are_written_together_unasked_and_a_failure_stops_no_later_one(instance):
    deferred, written = Deferred(instance.services.db), []

    async def write(conn, items):
        written.append(items)
        await conn.execute("SELECT 1 / $1", items[0])

    async def has_written():
        return written

    for item in range(3):
        deferred.add(write, item)
    await eventually(has_written)
    deferred.add(write, 3)
    await deferred.flush()
    assert written == [[0, 1, 2], [3]]


async def test_a_report_finds_the_receipt_that_another_replica_has_yet_to_write(new_instance):
    here = await new_instance()
    there = await new_instance(here.database_url, bootstrapped=False)
    team = await here.tenant()
    await team.store("amber")
    found = await team.call("search_memory", query="amber")
    report = {"recall_id": found["recall_id"], "outcome": "success"}
    reporting = asyncio.create_task(there.caller(team.key).call("report_recall_outcome", **report))
    await asyncio.sleep(0.05)
    await here.services.deferred.flush()
    assert (await reporting)["status"] == "recorded"
