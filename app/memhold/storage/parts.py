"""Cuts a text into its list items and paragraphs, each an exact substring."""

import re
from dataclasses import dataclass
from itertools import pairwise

from markdown_it import MarkdownIt

from memhold.attributes import MAX_TITLE
from memhold.text import front_matter

_BLOCKS = MarkdownIt("commonmark", {"inline_definitions": True}).enable("table").disable("inline")
_LINE_ENDING = re.compile(r"\r\n?|\n")
_BULLET = re.compile(r"\A[-*+][ \t]+")
_RULE = re.compile(r"[-*_+ \t]+")
# These illustrate the paragraph before them, and stay with it.
_ATTACHED = {"fence", "code_block", "table_open", "definition"}


@dataclass(frozen=True)
class Part:
    # The headings that it stands under.
    title: str | None
    content: str


@dataclass(frozen=True)
class _Block:
    start: int
    kind: str
    level: int = 0
    heading: str = ""


def split(text: str) -> list[Part]:
    """No word is lost: a heading is the title of what follows, or else a part. Takes CPU time."""
    blocks = [*_blocks(text), _Block(len(text), "end")]
    parts, headings = [], list[_Block]()
    for block, after in pairwise(blocks):
        content = text[block.start : after.start].strip()
        if block.level:
            headings = [*(above for above in headings if above.level < block.level), block]
        is_title = block.level and after.kind != "end" and not 0 < after.level <= block.level
        title = ": ".join(filter(None, (above.heading for above in headings)))
        if content and not _RULE.fullmatch(content) and not (is_title and len(title) <= MAX_TITLE):
            parts.append(Part(title[:MAX_TITLE] or None, _BULLET.sub("", content)))
    return parts or [Part(None, text)]


def _blocks(text: str) -> list[_Block]:
    first, body = front_matter.span(text)
    lines = [body, *(ending.end() for ending in _LINE_ENDING.finditer(text, body))]
    blocks = [_Block(first, "front_matter")] if body > first else []
    tokens = _BLOCKS.parse(text[body:])
    for at, token in enumerate(tokens):
        is_list = token.type.endswith("list_open")
        if not token.map or is_list or token.level != (token.type == "list_item_open"):
            continue
        start = lines[token.map[0]]
        if token.type == "heading_open":
            blocks.append(_Block(start, "heading", int(token.tag[1]), tokens[at + 1].content))
        elif token.type not in _ATTACHED or not blocks or blocks[-1].level:
            blocks.append(_Block(start, token.type))
    return blocks
