"""Finds the top-level blocks and headings of a CommonMark text, in one pass over its lines.

A full parser builds a tree that we would throw away, and takes quadratic time on some quotes. This
follows only what can hold other lines: quotes, list items, code and HTML. The tests hold it to
markdown-it's answers.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from markdown_it.common.html_blocks import block_names

MAX_DEPTH = 16
# Anything longer above a row of dashes is a paragraph above a rule.
MAX_UNDERLINED_LENGTH = 200
# A link's definition, which `scan` takes for the start of a paragraph.
DEFINITION = re.compile(
    r"""\s*+\[(?>[^\\\[\]]|\\.)++\]:\s*+\S++(?:\s++(?:"[^"]*+"|'[^']*+'|\([^()]*+\)))?"""
    r"[ \t]*+(?:[\r\n]\s*+|\Z)"
)

_QUOTE = 0
# A line, and the blank lines after it.
_LINE = re.compile(r"(?!\Z)([^\r\n]*+)(?:\r\n?|\n|\Z)((?>[ \t]*+[\r\n])++)?")
_QUOTE_MARK = re.compile(r" {0,3}> ?")
_BLANK = re.compile(r" *+\Z")
_UNDERLINE = re.compile(r" {0,3}(?:=++|-++) *+\Z")
_RAW_TAGS = "script|pre|style|textarea"
_ATTRIBUTE = r""" ++[a-z_:][a-z0-9:._-]*+(?: *+= *+(?:[^"'=<>`\x00-\x20]++|'[^']*+'|"[^"]*+"))?"""
_OPENER = re.compile(
    r"""(?P<blank>\ *+\Z) | (?P<code>\ {4}) | \ *+(?:
        (?P<quote>>\ ?)
      | (?P<heading>\#{1,6})(?=\ |\Z)
      | (?P<fence>`{3,}+(?=[^`]*+\Z)|~{3,}+)
      | (?P<rule>(?:(?>-\ *+){3,}+|(?>\*\ *+){3,}+|(?>_\ *+){3,}+)\Z)
      | (?P<item>[-+*]|[0-9]{1,9}[.)])(?=\ |\Z)
      | (?P<html><)
    )""",
    re.VERBOSE,
)
_LONE_TAG = rf"(?:<[a-z][a-z0-9-]*+(?>{_ATTRIBUTE})*+ *+/?>|</[a-z][a-z0-9-]*+ *+>) *+\Z"
# How each kind of HTML block starts, the line that ends it, and whether it can cut a paragraph.
_HTML_BLOCKS = [
    (re.compile(start, re.I | re.A), re.compile(end, re.I | re.A), interrupts)
    for start, end, interrupts in [
        (rf"<(?:{_RAW_TAGS})(?= |>|\Z)", rf".*?</(?:{_RAW_TAGS})>", True),
        (r"<!--", r".*?-->", True),
        (r"<\?", r".*?\?>", True),
        (r"<!\[CDATA\[", r".*?\]\]>", True),
        (r"<![a-z]", r".*?>", True),
        (rf"</?(?:{'|'.join(block_names)})(?= |/?>|\Z)", _BLANK.pattern, True),
        (_LONE_TAG, _BLANK.pattern, False),
    ]
]


class Heading(NamedTuple):
    """`start` and `end` span its line, with the underline if any, less the last line ending."""

    level: int
    text: str
    start: int
    end: int
    underlined: bool = False


def headings(markdown: str, start: int = 0) -> Iterator[Heading]:
    """Headings outside any container. An underlined one must be one line, after a blank one."""
    lone_line = None
    after_blank = True
    for line, outer, inner in scan(markdown, start):
        if outer == "heading":
            yield hashed(line)
        elif outer == "underline" and lone_line:
            level = 1 if "=" in line[1] else 2
            yield Heading(level, lone_line[1].strip(), lone_line.start(), line.end(1), True)
        may_head = outer == "paragraph" and after_blank and len(line[1]) <= MAX_UNDERLINED_LENGTH
        lone_line = line if may_head else None
        after_blank = inner == "blank" or bool(line[2])


def scan(markdown: str, start: int) -> Iterator[tuple[re.Match[str], str | None, str | None]]:
    """Each line, with the kinds of the top-level block and of the innermost one that it starts."""
    blocks = _Blocks()
    for line in _LINE.finditer(markdown, start):
        blocks.outer = None
        inner = blocks.read(line[1].expandtabs(4))
        yield line, blocks.outer if blocks.containers else inner, inner
        if line[2]:
            blocks.read("")


def hashed(line: re.Match[str]) -> Heading:
    """The heading on a line that opens with hashes."""
    marked = line[1].strip(" \t")
    text = marked.lstrip("#")
    level = len(marked) - len(text)
    unclosed = text.rstrip("#")
    if unclosed.endswith((" ", "\t")):
        text = unclosed
    return Heading(level, text.strip(), line.start(), line.end(1))


@dataclass(slots=True)
class _Blocks:
    """The blocks that are open. A container is a quote, or the indent of a list item's content."""

    containers: list[int] = field(default_factory=list)
    in_paragraph: bool = False
    in_empty_item: bool = False
    verbatim_until: re.Pattern[str] | None = None
    # The kind of the top-level quote or list item that the line starts.
    outer: str | None = None

    def read(self, line: str) -> str | None:
        """Take the next line, and tell which kind of block it starts, if any."""
        depth, at = self._continued(line) if self.containers else (0, 0)
        self.in_empty_item = False
        if self.verbatim_until and depth == len(self.containers):
            if self.verbatim_until.match(line, at):
                self.verbatim_until = None
            return None
        self.verbatim_until = None
        if self.in_paragraph and depth == len(self.containers) and _UNDERLINE.match(line, at):
            self.in_paragraph = False
            return "underline"
        return self._open(line, depth, at)

    def _continued(self, line: str) -> tuple[int, int]:
        """How many containers the line stays in, and where their marks end."""
        at = 0
        for depth, indent in enumerate(self.containers):
            if indent == _QUOTE:
                if not (mark := _QUOTE_MARK.match(line, at)):
                    return depth, at
                at = mark.end()
            elif _BLANK.match(line, at):
                if self.in_empty_item and depth == len(self.containers) - 1:
                    return depth, at
            elif line.startswith(" " * indent, at):
                at += indent
            else:
                return depth, at
        return len(self.containers), at

    def _open(self, line: str, depth: int, at: int) -> str | None:
        while (opener := _OPENER.match(line, at)) and self._begins(opener, depth):
            del self.containers[depth:]
            self.in_paragraph = False
            self.outer = self.outer if depth else opener.lastgroup
            if opener.lastgroup == "quote":
                self.containers.append(_QUOTE)
                at = opener.end()
            elif opener.lastgroup == "item":
                self.in_empty_item = bool(_BLANK.match(line, opener.end()))
                self.containers.append(_content_start(opener) - at)
                at += self.containers[-1]
            else:
                self.verbatim_until = _closer(opener)
                return opener.lastgroup
            depth += 1
        if self.in_paragraph:
            return None
        del self.containers[depth:]
        self.in_paragraph = True
        return "paragraph"

    def _begins(self, opener: re.Match[str], depth: int) -> bool:
        """Whether what looks like a block's start is one here, and not more of a paragraph."""
        match opener.lastgroup:
            case "code":
                return not self.in_paragraph
            case "html":
                return any(
                    start.match(opener.string, opener.start("html"))
                    for start, _, interrupts in _HTML_BLOCKS
                    if interrupts or not self.in_paragraph
                )
            case "item" | "quote" if depth >= MAX_DEPTH:
                return False
            case "item" if self.in_paragraph and depth == len(self.containers):
                first = opener["item"][:-1].lstrip("0") == "1" or len(opener["item"]) == 1
                return first and not _BLANK.match(opener.string, opener.end())
        return True


def _content_start(item: re.Match[str]) -> int:
    following = item.string[item.end() : item.end() + 5]
    text = following.lstrip(" ")
    return item.end() + (len(following) - len(text) if text else 1)


def _closer(opener: re.Match[str]) -> re.Pattern[str] | None:
    """What ends the fence or HTML block that a line leaves open."""
    if fence := opener["fence"]:
        return re.compile(rf" {{0,3}}{fence[0]}{{{len(fence)},}}+ *+\Z")
    if opener["html"]:
        line, at = opener.string, opener.start("html")
        end = next(end for start, end, _ in _HTML_BLOCKS if start.match(line, at))
        return None if end.match(line, at) else end
    return None
