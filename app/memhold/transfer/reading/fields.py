"""Typed values from another program's record. Whatever is not taken is kept as metadata."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar, get_args

from pydantic import TypeAdapter

from memhold.attributes import (
    IMPORTANCE_LEVELS,
    MAX_LABELS,
    MAX_METADATA_BYTES,
    MAX_SENSITIVITY_LABELS,
    MAX_TITLE,
    MemoryType,
    Role,
)
from memhold.errors import InvalidInput
from memhold.transfer.reading import paths
from memhold.transfer.reading.rows import Row, Rows
from memhold.transfer.records import Item, Link, Note, Problem, failed, warning

T = TypeVar("T")

MAX_LABEL = 200
ROLES = get_args(Role)
MEMORY_TYPES = get_args(MemoryType)

_MOST_LABELS = {"tags": MAX_LABELS, "keywords": MAX_LABELS, "sensitivity": MAX_SENSITIVITY_LABELS}
_bool = TypeAdapter(bool).validate_python
_datetime = TypeAdapter(datetime).validate_python


class Format(NamedTuple):
    name: str
    recognises: Callable[[dict[str, Any]], bool]
    read: Callable[[Rows], Iterator[Item]]


class Fields:
    """A record's fields. One that cannot be converted is kept as metadata, with a warning."""

    def __init__(self, location: str, values: Mapping[str, Any]) -> None:
        self.location = location
        self.rest = {key: value for key, value in values.items() if value is not None}
        self._warnings: list[str] = []

    def warn(self, reason: str) -> None:
        self._warnings.append(reason)

    def drop(self, *keys: str) -> None:
        for key in keys:
            self.rest.pop(key, None)

    def lift(self, key: str) -> None:
        """Bring the fields of a nested object to the top, under a prefix if a name is taken."""
        if isinstance(self.rest.get(key), str):
            with suppress(ValueError, RecursionError):
                self.rest[key] = json.loads(self.rest[key])
        if isinstance(self.rest.get(key), dict):
            for name, value in self.rest.pop(key).items():
                if value is not None:
                    self.rest[f"{key}_{name}" if name in self.rest else name] = value

    def content(self, key: str) -> str:
        value = self.rest.pop(key, None)
        if not isinstance(value, str):
            raise InvalidInput(f"`{key}` is missing or is not text")
        return value

    def text(self, key: str) -> str | None:
        return self._take(key, _text, "text")

    def required(self, key: str) -> str:
        if (value := self.text(key)) is None:
            raise InvalidInput(f"`{key}` is missing or is not text")
        return value

    def label(self, key: str) -> str | None:
        return self._take(key, _label, f"text of at most {MAX_LABEL} characters")

    def time(self, key: str) -> datetime | None:
        return self._take(key, _time, "a time such as 2026-03-04T09:00:00Z")

    def flag(self, key: str) -> bool | None:
        return self._take(key, _bool, "true or false")

    def count(self, key: str) -> int:
        return self._take(key, _count, "a count") or 0

    def share(self, key: str, default: float | None = None) -> float | None:
        share = self._take(key, _share, "a number from 0 to 1")
        return default if share is None else share

    def strings(self, key: str) -> list[str]:
        return self._take(key, _strings, "a list of text") or []

    def choice(self, key: str, choices: Collection[str]) -> str | None:
        """The value if it is one of `choices`. Any other goes to metadata, without a warning."""
        value = str(self.rest.get(key)).strip().lower()
        if value not in choices:
            return None
        del self.rest[key]
        return value

    def attributes(self, **given: Any) -> dict[str, Any]:
        """The attributes that are set, with all that was not taken as `metadata`. Call it last."""
        for key, most in _MOST_LABELS.items():
            labels = list(dict.fromkeys(given.get(key) or ()))
            given[key] = [label for label in labels if len(label) <= MAX_LABEL][:most]
            if extra := [label for label in labels if label not in given[key]]:
                self.rest[f"more_{key}"] = extra
                self.warn(f"{len(extra)} {key} do not fit and are kept in metadata.more_{key}")
        given["metadata"] = self._metadata()
        return {key: value for key, value in given.items() if value not in (None, [], {})}

    def note(self, parts: Iterable[str | None], content: str, **given: Any) -> Note:
        """This record as a note, at the path made of those `parts` that are set.

        What is `given` and is no field of a `Note` is one of its attributes.
        """
        own = {name: given.pop(name) for name in Note.__annotations__ if name in given}
        own["title"] = title_for(content, own.get("title"))
        own["attributes"] = self.attributes(**given)
        path = paths.path_of([part for part in parts if part])
        return Note(location=self.location, path=path, content=content, **own)

    def emit(self, record: Note | Link) -> Iterator[Item]:
        yield record
        yield from (warning(self.location, reason) for reason in self._warnings)

    def _take(self, key: str, convert: Callable[[Any], T], expected: str) -> T | None:
        value = self.rest.pop(key, "")
        if value == "":
            return None
        try:
            return convert(value)
        except (ValueError, TypeError, OverflowError):
            self.rest[key] = value
            self.warn(f"`{key}` is {value!r:.60}, not {expected}; it is kept as metadata")
            return None

    def _metadata(self) -> dict[str, Any]:
        flat = {key: _flat(value) for key, value in self.rest.items()}
        sizes = {key: _size({key: value}) for key, value in flat.items()}
        room, left_out = MAX_METADATA_BYTES, []
        for key in sorted(sizes, key=sizes.__getitem__):
            room -= sizes[key]
            if room < 0:
                left_out.append(key)
                del flat[key]
        if left_out:
            self.warn(f"metadata is limited to 8 KB; left out: {', '.join(left_out):.300}")
        return flat


def each(rows: Iterable[Row | Problem], convert: Callable[[Fields], Item | None]) -> Iterator[Item]:
    """Convert every row. A row that cannot be converted fails alone; `None` is no record."""
    for row in rows:
        if isinstance(row, Problem):
            yield row
            continue
        fields = Fields(row.location, row.value)
        try:
            item = convert(fields)
        except InvalidInput as error:
            item = failed(row.location, error.message)
        except RecursionError:
            item = failed(row.location, "a value is nested too deeply")
        if isinstance(item, Note | Link):
            yield from fields.emit(item)
        elif item:
            yield item


def slug_for(source_id: str | None, content: str, created_at: datetime | None = None) -> str:
    """A stable slug for a record. Pass `created_at` if ids can repeat across installations."""
    if source_id is None:
        return paths.digest(content, 16)
    if created_at is None:
        return paths.segment(source_id)
    return paths.marked(source_id, f"{source_id} {created_at.isoformat()}")


def title_for(content: str, given: str | None = None) -> str | None:
    """An id makes a poor title, so a note without a heading is named by its first words."""
    if given and not given.isspace():
        return " ".join(given.split())[:MAX_TITLE]
    opening = content.lstrip()[:400]
    if opening.startswith(("# ", "---")):
        return None
    line = " ".join(opening.partition("\n")[0].lstrip("#").split())
    return line if len(line) <= 80 else line[:80].rsplit(" ", 1)[0] + "…"


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | float):
        raise TypeError
    return str(value)


def _label(value: Any) -> str:
    if not 0 < len(text := _text(value).strip()) <= MAX_LABEL:
        raise ValueError
    return text


def _time(value: Any) -> datetime:
    text = _text(value).strip()
    moment = _datetime(text)
    # A number such as 20260304 must not be read as a Unix time.
    if re.fullmatch(r"[-+\d.]\d*\.?\d*", text) and not 2001 < moment.year < 2200:
        raise ValueError
    if not 1000 <= moment.year <= 9000:
        raise ValueError
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _count(value: Any) -> int:
    if not 0 <= (count := int(_text(value))) < 2**31:
        raise ValueError
    return count


def _share(value: Any) -> float:
    share = IMPORTANCE_LEVELS.get(str(value).strip().lower()) or float(value)
    if not 0 <= share <= 1:
        raise ValueError
    return share


def _strings(value: Any) -> list[str]:
    if isinstance(value, str):
        value = json.loads(value) if value.startswith('["') else value.split(",")
    members = value if isinstance(value, list) else [value]
    texts = (_text(member).strip() for member in members if member is not None)
    return [text for text in texts if text]


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _flat(value: Any) -> Any:
    """Scalars and lists of text as they are; anything else as its JSON text."""
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list) and all(isinstance(member, str) for member in value):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=repr)
