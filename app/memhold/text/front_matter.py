"""What may open a markdown file: a YAML block, or Logseq's page properties."""

import re

import yaml

_EOL = r"(?:\r\n?+|\n)"
# A document may also open with a rule, so the first line that says anything must be a key.
_OPENING = re.compile(
    rf"---[ \t]*+(?={_EOL}(?>[ \t]*+(?:#[^\r\n]*+)?{_EOL})*+"
    r"""(?:[^\r\n:]{1,100}+:\s|---|\{\s*+"))"""
)
_CLOSING = re.compile(r"[\r\n](?:---|\.\.\.)(?=[ \t]*+(?:[\r\n]|\Z))")
_TITLE = re.compile(rf"[\r\n]title[ \t]*+:([^\r\n]*+)(?>{_EOL}[ \t][^\r\n]*+)*+")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_MAX_TITLE_SOURCE = 2000
_PROPERTY = re.compile(rf" {{0,2}}([^\s:]++)::(?: ([^\r\n]*+))?(?:{_EOL}|\Z)")
_MEMBER = re.compile(r"#?\[\[([^\[\]]++)\]\]|#([^\s,，]++)|([^\s,，\[](?>(?! #)[^,，\[])*+)")
_MAX_PROPERTIES_SOURCE = 64 * 1024


def span(markdown: str) -> tuple[int, int]:
    """Where the front matter stands. Without any, the empty range after a byte order mark."""
    start = int(markdown.startswith("\ufeff"))
    opening = _OPENING.match(markdown, start)
    closing = opening and _CLOSING.search(markdown, opening.end())
    return start, closing.end() if closing else start


def title(front_matter: str) -> str | None:
    """The `title` as written: `no` and `2026` stay text. No alias is followed."""
    entry = _TITLE.search(front_matter)
    if not entry or len(entry[0]) > _MAX_TITLE_SOURCE:
        return None
    try:
        # Stream, document and mapping open, then come the key and its value.
        value = list(yaml.parse(entry[0], Loader=yaml.BaseLoader))[4]
    except (yaml.YAMLError, IndexError, ValueError, OverflowError):
        text = entry[1]  # `title: Plan: part two` is not YAML, yet its meaning is plain.
    else:
        text = value.value if isinstance(value, yaml.ScalarEvent) else ""
    return " ".join(_UNSTORABLE.sub("", text).split()) or None


def page_properties(markdown: str) -> dict[str, str]:
    """The `key:: value` lines that open the text, with or without a bullet."""
    text = markdown[:_MAX_PROPERTIES_SOURCE].removeprefix("\ufeff").removeprefix("- ")
    found, at = {}, 0
    while line := _PROPERTY.match(text, at):
        found[line[1].lower()], at = (line[2] or "").strip(), line.end()
    return found


def pages_in(value: str) -> list[str]:
    """The names in a page property such as `tags:: billing, [[Sales, EU]] #urgent`."""
    names = ("".join(member).strip() for member in _MEMBER.findall(value))
    return [name for name in names if name]
