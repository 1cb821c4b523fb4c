"""A merge that 0.1.0 made, and did not record, can be undone in one step after the upgrade."""

import json

from memhold.transfer.backup import restore
from tests.promises.release import EMBEDDING, RELEASES
from tests.support.curation import text_of

RELEASE = RELEASES / "0.1.0-e35d051"


async def test_a_merge_by_the_release_is_undone(empty_database_url, new_instance):
    """The loser was sensitive, had a `refines` link, and was queued with the winner."""
    await restore(empty_database_url, RELEASE / "merged.backup", replace=False)
    instance = await new_instance(empty_database_url, embedding=EMBEDDING, bootstrapped=False)
    made = json.loads((RELEASE / "merged.json").read_text())
    team = instance.caller(made["key"])

    winner = await team.call("restore_document", document_id=made["winner_id"])

    assert await text_of(team, winner) == made["text"]
    assert await text_of(team, {"id": made["loser_id"]}) == made["text"] + " Always."
    edges = await team.call("list_edges", document_id=winner["id"])
    assert [edge["edge_type"] for edge in edges if not edge.get("automatic")] == ["supports"]
    assert len(await team.call("get_cleanup_queue")) == 1
    assert winner["sensitivity"] == ["hr"], "its earlier value is unknown, so the label stays"
