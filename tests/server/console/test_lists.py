"""What lists of notes, hits, imports and connections say, and where they lead."""

import html
import re
from uuid import UUID

from tests.support.console import form_in, send, submit, zipped
from tests.support.instance import eventually
from tests.support.signin import App
from tests.support.wording import for_programs, prose_of
from tests.transfer.documents import PICTURE, PROSE, docx, paragraph, pdf


def titles(page):
    return re.findall(r'class="name"[^>]*>([^<]*)', page.text)


async def test_a_tag_leads_to_its_notes_and_is_suggested_even_with_a_comma(owner):
    note = await owner.store("# Both\n\nText.", "notes/both", tags=["Smith, J.", "db"])
    await owner.store("# Parts\n\nText.", "notes/parts", tags=["Smith", "J.", "db"])
    page = await owner.browser.get(f"/ui/documents/{note['id']}")
    with_comma, plain = re.findall(r'<a class="badge" href="(.+?)"', page.text)
    assert titles(await owner.browser.get(html.unescape(with_comma))) == ["Both"]
    listed = await owner.browser.get(html.unescape(plain))
    assert sorted(titles(listed)) == ["Both", "Parts"]
    assert with_comma in listed.text
    suggested = re.findall(r'<option value="([^"]+)">\d+ note', listed.text)
    assert [*map(html.unescape, suggested)] == ["db", "J.", "Smith", '"Smith, J."']

    details = form_in(page, "/attributes")
    await submit(owner.browser, details, tags=details[1]["tags"] + ", new")
    assert (await owner.get(note))["tags"] == ["Smith, J.", "db", "new"]


async def test_notes_can_be_ordered_by_their_last_change(owner):
    await owner.store("# Old\n\nText.", "notes/old")
    await owner.store("# New\n\nText.", "notes/new")
    await owner.call("edit_document", path="notes/old", append="More.")
    within = {"tenant_id": owner.tenant_id}
    for order, expected in (("recent", ["New", "Old"]), ("updated", ["Old", "New"])):
        page = await owner.browser.get("/ui/memories", params=within | {"order": order})
        assert titles(page) == expected


async def test_a_page_past_the_end_does_not_say_that_the_list_is_empty(owner):
    note = await owner.store("Text.")
    for path in ("/ui/memories", "/ui/keys", "/ui/curation/lint", f"/ui/documents/{note['id']}"):
        page = await owner.browser.get(path, params={"offset": 500})
        assert "Nothing on this page" in page.text, path
        assert f'href="{path}">Go to the first page' in page.text, path


async def test_no_page_shows_the_marks_of_a_title_or_front_matter_as_an_excerpt(owner):
    top = "---\nkind: frontal\n---\n"
    text = f"{top}# The `pool` is **full**\n\nWhen it is, wait.\n\n## Try _again_ `later`\nWait."
    note = await owner.store(text, "notes/pool")
    await owner.call("update_memory", document_id=note["id"], hot=True)
    url = f"/ui/documents/{note['id']}"
    lists = ("/ui", "/ui/memories", "/ui/memories?q=wait", "/ui/curation/hot")
    for address in (*lists, url, f"{url}/edit", f"{url}/access"):
        said = prose_of(await owner.browser.get(address))
        assert "The pool is full" in said, address
        assert not re.search(r"`|\*\*|_again_|: frontal", said), address


async def test_a_hits_excerpt_starts_below_long_front_matter(owner):
    top = "---\n" + "".join(f"field{n}: value\n" for n in range(80)) + "---\n"
    await owner.store(f"{top}When the pool is full, wait.")
    (hit,) = (await owner.call("search_memory", query="pool", snippet=True))["results"]
    assert hit["content"] == "When the pool is full, wait."


async def test_a_saved_command_is_shown_as_it_was_typed(owner):
    command = "pytest tests/__init__.py a/*.py b/*.py"
    for _ in range(3):
        await owner.call("log_output", content=f"$ {command}\n")
    (candidate,) = (await owner.call("mine_patterns"))["candidates"]
    (saved,) = (await owner.call("mine_patterns", action="approve", ids=[candidate["id"]]))[
        "approvals"
    ]
    page = await owner.browser.get(f"/ui/documents/{saved['document_id']}")
    assert f"<code>{command}</code>" in page.text
    assert f">{command}</h1>" in page.text


async def test_a_search_says_when_text_still_waits_to_be_embedded(instance, owner):
    note = await owner.store("# Garden\n\nThe pool in the garden is cleaned on Mondays.")
    search = "/ui/memories?q=garden+pool+cleaned+database"
    assert "only by keyword" not in (await owner.browser.get(search)).text

    space = (await instance.services.models.active()).space
    gone = f"DELETE FROM {space.table} WHERE document_id = $1 RETURNING tenant_id, section_id"
    ((tenant_id, section_id),) = await instance.sql(gone, UUID(note["id"]))
    await instance.sql(
        "INSERT INTO pending_embeddings VALUES ($1, $2, $3, $4)",
        *(tenant_id, space.id, section_id, UUID(note["id"])),
    )
    await instance.sql("UPDATE documents SET updated_at = now() WHERE id = $1", UUID(note["id"]))
    said = prose_of(await owner.browser.get(search))
    await owner.call("delete_document", document_id=note["id"])  # no job would ever embed it
    assert "1 section of new text can so far be found only by keyword" in said
    assert "Garden" in said
    assert not re.search("(Good|Strong) match", said)


async def test_an_upload_may_be_a_word_file_or_a_pdf(owner):
    async def imported(name, data):
        sent = await send(owner.browser, "/ui/import", {"archive": (name, data)})

        async def finished():
            page = await owner.browser.get(sent.headers["location"])
            return "data-follow" not in page.text and prose_of(page)

        return await eventually(finished)

    await imported("cranes.docx", docx(paragraph(PROSE)))
    assert PROSE in str(await owner.call("get_document", path="misc/cranes.docx"))
    assert "probably a scan" in await imported("paper.pdf", pdf(PICTURE))


async def test_an_import_counts_each_file_once_and_says_why_one_was_left(owner):
    async def imported(on_conflict, **texts):
        archive = {"archive": ("a.zip", zipped({f"notes/{n}.md": t for n, t in texts.items()}))}
        sent = await send(owner.browser, "/ui/import", archive, on_conflict=on_conflict)

        async def finished():
            page = await owner.browser.get(sent.headers["location"])
            return "data-follow" not in page.text and prose_of(page)

        return await eventually(finished)

    await imported("overwrite", a="One.", b="Two.")
    said = await imported("overwrite", a="One.", b="Changed.", c="Three.")
    assert "New 1 Overwritten 1 Unchanged 1 Skipped 0 Failed 0" in said
    said = await imported("skip", a="One.", b="Changed again.")
    assert "New 0 Overwritten 0 Unchanged 1 Skipped 1 Failed 0" in said
    assert "A different note is at notes/b." in said
    assert not for_programs(said)
    assert "1 unchanged, 1 skipped ·" in prose_of(await owner.browser.get("/ui/transfer"))


async def test_two_connections_of_one_client_are_told_apart(instance, owner):
    app = await App.register(instance, owner.browser, client_name="Claude")
    await app.tokens()
    await app.tokens()
    await (await App.register(instance, owner.browser, client_name="Cursor")).tokens()
    page = await owner.browser.get("/ui/connections")
    assert titles(page) == ["Cursor", "Claude (2)", "Claude (1)"]
    assert re.search(r"Connected on .* UTC, by way of the key \w", prose_of(page))


async def test_a_note_that_goes_during_an_edit_is_offered_with_its_place_and_tags(
    instance, team, owner
):
    await instance.admin.call(
        "grant_tenant_access", tenant_id=team.tenant_id, email=owner.email, relation="member"
    )
    note = await team.store("Text.", "runbooks/pg/lag", tags=["Smith, J.", "db"])
    editor = form_in(await owner.browser.get(f"/ui/documents/{note['id']}/edit"), "/edit")
    await team.call("delete_document", document_id=note["id"])
    offered = form_in(await submit(owner.browser, editor, content="Mine."), "/new")
    assert (await submit(owner.browser, offered)).status_code == 303
    again = await team.call("get_document", path="runbooks/pg/lag", format="markdown")
    assert (again["content"], again["tags"]) == ("Mine.", ["Smith, J.", "db"])


async def test_each_finding_of_the_lint_says_what_to_do(instance, owner):
    note = await owner.store("The pooler listens on 6432.", "notes/pooler")
    for _ in range(3):
        found = await owner.call("search_memory", query="pooler", tenant_id=owner.tenant_id)
        await owner.call("report_recall_outcome", recall_id=found["recall_id"], outcome="failure")
    page = await owner.browser.get("/ui/curation/lint")
    said = prose_of(page)
    assert "One of its sections was served in 3 failed recalls, 0 good. Correct that" in said
    assert "Add what an agent would need" in said
    assert "Notes in this category: 1. Move what is here" in said
    assert f"{note['id']}#section-{found['results'][0]['section_id']}" in page.text
    assert not for_programs(said)
