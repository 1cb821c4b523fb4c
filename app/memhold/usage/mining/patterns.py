"""Rules that find reusable lines in an agent's output.

A log is hostile input. Each rule reads only a bounded stretch from where it starts, so the time
taken is linear in the log's length.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from memhold.usage.mining.redaction import REDACTED

MAX_CHARS = 199
MAX_PER_LOG = 200

Kind = Literal["import", "fact", "command", "code"]

_SHORTEST: dict[Kind, int] = {"import": 11, "fact": 11, "command": 6, "code": 6}

_IMPORT = re.compile(
    r"""import\ [\w.]++(?:\ as\ \w++|(?>,\ [\w.]++)*+);?   # Python, Java
      | from\ [\w.]++\ import\ (?:\*|\(?\w[\w ,]*+\)?)(?<!\()
      | import\ (?:[^'"]++(?<=\ from\ ))?['"][^'"]++['"];?  # JavaScript, Go
      | use\ \w++::[\w:{}*, ]++;                           # Rust
      | \#include\ [<"][^>"]++[>"]""",
    re.VERBOSE,
)
_SIGNATURE = re.compile(
    r"""(?:async\ )?def\ [A-Za-z]\w*+(?:\[[^]]*+\])?\(.*\)(?:\ ->\ [^:]++)?(?=:)
      | (?:export\ (?:default\ )?|public\ )?class\ [A-Z]\w*+[^:{]*+(?=:$|\{)
      | (?:export\ (?:default\ )?)?(?:async\ )?function\ [A-Za-z]\w*+\(.*\)[^{]*+
      | func\ (?:\([^)]*+\)\ )?[A-Z]\w*+\(.*\)[^{]*+
      | pub\ (?:async\ )?fn\ \w++[<(][^{]*+""",
    re.VERBOSE,
)
_COMMAND = re.compile(
    r"(?:git|gh|npm|npx|pnpm|yarn|bun|node|uv|uvx|pip3?|poetry|python3?|pytest|ruff|mypy|docker"
    r"|docker-compose|kubectl|helm|terraform|make|just|cargo|go|mvn|gradle|dotnet|psql)(?: |$)"
)
_PROMPT = re.compile(r"(?:\$|>|%|❯) (.+)")
_BACKTICKED = re.compile(r"`([^`]++)`")
_SENTENCE_END = re.compile(r"(?<=[.!?]) ")
_BULLET = re.compile(r"(?:[-*>]|\d{1,3}\.) ")
_FACT = re.compile(
    r"\b(?:we (?:use|rely on|depend on)"
    r"|(?:this|the|our) (?:project|repo|repository|codebase|app|application|service|team|backend"
    r"|frontend|api) (?:uses|requires|relies on|depends on|runs on|is (?:built|written) \w+)) \S",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Pattern:
    kind: Kind
    text: str

    @property
    def id(self) -> UUID:
        return UUID(bytes=hashlib.blake2b(self.text.encode(), digest_size=16).digest())


def find(log: str) -> list[Pattern]:
    """Each pattern once, in order of appearance, with its white space normalised."""
    found: dict[str, Pattern] = {}
    for line in log.splitlines():
        for kind, text in _in_line(" ".join(line.split())):
            if _SHORTEST[kind] <= len(text) <= MAX_CHARS and REDACTED not in text:
                found.setdefault(text, Pattern(kind, text))
    return list(found.values())[:MAX_PER_LOG]


def _in_line(line: str) -> Iterator[tuple[Kind, str]]:
    if len(line) <= MAX_CHARS + 2:
        if _IMPORT.fullmatch(line):
            yield "import", line
        elif signature := _SIGNATURE.match(line):
            yield "code", signature[0].strip()
        elif (prompted := _PROMPT.fullmatch(line)) and _COMMAND.match(prompted[1]):
            yield "command", prompted[1]
    for quoted in _BACKTICKED.findall(line):
        if _COMMAND.match(quoted):
            yield "command", quoted.strip()
    bullet = _BULLET.match(line)
    for sentence in _SENTENCE_END.split(line[bullet.end() :] if bullet else line):
        if len(sentence) <= MAX_CHARS and not sentence.endswith("?") and _FACT.search(sentence):
            yield "fact", sentence
