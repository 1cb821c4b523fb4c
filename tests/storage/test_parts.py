import cProfile
import pstats
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memhold.derived.passages import sentences
from memhold.storage.parts import split
from tests.support.instance import ToolError

markup = ["# ", "## ", "- ", "1. ", "```", "---", "===", "\n", "\n\n", "\r\n", "\r", "> ", "  "]
texts = st.lists(st.sampled_from([*markup, "[a]: b", "one", "Two.", "é", "|"]), max_size=30).map(
    "".join
)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_items_and_paragraphs_become_parts_under_their_headings(ending):
    lines = ["\ufeff# Ops", "Intro.", "", "## Rules", "- One", "  - nested", "- Two", ""]
    lines += ["Run:", "```", "a", "", "- b", "```", "", "---", "## Empty"]
    assert [(part.title, part.content) for part in split(ending.join(lines))] == [
        ("Ops", "Intro."),
        ("Ops: Rules", f"One{ending}  - nested"),
        ("Ops: Rules", "Two"),
        ("Ops: Rules", ending.join(["Run:", "```", "a", "", "- b", "```"])),
        ("Ops: Empty", "## Empty"),
    ]


@given(texts.filter(str.strip))
def test_parts_are_substrings_and_lose_no_word(text):
    parts = split(text)
    assert all(part.content.strip() and part.content in text for part in parts)
    kept = " ".join(f"{part.title} {part.content}" for part in parts)
    assert set(re.findall(r"\w+", text)) <= set(re.findall(r"\w+", kept))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ports:\n\n| a |\n|---|\n| 1 |\n---\nEnd", ["Ports:\n\n| a |\n|---|\n| 1 |", "End"]),
        ("See [a].\n\n[a]: /x 'T'\n[b]:\n/y\nEnd", ["See [a].\n\n[a]: /x 'T'\n[b]:\n/y", "End"]),
        ("Run:\n\n    ls\n\n    pwd\nEnd", ["Run:\n\n    ls\n\n    pwd", "End"]),
        ("> a\nlazy\n> - b\n\n> c", ["> a\nlazy\n> - b", "> c"]),
        (
            "1. a\n\n   more\n2. b\nlazy\n<div>\n- c",
            ["1. a\n\n   more", "2. b\nlazy", "<div>\n- c"],
        ),
        ("a | b\n\n[no]: definition here", ["a | b", "[no]: definition here"]),
    ],
)
def test_each_kind_of_block_ends_where_it_should(text, expected):
    assert [part.content for part in split(text)] == expected


def test_an_underlined_paragraph_is_a_heading():
    assert split("Ops\n===\nOn\ncall\n --\nAda") == [("Ops: On\ncall", "Ada")]


def calls(text):
    with cProfile.Profile() as profile:
        split(text)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize(
    "unit",
    [
        *("> # h\ntext\n", "> ```\na\n", "> > > a\nb\n", ">", "> - > - a\nb\n"),
        *("- a\nb\n", "- ", "- a\n  - b\n    - # c\nd\n"),
        *("[a]: b\n", "[a\n", "[a]: b 'c\n", "a|b\n-|-\n", "|a", "# h\n", "a\n===\n"),
    ],
)
def test_work_grows_no_faster_than_the_text(unit):
    assert calls(unit * 800) <= 4.1 * calls(unit * 200)


@given(texts)
def test_sentences_are_substrings(text):
    assert all(sentence in text for sentence in sentences(text))


def test_sentences_survive_abbreviations_versions_and_wrapping():
    text = "### Plan\n- Ask Dr. Lee, e.g. about v1.2. Then we\nship it!\n今日は晴れ。明日は雨。"
    assert list(sentences(text)) == [
        "Ask Dr. Lee, e.g. about v1.2.",
        "Then we\nship it!",
        "今日は晴れ。",
        "明日は雨。",
    ]


@pytest.mark.parametrize("how", ["split", "extract"])
async def test_a_split_text_is_a_note_for_each_part(team, how):
    text = "- Lint with ruff.\n- Ship on Tuesdays.\n\nAda owns billing."
    stored = await team.store(text, "notes/rules", tags=["ci"], **{how: True})
    notes = [await team.get(each, format="markdown") for each in stored["documents"]]
    expected = ["Lint with ruff.", "Ship on Tuesdays.", "Ada owns billing."]
    assert [note["content"] for note in notes] == expected
    assert all(note["tags"] == ["ci"] and note["slug"].startswith("rules-") for note in notes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"content": "- item\n" * 51}, "51 list items"),
        ({"content": "x" * 200_001}, "200,000 characters"),
        ({"content": "a", "extract": True}, "not both"),
        ({"content": "a", "expected_version": 2}, "leave expected_version out"),
    ],
)
async def test_a_refused_split_stores_nothing(team, arguments, message):
    with pytest.raises(ToolError, match=message):
        await team.call("store_memory", split=True, **arguments)
    assert await team.call("list_documents") == []


async def test_the_guard_turns_back_all_of_a_split_text(instance):
    team = await instance.tenant(duplicate_guard=True)
    await team.store("Ship on Tuesdays.")
    refused = await team.store("- Lint with ruff.\n- Ship on Tuesdays.", split=True)
    assert refused["status"] == "similar_exists"
    assert len(await team.call("list_documents")) == 1


async def test_a_store_reports_keywords_session_and_expiry(team):
    first = await team.call("store_memory", content="Kafka lag, kafka.", role="user", ttl_days=2)
    second = await team.call("store_memory", content="Fixed.", role="assistant", keywords=["ok"])
    assert (first["keywords"], second["keywords"]) == (["kafka", "lag"], ["ok"])
    assert first["session_id"] == second["session_id"]
    assert first["expires_at"] == (await team.get(first))["expires_at"]
    assert {"session_id", "expires_at"}.isdisjoint(await team.store("Plain."))
