"""The records of a JSON file, with only one in memory at a time.

They may be one per line, in an array, in an array under a key of an envelope object, or inside a
saved tool reply.
"""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

import ijson

from memhold.errors import InvalidInput
from memhold.transfer.reading.decoding import Text
from memhold.transfer.records import Problem, failed

# Room for the largest document with every character escaped.
MAX_RECORD_CHARACTERS = 64 * 1024 * 1024

_BLOCK = 64 * 1024
_LIST_KEYS = {"results", "result", "items", "memories", "entities", "relations"}
_RECORD_KEYS = {"id", "type", "_type", "content", "memory"}
_TOO_LONG = f"a record is over {MAX_RECORD_CHARACTERS >> 20} million characters long"
_REST_UNREAD = "; nothing after this point was read"
# A reply that was copied from a chat comes in a code fence.
_FENCE = re.compile(r"```\w*")
_WHOLE_LINE = re.compile(r'^\{\s?".*\}[ \t\r]*\n', re.MULTILINE)
# Racing writers of the official memory server start a record in the middle of another.
_GRAPH_RECORD = re.compile(r'(?=\{"type":"(?:entity|relation)",)')

# The C backend alters lone surrogates without an error, and crashes on very long integers.
_ijson = ijson.get_backend("python")
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_WHOLE_STRINGS = re.compile(r'(?:[^"]*+"(?:[^"\\]++|\\.)*+")*+', re.DOTALL)
_PIECE = re.compile(rf'(?:{_STRING}|[^"\n]{{1,64}}+){{1,1024}}+\n?|\n')
_GAP = r"(?:[\s\ufeff]|```\w*)*+"
# Not strict JSON: a missing or trailing comma, a code fence, a byte order mark, Python's constants.
_FAULT = rf"[\]}}](?={_GAP}[\[{{])|,(?={_GAP}(?:[\]}}]|\Z))|```\w*|\ufeff|NaN|Infinity"
_UP_TO_FAULT = re.compile(rf"((?:{_STRING}|[\d \n:.]++|(?!{_FAULT}).)*+)({_FAULT})?")
_NAN = "0E+999"
_STRICT = {"]": "],", "}": "},", "NaN": _NAN, "Infinity": "1E+999"}


@dataclass(frozen=True)
class Row:
    location: str
    value: dict[str, Any]


class Rows:
    """Can be iterated repeatedly. `envelope` holds the envelope's other fields, once read."""

    def __init__(self, text: Text) -> None:
        self.name = text.file.name or "data"
        self.envelope: dict[str, Any] = {}
        self._text = text

    def __iter__(self) -> Iterator[Row | Problem]:
        try:
            by_line = self._one_record_a_line()
            with self._text.open() as stream:
                if by_line:
                    yield from self._lines(stream)
                else:
                    yield from self._stream(_Parser(stream, self.name), _REST_UNREAD)
        except InvalidInput as error:
            yield failed(self.name, error.message + _REST_UNREAD)

    def readable(self) -> Iterator[Row]:
        """A first pass, for formats whose records depend on each other."""
        return (row for row in self if isinstance(row, Row))

    def count(self, most: int) -> int:
        """The number of records, up to `most`. For speed, lines are counted without parsing."""
        with suppress(InvalidInput):
            if self._one_record_a_line():
                with self._text.open() as stream:
                    starts = (line for line in _lines_of(stream) if line.startswith("{"))
                    return sum(1 for _ in islice(starts, most))
        return sum(1 for _ in islice(self, most))

    def whole_envelope(self) -> dict[str, Any]:
        for _ in self:
            pass
        return self.envelope

    def _one_record_a_line(self) -> bool:
        head = _FENCE.sub("", self._text.read(_BLOCK), count=1).lstrip()
        first = head.partition("\n")[0].rstrip()
        if first.startswith("[") or first.endswith(("{", "[")):
            return False
        return bool(_WHOLE_LINE.search(head)) or self.name.lower().endswith((".jsonl", ".ndjson"))

    def _lines(self, stream: io.TextIOBase) -> Iterator[Row | Problem]:
        for number, line in enumerate(_lines_of(stream), start=1):
            if len(line) == MAX_RECORD_CHARACTERS:
                raise InvalidInput(f"line {number}: {_TOO_LONG}")
            text = line.strip()
            for part in _GRAPH_RECORD.split(text) if _GRAPH_RECORD.match(text) else [text]:
                value = None
                with suppress(ValueError, RecursionError):
                    value = json.loads(part)
                if isinstance(value, dict) and _LIST_KEYS.isdisjoint(value):
                    yield from self._record(f"{self.name}:{number}", value)
                elif part:  # an envelope, several values, or an error to report
                    yield from self._stream(_Parser(io.StringIO(part), self.name, number))

    def _stream(self, parser: "_Parser", consequence: str = "") -> Iterator[Row | Problem]:
        try:
            for event, _ in parser.top_level():
                if event == "start_map":
                    yield from self._object(parser)
                elif event == "start_array":
                    yield from _array(parser)
                else:
                    raise ijson.JSONError("a record must be an object")
        except (ijson.JSONError, json.JSONDecodeError) as error:
            # ijson's offset counts characters of the corrected text, so it would mislead.
            cause = re.sub(r" at( \d+|: line .*)$", "", str(error))
            yield failed(parser.location(), f"not valid JSON: {cause:.100}{consequence}")
        except RecursionError:
            yield failed(parser.location(), f"a value is nested too deeply{consequence}")

    def _object(self, parser: "_Parser") -> Iterator[Row | Problem]:
        location, is_envelope = parser.location(), False
        fields: dict[str, Any] = {}
        for _, key in parser.members():
            event, value = parser.next()
            if key in _LIST_KEYS and event == "start_array" and _RECORD_KEYS.isdisjoint(fields):
                is_envelope = True
                yield from _array(parser)
            else:
                parser.size = 0
                fields[key] = parser.value(event, value)
        if is_envelope:
            self.envelope |= fields
        else:
            yield from self._record(location, fields)

    def _record(self, location: str, fields: dict[str, Any]) -> Iterator[Row | Problem]:
        """The record itself, or the records inside it if it is a saved tool reply."""
        match fields:
            case {"data": str(text)} | {"content": [{"type": "text", "text": str(text)}, *_]} if (
                "id" not in fields and text.lstrip().startswith(("{", "["))
            ):
                yield from self._stream(_Parser(io.StringIO(text), f"{location} data"))
            case _:
                yield Row(location, fields)


def _lines_of(stream: io.TextIOBase) -> Iterator[str]:
    return iter(lambda: stream.readline(MAX_RECORD_CHARACTERS), "")


def _array(parser: "_Parser") -> Iterator[Row | Problem]:
    previous_line = parser.line
    for index, member in enumerate(parser.members(), start=1):
        location = parser.location() + (f" record {index}" if parser.line == previous_line else "")
        previous_line, parser.size = parser.line, 0
        value = parser.value(*member)
        yield Row(location, value) if isinstance(value, dict) else failed(location, "not an object")


class _Parser:
    """ijson's events, with the current line and the `size` read of the current record."""

    def __init__(self, stream: io.TextIOBase, name: str, line: int = 1) -> None:
        self.line = line
        self.size = 0
        self._name = name
        self._events = self._parse(stream)

    def location(self) -> str:
        return f"{self._name}:{self.line}"

    def next(self) -> tuple[str, Any]:
        for event in self._events:
            return event
        raise ijson.JSONError("it ends too soon")

    def top_level(self) -> Iterator[tuple[str, Any]]:
        self.next()
        yield from self.members()
        yield from self._events  # an error, if a stray bracket closed the array early

    def members(self) -> Iterator[tuple[str, Any]]:
        """The first event of each member of the open array or object. The caller reads the rest."""
        while (event := self.next())[0] not in ("end_map", "end_array"):
            yield event

    def value(self, event: str, value: Any) -> Any:
        if event == "start_map":
            return {key: self.value(*self.next()) for _, key in self.members()}
        if event == "start_array":
            return [self.value(*member) for member in self.members()]
        if isinstance(value, Decimal):
            return float("nan" if str(value) == _NAN else value)
        return value

    def _parse(self, stream: io.TextIOBase) -> Iterator[tuple[str, Any]]:
        """The input is parsed as one array, since it may hold several values."""
        events = ijson.sendable_list()
        parser = _ijson.basic_parse_coro(events)
        try:
            parser.send(b"[")
            for piece in self._pieces(stream):
                try:
                    parser.send(piece.encode(errors="backslashreplace"))
                finally:  # the records before an error still count
                    yield from events
                    events.clear()
                self.line += piece.endswith("\n")
            with suppress(ijson.JSONError):  # `next` reports it
                parser.send(b"]")
            yield from events
        finally:
            with suppress(ijson.JSONError):
                parser.close()

    def _pieces(self, stream: io.TextIOBase) -> Iterator[str]:
        """Strict JSON, at most a line at a time. Strings stay whole, or ijson's buffer grows."""
        held, more = "", "start"
        while more:
            if self.size >= MAX_RECORD_CHARACTERS:
                raise InvalidInput(f"line {self.line}: {_TOO_LONG}")
            held += (more := stream.read(max(_BLOCK, len(held) // 2)))
            self.size += len(more)
            whole = _WHOLE_STRINGS.match(held) if more else None
            end = whole.end() if whole else len(held)
            text = _UP_TO_FAULT.sub(lambda found: found[1] + _STRICT.get(found[2], ""), held[:end])
            held = held[end:]
            yield from (piece[0] for piece in _PIECE.finditer(text))
