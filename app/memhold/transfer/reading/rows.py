"""The records of a JSON file, with only one in memory at a time.

They may be one per line, in an array, in an array under a key of an envelope object, or inside a
saved tool reply.
"""

import io
import json
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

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

# ijson's C parser takes strict JSON only. It also alters lone surrogates, and refuses NaN and very
# large numbers. So `_strict` first rewrites whatever is not matched by `_PLAIN`.
_GAP = r"(?>[\s\ufeff]|```\w*)*+"
_PLAIN = rf"""(?>
    "[^"\\\n\ud800-\udfff]*+(?> (?: \\(?!u[dD][89a-fA-F]). | \\u[dD][89abAB]..\\u[dD][c-fC-F] )
                               [^"\\\n\ud800-\udfff]*+ )*+"[: ]*+
    | ,[ \n]*+(?=["{{\d]) | [ \t\r\n:{{\[a-z]++
    | -?\d{{1,18}}+ (?>\.\d++)?+ (?>[eE][-+]?\d\d?+)?+ (?!\d)
    | [\]}}](?!{_GAP}[\[{{]) | ,(?!{_GAP}(?:[\]}}]|\Z))
)*+"""
_ODD_VALUE = r""" "(?>[^"\\\n]++|\\.)*+"? | -?\d[-+.\deE]*+ | -?Infinity | NaN """
_UP_TO_FAULT = re.compile(
    rf"({_PLAIN}) (?: ({_ODD_VALUE}) | ([\]}}]) | [,\s\ufeff] | ```\w* | ((?s:.*)) )", re.VERBOSE
)
# Starts a string that holds an odd value's JSON, for `json` to read. No file can guess it.
_ODD = secrets.token_hex(8)
_WHOLE_STRINGS = re.compile(r'(?>[^"]*+"(?>[^"\\]++|\\.)*+")*+', re.DOTALL)
# What ijson is fed at once, and so how many events are in memory. Only lines give locations.
_LINES = re.compile(rb".{1,1000000}\n?|\n")
_PIECES = re.compile(rb".{1,1000000}", re.DOTALL)


class Row(NamedTuple):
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

    def records(self) -> Iterator[dict[str, Any]]:
        """A first pass, for formats whose records depend on each other."""
        return (row.value for row in self if isinstance(row, Row))

    def count(self, most: int) -> int:
        """The number of records, up to `most`. For speed, lines are counted without parsing."""
        with suppress(InvalidInput), self._text.open() as stream:
            if self._one_record_a_line():
                starts = (line for line in _lines_of(stream) if line.startswith("{"))
                return sum(1 for _ in islice(starts, most))
            parser = _Parser(stream, self.name, pieces=_PIECES)
            return sum(1 for _ in islice(self._stream(parser), most))
        return 0  # reading it will report the fault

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
            next(parser.events)  # the array that the parser wraps around its input
            for event, _ in parser.events:
                if event == "start_map":
                    yield from self._object(parser)
                elif event == "start_array":
                    yield from _array(parser)
                elif event != "end_array":
                    raise ijson.JSONError("a record must be an object")
        except UnicodeError:
            raise  # `Text` reports it
        except (ijson.JSONError, ValueError) as error:
            cause = re.split(r"\n|: line \d", str(error))[0]  # what follows quotes the file
            yield failed(parser.location(), f"not valid JSON: {cause:.100}{consequence}")
        except RecursionError:
            yield failed(parser.location(), f"a value is nested too deeply{consequence}")

    def _object(self, parser: "_Parser") -> Iterator[Row | Problem]:
        location, is_envelope = parser.location(), False
        fields: dict[str, Any] = {}
        for name in iter(parser.events.__next__, ("end_map", None)):
            key, (event, value) = parser.value(*name), next(parser.events)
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
    for index, member in enumerate(iter(parser.events.__next__, ("end_array", None)), start=1):
        location = parser.location() + (f" record {index}" if parser.line == previous_line else "")
        previous_line, parser.size = parser.line, 0
        value = parser.value(*member)
        yield Row(location, value) if isinstance(value, dict) else failed(location, "not an object")


class _Parser:
    """ijson's events, with the current line and the `size` read of the current record."""

    def __init__(
        self, stream: io.TextIOBase, name: str, line: int = 1, pieces: re.Pattern[bytes] = _LINES
    ) -> None:
        self.name, self.line, self.size = name, line, 0
        self._odd = False  # until one is met, no string need be looked at
        self.events = chain.from_iterable(self._parse(stream, pieces))

    def location(self) -> str:
        return f"{self.name}:{self.line}"

    def value(self, event: str, value: Any) -> Any:
        """The whole value that starts with this event."""
        if isinstance(value, str) and value.startswith(_ODD):
            odd = json.loads(value.removeprefix(_ODD).encode().decode("unicode_escape"))
            if event == "map_key" and not isinstance(odd, str):
                raise ijson.JSONError("a key must be in quotes")
            return odd
        if event not in ("start_map", "start_array"):
            return value
        members = []
        for inner, member in self.events:
            if member is None and inner in ("end_map", "end_array"):
                break
            members.append(self.value(inner, member) if member is None or self._odd else member)
        pairs = iter(members)
        return members if event == "start_array" else dict(zip(pairs, pairs))  # noqa: B905

    def _parse(self, stream: io.TextIOBase, pieces: re.Pattern[bytes]) -> Iterator[list[Any]]:
        """Each piece's events. The input is parsed as one array, as it may hold several values."""
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, use_float=True)
        try:
            for block in chain([b"["], self._blocks(stream), [b"]"]):
                self._odd |= _ODD.encode() in block
                for piece in pieces.findall(block):
                    parser.send(piece)
                    yield events
                    events.clear()
                    self.line += piece[-1:] == b"\n"
            parser.close()
        except ijson.JSONError:
            yield events  # the records before the error still count
            raise

    def _blocks(self, stream: io.TextIOBase) -> Iterator[bytes]:
        """Strict JSON. Each block ends after a string, so that no token is cut in two."""
        held = ""
        while more := stream.read(max(_BLOCK, len(held) // 2)):
            if self.size >= MAX_RECORD_CHARACTERS:
                raise InvalidInput(f"line {self.line}: {_TOO_LONG}")
            held, self.size = held + more, self.size + len(more)
            end = whole.end() if (whole := _WHOLE_STRINGS.match(held)) else 0
            yield _UP_TO_FAULT.sub(_strict, held[:end]).encode(errors="replace")
            held = held[end:]
        yield _UP_TO_FAULT.sub(_strict, held).encode(errors="replace")


def _strict(found: re.Match[str]) -> str:
    """Wraps an odd value, adds a missing comma, or blanks a trailing comma, fence or BOM."""
    plain, odd, bracket, invalid = found.groups()
    if odd:
        return plain + json.dumps(_ODD + odd.encode("unicode_escape").decode())
    return plain + (f"{bracket}," if bracket else " " if invalid is None else invalid)
