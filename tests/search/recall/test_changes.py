"""The current fact first, and nothing gained by being recent."""

import pytest

OTHERS = [
    "The search service runs 3 replicas.",
    "Nightly database backups are kept for 14 days.",
    "Lunch is at noon in the kitchen.",
]


@pytest.fixture
async def memory(memory):
    for number, content in enumerate(OTHERS):
        await memory.store(f"other-{number}", content, on="2025-05-01")
    return memory


@pytest.mark.parametrize(
    ("query", "old", "new"),
    [
        (
            "What is the API rate limit?",
            "The API rate limit is 100 requests a minute.",
            "The API rate limit is 250 requests a minute.",
        ),
        (
            "Where does the staging database run?",
            "The staging database runs on db-stage-1.internal.",
            "Staging's Postgres moved to pg-blue.internal.",
        ),
        (
            "Which CI do we use?",
            "We use CircleCI for CI.",
            "We no longer use CircleCI: builds run on GitHub Actions.",
        ),
        (
            "Who owns the billing service?",
            "Marcus owns the billing service.",
            "# Team sync\n\n- The offsite is in May.\n- Priya takes over the billing service.\n"
            "- Two laptops were ordered.",
        ),
        (
            "When is the weekly release?",
            "The weekly release goes out on Tuesday.",
            "Releases are now on Thursday.",
        ),
        (
            "Can we deploy on Fridays?",
            "Deploys on Fridays are allowed.",
            "Deploys on Fridays are no longer allowed.",
        ),
        (
            "Which Python version does the worker use?",
            "The worker uses Python 3.11.",
            "Upgraded the worker to Python 3.13.",
        ),
    ],
)
async def test_the_later_note_comes_first_and_the_earlier_names_it(memory, query, old, new):
    await memory.store("new", new, on="2025-03-01")
    await memory.store("old", old, on="2025-01-01")
    reply = await memory.recall(query)
    assert reply["verdict"] == "found"
    assert [(note["path"], note.get("newer")) for note in reply["notes"][:2]] == [
        ("notes/new", None),
        ("notes/old", "notes/new"),
    ]


@pytest.mark.parametrize(
    ("query", "rule", "recent"),
    [
        (
            "What is the timeout of the billing service?",
            "The timeout of the billing service is 30 seconds.",
            "The timeout of the search service was raised to 10 seconds.",
        ),
        (
            "How many approvals does a pull request need?",
            "A pull request needs two approvals.",
            "Merged the pull request that fixes the login page.",
        ),
        (
            "Which port does billing listen on?",
            "Billing listens on port 8081.",
            "Billing now sends its invoices as PDF.",
        ),
        (
            "How are timestamps stored?",
            "Store all timestamps in UTC.",
            "We moved the office to the fifth floor.",
        ),
    ],
)
async def test_a_standing_rule_loses_nothing_to_a_recent_note(memory, query, rule, recent):
    await memory.store("rule", rule, on="2020-01-01")
    await memory.store("recent", recent)
    first = (await memory.recall(query))["notes"][0]
    assert (first["path"], first.get("newer")) == ("notes/rule", None)


@pytest.fixture
async def changed_twice(memory):
    await memory.store("first", "The connection pool size is 10.", on="2025-01-01")
    await memory.store("second", "Raised the connection pool size to 20.", on="2025-02-01")
    await memory.store("third", "The connection pool size is now 35.", on="2025-03-01")
    return memory


@pytest.mark.parametrize("which", ["", "latest"])
async def test_each_outdated_note_names_the_current_one(changed_twice, which):
    notes = (await changed_twice.recall(f"What is the {which} connection pool size?"))["notes"]
    assert notes[0]["path"] == "notes/third"
    assert [note.get("newer") for note in notes] == [None, "notes/third", "notes/third"]


@pytest.mark.parametrize(
    ("query", "slug"),
    [
        ("What was the connection pool size originally?", "first"),
        ("What was the connection pool size previously?", "second"),
    ],
)
async def test_a_question_about_the_past_gets_the_earlier_note(changed_twice, query, slug):
    assert (await changed_twice.slugs(query))[0] == slug


async def test_a_later_section_replaces_an_earlier_one_of_the_same_note(memory):
    first = "## Monday\nThe release train leaves at 14:00."
    await memory.store("log", first, on="2025-01-01")
    await memory.store("log", f"{first}\n## Friday\nThe release train now leaves at 16:00.")
    assert "16:00" in (await memory.texts("When does the release train leave?"))[0]
