"""Template filters that put values into words."""

import re
import shlex
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_json, to_jsonable_python

from memhold.server.http.wording import plainly, sentence

_SECONDS = {"year": 365 * 86_400, "month": 30 * 86_400, "day": 86_400, "hour": 3600, "minute": 60}
_NOUNS = {"occurred_at": "date", "expires_at": "lifetime", "pinned": "pin"}
_TIME = re.compile(r"^(\d{4}-\d\d-\d\d)T(\d\d:\d\d)[:.\d]*Z$")
# Front matter, which an excerpt may cut short.
_FRONT_MATTER = re.compile(
    r"\A\ufeff?---\s*\n[^\n:]{1,100}+:.*?(?:\n(?:---|\.\.\.)\s|\Z)", re.DOTALL
)
# Each group is text to keep. Emphasis counts only around whole words, which spares `*.py`.
_MARKS = re.compile(
    r"""^```.* | ^\|[-:|\ ]++$ | ^(?:>|\#{1,6})[ ] | (?<=[-*+][ ])\[[ xX]\][ ]
      | `(?P<code>[^`\n]++)` | \\(?P<escaped>[*_`\[\]\#])
      | !?\[\[(?:[^\[\]|\n]*+\|)?(\w[^\[\]\n]*+)\]\]
      | (?<!\w)!?\[([^\[\]\n]++)\]\([^()\s]*+\)
      | \*\*([^*\n]++)\*\*(?![/*]) | ~~([^~\n]++)~~
      | (?<![^\s(])(?:\*(\w[^*\n]*+)(?<![\s/])\*|_([^\W_][^_\n]*+)_|__(?![a-z\d]+__)([^_\n]++)__)
        (?=[.,:;!?)]*+(?!\S))""",
    re.MULTILINE | re.VERBOSE,
)
# An item between commas. One that holds a comma stands in quotes, with its own quotes doubled.
_ITEM = re.compile(r'\s*+(?:"((?>[^"]|"")*+)"\s*+(?=,|\Z)|([^,]*+)),?')
_SETTING = re.compile(r"(?<!\S)([a-z_]+)=")
_TUPLE = re.compile(r"(\w+):(.*?)#(\w+)@(?:user|group|tenant|system):", re.DOTALL)


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def relative(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    for unit, length in _SECONDS.items():
        if abs(seconds) >= length:
            span = counted(round(abs(seconds) / length), unit)
            return f"{span} ago" if seconds > 0 else f"in {span}"
    return "just now"


def day(value: date) -> str:
    return f"{value.day} {value:%b}"


def host(address: str) -> str:
    """Of an address with an app's own scheme, that scheme."""
    parts = urlsplit(address)
    return parts.netloc if parts.scheme in ("http", "https") else parts.scheme


def words(name: str) -> str:
    return name.replace("_", " ")


def settings_in_words(text: str) -> str:
    """An audit entry records a changed setting as `its_name=value`."""
    return _SETTING.sub(lambda name: f"{words(name[1])}: ", text)


def noun(attribute: str) -> str:
    return _NOUNS.get(attribute, words(attribute))


def unmarked(text: str) -> str:
    """A title, a heading or an excerpt without its marks. None can be rendered as a note is: the
    first two stand inside links, and an excerpt may start anywhere."""
    return _MARKS.sub(_kept, _FRONT_MATTER.sub("", text)).strip()


def without_front_matter(passage: str) -> str:
    """Unless that is all of it, and so what answers."""
    return _FRONT_MATTER.sub("", passage).lstrip("\r\n") or passage


def _kept(mark: re.Match[str]) -> str:
    text = "".join(mark.groups(""))
    return text if mark.lastgroup else _MARKS.sub(_kept, text)


def items_of(field: str) -> list[str]:
    """The reverse of `field_text`, for a list."""
    items = (quoted.replace('""', '"') or bare.strip() for quoted, bare in _ITEM.findall(field))
    return [item for item in items if item]


def _as_item(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""')) if "," in text or text[:1] == '"' else text


def field_text(value: Any) -> str:
    """On one line, since a browser would drop the line breaks and so seem to change it."""
    value = to_jsonable_python(value)
    if isinstance(value, list):
        value = ", ".join(_as_item(str(item)) for item in value)
    elif value is not None and not isinstance(value, str):
        value = to_json(value).decode()
    return " ".join((value or "").splitlines())


def reasons(via: Sequence[str], tenant_name: str) -> list[str]:
    """A chain of tuples, as the steps that lead from a person to the note."""
    steps = []
    for parsed in filter(None, map(_TUPLE.match, reversed(via))):
        match parsed.groups():
            case ("system", _, _):
                steps.append("system admin")
            case ("group", name, _):
                steps.append(f"in the group {name}")
            case ("tenant", _, relation) if relation != "system":
                steps.append(f"{relation} of {tenant_name}")
            case ("document", _, relation) if relation != "tenant":
                steps.append(f"{relation} of this note")
    return steps


FILTERS: dict[str, Callable[..., Any]] = {
    "counted": counted,
    "day": day,
    "reasons": reasons,
    "host": host,
    "plainly": plainly,
    "relative": relative,
    "sentence": sentence,
    "settings_in_words": settings_in_words,
    "shell_word": shlex.quote,
    "short_time": partial(_TIME.sub, r"\1 \2 UTC"),
    "unmarked": unmarked,
    "thousands": "{:,}".format,
    "field_text": field_text,
    "noun": noun,
    "percent": "{:.0%}".format,
    "without_front_matter": without_front_matter,
    "words": words,
}
