"""A note's attributes, beside the note and in the Details form."""

import pytest
from pydantic import TypeAdapter

from memhold.attributes import ATTRIBUTES
from memhold.server.console.views.documents import FIELDS
from tests.support.console import form_in, submit
from tests.support.curation import guest, section_ids, text_of
from tests.support.signin import console_session

EVERYTHING = {
    "occurred_at": "2020-02-03T04:05:06Z",
    "memory_type": "fact",
    "tags": ["a, b", "c"],
    "keywords": ["failover"],
    "importance": 0,
    "owner": "on-call",
    "project": "storage",
    "role": "assistant",
    "session_id": "session-7",
    "pinned": True,
    "sensitivity": ["health"],
    "consent": True,
    "metadata": {"drill": "monthly"},
}


async def form_of(browser, note, page="", ending="/attributes"):
    return form_in(await browser.get(f"/ui/documents/{note['id']}{page}"), ending)


async def test_every_attribute_that_is_set_is_shown(owner):
    note = await owner.store("Text.", **EVERYTHING)
    page = (await owner.browser.get(f"/ui/documents/{note['id']}")).text
    shown = page.partition('class="properties"')[2].partition("</dl>")[0]
    for text in ("3 Feb 2020", "fact", "a, b", "failover", "<dd>0.0</dd>", "on-call", "storage"):
        assert text in shown
    for text in ("assistant", "session-7", "pinned", "health", "Consent", "drill", "monthly"):
        assert text in shown


async def test_saving_details_untouched_changes_nothing(owner):
    note = await owner.store("Text.", **EVERYTHING)
    before = await owner.get(note)
    assert (await submit(owner.browser, await form_of(owner.browser, note))).status_code == 303
    assert await owner.get(note) == before


@pytest.mark.parametrize(
    ("name", "typed", "saved"),
    [
        ("keywords", "one, two", ["one", "two"]),
        ("role", "user", "user"),
        ("session_id", "", None),
        ("consent", "false", None),
        ("occurred_at", "2021-01-01T00:00:00Z", "2021-01-01T00:00:00Z"),
        ("metadata", '{"a": 1}', {"a": 1}),
    ],
)
async def test_an_attribute_of_any_type_needs_only_its_declaration(
    owner, monkeypatch, name, typed, saved
):
    """These stand in for a new attribute: neither the view nor the form names them."""
    monkeypatch.setitem(FIELDS, name, TypeAdapter(ATTRIBUTES[name].accepts).json_schema())
    note = await owner.store("Text.", **EVERYTHING)
    form = await form_of(owner.browser, note)
    assert form[1][name] == form[1][f"shown_{name}"] != ""
    await submit(owner.browser, form, **{name: typed})
    assert (await owner.get(note)).get(name) == saved


async def test_a_guest_editor_changes_details_and_is_offered_no_pin(instance, owner):
    note = await owner.store("Text.", pinned=True)
    browser = await console_session(instance, (await guest(instance, (note, "editor"))).key)
    form = await form_of(browser, note)
    assert "pinned" not in form[1]
    await submit(browser, form, project="theirs")
    saved = await owner.get(note)
    assert (saved["project"], saved["pinned"]) == ("theirs", True)


async def test_a_chosen_title_outlasts_edits_of_the_text_and_of_a_section(owner):
    note = await owner.store("# Written\n\n## Rule\nOne.")
    await submit(owner.browser, await form_of(owner.browser, note), title="Chosen")

    editor = await form_of(owner.browser, note, "/edit", "/edit")
    await submit(owner.browser, editor, content=editor[1]["content"].replace("One", "Two"))
    assert await text_of(owner, note) == "# Written\n\n## Rule\nTwo."
    assert (await owner.get(note))["title"] == "Chosen"

    (section_id,) = await section_ids(owner, note)
    await owner.call("update_section", section_id=section_id, content="Three.")
    page = (await owner.browser.get(f"/ui/documents/{note['id']}")).text
    assert ("Chosen</h1>" in page, "Three." in page) == (True, True)
