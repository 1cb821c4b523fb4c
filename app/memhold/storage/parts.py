"""Cuts a text into its list items and paragraphs, each an exact substring, in linear time."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from memhold.attributes import MAX_TITLE
from memhold.text import front_matter
from memhold.text.headings import DEFINITION, hashed, scan

_BULLET = re.compile(r"\A[-*+][ \t]+")
_RULE = re.compile(r"[-*_+ \t]+")
# A header row, and the row of dashes below it.
_TABLE = re.compile(
    r"(?<![^\r\n\ufeff])[^\r\n\ufeff|]*+\|[^\r\n\ufeff]*+(?:\r\n?|\n)"
    r"(?=[^\r\n|]*+\|)[|: \t]*+-[-|: \t]*+(?![^\r\n])"
)
# These illustrate the paragraph before them, and stay with it.
_ATTACHED = {"fence", "code", "table", "definition"}


class Part(NamedTuple):
    # The headings that it stands under.
    title: str | None
    content: str


class _Block(NamedTuple):
    start: int
    kind: str
    level: int = 0
    heading: str = ""


def split(text: str) -> list[Part]:
    """No word is lost: a heading is the title of what follows, or else a part. Takes CPU time."""
    blocks = list[_Block]()
    for block in _blocks(text):
        if block.kind not in _ATTACHED or not blocks or blocks[-1].level:
            blocks.append(block)
    parts, headings, title = [], list[_Block](), ""
    for block, after in pairwise([*blocks, _Block(len(text), "end")]):
        content = text[block.start : after.start].strip()
        if block.level:
            headings = [*(above for above in headings if above.level < block.level), block]
            title = ": ".join(above.heading[: MAX_TITLE + 1] for above in headings if above.heading)
        is_title = block.level and after.kind != "end" and not 0 < after.level <= block.level
        if content and not _RULE.fullmatch(content) and not (is_title and len(title) <= MAX_TITLE):
            parts.append(Part(title[:MAX_TITLE] or None, _BULLET.sub("", content)))
    return parts or [Part(None, text)]


def _blocks(text: str) -> Iterator[_Block]:
    first, body = front_matter.span(text)
    if body > first:
        yield _Block(first, "front_matter")
    found = [
        _Block(line.start(), kind, *hashed(line)[:2] if kind == "heading" else ())
        for line, kind, _ in scan(text, body)
        if kind and kind != "blank"
    ]
    # Underlines come with the paragraph above them.
    for block, after in pairwise([*found, _Block(len(text), "end")]):
        if block.kind == "paragraph":
            yield from _paragraph(text, block.start, after)
        elif block.kind != "underline":
            yield block


def _paragraph(text: str, start: int, after: _Block) -> Iterator[_Block]:
    """What the scanner takes for a paragraph may be link definitions, a table or a heading."""
    while definition := DEFINITION.match(text, start, after.start):
        yield _Block(start, "definition")
        start = definition.end()
    table = _TABLE.search(text, start, after.start)
    words = text[start : table.start() if table else after.start].strip()
    if after.kind == "underline" and words and not table:
        level = 1 if text[after.start : after.start + 4].lstrip()[0] == "=" else 2
        yield _Block(start, "heading", level, words)
        return
    if words or table:
        yield _Block(start, "paragraph" if words else "table")
    if after.kind == "underline":
        yield after  # with no text to underline, it is a rule
