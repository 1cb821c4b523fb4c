"""A document's title and sections, as ranges of markdown that is kept exactly as sent."""

import re
from dataclasses import dataclass
from itertools import groupby, pairwise

from memhold.attributes import MAX_TITLE
from memhold.errors import InvalidInput
from memhold.text import front_matter
from memhold.text.headings import Heading, headings

MAX_SECTIONS = 20_000

_LINE_ENDING = re.compile(r"\r\n?|\n")


@dataclass(frozen=True, slots=True)
class SectionSpan:
    """`content` is `markdown[start:end]`, less the title line if the first section surrounds it.

    `head_start` is where the heading's line starts, or `start` if there is none.
    """

    heading: str | None
    content: str
    start: int
    end: int
    head_start: int


@dataclass(frozen=True, slots=True)
class Outline:
    title: str | None
    sections: list[SectionSpan]


def split(markdown: str) -> Outline:
    """The title, and at least one section. A text of headings alone is one section."""
    title, openers = _structure(markdown)
    start, end = front_matter.span(markdown)
    return Outline(
        title=title.text if title else front_matter.title(markdown[start:end]),
        sections=_sections(markdown, title, openers) or [_section(markdown, start, len(markdown))],
    )


def replace_section(markdown: str, ordinal: int, *, heading: str | None, content: str) -> str:
    """The document with one section rewritten. Without a heading it joins the section above."""
    title, openers = _structure(markdown)
    sections = _sections(markdown, title, openers)
    old = (sections or split(markdown).sections)[ordinal]
    gap = _line_ending(markdown) * 2
    content = content.strip()
    head = _heading_line(2, heading) if heading and heading.strip() else ""

    if old.head_start < old.start:
        opener = next(opener for opener in openers if opener.start == old.head_start)
        if content and not old.content and (head or heading == old.heading):
            content = gap + content
        if heading == old.heading:
            return _splice(markdown, old.start, old.end, content)
        if head:
            content = head + markdown[opener.end : old.start] + content
        return _splice(markdown, old.head_start, old.end, content)

    above_title = title and old.start < title.end and not (openers and openers[0].start < title.end)
    if not sections and _structure(content)[0]:
        above_title = False  # The section was the whole document, and still brings its title.
    if title and above_title and (head or title.start < old.end):
        lead = _lead(content, markdown[old.start : title.start].strip())
        parts = [lead, markdown[title.start : title.end], head, content[len(lead) :].strip()]
        start, end = min(old.start, title.start), max(old.end, title.end)
        return _splice(markdown, start, end, gap.join(filter(None, parts)))
    if not head:
        return _splice(markdown, old.start, old.end, content)
    lead = _lead(content, "")
    start = len(markdown[: old.start].rstrip(" \t"))
    parts = [lead, head, content[len(lead) :].strip()]
    return _splice(markdown, start, old.end, gap.join(filter(None, parts)))


def replace_title(markdown: str, title: str) -> str:
    """The document with its title line rewritten, or with a new one below any front matter."""
    line = _heading_line(1, title)
    if old := _structure(markdown)[0]:
        return _splice(markdown, old.start, old.end, line)
    gap = _line_ending(markdown) * 2
    start, end = front_matter.span(markdown)
    return _splice(markdown, end, end, gap + line if start < end else line + gap)


def _structure(markdown: str) -> tuple[Heading | None, list[Heading]]:
    """The title's heading, and those that open sections."""
    title = None
    openers = []
    for heading in headings(markdown, front_matter.span(markdown)[1]):
        if heading.level == 2:
            openers.append(heading)
        elif heading.level == 1 and heading.text and not title:
            title = heading
    # A line above dashes with nothing below them is a last line above a rule, not a heading.
    return title, [
        opener
        for opener, end in zip(openers, _bounds(markdown, openers)[1:], strict=True)
        if not opener.underlined or markdown[opener.end : end].strip()
    ]


def _bounds(markdown: str, openers: list[Heading]) -> list[int]:
    return [*(opener.start for opener in openers), len(markdown)]


def _sections(markdown: str, title: Heading | None, openers: list[Heading]) -> list[SectionSpan]:
    bounds = _bounds(markdown, openers)
    sections = [_preamble(markdown, title, bounds[0])]
    for opener, (_, end) in zip(openers, pairwise(bounds), strict=True):
        sections.append(_section(markdown, opener.end, end, opener))
    if not any(section.content for section in sections):
        return []
    sections = [section for section in sections if section.content or section.heading]

    def past_limit(section: SectionSpan) -> bool:
        too_long = len(section.heading or "") > MAX_TITLE
        return not section.content and (too_long or len(sections) > MAX_SECTIONS)

    # Stored notes may hold empty headings past the limits. As plain text they stay editable.
    kept = []
    for as_text, group in groupby(sections, past_limit):
        run = list(group)
        kept += [_section(markdown, run[0].head_start, run[-1].end)] if as_text else run
    return kept


def _preamble(markdown: str, title: Heading | None, end: int) -> SectionSpan:
    start = int(markdown.startswith("\ufeff"))
    if not title or title.start >= end:
        return _section(markdown, start, end)
    above, below = _section(markdown, start, title.start), _section(markdown, title.end, end)
    if not (above.content and below.content):
        return above if above.content else below
    content = above.content + _line_ending(markdown) * 2 + below.content
    return SectionSpan(None, content, above.start, below.end, above.start)


def _section(markdown: str, start: int, end: int, opener: Heading | None = None) -> SectionSpan:
    text = markdown[start:end].lstrip()
    start = end - len(text) if text else start
    content = text.rstrip()
    heading, head_start = (opener.text or None, opener.start) if opener else (None, start)
    return SectionSpan(heading, content, start, start + len(content), head_start)


def _lead(content: str, old_lead: str) -> str:
    """The start of new content that belongs at the top: what stood there, or front matter."""
    rest = content[len(old_lead) :]
    if old_lead and content.startswith(old_lead) and (not rest or _LINE_ENDING.match(rest)):
        return old_lead
    start, end = front_matter.span(content)
    return content[:end] if start < end else ""


def _heading_line(level: int, text: str) -> str:
    text = text.strip()
    if not text or _LINE_ENDING.search(text):
        raise InvalidInput("a title or heading is one line of text; send it without line breaks")
    # Hashes at the end would be read as the optional closing ones.
    closing = " #" if text.rstrip("#")[-1:] in ("", " ", "\t") else ""
    return f"{'#' * level} {text}{closing}"


def _line_ending(markdown: str) -> str:
    ending = _LINE_ENDING.search(markdown)
    return ending[0] if ending else "\n"


def _splice(markdown: str, start: int, end: int, text: str) -> str:
    return markdown[:start] + text + markdown[end:]
