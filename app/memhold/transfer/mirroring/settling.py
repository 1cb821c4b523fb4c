"""Settles one file with its note. Whichever of the two has changed, no change is lost."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from memhold.attributes import GivenAttributes
from memhold.core import Tx
from memhold.db.models.mirrors import ConflictKind, Mirror, MirroredNote
from memhold.errors import Conflict
from memhold.sizes import by_size
from memhold.storage import drafts, queries, secret_checks, write_rules, writer
from memhold.storage.document import Document
from memhold.storage.drafts import Draft
from memhold.storage.indexing import InPlace
from memhold.storage.paths import Path
from memhold.storage.sources import CONFLICTS
from memhold.text import three_way
from memhold.text.three_way import Side
from memhold.transfer import bulk
from memhold.transfer.mirroring import fields, ledger
from memhold.transfer.mirroring.fields import Fields, Hashes
from memhold.transfer.mirroring.messages import Done, FileChange, FileOutcome
from memhold.transfer.reading import paths

_SETTLED = {"conflict": None, "waiting": None, "seen_version": None}
_BACK = (
    "its note had been erased in memhold, and is back since the file has changed. "
    "To keep it away, name the file in a .memholdignore."
)
_RELEASED = "an earlier file of this name left a changed note, which is now an ordinary one."


@dataclass(frozen=True)
class Pair:
    """A note, locked, and what the mirror knows of it."""

    mirror: Mirror
    held: MirroredNote
    document: Document
    text: str

    @property
    def was_removed_by_hand(self) -> bool:
        by_mirror = self.held.removed and self.held.seen_version == self.document.version
        return self.document.state != "live" and not by_mirror


@dataclass(frozen=True)
class _Incoming:
    change: FileChange
    draft: Draft
    fields: Fields
    # Of the file as it was sent, even if a secret has been erased from `change` since.
    lines: bytes
    hashes: Hashes

    def as_base(self, path: str) -> dict[str, Any]:
        """The columns that say that a note has taken this file, which gave it this path."""
        cited = self.change.model_dump(include={"file", "commit", "url", "sketch"})
        hashes = self.hashes | fields.hashes({"path": path})
        return {**cited, "lines": self.lines, "fields": hashes, "removed": False}

    def as_new(self) -> dict[str, Any]:
        """The columns of a note that it makes."""
        date = self.fields["occurred_at"]
        columns = {name: value for name, value in self.fields.items() if name != "path"}
        return columns | {"created_at": date, "updated_at": self.change.note.updated_at or date}

    def as_waiting(self) -> dict[str, Any]:
        change = self.change.model_dump(mode="json", exclude_none=True)
        return {"change": change, "lines": self.lines.hex(), "hashes": self.hashes}


async def add_new(tx: Tx, mirror: Mirror, changes: Sequence[FileChange]) -> dict[str, FileOutcome]:
    """Adds as one set the files that have nothing to do with any other. The rest are for `put`."""
    names = Counter(name for c in changes for name in (c.file, c.renamed_from, c.note.path))
    alone = [c for c in changes if not c.renamed_from and names[c.file] == names[c.note.path] == 1]
    unknown, ready = await ledger.unknown(tx, mirror, alone), []
    for change in (each for each in alone if each.file in unknown):
        with suppress(*bulk.REFUSALS):
            write_rules.require_category(tx, change.note.path.category)
            each = await _read(mirror, change)
            ready.append(
                (each, await writer.checked(tx, change.note.path, each.draft, each.as_new()))
            )
    if ready:
        async with bulk.as_a_set(tx):
            all_saved = await writer.create_all(tx, [new for _, new in ready])
            made = [
                (each, saved) for (each, _), saved in zip(ready, all_saved, strict=True) if saved
            ]
            return await _added(tx, mirror, made)
    return {}


async def _added(
    tx: Tx, mirror: Mirror, made: Sequence[tuple[_Incoming, writer.Saved]]
) -> dict[str, FileOutcome]:
    if made:
        await ledger.add_files(tx, mirror, *(each.change for each, _ in made))
        bases = ((saved.document, each.as_base(saved.document.path)) for each, saved in made)
        await ledger.add_notes(tx, mirror, *bases)
    return {
        each.change.file: FileOutcome(
            file=each.change.file, status="added", warnings=list(saved.warnings)
        )
        for each, saved in made
    }


async def put(tx: Tx, mirror: Mirror, change: FileChange) -> FileOutcome:
    """For a file that is new, changed or renamed."""
    earlier = await ledger.take_file(tx, mirror, change.file)
    if change.renamed_from and (not earlier or earlier.gone):
        earlier = await ledger.take_file(tx, mirror, change.renamed_from) or earlier
    await ledger.add_files(tx, mirror, change)
    name = earlier.file if earlier else change.file
    released = await ledger.release(tx, mirror, change.file) if name != change.file else None
    if pair := await pair_at(tx, mirror, name):
        outcome = await _update(tx, pair, await _read(mirror, change))
    elif earlier and earlier.digest == change.digest:
        outcome = FileOutcome(file=change.file, status="unchanged")  # its note was purged
    else:
        outcome = await _add(tx, mirror, await _read(mirror, change))
        outcome.warnings += [_BACK] * bool(earlier)
    outcome.warnings += [_RELEASED] * bool(released and released.conflict)
    if name != change.file:
        outcome.renamed_from = name
        outcome.status = "conflict" if outcome.status == "conflict" else "moved"
    return outcome


async def remove(tx: Tx, mirror: Mirror, file: str) -> FileOutcome:
    if known := await ledger.take_file(tx, mirror, file):
        if pair := await pair_at(tx, mirror, file):
            return await _retire(tx, pair)
        await ledger.keep_as_gone(tx, known)
    return FileOutcome(file=file, status="unchanged")


async def try_again(tx: Tx, pair: Pair, *, prefer: Side | None = None) -> FileOutcome:
    """For a note that is in conflict. With `prefer`, that ends."""
    if not (waiting := pair.held.waiting):
        return await _retire(tx, pair, prefer=prefer)
    incoming = await _read(pair.mirror, FileChange.parse(waiting["change"]))
    as_sent = replace(incoming, lines=bytes.fromhex(waiting["lines"]), hashes=waiting["hashes"])
    return await _update(tx, pair, as_sent, prefer=prefer)


async def pair_at(tx: Tx, mirror: Mirror, file: str) -> Pair | None:
    if not (held := await ledger.note_at(tx, mirror, file)):
        return None
    document = await queries.lock(tx, held.document_id, states=queries.ANY_STATE)
    write_rules.require_category(tx, document.category)
    if document.has_expired:
        await writer.purge(tx, document)
        return None
    return Pair(mirror, held, document, await queries.content_of(tx, document))


async def _update(
    tx: Tx, pair: Pair, incoming: _Incoming, *, prefer: Side | None = None
) -> FileOutcome:
    """Brings the file's changes into the note."""
    held, document, change = pair.held, pair.document, incoming.change
    if pair.was_removed_by_hand and prefer != "theirs":
        if incoming.lines != held.lines and not prefer:
            return await _hold(tx, pair, "note_removed", incoming)
        seen = {"file": change.file, "lines": incoming.lines, "removed": False}
        await ledger.update_note(tx, document, **seen, **_SETTLED)
        return FileOutcome(file=change.file, status="unchanged")

    theirs = change.note.content
    text = await asyncio.to_thread(three_way.merge, held.lines, pair.text, theirs, prefer=prefer)
    if text is None:
        return await _hold(tx, pair, "both_changed", incoming)
    merged = fields.merge(held.fields, fields.of(document), incoming.fields)
    wanted = merged.pop("path")
    occupant = await writer.at_path(tx, path := Path.parse(wanted))
    if occupant and occupant.id != document.id:
        path = _marked(path, change.file)
    columns = writer.columns_at(document, path) | merged | {"state": "live"}
    GivenAttributes.parse(merged)  # both sides' tags together may be too many
    only_moved = text == pair.text and str(path) != document.path
    saved = await writer.revise(
        tx,
        document,
        incoming.draft if text == theirs else await drafts.outline(text),
        columns,
        change="move" if only_moved else "overwrite",
        in_place=InPlace() if document.state == "live" else None,
    )
    given = str(path) if wanted == incoming.fields["path"] else incoming.fields["path"]
    await ledger.update_note(tx, document, **incoming.as_base(given), **_SETTLED)
    status: Done = "changed" if text == theirs else "merged"
    if document.state != "live":
        status = "added"
    elif saved.outcome == "unchanged":
        status = "unchanged"
    return FileOutcome(file=change.file, status=status, warnings=list(saved.warnings))


async def _retire(tx: Tx, pair: Pair, *, prefer: Side | None = None) -> FileOutcome:
    """For a note whose file is gone."""
    held, document = pair.held, pair.document
    if prefer == "ours":
        await ledger.release(tx, pair.mirror, held.file)
        return FileOutcome(file=held.file, status="unchanged")
    if document.state != "live":
        await ledger.update_note(tx, document, **_SETTLED)
        return FileOutcome(file=held.file, status="unchanged")
    lines = await asyncio.to_thread(three_way.line_hashes, pair.text)
    if not prefer and (lines, fields.hashes(fields.of(document))) != (held.lines, held.fields):
        return await _hold(tx, pair, "file_removed")
    deleted = await writer.retire(tx, document, "deleted")
    await tx.audit("delete_document", f"document:{document.id}")
    gone = _SETTLED | {"removed": True, "seen_version": deleted.version}
    await ledger.update_note(tx, document, **gone)
    return FileOutcome(file=held.file, status="removed")


async def _add(tx: Tx, mirror: Mirror, incoming: _Incoming) -> FileOutcome:
    change = incoming.change
    for path in (change.note.path, _marked(change.note.path, change.file)):
        if not (occupant := await writer.at_path(tx, path)):
            break
        if not (occupant.derived_by or await ledger.note_of(tx, occupant)):
            return await _update(tx, await _adopt(tx, mirror, occupant, change), incoming)
    if not (saved := await writer.create(tx, path, incoming.draft, incoming.as_new())):
        raise Conflict(f"another note has its path {path}. Move that one, or rename the file.")
    await ledger.add_notes(tx, mirror, (saved.document, incoming.as_base(str(path))))
    return FileOutcome(file=change.file, status="added", warnings=list(saved.warnings))


async def _adopt(tx: Tx, mirror: Mirror, document: Document, change: FileChange) -> Pair:
    """A note that is at the file's path already, as after an import. They have no common base."""
    followed = {name: getattr(document, name) for name in ("path", "title", "occurred_at")}
    base = {"lines": b"", "fields": fields.hashes(followed), "sketch": change.sketch}
    await ledger.add_notes(tx, mirror, (document, {"file": change.file, **base}))
    held = await ledger.note_of(tx, document)
    assert held
    return Pair(mirror, held, document, await queries.content_of(tx, document))


async def _hold(
    tx: Tx, pair: Pair, conflict: ConflictKind, incoming: _Incoming | None = None
) -> FileOutcome:
    """Leaves the note as it is, and keeps the file's side until someone decides."""
    file, waiting, warnings = pair.held.file, None, []
    if incoming:
        change = incoming.change
        file, waiting = change.file, incoming.as_waiting()
        text, before = change.note.content, (pair.document, pair.text)
        warnings = await secret_checks.check(tx, text, incoming.fields, before=before)
    await ledger.update_note(
        tx,
        pair.document,
        file=file,
        removed=False,
        conflict=conflict,
        waiting=waiting,
        seen_version=pair.document.version,
    )
    return FileOutcome(file=file, status="conflict", reason=CONFLICTS[conflict], warnings=warnings)


async def _read(mirror: Mirror, change: FileChange) -> _Incoming:
    note = change.note
    draft = await drafts.outline(note.content)
    given = {"title": draft.title or note.path.slug, "occurred_at": datetime.now(UTC)}
    given |= note.columns() | {"path": str(note.path), "project": mirror.project}
    lines = await by_size(len(note.content), lambda: three_way.line_hashes(note.content))
    return _Incoming(change, draft, given, lines, fields.hashes(given))


def _marked(path: Path, file: str) -> Path:
    """For when another note has the path, as with `a.md` and `a.txt`."""
    return path._replace(slug=paths.marked(path.slug, file))
