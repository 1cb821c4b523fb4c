"""Chat sessions as documents: one for each session, with a section for each turn."""

import gzip
import json
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from benchmarks import BenchmarkError
from benchmarks.server import Tenant

T = TypeVar("T")

# Lines that would open a section, or a block that swallows the turns after it.
_STRUCTURE = re.compile(r"^( {0,3})(?=##?(?:\s|$)|```|~~~|<|[-=]+[ \t]*$)", re.MULTILINE)
_MALFORMED = (AttributeError, EOFError, KeyError, OSError, TypeError, ValueError, zlib.error)


@dataclass(frozen=True)
class Turn:
    speaker: str
    text: str

    @property
    def body(self) -> str:
        """The text, with a backslash before any markdown that would reach beyond this turn."""
        return _STRUCTURE.sub(r"\1\\", "\n".join(self.text.strip().splitlines()))


@dataclass(frozen=True, kw_only=True)
class Session:
    number: int
    date_as_written: str
    occurred_at: datetime
    turns: list[Turn]

    @property
    def markdown(self) -> str:
        title = f"# Session {self.number} ({self.date_as_written})"
        return "\n\n".join([title, *(f"## {turn.speaker}\n\n{turn.body}" for turn in self.turns)])

    def store(self, tenant: Tenant) -> str:
        """The document's id."""
        path = f"sessions/session-{self.number}"
        return tenant.store(path, self.markdown, occurred_at=self.occurred_at.isoformat())

    def section_ids(self, document: dict[str, Any]) -> list[str]:
        """The id of each turn's section in the stored document."""
        stored = [(section.get("heading"), section["content"]) for section in document["sections"]]
        if stored != [(turn.speaker, turn.body) for turn in self.turns]:
            raise BenchmarkError(
                f"the {len(stored)} sections of session {self.number} do not line up with "
                f"its {len(self.turns)} turns, so hits cannot be scored"
            )
        return [section["id"] for section in document["sections"]]


def read_data_set(path: Path, parse: Callable[[Any], T], *, name: str) -> list[T]:
    """A data set is a JSON list of records, which may be gzipped."""
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        records = [parse(record) for record in json.loads(data)]
    except _MALFORMED as error:
        problem = f"{type(error).__name__}: {error}"
        raise BenchmarkError(f"{path} is not in the format of {name} ({problem})") from error
    if not records:
        raise BenchmarkError(f"{path} is empty")
    return records
