"""Notes as safe HTML. Raw HTML stays text, and no image is ever loaded."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise, repeat
from typing import Any, NamedTuple
from urllib.parse import quote

import nh3
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape

from memhold.server.console.filters import unmarked
from memhold.text import front_matter, mentions
from memhold.text.terms import matches

# Past any of these, text is shown as it was written. The parser is quadratic on some input.
MAX_CHARS = 200_000
MAX_CPU_SECONDS = 1.0
MAX_LINK_CHARS = 1_000_000
# Goes before a heading's anchor, so that no note can take an id that the page uses.
HEADING_ID = "heading-"

# Not a URL with a scheme or a host, nor one of the console's own pages.
_RELATIVE = re.compile(r"(?![a-zA-Z][a-zA-Z0-9+.-]*:|//|/ui\b).")
# As in `__init__.py`. CommonMark reads it as bold, which its writer hardly ever meant.
_DUNDER = re.compile(r"__[a-z][a-z0-9]*+(?>_[a-z0-9]++)*+__")
_TASKS = {"[ ] ": ("task", "To do"), **dict.fromkeys(("[x] ", "[X] "), ("task done", "Done"))}
_HEADINGS = ("h2", "h3", "h4", "h5", "h6")
_DEAD_LINK = '<span class="dead" title="No note that you can read has this name">'
_CLEANER = nh3.Cleaner(
    tags={
        *("a", "blockquote", "br", "code", "em", "hr", "li", "ol", "p", "pre", "s", "span"),
        *("strong", "table", "tbody", "td", "th", "thead", "tr", "ul", *_HEADINGS),
    },
    attributes={
        "a": {"href", "title"},
        "ol": {"start"},
        "span": {"class", "title", "role", "aria-label"},
        **{cell: {"class"} for cell in ("td", "th")},
        **{heading: {"id"} for heading in _HEADINGS},
    },
    # A table that scrolls must be within reach of the keyboard.
    set_tag_attribute_values={"table": {"tabindex": "0"}},
    url_schemes={"http", "https", "mailto"},
    link_rel="noopener noreferrer nofollow",
)
# Rendering holds the GIL, so many at once would only starve the event loop.
_TURN = asyncio.Semaphore(2)


class _TooCostly(Exception):
    pass


class _Parsed(NamedTuple):
    front_matter: str
    # None if it would cost too much.
    tokens: list[Token] | None


async def rendered(
    texts: Sequence[str],
    follow_url: str | None = None,
    resolve: Callable[[list[str]], Awaitable[Mapping[str, object]]] | None = None,
) -> list[Markup]:
    """The sections of one note, which share their link definitions and one budget.

    Wikilinks and relative links lead to `follow_url`, as its `to`. Without one they lead nowhere.
    `resolve` is given their addresses, and one that it maps to None is drawn as a dead link.
    """
    async with _TURN:
        parsed, hrefs = await asyncio.to_thread(_parse_all, texts)
    env = {"follow": follow_url, "targets": await resolve(hrefs) if resolve else {}}
    async with _TURN:
        return await asyncio.to_thread(lambda: [*map(_render, texts, parsed, repeat(env))])


def anchor(heading: str) -> str:
    """What a fragment and its heading share, however the author's tool spells fragments."""
    return re.sub(r"[\W_]", "", unmarked(heading).casefold())


def highlighted(text: str, terms: Collection[str]) -> Markup:
    parts, position = [], 0
    for start, end in matches(text, terms):
        if end > position:
            start = max(start, position)
            parts += [escape(text[position:start]), Markup("<mark>%s</mark>") % text[start:end]]
            position = end
    return Markup().join([*parts, text[position:]])


def _parse_all(texts: Sequence[str]) -> tuple[list[_Parsed], list[str]]:
    """Also gives the distinct addresses of the links to other notes."""
    env = {"deadline": time.thread_time() + MAX_CPU_SECONDS, "link_chars": 0}
    with suppress(_TooCostly):
        for text in texts:
            if "]:" in text:
                _parse(text, env)
    parsed = []
    for number, text in enumerate(texts):
        start, end = (0, 0) if number else front_matter.span(text)
        try:
            parsed.append(_Parsed(text[start:end], _parse(text[end:], env)))
        except _TooCostly:
            parsed.append(_Parsed("", None))
    inline = (child for _, tokens in parsed for t in tokens or () for child in t.children or ())
    hrefs = (str(each.attrs["href"]) for each in inline if each.type == "link_open")
    return parsed, list(dict.fromkeys(filter(_RELATIVE.match, hrefs)))


def _render(text: str, parsed: _Parsed, env: dict[str, Any]) -> Markup:
    if parsed.tokens is None:
        return Markup('<pre class="verbatim">%s</pre>') % text
    html = _PARSER.renderer.render(parsed.tokens, _PARSER.options, env)
    top = Markup("<pre>%s</pre>") % parsed.front_matter if parsed.front_matter else Markup()
    return top + Markup(_CLEANER.clean(html))


def _parse(text: str, env: dict[str, Any]) -> list[Token]:
    if len(text) > MAX_CHARS:
        raise _TooCostly
    tokens = _PARSER.parse(text, env)
    for token in tokens:
        for child in token.children or ():
            # One long definition can be used a great many times.
            env["link_chars"] += sum(len(str(value)) for value in child.attrs.values())
    if env["link_chars"] > MAX_LINK_CHARS:
        raise _TooCostly
    return tokens


def _fit_blocks(state: StateCore) -> None:
    """Runs before the blocks' own text is parsed."""
    for token, following in pairwise([*state.tokens, Token("", "", 0)]):
        if token.tag == "h1":
            token.tag = "h2"
        if token.type == "heading_open":
            token.attrs["id"] = HEADING_ID + anchor(following.content)
        elif style := token.attrs.pop("style", None):  # the page allows no inline style
            token.attrs["class"] = str(style).removeprefix("text-align:")


def _mark_tasks(state: StateCore) -> None:
    for at, token in enumerate(state.tokens):
        opens_item = token.type == "inline" and state.tokens[at - 2].type == "list_item_open"
        if opens_item and token.children and (mark := token.content[:4]) in _TASKS:
            first = token.children[0]
            if first.type == "text" and first.content.startswith(mark):
                first.content = first.content.removeprefix(mark)
                token.children.insert(0, Token("task", "", 0, content=mark))


def _dunder(state: StateInline, silent: bool) -> bool:
    if not (name := _DUNDER.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += name[0]
    state.pos = name.end()
    return True


def _watch_clock(state: Any, *_: Any) -> bool:
    """Enforces the deadline. It is a rule that never matches, tried first at every step."""
    if time.thread_time() > state.env["deadline"]:
        raise _TooCostly
    return False


def _wikilink(state: StateInline, silent: bool) -> bool:
    """Becomes a link whose address is the wikilink itself, with its heading as the fragment."""
    start = state.pos + state.src.startswith("![[", state.pos)
    # A silent call only measures another link's text, which may hold no link.
    link = None if silent or state.linkLevel else mentions.wikilink_at(state.src, start)
    if not (link and link.end() <= state.posMax and (name := mentions.wiki_target(link["wiki"]))):
        return False
    written, _, shown = link["wiki"].partition("|")
    heading = written.partition("#")[2].rpartition("#")[2]
    href = f"[[{quote(name)}]]" + (f"#{quote(heading)}" if heading else "")
    state.push("link_open", "a", 1).attrs = {"href": href}
    state.push("text", "", 0).content = shown.strip() or written.strip()
    state.push("link_close", "a", -1)
    state.pos = link.end()
    return True


def _link_open(_: Any, tokens: Sequence[Token], index: int, __: Any, env: dict[str, Any]) -> str:
    attributes = tokens[index].attrs
    href = str(attributes["href"])
    if _RELATIVE.match(href):
        if not (follow := env["follow"]):
            return "<a>"
        if env["targets"].get(href, True) is None:
            env["in_dead_link"] = True
            return _DEAD_LINK
        href = f"{follow}{'&' if '?' in follow else '?'}to={quote(href)}"
    title = Markup(' title="%s"') % attributes["title"] if "title" in attributes else ""
    return str(Markup('<a href="%s"%s>') % (href, title))


def _link_close(*arguments: Any) -> str:
    *_, env = arguments
    return "</span>" if env.pop("in_dead_link", False) else "</a>"


def _task(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    box = '<span class="{}" role="img" aria-label="{}"></span>'
    return box.format(*_TASKS[tokens[index].content])


def _image_as_link(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    image = tokens[index]
    label = f"Image: {image.content}" if image.content else "Image"
    return str(Markup('<a href="%s">%s</a>') % (image.attrs["src"], label))


_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.block.ruler.before(
    "table", "clock", _watch_clock, {"alt": ["paragraph", "reference", "blockquote", "list"]}
)
_PARSER.inline.ruler.before("text", "clock", _watch_clock)
_PARSER.inline.ruler.before("link", "wikilink", _wikilink)
_PARSER.inline.ruler.before("emphasis", "dunder", _dunder)
_PARSER.core.ruler.after("block", "fit_blocks", _fit_blocks)
_PARSER.core.ruler.push("tasks", _mark_tasks)
_PARSER.add_render_rule("link_open", _link_open)
_PARSER.add_render_rule("link_close", _link_close)
_PARSER.add_render_rule("task", _task)
_PARSER.add_render_rule("image", _image_as_link)
