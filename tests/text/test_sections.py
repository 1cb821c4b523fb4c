import re
from itertools import chain

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from memhold.errors import InvalidInput
from memhold.text.sections import MAX_SECTIONS, heading_line, replace_section, split

quick = settings(derandomize=True, max_examples=300, deadline=None)
PIECES = ["# ", "## ", "### ", "\n", "\r\n", "\r", "\n\n", "---", "```", "> ", "- ", "a", "title: "]
RARER = ["\ufeff", " ", "\t", "\xa0", "\f", "\n===\n", "\n---\n", " #", "<div>", "<!--", "    "]
anything = st.lists(st.sampled_from([*PIECES, "\ufeff", " "]) | st.text(max_size=3)).map("".join)
phrases = st.from_regex(r"[a-zé数][a-z #*]{0,8}[a-z#]", fullmatch=True)
bodies = phrases | st.sampled_from(["- a\n- b", "```\n## code\n```", "a\n\n### deep\nb"])


@st.composite
def documents(draw):
    parts = [
        draw(st.sampled_from(["", "---\ntags: [a]\n---"])),
        draw(st.sampled_from(["", "# Title"])),
        draw(st.just("") | bodies),
        *draw(st.lists(st.builds("## {}".format, phrases), max_size=2)),
        *draw(st.lists(st.builds("## {}\n{}".format, phrases, bodies), min_size=1, max_size=3)),
        *draw(st.lists(st.builds("## {}".format, phrases), max_size=2)),
    ]
    text = draw(st.sampled_from(["", "\ufeff"])) + "\n\n".join(filter(None, parts)) + "\n"
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n", "\r"])))


def parts(markdown):
    return [(section.heading, section.content) for section in split(markdown).sections]


def test_second_level_headings_open_sections():
    markdown = "# Deploys\n\nIntro\n\n## Steps ##\n\none\n### Detail\ntwo\n\n## Empty\n\n## Z\nend"
    assert split(markdown).title == "Deploys"
    steps = ("Steps", "one\n### Detail\ntwo")
    assert parts(markdown) == [(None, "Intro"), steps, ("Empty", ""), ("Z", "end")]


def test_a_heading_on_the_last_line_is_a_section():
    assert parts("text\n##\n## Never on the primary") == [
        (None, "text"),
        ("Never on the primary", ""),
    ]


def test_a_bare_heading_that_is_too_long_for_one_is_text():
    line = "## " + "long " * 200 + "line"
    assert parts(f"text\n{line}\n## B\nb") == [(None, "text"), (None, line), ("B", "b")]


def test_more_empty_headings_than_a_note_may_have_sections_are_text():
    bare = "## a\n" * MAX_SECTIONS
    assert parts(f"{bare}## B\nb") == [(None, bare.strip()), ("B", "b")]


@settings(quick, max_examples=1000)
@given(st.lists(st.sampled_from([*PIECES, *RARER, *["WORD"] * 8, *["\n## WORD"] * 3]), max_size=30))
def test_no_word_is_dropped(pieces):
    markdown = "".join(piece.replace("WORD", f"w{n}w") for n, piece in enumerate(pieces))
    kept = " ".join(filter(None, [split(markdown).title, *chain(*parts(markdown))]))
    assert set(re.findall(r"w\d+w", markdown)) == set(re.findall(r"w\d+w", kept))


@pytest.mark.parametrize("body", ["```\n## a\n```", "> ## a", "- x\n  ## a", "<!--\n## a\n-->"])
def test_code_quotes_lists_and_comments_never_split(body):
    assert parts(f"## Real\n{body}") == [("Real", body)]


def test_a_title_alone_is_one_section():
    assert parts("# Only a title\n") == [(None, "# Only a title")]


@pytest.mark.parametrize("title", ["", "# Title\n"])
def test_headings_alone_are_empty_sections(title):
    assert parts(f"{title}## A\n## B\n") == [("A", ""), ("B", "")]


def test_a_last_line_above_a_rule_stays_in_its_section():
    assert parts("## A\n\nport 5433\n---\n## B\nb") == [("A", "port 5433\n---"), ("B", "b")]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_front_matter_is_searchable_text_around_the_title(mark, ending):
    markdown = mark + "---\n# note\ntitle: Other\n---\n# Real\nintro\n## A\na".replace("\n", ending)
    preamble = "---\n# note\ntitle: Other\n---\n\nintro".replace("\n", ending)
    assert split(markdown).title == "Real"
    assert parts(markdown) == [(None, preamble), ("A", "a")]


@pytest.mark.parametrize(
    ("entry", "title"),
    [
        ("title: no", "no"),
        ("title: 2026-03-04", "2026-03-04"),
        ('title: "A: \\0b" # why', "A: b"),
        ("title: Plan: part two", "Plan: part two"),
        ("title: >\n  two\n  lines", "two lines"),
        ("a: &a [x, x]\ntitle: [*a, *a]", None),
        ("title: " + "[" * 100_000, None),
        ("title:", None),
        ("meta:\n  title: nested", None),
    ],
    ids=range(9),
)
def test_front_matter_gives_the_fallback_title_as_written(entry, title):
    assert split(f"---\n{entry}\n---\nbody").title == title


def test_a_document_may_open_with_a_rule():
    assert parts("---\n## A\ntext\n\n---\n## B\nb")[1:] == [("A", "text\n\n---"), ("B", "b")]


@quick
@given(anything)
def test_sections_are_ordered_trimmed_ranges_of_the_text(markdown):
    previous_end = 0
    for ordinal, section in enumerate(split(markdown).sections):
        assert previous_end <= section.head_start <= section.start <= section.end
        assert section.content == section.content.strip()
        source = markdown[section.start : section.end]
        assert source == section.content or (ordinal == 0 and split(markdown).title in source)
        previous_end = section.end


@quick
@given(documents(), st.data(), phrases, bodies)
def test_replacing_a_section_changes_nothing_else(markdown, data, heading, content):
    before, expected = split(markdown), parts(markdown)
    ordinal = data.draw(st.sampled_from(range(len(expected))))
    old = before.sections[ordinal]
    heading = data.draw(st.sampled_from([old.heading, heading]))
    changed = replace_section(markdown, ordinal, heading=heading, content=content)
    expected[ordinal] = (heading, content)
    assert parts(changed) == expected
    assert split(changed).title == before.title
    assert changed.startswith(markdown[: old.head_start])
    assert changed.endswith(markdown[old.end :].split("# Title")[-1])


@quick
@given(documents())
def test_writing_a_section_back_keeps_the_document(markdown):
    for ordinal, (heading, content) in enumerate(parts(markdown)):
        assert replace_section(markdown, ordinal, heading=heading, content=content) == markdown


def test_a_section_without_its_heading_joins_the_one_above():
    changed = replace_section("## A\r\na\r\n## B\r\nb\r\n", 1, heading=None, content="c")
    assert changed == "## A\r\na\r\nc\r\n"


def test_a_document_that_was_only_a_title_keeps_it():
    assert replace_section("# T\n", 0, heading=None, content="body") == "# T\n\nbody\n"
    assert replace_section("# T\n", 0, heading=None, content="# U\nbody") == "# U\nbody\n"


@quick
@given(documents(), phrases)
def test_replacing_the_title_keeps_every_word(markdown, title):
    assume("# Title" in markdown)
    changed = markdown.replace("# Title", heading_line(1, title))
    assert split(changed).title == title
    assert [(h, c.split()) for h, c in parts(changed)] == [
        (h, c.split()) for h, c in parts(markdown)
    ]


def test_a_heading_cannot_hold_a_line_break():
    with pytest.raises(InvalidInput, match="one line"):
        replace_section("text", 0, heading="a\n## b", content="text")
