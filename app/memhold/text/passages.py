"""Cuts a section into passages: a few lines each, which can be read without the rest."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

PASSAGE_CHARS = 600
# A command is of no use in halves, so a code block may be longer.
CODE_CHARS = 1500
LEAD_CHARS = 300
MAX_LEADS = 3

Range = tuple[int, int]

_BASE64 = "[A-Za-z0-9+/]"
# Inline data, or a run of base64 that may be wrapped into lines. A list of checksums is neither.
_BLOB = re.compile(
    r"\bdata:[\w/+.-]{3,80}(?:;[\w=-]{1,40}){0,3},[^\s)\"']{64,}+"
    rf"|(?<!{_BASE64})(?:{_BASE64}{{256,}}+=*+"
    rf"|(?![0-9a-fA-F]{{60}})(?>{_BASE64}{{60,76}}+\r?\n){{4,}}+(?:{_BASE64}*+=*+(?![^\r\n]))?)"
)
# Further in, a hash starts a comment in code.
_HASHES = r"(?<![ ]{4})(?<!\t)\#{1,6}"
_MARKER = r"(?:[-*+]|\d{1,9}[.)])[ \t]"
_HEADER = r"[^|\n]*+\|.*+\n[ \t|:]*+-[-: \t]*+\|[-:| \t]*+$"
_MORE_LINES = rf"(?>\n(?![ \t]*+(?:$|```|~~~|{_HASHES}[ \t]|\||{_MARKER})|{_HEADER}).*+)*+"
_BLOCK = re.compile(
    rf"""^(?P<indent>[ \t]*+)(?:
        (?P<code>(?P<fence>`{{3,}}+(?!.*`)|~{{3,}}+).*+(?>\n(?![ \t]*+(?P=fence)).*+)*+(?:\n.*+)?)
      | (?P<heading>(?P<level>{_HASHES})[ \t].*+)
      | (?P<header>{_HEADER})
      | (?P<row>\|.*+)
      | (?P<item>{_MARKER}.*+{_MORE_LINES})
      | (?P<text>\S.*+{_MORE_LINES})
    )""",
    re.MULTILINE | re.VERBOSE,
)
_NEXT_HEADING = re.compile(rf"\s*+(?:({_HASHES})[ \t]|\Z)")
_TAG = re.compile(r"<[^<>]*+>")
_SENTENCE_END = re.compile(r"""[.!?]["'”’)\]*_]{0,3}\s++(?![a-z])|[。！？]""")
# Where to cut a long block, the best first. A line that ends in a backslash goes on below.
_PROSE_BREAKS = [_SENTENCE_END, re.compile(r"\n"), re.compile(r"[,;] "), re.compile(r"\s")]
_CODE_BREAKS = [re.compile(r"\n\s*\n"), re.compile(r"(?<!\\)(?<!\\ )\n"), re.compile(r"\s")]
_VISIBLE = re.compile(r"\S")


class Passage(NamedTuple):
    start: int
    end: int
    # Earlier text that it needs: a list's lead-in, a parent item, a table's header.
    leads: tuple[Range, ...] = ()
    # The headings within the section that it is under, the outermost first.
    headings: tuple[str, ...] = ()

    def text(self, content: str) -> str:
        """Word for word, except that an ellipsis stands for a blob."""
        ranges = [*self.leads, (self.start, self.end)]
        return "\n".join(_BLOB.sub("…", content[start:end]).rstrip() for start, end in ranges)


def split(content: str) -> list[Passage]:
    """In order, and at least one."""
    if len(content) <= PASSAGE_CHARS and "#" not in content:
        return [Passage(0, len(content))]
    found: list[Passage] = []
    for block in _blocks(_plain(content)):
        last = found[-1] if found else None
        if last and last.headings is block.headings and block.end - last.start <= PASSAGE_CHARS:
            found[-1] = last._replace(end=block.end)
        else:
            found.append(block)
    return found or [Passage(0, min(len(content), PASSAGE_CHARS))]


def statements(text: str) -> list[str]:
    """A passage's sentences, items and rows."""
    found: list[str] = []
    for block in _BLOCK.finditer(_plain(text)):
        cuts = [0, *(end.end() for end in _SENTENCE_END.finditer(block[0])), len(block[0])]
        found += (block[0][start:end] for start, end in pairwise(cuts))
    return [each for each in found if each.strip()]


def _plain(content: str) -> str:
    """Of the same length, with one kind of line ending, and blanks in place of blobs."""
    blanked = _BLOB.sub(lambda blob: " " * len(blob[0]), content)
    return blanked.replace("\r\n", " \n").replace("\r", "\n")


def _blocks(text: str) -> Iterator[Passage]:
    """Paragraphs, list items, table rows and code blocks, the long ones in parts."""
    titles: dict[int, str] = {}
    headings: tuple[str, ...] = ()
    # By indent. The paragraph before a list or a table is at -1.
    leads: dict[int, Range] = {}
    kind = None
    for block in _BLOCK.finditer(text):
        # A table's rows need not start with a bar.
        is_rows = kind == "header" and block.lastgroup == "text" and "|" in block[0]
        kind, indent = "row" if is_rows else block.lastgroup, len(block["indent"])
        if kind == "heading":
            level = len(block["level"])
            if _says_it_all(text, block.end(), level):
                outer = tuple(title for above, title in titles.items() if above < level)
                yield Passage(
                    block.start(), min(block.end(), block.start() + PASSAGE_CHARS), (), outer
                )
            titles = {above: title for above, title in titles.items() if above < level}
            titles[level] = _TAG.sub("", block["heading"][:LEAD_CHARS]).strip("# \t")
            headings, leads = tuple(titles.values()), {}
            continue
        if kind == "text" and not indent:
            leads = {}
        elif kind != "row":
            leads = {outer: lead for outer, lead in leads.items() if outer < indent}
        needed = tuple(leads.values())[-MAX_LEADS:]
        start, end = block.end("indent"), block.start() + len(block[0].rstrip())
        for part in _parts(text, start, end, is_code=kind == "code"):
            yield Passage(*part, needed, headings)
        if kind == "text" and not indent:
            leads[-1] = _last_sentence(text, start, end)
        elif kind in ("item", "header"):
            most = LEAD_CHARS if kind == "item" else PASSAGE_CHARS
            leads[indent] = start, _cut(text, start, end, most, _PROSE_BREAKS)


def _says_it_all(text: str, end: int, level: int) -> bool:
    """Nothing stands under the heading that ends here."""
    following = _NEXT_HEADING.match(text, end)
    return following is not None and len(following[1] or "") <= level


def _parts(text: str, start: int, end: int, *, is_code: bool) -> Iterator[Range]:
    if is_code and end - start <= CODE_CHARS:
        yield start, end
        return
    while visible := _VISIBLE.search(text, start, end):
        start = _cut(
            text, visible.start(), end, PASSAGE_CHARS, _CODE_BREAKS if is_code else _PROSE_BREAKS
        )
        yield visible.start(), start


def _cut(text: str, start: int, end: int, most: int, breaks: list[re.Pattern[str]]) -> int:
    """Where a part of at most `most` characters ends: at the last of the best kind of break."""
    if end - start <= most:
        return end
    for kind in breaks:
        if found := [each.end() for each in kind.finditer(text, start + most // 4, start + most)]:
            return found[-1]
    return start + most


def _last_sentence(text: str, start: int, end: int) -> Range:
    earliest = max(start, end - LEAD_CHARS)
    ends = [each.end() for each in _SENTENCE_END.finditer(text, earliest, end - 1)]
    if ends or earliest == start:
        return max(ends, default=start), end
    return max(earliest, text.find(" ", earliest, end) + 1), end
