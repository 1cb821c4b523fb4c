"""Markdown of no known program. Each program's rules are where they differ from these."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from markdown_it import MarkdownIt

from memhold.attributes import MAX_TITLE
from memhold.text import mentions
from memhold.text.headings import Heading, headings

# Obsidian's rule: any character but spaces and punctuation, so also emoji.
_TAG = re.compile(
    r"""(?<!\S)#([^\s!-,.:-@\[-^`{-~«»\u2010-\u206f\u3000-\u3003\u3008-\u301f"""
    r"""\uff01-\uff0f\uff1a-\uff20]++)"""
)
# Where `#` is a colour or an anchor: HTML tags, lists of attributes, and links' definitions.
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*+>|\{[^{}\n]*+\}|^\[[^\[\]^]++\]: ++\S++$", re.MULTILINE)
_OBSERVATION = re.compile(r"\[[^\[\]]{2,}\] ")
# What shows no words: comments, tags, badges, and the imports of MDX.
_SILENT = re.compile(
    r"(?>\s|\ufeff|<!--.*?-->|%%.*?%%|\{/\*.*?\*/\}|<[^<>]*+>|(?:import|export|\[?!\[)[^\n]*+"
    r"(?>\n[^\n]++)*+)*+",
    re.DOTALL,
)
_MAX_SILENT = 5000
_ATTRIBUTES = re.compile(r"\\?\{(?::|/\*)? *[#.][^{}]*\}\Z")
_INLINE = MarkdownIt()


@dataclass(frozen=True)
class Page:
    """A file's name in its tree, its front matter, and the text below that, with line feeds."""

    name: str
    front: dict[str, Any]
    body: str

    @property
    def stem(self) -> str:
        return mentions.NOTE_SUFFIX.sub("", posixpath.basename(self.name))

    @cached_property
    def first_heading(self) -> Heading | None:
        """The one that the writer takes for the title, unless it is given another."""
        return next(self._headings(), None)

    @cached_property
    def heading(self) -> str | None:
        """The words of the `# ` heading that names the page: it opens it, or is the only one."""
        if not (first := self.first_heading):
            return None
        opens = first.start <= _MAX_SILENT and _SILENT.fullmatch(self.body, 0, first.start)
        is_title = opens or all(other == first for other in self._headings())
        return _words(first.text) if is_title else None

    def _headings(self) -> Iterator[Heading]:
        return (each for each in headings(self.body) if each.level == 1 and each.text)


@dataclass(frozen=True)
class Program:
    """Its fields hold all that its settings say about one file, so its `repr` shows a change."""

    def why_left_out(self, page: Page) -> str | None:
        return None

    def properties(self, page: Page) -> dict[str, Any]:
        """Those that stand outside the front matter."""
        return {}

    def title(self, page: Page, declared: str | None) -> str | None:
        # basic-memory and the makers of sites, which use these keys, go by the declared title.
        if declared and page.front.keys() & {"permalink", "slug", "id", "hide"}:
            return declared
        return page.heading or declared or page.stem

    def tags(self, page: Page) -> list[str]:
        """Those in the text. Here `#12-14` is a range of issues."""
        return [tag for tag in hashtags(page.body) if tag.strip("0123456789-/")]


def hashtags(body: str) -> Iterator[str]:
    if not _TAG.search(body):
        return
    for containers, _, text in mentions.prose(body):
        # The tags of a basic-memory observation belong to that line, not to the note.
        if not (mentions.is_item(containers) and _OBSERVATION.match(text)):
            found = _TAG.findall(_MARKUP.sub("`", mentions.WIKILINK.sub("`", text)))
            yield from (tag for tag in found if not tag.isdigit())


def _words(heading: str) -> str:
    """Without markup, and without the `{#id}` that sites let a heading end in."""
    heading = _ATTRIBUTES.sub("", heading[:MAX_TITLE])
    # In `List<T>` the brackets are part of the title.
    has_html = any(sign in heading for sign in ("</", "/>", "<img", "<br", "<!--"))
    shown = ("text", "code_inline") if has_html else ("text", "code_inline", "html_inline")
    # Names such as `__init__` keep their underscores.
    tokens = _INLINE.parseInline(heading)[0].children or []
    parts = (
        each.content if each.type in shown else "__" * (each.markup == "__") for each in tokens
    )
    return " ".join("".join(parts).split())
