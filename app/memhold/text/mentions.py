"""Finds the other notes that a text names, in `[[wikilinks]]` and relative markdown links.

The work is linear in the text. The tests hold the markdown links to markdown-it's answers.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple
from urllib.parse import unquote

from markdown_it.common.utils import unescapeAll

from memhold.text import front_matter
from memhold.text.headings import DEFINITION, scan

MAX_TARGET = 500
MAX_LABEL = 200
WIKILINK = re.compile(rf"\[\[(?P<wiki>[^\[\]\n]{{1,{MAX_TARGET}}}+)\]\]")
NOTE_SUFFIX = re.compile(r"\.(mdx?|markdown|txt)\Z", re.IGNORECASE)
# A note that was converted from such a file keeps the suffix in its name.
CONVERTED_SUFFIX = re.compile(r"\.(pdf|docx?|html?)\Z", re.IGNORECASE)
# Notion ends the file name of each page and database with its id.
NOTION_ID = re.compile(r"(?:\A|(?<=/)| )([0-9a-f]{32})(?:\.md|(?:_all)?\.csv)\Z")

# The marks of the quotes and list items around a block, and a heading's hashes.
_LEAD = re.compile(r"((?>[ \t>]|(?:[-+*]|[0-9]{1,9}[.)])[ \t])*+)(?:(#{1,6})(?!\S)[ \t]*+)?")
_LINE_BREAK = re.compile(r"\n[ \t>]*+")
_TICKS = re.compile(r"`+")
_ESCAPE_OR_TICKS = re.compile(r"\\.|`+")
# CommonMark asks for three levels of parentheses in an address.
_PLAIN = r"[^\s()\\]|\\\S?"
_BARE = rf"(?>{_PLAIN}|\((?>{_PLAIN}|\((?>{_PLAIN}|\((?>{_PLAIN})*+\))*+\))*+\))*+"
_TITLE = r""""(?>[^"\\]|\\.)*+"|'(?>[^'\\]|\\.)*+'|\((?>[^()\\]|\\.)*+\)"""
_ADDRESS = rf"(?:<(?P<angled>(?>[^<>\n\\]|\\.)*+)>|(?!<)(?P<bare>{_BARE}))"
_INLINE = re.compile(rf"\(\s*+{_ADDRESS}(?:\s++(?:{_TITLE}))?\s*+\)")
_REFERENCE = re.compile(r"\[((?>[^\\\[\]]|\\.){0,999}+)\]")
_DEFINED = re.compile(
    rf"\s*+\[(?!\^)(?P<label>(?>[^\\\[\]]|\\.){{1,999}}+)\]:\s*+(?!\[\[|\Z){_ADDRESS}"
    rf"(?:\s++(?:{_TITLE}))?[ \t]*+(?:\n|\Z)"
)
# Directly after a word, as in `rows[[1]]`, the brackets are an index.
_MARK = re.compile(rf"\\.|(?<![A-Za-z0-9]){WIKILINK.pattern}|!?\[(?!\[)|\[|\]")
# A shell's test, a character class, a list of numbers or of strings.
_PROGRAM = re.compile(
    r"""\s(?:.*\s)?(?:-[a-zA-Z]{1,2}|[!=<>]=?|=~|&&|\|\|)\s.*|\s*["']?\$[{(A-Za-z_].*"""
    r"""|:[a-z]+:|[-\d.]+(?:,\s*[-\d.]+)+|(["']).*\1"""
)
# A relation as basic-memory writes it: `- depends_on [[Queue]] (why)`.
_RELATION = re.compile(r'(?:"([^"\n]+)"|([^\s"\[]+))\s+\[\[[^\[\]\n]+\]\](?:\s*\(.*\))?')
_ELSEWHERE = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:|//|www\.|\(\(|\{[{%]")
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*://")
_OTHER_FILE = re.compile(r"[^/.]\.[A-Za-z][A-Za-z0-9]{0,7}\Z")
_ATTACHMENT = re.compile(
    r"\.(png|jpe?g|gif|svg|webp|avif|bmp|mp[34]|m4a|wav|og[gv]|flac|3gp|mov|mkv|webm"
    r"|canvas|base|excalidraw)\Z",
    re.IGNORECASE,
)
# An MDX file that is included, and a page in a relation of Notion's.
_UNBRACKETED = re.compile(
    r"""^import \w++(?:, \{[^{}\n]*+\})? from ["']([^"'\n]+\.mdx?)["']"""
    r"""| \((\S+?%20[0-9a-f]{32}\.md)\)""",
    re.MULTILINE,
)
_SIGNS = ("[[", "](", "]:", ".md")
# What these indent is no code: MkDocs' admonitions, tabs, definitions and footnotes, and Logseq's
# blocks under an opening heading. They are read as list items.
_INDENTING = re.compile(
    r"""^([ \t]*+)(?:(?:!!!|\?\?\?\+?|===[+!]?) (?=[\w"])|:   |(?=\[\^[^\[\]\s]++\]:))"""
    r"|^(?=#{1,6} .*+\n(?>\S+:: .*+\n)*+\t- )",
    re.MULTILINE,
)
# A line that closes every paragraph, quote and list item before it.
_FRESH_START = re.compile(r"\n(?:(?=[-+*] +\S|#{1,6} )|[ \t\r]*+\n(?=\S))")
_VERBATIM = re.compile(r"```|~~~|<|-->|\?>|\]\]>|\]:")
_WINDOW = 20_000


class Mention(NamedTuple):
    """A name or a path as the text gives it, without heading or shown words."""

    target: str
    wiki: bool
    label: str | None = None


def mentions(markdown: str, limit: int) -> list[Mention]:
    """The first `limit` distinct ones."""
    if not may_mention(markdown):
        return []
    start, end = front_matter.span(markdown)
    found = _Found(has_definitions="]:" in markdown)
    for link in WIKILINK.finditer(markdown, start, end):
        found.add(wiki_target(link["wiki"]), wiki=True)
    for containers, _, text in _blocks(markdown[end:]):
        if len(found.labels) >= limit:
            break
        if "[" in text or ".md" in text:
            found.read(text, is_item=is_item(containers))
    return found.all()[:limit]


def may_mention(markdown: str) -> bool:
    return any(sign in markdown for sign in _SIGNS)


def gained(old: str, new: str) -> set[Mention] | None:
    """What an edit may have added, read from the lines around it alone.

    None if it may have taken a mention away, or those lines do not tell: then read the whole text.
    """
    head = _shared_length(old, new, min(len(old), len(new)), from_end=False)
    tail = _shared_length(old, new, min(len(old), len(new)) - head, from_end=True)
    starts = [each.end() for each in _FRESH_START.finditer(old, max(0, head - _WINDOW), head)]
    if not starts or starts[-1] <= max(front_matter.span(text)[1] for text in (old, new)):
        return None
    start, following = starts[-1], _FRESH_START.search(old, len(old) - tail)
    after = len(old) - following.end() if following else 0
    windows = [text[start : len(text) - after] for text in (old, new)]
    if any(len(window) > _WINDOW or _VERBATIM.search(window) for window in windows):
        return None
    # A blank line would end an HTML block that is open here.
    if old.find("<", old.rfind("\n\n", 0, start) + 1, start) >= 0:
        return None
    if any("[" in window for window in windows) and "]:" in old:
        return None
    # The line break keeps a rule at the window's start from opening front matter.
    before, now = (set(mentions(f"\n{window}", _WINDOW)) for window in windows)
    return now - before if before <= now else None


def wikilink_at(text: str, at: int) -> re.Match[str] | None:
    """`[[1]](a.md)` is a markdown link, but `[[Queue]](old)` is a wikilink with a remark."""
    link = _MARK.match(text, at)
    if not (link and link["wiki"]):
        return None
    inline = _INLINE.match(text, link.end())
    return None if inline and any(mark in _address(inline) for mark in "./:#") else link


def wiki_target(written: str) -> str | None:
    """The note that stands between double brackets, if it is one."""
    if _PROGRAM.fullmatch(written):
        return None
    # In a table the bar is escaped. basic-memory may put `project::` first.
    target = re.split(r"\\?\||#(?=.)", written)[0].rpartition("::")[2].strip()
    return target if target and not (_ATTACHMENT.search(target) or _URL.match(target)) else None


def address_target(address: str) -> str | None:
    """The note at a markdown link's address, if it is one."""
    if len(address) > 9 * MAX_TARGET or _ELSEWHERE.match(address):
        return None
    target = unquote(re.split("[?#]", address)[0]).rstrip("/").strip()
    if not target.strip("./") or len(target) > MAX_TARGET or "\0" in target:
        return None
    is_note = any(kind.search(target) for kind in (NOTE_SUFFIX, CONVERTED_SUFFIX, NOTION_ID))
    return target if is_note or not _OTHER_FILE.search(target) else None


def prose(body: str) -> Iterator[tuple[str, str | None, str]]:
    """As `_blocks`, with neither code spans nor link definitions."""
    for containers, hashes, text in _blocks(body):
        at = 0
        while hashes is None and (definition := DEFINITION.match(text, at)):
            at = definition.end()
        yield containers, hashes, _without_code(text[at:])


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def is_item(containers: str) -> bool:
    return containers.rstrip().endswith(tuple("-+*.)"))


def _blocks(body: str) -> Iterator[tuple[str, str | None, str]]:
    """Each heading and paragraph, at any depth: the two parts of its `_LEAD`, and its text."""
    body = _INDENTING.sub(r"\1-   ", with_line_feeds(body))
    starts = ((line.start(), kind) for line, _, kind in scan(body, 0) if kind)
    for (start, kind), (end, _) in pairwise(chain(starts, [(len(body), "end")])):
        if kind in ("heading", "paragraph") and (lead := _LEAD.match(body, start)):
            yield lead[1], lead[2], _LINE_BREAK.sub("\n", body[lead.end() : end])


def _without_code(text: str) -> str:
    """Each code span becomes one backtick. It ends at the next run of as many backticks."""
    if "`" not in text:
        return text
    last = {len(run[0]): run.start() for run in _TICKS.finditer(text)}
    parts, kept, at = [], 0, 0
    while opener := _ESCAPE_OR_TICKS.search(text, at):
        at, length = opener.end(), len(opener[0])
        if opener[0][0] == "`" and last.get(length, -1) >= at:
            parts.append(text[kept : opener.start()])
            kept = at = next(r.end() for r in _TICKS.finditer(text, at) if len(r[0]) == length)
    return "`".join([*parts, text[kept:]])


@dataclass
class _Found:
    has_definitions: bool
    labels: dict[tuple[str, bool], str | None] = field(default_factory=dict)
    definitions: dict[str, str] = field(default_factory=dict)
    # Labels in use, which a definition anywhere in the text may give an address.
    references: dict[str, None] = field(default_factory=dict)

    def add(self, target: str | None, *, wiki: bool, label: str | None = None) -> None:
        if target:
            self.labels[target, wiki] = self.labels.get((target, wiki)) or label

    def read(self, text: str, *, is_item: bool) -> None:
        at = 0
        while self.has_definitions and (definition := _DEFINED.match(text, at)):
            self.definitions.setdefault(_folded(definition["label"]), _address(definition))
            at = definition.end()
        text = _without_code(text[at:])
        for included, related in _UNBRACKETED.findall(text) if ".md" in text else ():
            self.add(address_target(included or related), wiki=False)
        first_line = text.partition("\n")[0]
        short = is_item and len(first_line) <= 4 * MAX_TARGET
        typed = _RELATION.fullmatch(first_line.strip()) if short else None
        label = (typed[1] or typed[2])[:MAX_LABEL] if typed else None
        openers: list[int] = []
        at = 0
        while mark := _MARK.search(text, at):
            at = mark.end()
            if mark["wiki"] and not wikilink_at(text, mark.start()):
                at = self._close(text, mark.start() + 1, at)
            elif mark["wiki"]:
                own = label if at <= len(first_line) else None
                self.add(wiki_target(mark["wiki"]), wiki=True, label=own)
            elif mark[0] in ("[", "!["):
                openers.append(-at if mark[0] == "![" else at)
            elif mark[0] == "]" and openers:
                at = self._close(text, openers.pop(), at)

    def _close(self, text: str, opened: int, at: int) -> int:
        """Says where what follows a closing bracket ends. For an image, `opened` is negative."""
        if inline := _INLINE.match(text, at):
            if page := WIKILINK.fullmatch(_address(inline)):  # Logseq's `[shown]([[page]])`
                self.add(wiki_target(page["wiki"]), wiki=True)
            elif opened > 0:
                self.add(address_target(_address(inline)), wiki=False)
            return inline.end()
        if not self.has_definitions:
            return at
        second = _REFERENCE.match(text, at)
        if opened > 0 and second and second[1]:
            self.references[_folded(second[1])] = None
        elif opened > 0 and at - opened <= 1000:
            self.references[_folded(text[opened : at - 1])] = None
        return second.end() if second and opened < 0 else at

    def all(self) -> list[Mention]:
        for reference in self.references:
            self.add(address_target(self.definitions.get(reference, "")), wiki=False)
        return [Mention(*key, label) for key, label in self.labels.items()]


def _address(link: re.Match[str]) -> str:
    return unescapeAll(link["angled"] or link["bare"] or "")


def _folded(label: str) -> str:
    return " ".join(label.split()).casefold()


def _shared_length(old: str, new: str, most: int, *, from_end: bool) -> int:
    """How many characters the two have in common at one end. Slices compare at C's speed."""
    length, step = 0, 2**16
    while step:
        reach = length + step
        cut = slice(-reach, -length or None) if from_end else slice(length, reach)
        if reach <= most and old[cut] == new[cut]:
            length = reach
        else:
            step //= 2
    return length
