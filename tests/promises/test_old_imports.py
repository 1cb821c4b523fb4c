"""0.1.0 kept no ledger of its imports, so a second import goes by the notes' history."""

import json

from memhold.transfer.backup import restore
from tests.promises.release import EMBEDDING, RELEASES
from tests.transfer.helpers import export, move, texts, upload
from tests.transfer.samples import zipped

RELEASE = RELEASES / "0.1.0-e35d051"


async def test_what_was_done_since_the_releases_import_stays(empty_database_url, new_instance):
    """The release imported the files, and then did to each note what its name says."""
    await restore(empty_database_url, RELEASE / "imported.backup", replace=False)
    instance = await new_instance(empty_database_url, embedding=EMBEDDING, bootstrapped=False)
    made = json.loads((RELEASE / "imported.json").read_text())
    team, files = instance.caller(made["key"]), made["files"]
    await move(team, "ops/moved", "else/where")
    edges = await team.call("list_edges", document_id="own/b")
    (supports,) = (edge for edge in edges if edge["edge_type"] == "supports")
    await team.call("unlink_documents", edge_id=supports["id"])
    files["ops/both.md"] += "And on 80.\n"
    before = await export(team)

    first = await upload(team, zipped(files))

    assert (first["imported"], first["unchanged"], await export(team)) == (0, 4, before)
    said = {problem["location"]: problem["reason"] for problem in first["problems"]}
    edited = ["ops/edited.md", "ops/stored.md", "ops/tagged.md", "ops/both.md", "notes.jsonl:3"]
    expected = dict.fromkeys(edited, "was edited") | {"notes.jsonl:4": "link was removed"}
    expected |= {f"ops/{done}.md": f"was {done}" for done in ("deleted", "archived", "moved")}
    assert {at: expected[at] for at in said if expected[at] in said[at]} == expected

    await instance.sql("DELETE FROM documents WHERE state = 'deleted'")
    files["ops/updated.md"] += "And on 80.\n"
    assert (await upload(team, zipped(files)))["imported"] == 1
    now = await texts(team)
    assert (now["ops/updated"], "ops/deleted" in now) == (files["ops/updated.md"], False)
