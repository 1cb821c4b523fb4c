"""Questions that say when, and the memory as it stood."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.curation import link

WEDNESDAY = "2025-06-18T12:00:00Z"
INCIDENTS = {
    "march": ("2025-03-12", "Checkout incident: the disk filled up."),
    "may": ("2025-05-20", "Checkout incident: a certificate expired."),
    "tuesday": ("2025-06-10", "Checkout incident: a bad migration."),
    "yesterday": ("2025-06-17", "Checkout incident: DNS was down."),
}


@pytest.fixture
async def memory(memory):
    for slug, (day, content) in INCIDENTS.items():
        await memory.store(slug, content, on=day)
    await memory.store("decision", "We decided to adopt trunk-based development.", on="2025-06-09")
    await memory.store("lunch", "Lunch was pizza.", on="2025-06-13")
    return memory


@pytest.mark.parametrize(
    ("query", "slug"),
    [
        ("What caused the checkout incident yesterday?", "yesterday"),
        ("What was the checkout incident last week?", "tuesday"),
        ("checkout incident last month", "may"),
        ("What caused the checkout incident in March?", "march"),
        ("What was the checkout incident on 20 May?", "may"),
        ("What was the latest checkout incident?", "yesterday"),
        ("What was the first checkout incident?", "march"),
        ("What did we decide last week?", "decision"),
    ],
)
async def test_the_note_of_that_time_comes_first(memory, query, slug):
    reply = await memory.recall(query, as_of=WEDNESDAY)
    assert (reply["verdict"], reply["notes"][0]["path"]) == ("found", f"notes/{slug}")


async def test_a_period_alone_gets_its_notes_newest_first(memory):
    reply = await memory.recall("What happened last week?", as_of=WEDNESDAY)
    assert reply["period"] == {"date_from": "2025-06-09", "date_to": "2025-06-15"}
    assert [note["date"] for note in reply["notes"]] == ["2025-06-13", "2025-06-10", "2025-06-09"]
    quiet = await memory.recall("What happened over the weekend?", as_of=WEDNESDAY)
    assert (quiet["verdict"], quiet["notes"]) == ("nothing", [])


async def test_a_period_with_more_notes_than_fit_says_so(memory):
    reply = await memory.recall("What happened this year?", as_of=WEDNESDAY, max_chars=500)
    assert 0 < len(reply["notes"]) < 6
    assert "more" in reply["warnings"][0]


async def test_time_counts_from_now_without_as_of(memory):
    yesterday = (datetime.now(UTC) - timedelta(1)).date()
    await memory.store("fresh", "Checkout incident: the queue stalled.", on=yesterday)
    assert await memory.slugs("What happened yesterday?") == ["fresh"]


async def test_notes_of_another_time_are_only_weak(memory):
    reply = await memory.recall("What was the checkout incident three days ago?", as_of=WEDNESDAY)
    assert reply["verdict"] == "weak"


async def test_a_date_may_be_one_that_a_note_mentions(memory):
    await memory.store("plan", "The security audit is on 10 June.", on="2025-04-01")
    assert (await memory.slugs("Which audit was on 10 June?", as_of=WEDNESDAY))[0] == "plan"


async def test_as_of_hides_what_came_later_and_a_day_means_its_end(memory):
    assert (await memory.slugs("latest checkout incident", as_of="2025-05-20"))[0] == "may"
    assert (await memory.recall("checkout incident", as_of="2025-01-01"))["verdict"] == "nothing"


async def test_as_of_gives_the_text_that_stood_then(memory):
    await memory.store("ci", "Builds run on Jenkins.", on="2025-01-01")
    await memory.store("ci", "Builds run on Buildkite.")
    assert await memory.texts("Where do builds run?") == ["Builds run on Buildkite."]
    then = await memory.recall("Do builds run on Jenkins?", as_of=WEDNESDAY)
    assert (then["verdict"], then.get("unknown")) == ("found", None)
    assert [(n["text"], n["version"], n.get("status")) for n in then["notes"]] == [
        ("Builds run on Jenkins.", 1, None)
    ]


async def test_history_adds_earlier_versions_and_superseded_notes_marked(memory):
    oldest = await memory.store("wiki", "Builds run on Travis.", on="2024-01-01")
    await memory.store("ci", "Builds run on Jenkins.", on="2025-01-01")
    current = await memory.store("ci", "Builds run on Buildkite.")
    await link(memory.caller, current, "supersedes", oldest)

    assert await memory.slugs("Where do builds run?") == ["ci"]
    first, *others = (await memory.recall("Where do builds run?", history=True))["notes"]
    assert (first["text"], first.get("status")) == ("Builds run on Buildkite.", None)
    assert {(note["text"], note["status"], note["newer"]) for note in others} == {
        ("Builds run on Jenkins.", "earlier_version", "notes/ci"),
        ("Builds run on Travis.", "superseded", "notes/ci"),
    }


async def test_a_question_about_the_past_reaches_an_overwritten_text(memory):
    await memory.store("ci", "Builds run on Jenkins.", on="2025-01-01")
    await memory.store("ci", "Builds run on Buildkite.")
    assert (await memory.texts("Where did builds run originally?"))[0] == "Builds run on Jenkins."


async def test_an_unchanged_section_is_not_repeated_as_history(memory):
    kept = "## Region\nProduction runs in Frankfurt."
    await memory.store("infra", f"{kept}\n## Mail\nSendGrid.")
    await memory.store("infra", f"{kept}\n## Mail\nPostmark.")
    texts = await memory.texts("Where does production run?", history=True)
    assert texts == ["Production runs in Frankfurt."]
