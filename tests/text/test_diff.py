import re

from hypothesis import given
from hypothesis import strategies as st

from memhold.text import diff

texts = st.lists(st.sampled_from(["a", "b", " ", "\n", "\r\n", "\r"]), max_size=30).map("".join)


def as_a_browser_sends(text):
    return re.sub(r"\r\n?|\n", "\r\n", text)


@given(texts)
def test_saving_untouched_text_changes_no_byte(text):
    typed = as_a_browser_sends(text)
    assert diff.with_endings_of(text, typed, usual=diff.usual_ending(text)) == text


@given(*[st.lists(st.sampled_from("abc"), min_size=1, max_size=20)] * 2)
def test_the_old_lines_with_the_diff_applied_are_the_new_ones(old, new):
    rows = diff.diff("\n".join(old), "\n".join(new))
    removed = {row.number for row in rows if row.kind == "removed"}
    result = [line for number, line in enumerate(old, 1) if number not in removed]
    for row in rows:
        if row.kind == "added":
            result.insert(row.number - 1, row.before + row.changed + row.after)
    assert result == new


def test_unchanged_stretches_are_folded():
    old = "\n".join(map(str, range(100)))
    rows = diff.diff(old, old.replace("50", "50 more"))
    same = ["same"] * diff.CONTEXT
    assert [row.kind for row in rows] == ["gap", *same, "removed", "added", *same, "gap"]
    assert (rows[5].before, rows[5].changed) == ("50", " more")


def test_a_huge_change_is_cut_and_says_so():
    rows = diff.diff("", "line\n" * 10_000)
    assert (len(rows), rows[-1].before) == (diff.MAX_ROWS + 1, "7,001 more lines are not shown")
