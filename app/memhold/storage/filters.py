"""The filter language: `@metadata.team = "core" AND @metadata.priority > 0.5`.

either     = all { "OR" all }
all        = term { "AND" term }
term       = "(" either ")" | field operator value
field      = "@id" | "@path" | "@metadata." name
value      = "text" | number | true | false
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, NoReturn
from uuid import UUID

from pydantic import TypeAdapter, ValidationError

from memhold.attributes import ATTRIBUTES, IMPORTANCE_LEVELS, STORED_TYPES
from memhold.core import Tx
from memhold.db.sql import Params
from memhold.schemas import Time
from memhold.storage import previews, priority, tags

MAX_CHARS = 2000
MAX_DEPTH = 10

Value = str | Decimal | bool

_SPACE = re.compile(r"\s*")
_FIELD = re.compile(r"(@id|@path)(?![\w.-])|@metadata\.([A-Za-z0-9_-]+)(?![\w.-])")
_OPERATOR = re.compile(r"[=!<>]=|[=<>]|(?ai:contains)\b")
_TEXT = re.compile(r'"((?>[^"\\]|\\.)*+)"', re.DOTALL)
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?![\w.])")
_BOOLEAN = re.compile(r"(?ai:true|false)\b")
_JOINERS = {"AND": re.compile(r"(?ai:and)\b"), "OR": re.compile(r"(?ai:or)\b")}
_OPEN, _CLOSE, _END = re.compile(r"\("), re.compile(r"\)"), re.compile(r"\Z")


@dataclass(frozen=True)
class Comparison:
    # "@id", "@path", or what follows "@metadata.".
    name: str
    operator: str
    value: Value


@dataclass(frozen=True)
class Joined:
    joiner: Literal["AND", "OR"]
    parts: tuple["Filter", ...]


Filter = Comparison | Joined


class FilterError(ValueError):
    """`position` counts characters from 1."""

    def __init__(self, position: int, hint: str) -> None:
        super().__init__(f"at position {position}, {hint}")
        self.position = position


def parse(text: str) -> Filter:
    if len(text) > MAX_CHARS:
        raise FilterError(MAX_CHARS + 1, f"the limit of {MAX_CHARS:,} characters is passed")
    reader = _Reader(text)
    tree = reader.either(depth=0)
    reader.expect(_END, "AND, OR or the end")
    return tree


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0

    def either(self, depth: int) -> Filter:
        return self.joined("OR", lambda: self.joined("AND", lambda: self.term(depth)))

    def joined(self, joiner: Literal["AND", "OR"], part: Callable[[], Filter]) -> Filter:
        parts = [part()]
        while self.take(_JOINERS[joiner]):
            parts.append(part())
        return Joined(joiner, tuple(parts)) if len(parts) > 1 else parts[0]

    def term(self, depth: int) -> Filter:
        if not self.take(_OPEN):
            return self.comparison()
        if depth == MAX_DEPTH:
            raise FilterError(self.at, f"brackets are nested more than {MAX_DEPTH} deep")
        inner = self.either(depth + 1)
        self.expect(_CLOSE, "AND, OR or a closing bracket")
        return inner

    def comparison(self) -> Comparison:
        field = self.expect(_FIELD, "@id or @metadata.NAME, such as @metadata.tags, or @path")
        operator = self.expect(_OPERATOR, "=, !=, <, <=, >, >= or CONTAINS")[0].upper()
        return Comparison(field[1] or field[2], "=" if operator == "==" else operator, self.value())

    def value(self) -> Value:
        if quoted := self.take(_TEXT):
            return re.sub(r'\\(["\\])', r"\1", quoted[1])
        if number := self.take(_NUMBER):
            return Decimal(number[0])
        if self.text.startswith('"', self.at):
            raise FilterError(self.at + 1, "this quote is never closed")
        return self.expect(_BOOLEAN, '"quoted text", a number, true or false')[0].lower() == "true"

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if space := _SPACE.match(self.text, self.at):
            self.at = space.end()
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def expect(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        return self.take(pattern) or self.refuse(wanted)

    def refuse(self, wanted: str) -> NoReturn:
        rest = self.text[self.at : self.at + 20]
        found = repr(rest) if rest else "the end"
        raise FilterError(self.at + 1, f"expected {wanted}, but found {found}")


# Any other name is a key of `metadata`.
_COLUMNS = {"title", *ATTRIBUTES} - {"metadata"}
_COMPUTED: dict[str, Callable[[Tx, Params], str]] = {
    "importance": priority.importance,
    "priority": priority.priority,
    "keywords": previews.keywords,
}
# JSON has no type for ids and times, so the filter gives them as text, which is parsed. These are
# compared as columns, so an index can serve a range of paths.
_SPELLED: dict[str, TypeAdapter[Any]] = {
    "@id": TypeAdapter(UUID),
    "@path": TypeAdapter(str),
    **{name: TypeAdapter(Time) for name, kind in STORED_TYPES.items() if kind is datetime},
}


def condition(tx: Tx, bind: Params, tree: Filter, *, exact_tags: bool = True) -> str:
    """On `d`. What is missing or of another type never matches: with no NOT, NULL is false."""
    if isinstance(tree, Joined):
        parts = (condition(tx, bind, part, exact_tags=exact_tags) for part in tree.parts)
        return f"({f' {tree.joiner} '.join(parts)})"
    if tree.name in _SPELLED:
        return _compare_spelled(bind, tree)
    name, value = tree.name, tree.value
    if name == "importance" and isinstance(value, str) and value.lower() in IMPORTANCE_LEVELS:
        value = Decimal(str(IMPORTANCE_LEVELS[value.lower()]))
    if tree.operator == "CONTAINS":
        if name == "tags" and isinstance(value, str) and not exact_tags:
            return tags.condition(bind, value)
        return f"{_as_json(tx, bind, name)} @> jsonb_build_array({_bound(bind, value)})"
    # Strict, so that a list is not unwrapped; silent, so that unlike types give no match.
    operator = "==" if tree.operator == "=" else tree.operator
    return f"""jsonb_path_exists({_as_json(tx, bind, name)}, 'strict $ ? (@ {operator} $value)',
        jsonb_build_object('value', {_bound(bind, value)}), true)"""


def mentions(tree: Filter, name: str) -> bool:
    if isinstance(tree, Joined):
        return any(mentions(part, name) for part in tree.parts)
    return tree.name == name


def text_sought(tx: Tx, bind: Params, tree: Filter) -> tuple[str, str] | None:
    """If the filter only asks for one text in a field: SQL for the texts that `d` has, and that."""
    if isinstance(tree, Joined) or tree.name in _SPELLED or tree.name in _COMPUTED:
        return None
    if tree.operator not in ("=", "CONTAINS") or not isinstance(tree.value, str):
        return None
    items = f"jsonb_path_query({_as_json(tx, bind, tree.name)}, 'lax $[*]')"
    return f"ARRAY(SELECT item #>> '{{}}' FROM {items} item)", tree.value


def _as_json(tx: Tx, bind: Params, name: str) -> str:
    column = "memory_type" if name == "memoryType" else name
    if name in _COMPUTED:
        return f"to_jsonb({_COMPUTED[name](tx, bind)})"
    if column in _COLUMNS:
        return f"to_jsonb(d.{column})"
    return f"nullif(d.metadata -> {bind(name, 'text')}, 'null')"


def _bound(bind: Params, value: Value) -> str:
    return bind(value, {str: "text", Decimal: "numeric", bool: "boolean"}[type(value)])


def _compare_spelled(bind: Params, comparison: Comparison) -> str:
    if comparison.operator == "CONTAINS" or not isinstance(comparison.value, str):
        return "false"
    try:
        value = _SPELLED[comparison.name].validate_python(comparison.value)
    except ValidationError:
        return "false"
    return f"d.{comparison.name.removeprefix('@')} {comparison.operator} {bind(value)}"
