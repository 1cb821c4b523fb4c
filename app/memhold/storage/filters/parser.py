"""Reads a filter into a tree.

either     = all { "OR" all }
all        = term { "AND" term }
term       = "(" either ")" | field operator value
field      = "@id" | "@metadata." name
value      = "text" | number | true | false
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NoReturn

MAX_CHARS = 2000
MAX_DEPTH = 10

Value = str | Decimal | bool

_SPACE = re.compile(r"\s*")
_FIELD = re.compile(r"@(?:id|metadata\.([A-Za-z0-9_-]+))(?![\w.-])")
_OPERATOR = re.compile(r"[=!<>]=|[=<>]|(?ai:contains)\b")
_TEXT = re.compile(r'"((?:[^"\\]|\\.)*+)"', re.DOTALL)
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?![\w.])")
_BOOLEAN = re.compile(r"(?ai:true|false)\b")
_JOINERS = {"AND": re.compile(r"(?ai:and)\b"), "OR": re.compile(r"(?ai:or)\b")}
_OPEN, _CLOSE, _END = re.compile(r"\("), re.compile(r"\)"), re.compile(r"\Z")


@dataclass(frozen=True)
class Comparison:
    # None stands for @id.
    name: str | None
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
        field = self.expect(_FIELD, "@id or @metadata.NAME, such as @metadata.tags")
        operator = self.expect(_OPERATOR, "=, !=, <, <=, >, >= or CONTAINS")[0].upper()
        return Comparison(field[1], "=" if operator == "==" else operator, self.value())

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
