"""Checks that every format's records pass through."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

from memhold.errors import InvalidInput
from memhold.storage.drafts import MAX_CONTENT_BYTES
from memhold.transfer.reading import paths
from memhold.transfer.records import Item, Link, Note, Problem, failed, skipped, warning

EVERYONE = "*"
TOO_LARGE = "it is over the 10 MiB that a document may hold; split it"

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSTORABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def storable(items: Iterator[Item]) -> Iterator[Item]:
    """Turn each record that a database cannot hold into a problem. Text is never altered."""
    for item in items:
        location = printable(item.location)
        if isinstance(item, Problem):
            yield dataclasses.replace(item, location=location, reason=printable(item.reason))
        elif fault := _fault(item, "record"):
            yield failed(location, fault)
        elif isinstance(item, Note) and not item.content.strip():
            yield skipped(location, "it is blank")
        elif isinstance(item, Note) and len(item.content.encode()) > MAX_CONTENT_BYTES:
            yield failed(location, TOO_LARGE)
        else:
            yield item


def _fault(value: Any, name: str, depth: int = 0) -> str | None:
    if isinstance(value, str):
        return _text_fault(value, "name" if name == "location" else name)
    if isinstance(value, list | tuple):
        members = [(member, name) for member in value]
    elif isinstance(value, dict):
        members = [(text, key) for key, member in value.items() for text in (key, member)]
    elif dataclasses.is_dataclass(value):
        members = [(member, key) for key, member in vars(value).items() if member]
    else:
        members = []
    if depth > 10:
        return f"its {printable(name)} is nested too deeply"
    for member, key in members:
        if fault := _fault(member, key, depth + 1):
            return fault
    return None


def _text_fault(text: str, name: str) -> str | None:
    if not (found := _UNSTORABLE.search(text)):
        return None
    line = text.count("\n", 0, found.start()) + 1
    place = f"its {printable(name)}" + (f", on line {line}," if "\n" in text else "")
    if found[0] == "\0":
        return f"{place} holds a NUL character, which cannot be stored; remove it"
    return f"{place} is not valid Unicode; save it as UTF-8"


def one_person(items: Iterator[Item], chosen: str | None) -> Iterator[Item]:
    """Refuse to pool several people's memories unless that was asked for."""
    people: dict[str, None] = {}
    for item in items:
        if not isinstance(item, Note) or item.person is None or chosen == EVERYONE:
            yield item
        elif chosen is not None and item.person != chosen:
            yield skipped(item.location, f"it belongs to {item.person!r:.60}")
        else:
            people[item.person] = None
            if len(people) == 1:
                yield item
    if len(people) > 1:
        raise InvalidInput(
            f"the file mixes the memories of {len(people):,} people ({', '.join(people):.300}), "
            "and a tenant's members read all that it holds. Say whose memories to take: "
            f"one of them, or '{EVERYONE}' to pool them. Set source_user (--source-user) to that"
        )


def single_links(items: Iterator[Item]) -> Iterator[Item]:
    seen: set[int] = set()
    for item in items:
        if isinstance(item, Link):
            if (key := hash((item.source, item.target, item.edge_type))) in seen:
                yield skipped(item.location, "an earlier record links the same two notes")
                continue
            seen.add(key)
        yield item


def distinct(items: Iterator[Item]) -> Iterator[Item]:
    """Keep two notes of one import from landing on one path."""
    # Hashes are kept instead of paths, so a million notes need under 100 MB here.
    taken: dict[int, int] = {}
    for item in items:
        if not isinstance(item, Note):
            yield item
            continue
        # Archived notes may share a path, if they were created at different times.
        created = item.created_at if item.archived else "live"
        text = hash((item.content, item.names[:1]))
        folder, _, slug = item.path.rpartition("/")
        path = item.path
        if taken.get(hash((path, created)), text) != text:
            # The mark must be the same at each import: a file's name, or else the record's text.
            path = f"{folder}/{paths.marked(slug, item.location if item.is_file else item.content)}"
        if taken.get(hash((path, created)), text) != text:
            path = f"{folder}/{paths.marked(slug, item.location + item.content)}"
        if hash((path, created)) in taken:
            yield skipped(item.location, "it repeats an earlier record")
            continue
        taken[hash((path, created))] = text
        yield dataclasses.replace(item, path=path)
        if path != item.path:
            yield warning(item.location, f"an earlier note took {item.path}, so this is {path}")
