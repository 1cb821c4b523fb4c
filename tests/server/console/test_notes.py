"""The forms that change notes."""

import re
from uuid import UUID

import pytest

from tests.support.console import send
from tests.support.signin import console_session


async def text_of(caller, note):
    return (await caller.get(note, format="markdown"))["content"]


async def edit(browser, note, content, **fields):
    fields = {"expected_version": note["version"], "content": content} | fields
    return await send(browser, f"/ui/documents/{note['id']}/edit", **fields)


async def test_an_edit_keeps_each_lines_ending(owner):
    note = await owner.store("one\ntwo\r\nthree\nfour")
    await edit(owner.browser, note, "one\r\ntwo\r\nnew\r\nthree\r\nfour")
    assert await text_of(owner, note) == "one\ntwo\r\nnew\nthree\nfour"


async def test_a_note_of_megabytes_can_be_edited(owner):
    note = await owner.store("Small.")
    content = "Large." + " " * 2_000_000 + "End."
    assert (await edit(owner.browser, note, content)).status_code == 303
    assert await text_of(owner, note) == content


async def test_a_guest_editor_rewrites_a_note_and_a_viewer_does_not(instance, owner):
    guest, note = await instance.person(), await owner.store("Old.")
    browser = await console_session(instance, guest.key)
    for relation, status, text in (("viewer", 403, "Old."), ("editor", 303, "New.")):
        grant = {"document_id": note["id"], "email": guest.email, "relation": relation}
        await owner.call("grant_document_access", **grant)
        assert (await edit(browser, note, "New.")).status_code == status
        assert await text_of(owner, note) == text


async def test_text_for_a_note_deleted_meanwhile_is_offered_as_a_new_one(owner):
    note = await owner.store("Old.")
    await owner.call("delete_document", document_id=note["id"], purge=True)
    page = await edit(owner.browser, note, "An hour of work.")
    assert "An hour of work.</textarea>" in page.text
    assert 'action="/ui/documents/new"' in page.text


@pytest.mark.parametrize(("slug", "status"), [("taken", 409), ("no spaces", 400)])
async def test_a_new_note_that_is_refused_comes_back_as_typed(owner, slug, status):
    note = await owner.store("First.", "notes/taken")
    page = await send(owner.browser, "/ui/documents/new", content="Second.", slug=slug)
    assert (page.status_code, "Second.</textarea>" in page.text) == (status, True)
    assert await text_of(owner, note) == "First."


async def test_the_duplicate_guard_asks_for_a_reason(owner):
    await owner.call("update_my_tenant_settings", duplicate_guard=True)
    await owner.store(text := "# Backups\n\nThey run at two every night.")
    page = await send(owner.browser, "/ui/documents/new", content=text)
    assert (page.status_code, "say much the same" in page.text) == (409, True)
    forced = await send(owner.browser, "/ui/documents/new", content=text, reason="Both are needed")
    assert forced.status_code == 303


async def test_details_are_set_and_cleared(owner):
    note = await owner.store("Text.", project="old", pinned=True)
    form = {"title": "Named", "tags": "a, b", "project": "", "importance": "0.8", "pinned": "false"}
    await send(owner.browser, f"/ui/documents/{note['id']}/attributes", **form)
    changed = await owner.get(note)
    assert (changed["title"], changed["tags"], changed["importance"]) == ("Named", ["a", "b"], 0.8)
    assert not {"project", "pinned"} & set(changed)


async def test_a_tag_with_a_comma_survives_a_change_to_other_details(owner):
    note = await owner.store("Text.", tags=["a, b"])
    form = {"tags": "a, b", "shown_tags": "a, b", "project": "new"}
    await send(owner.browser, f"/ui/documents/{note['id']}/attributes", **form)
    changed = await owner.get(note)
    assert (changed["tags"], changed["project"]) == (["a, b"], "new")


async def test_a_deleted_note_is_listed_restored_and_erased(owner):
    note = await owner.store("# Short-lived\n\nText.")
    url = f"/ui/documents/{note['id']}"
    await send(owner.browser, f"{url}/delete")
    assert "Short-lived" in (await owner.browser.get("/ui/memories/removed")).text
    await send(owner.browser, f"{url}/restore")
    assert (await owner.get(note))["version"] == 3
    await send(owner.browser, f"{url}/purge")
    assert (await owner.browser.get(url)).status_code == 404


async def test_notes_are_linked_by_path_and_unlinked(owner):
    note, other = await owner.store("One."), await owner.store("Two.", "a/b/c")
    await send(owner.browser, f"/ui/documents/{note['id']}/links", path="a/b/c", edge_type="causes")
    (edge,) = await owner.call("list_edges", document_id=note["id"])
    assert (edge["target_id"], edge["edge_type"]) == (other["id"], "causes")
    await send(owner.browser, f"/ui/links/{edge['id']}/delete")
    assert await owner.call("list_edges", document_id=note["id"]) == []


async def test_withheld_text_shows_only_for_a_reason_or_once_verified(instance, owner):
    await owner.call("update_my_tenant_settings", staleness_mode="hard")
    note = await owner.store("word " * 60 + "ENDING")
    url, aged = f"/ui/documents/{note['id']}", "UPDATE sections SET created_at = '2020-01-01'"
    await instance.sql(f"{aged} WHERE document_id = $1", UUID(note["id"]))
    for address in (url, f"{url}/edit", f"{url}/history", "/ui/curation/stale"):
        assert "ENDING" not in (await owner.browser.get(address)).text
    assert "ENDING" not in (await edit(owner.browser, note, "Mine.", expected_version=9)).text
    assert (await send(owner.browser, f"{url}/reveal")).status_code == 400
    for path in (f"{url}/reveal", f"{url}/edit/reveal"):
        assert "ENDING" in (await send(owner.browser, path, reason="An audit")).text
    assert "An audit" in (await owner.browser.get(f"/ui/tenants/{owner.tenant_id}/audit")).text

    (section,) = (await owner.get(note))["sections"]
    await send(owner.browser, f"/ui/sections/{section['id']}/verify")
    assert "ENDING" in (await owner.browser.get(url)).text


async def test_a_merge_keeps_the_ticked_sections_of_the_versions_that_were_seen(owner):
    notes = [await owner.store(f"# {n}\n\n## {n}1\nFirst.\n\n## {n}2\nSecond.") for n in "AB"]
    a, b = [await owner.get(note) for note in notes]
    path = f"/ui/curation/merge/{a['id']}/{b['id']}"
    form = {f"keep-{note['id']}": note["sections"][n]["id"] for n, note in enumerate((a, b))}
    outdated = await send(owner.browser, path, winner=b["id"], **form, **{f"version-{a['id']}": 7})
    assert outdated.status_code == 409
    await send(owner.browser, path, winner=b["id"], **form)
    assert await text_of(owner, b) == "# B\n\n## B2\n\nSecond.\n\n## A1\n\nFirst.\n"


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("## Staging", "## Production", False),
        ("# Staging", "# Production", False),
        ("# Staging", "## Staging", True),
        ("", "", True),
    ],
)
async def test_compare_counts_what_a_text_stands_under(owner, first, second, same):
    a, b = [await owner.store(f"{line}\n\nBackups are on.") for line in (first, second)]
    page = (await owner.browser.get(f"/ui/curation/compare/{a['id']}/{b['id']}")).text
    assert ("The same in both" in page) == same
    assert len(re.findall('name="keep-[^>]* checked', page)) == 2 - same


async def test_compare_shows_attributes_and_leads_to_a_merge_and_its_undo(owner):
    a = await owner.store("One.", tags=["alpha"], metadata={"<b>": ["x", "y"]})
    b = await owner.store("Two.", tags=["beta"], ttl_days=1)
    address = f"/ui/curation/compare/{a['id']}/{b['id']}"
    page = (await owner.browser.get(address)).text
    assert all(text in page for text in ("alpha", "beta", "&lt;b&gt;: x, y", "<dt>Expires<"))
    assert "cannot be merged" in page
    assert "update_memory" not in page
    assert "/ui/curation/merge/" not in page

    await send(owner.browser, re.search('action="(/ui/curation/lasting/.*?)"', page)[1])
    page = (await owner.browser.get(address)).text
    assert page.count(">beta<") == 3  # its own, and after either merge

    keep = {f"keep-{b['id']}": (await owner.get(b))["sections"][0]["id"]}
    merged = await send(owner.browser, address.replace("compare", "merge"), **keep)
    assert "Undo the merge" in (await owner.browser.get(merged.headers["location"])).text
    await send(owner.browser, f"/ui/documents/{a['id']}/restore", expected_version=2)
    assert [await text_of(owner, note) for note in (a, b)] == ["One.", "Two."]
    assert "Undo the merge" not in (await owner.browser.get(merged.headers["location"])).text


async def test_a_note_with_nothing_in_common_is_not_close_in_meaning(owner):
    text = "PgBouncer listens on 6432.\n\n## Reload\nReload it after a failover.\n"
    note = await owner.store(f"# Pooler settings\n\n{text}")
    await owner.store("# Temp port\n\nThe port is 7000 this week.")
    (other,) = await owner.call("get_related", document_id=note["id"])
    assert other["similarity"] < 0
    page = await owner.browser.get(f"/ui/documents/{note['id']}")
    assert "Close in meaning" not in page.text


async def test_a_heading_with_nothing_under_it_is_shown_found_and_filled_in(owner):
    note = await owner.store("# Rules\n\n## Never restore on the primary\n## Backups\nNightly.")
    url = f"/ui/documents/{note['id']}"
    empty, _ = (await owner.get(note))["sections"]
    page = (await owner.browser.get(url)).text
    assert "<h2>Never restore on the primary</h2>" in page
    assert "Read anyway" not in page
    found = (await owner.browser.get("/ui/memories/results?q=primary")).text
    assert f"#section-{empty['id']}" in found
    assert "Never restore on the <mark>primary</mark>" in found

    filled = (await text_of(owner, note)).replace("primary\n", "primary\nUse a copy.\n")
    await edit(owner.browser, note, filled)
    assert "<p>Use a copy.</p>" in (await owner.browser.get(url)).text


async def test_a_mined_candidate_becomes_a_note(owner):
    await owner.call("log_output", content="$ make release VERSION=4\n")
    await send(owner.browser, "/ui/curation/mined", action="run")
    (candidate,) = (await owner.call("mine_patterns", action="list"))["candidates"]
    await send(owner.browser, "/ui/curation/mined", action="approve", ids=candidate["id"])
    assert "make release" in (await owner.browser.get("/ui/memories?category=patterns")).text
