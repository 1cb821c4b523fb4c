"""An import or a mirror writes its new notes as a set, with the result of writing each alone."""

import pytest

from memhold.storage import writer
from memhold.transfer.importing import queue, storing
from tests.support.mirrors import Mirrored
from tests.transfer.helpers import exported, managed_tenant, upload
from tests.transfer.samples import zipped

FILES = {
    f"{folder}/n{n}.md": f"---\ntags: [t{n}]\n---\n## A\nSee [[n{(n + 1) % 6}]], [[gone]].\n"
    for folder in ("notes", "notes/deep")
    for n in range(6)
}


@pytest.fixture
def sets(monkeypatch):
    """How many notes each had."""
    sizes, create_all = [], writer.create_all

    async def noting(tx, notes, **options):
        sizes.append(len(notes))
        return await create_all(tx, notes, **options)

    monkeypatch.setattr(writer, "create_all", noting)
    return sizes


async def contents(instance, caller):
    notes = [
        (each["path"], each["markdown"], each["attributes"]) for each in await exported(caller)
    ]
    links = await instance.sql(
        """SELECT s.path, t.path FROM edges e JOIN documents s ON s.id = source_id
           JOIN documents t ON t.id = target_id WHERE e.tenant_id = $1 ORDER BY 1, 2""",
        caller.tenant_id,
    )
    scores = {hit["path"]: hit["score"] for hit in await caller.search("see n3", limit=100)}
    return notes, list(map(tuple, links)), scores


async def test_an_import_gives_the_same_notes_links_and_report(instance, sets, monkeypatch):
    async def none_is_new(tx, run, notes):
        return [None] * len(notes)

    together, alone = await managed_tenant(instance), await managed_tenant(instance)
    archive = zipped(FILES)
    first = await upload(together, archive)
    monkeypatch.setattr(storing, "store_new", none_is_new)
    second = await upload(alone, archive)
    assert sets == [12, *[1] * 12]
    assert (first["imported"], first["problems"]) == (12, second["problems"])
    assert await contents(instance, together) == await contents(instance, alone)


async def test_sets_grow_while_an_imports_notes_are_new(instance, sets, monkeypatch):
    monkeypatch.setattr(queue, "BATCH", 2)
    team = await managed_tenant(instance)
    files = [(f"notes/n{n:02}.md", f"Note {n}.") for n in range(16)]
    assert (await upload(team, zipped(dict(files[:12]))))["imported"] == 12
    again = await upload(team, zipped(dict(files)))
    assert (again["imported"], again["unchanged"]) == (4, 12)
    assert sets == [2, 10, 2, 2]


async def test_a_set_that_a_quota_refuses_is_stored_as_far_as_it_fits(instance, tmp_path):
    job = await upload(await managed_tenant(instance, max_notes=5), zipped(FILES))
    assert (job["imported"], job["failed"]) == (5, 7)

    docs = Mirrored(await instance.tenant(max_notes=5), tmp_path)
    statuses = list((await docs.statuses(FILES)).values())
    assert (statuses.count("added"), statuses.count("failed")) == (5, 7)
    assert len(await docs.paths()) == 5


async def test_a_mirror_sets_apart_the_files_that_need_a_look(team, tmp_path, sets):
    await team.store("Here first.", "docs/taken")
    sets.clear()
    docs = Mirrored(team, tmp_path)
    files = {"a.md": "A", "a.txt": "B", "taken.md": "Here first.", "b.md": "C", "c.md": "D"}
    assert "failed" not in (await docs.statuses(files)).values()
    assert sets == [2, 1, 1]
    assert await docs.statuses() == {}
    assert await docs.statuses({"b.md": "C, changed"}) == {"b.md": "changed"}
