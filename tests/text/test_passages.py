from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memhold.text.passages import CODE_CHARS, PASSAGE_CHARS, split, statements

PROSE = "This sentence only takes up some room in its paragraph. " * 10


def around(word, content):
    (passage,) = [each for each in split(content) if word in content[each.start : each.end]]
    return passage


def test_a_short_section_is_one_passage():
    assert [each.text("One.\n\n- two") for each in split("One.\n\n- two")] == ["One.\n\n- two"]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_list_item_brings_its_lead_in_and_its_parent(ending):
    items = [f"  - filler number {n} of a long list" for n in range(40)]
    lines = [f"{PROSE}Never do these:", "", "- In production:", *items, "  - drop a table"]
    content = ending.join(lines)
    lead, parent, *rest = around("drop", content).text(content).splitlines()
    assert (lead, parent, rest[-1]) == ("Never do these:", "- In production:", "  - drop a table")


@pytest.mark.parametrize(
    "header", ["| a | b |\n|---|:-:|", "| a | b | \n| --- | --- | ", "a|b\n-|-"]
)
def test_a_table_row_brings_its_header(header):
    pattern = "| row{} | x |" if header[0] == "|" else "row{} | x"
    content = "\n".join([header, *(pattern.format(n) for n in range(200))])
    text = around("row150", content).text(content)
    assert text.startswith(header.rstrip())
    assert pattern.format(150) in text.splitlines()


def test_a_command_stays_whole_with_the_words_before_it():
    command = "```sh\n# not a heading\ndeploy \\\n" + "  --flag value \\\n" * 50 + "  --last\n```"
    content = f"{PROSE}Run this:\n\n{command}\n\n{PROSE}"
    passage = around("deploy", content)
    assert (passage.text(content), passage.headings) == (f"Run this:\n{command}", ())


def test_long_code_is_not_cut_inside_a_continued_line():
    content = "```\n" + "run --one \\\n  --two\n" * 200 + "```"
    assert not any(each.text(content).endswith("\\") for each in split(content))


def test_deeper_headings_label_their_passages():
    content = '### A<a name="a"></a>\none\n#### B\ntwo\n### C\nthree'
    assert [(each.headings, each.text(content)) for each in split(content)] == [
        (("A",), "one"),
        (("A", "B"), "two"),
        (("C",), "three"),
    ]


@pytest.mark.parametrize(
    "blob",
    [
        "data:image/png;base64," + "QUJD" * 40,
        "data:image/png;base64," + "QUJD" * 9000,
        "QUJD" * 300,
        "\n" + ("QUJD" * 16 + "\n") * 30,
    ],
)
def test_a_blob_is_left_out(blob):
    content = f"Before. {blob} After."
    text = " ".join(each.text(content) for each in split(content))
    assert "QUJD" not in text
    assert "Before." in text
    assert "After." in text


def test_a_heading_with_nothing_under_it_is_a_passage():
    content = "### Rules\n#### Never on Friday\n#### Rollbacks\nPress it.\n### The end"
    assert [(each.headings, each.text(content)) for each in split(content)] == [
        (("Rules",), "#### Never on Friday"),
        (("Rules", "Rollbacks"), "Press it."),
        ((), "### The end"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "Install it:\n\n    # needs root\n    apt install frob\n\t# then\n    frob start",
        "The checksums are:\n" + ("0123456789abcdef" * 4 + "\n") * 5 + "Ask for more.",
    ],
)
def test_comments_in_code_and_checksums_are_kept(content):
    assert [each.text(content) for each in split(content)] == [content]


def test_statements_are_sentences_items_and_rows():
    text = "Use e.g. ruff. It is fast.\n- one\n  more\n- two\n| a | b |"
    assert [each.strip() for each in statements(text)] == [
        "Use e.g. ruff.",
        "It is fast.",
        "- one\n  more",
        "- two",
        "| a | b |",
    ]


PARTS = [
    "word ",
    PROSE,
    "\n",
    "\n\n",
    "\r\n",
    "- ",
    "  - ",
    "1. ",
    "| a | b |",
    "|-|-|",
    "```",
    "x" * 90,
]


@given(st.lists(st.sampled_from(PARTS), max_size=60).map("".join))
def test_passages_are_ordered_bounded_and_hold_every_word(content):
    found = split(content)
    assert all(a.end <= b.start for a, b in pairwise(found))
    assert all(each.end - each.start <= max(PASSAGE_CHARS, CODE_CHARS) for each in found)
    assert all(end <= each.start for each in found for _, end in each.leads)
    assert sum(content[each.start : each.end].count("word") for each in found) == content.count(
        "word"
    )
