"""Stores imported notes through the ordinary write path, unless that would undo later work."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple
from uuid import UUID, uuid4

from memhold.authz import tuples
from memhold.core import Tx
from memhold.db.failures import Collided
from memhold.derived import annotations
from memhold.storage import indexing, queries, secret_checks, write_rules, writer
from memhold.storage.document import Document
from memhold.storage.paths import Path
from memhold.transfer import bulk
from memhold.transfer.importing import ledger, notices
from memhold.transfer.importing.ledger import Entry, Run, Twin
from memhold.transfer.records import Note
from memhold.usage import counts, hot


class Outcome(NamedTuple):
    name: Literal["created", "overwritten", "skipped", "failed"]
    document_id: UUID | None = None
    # Why it was not stored. None if it was, or if it is here already.
    reason: str | None = None
    warnings: Sequence[str] = ()
    # Another note that the warnings name.
    other_id: UUID | None = None


@dataclass(frozen=True)
class _Record:
    """A note of an import, with the columns that it sets and what is known of its last import."""

    run: Run
    note: Note
    columns: dict[str, Any]
    digest: bytes
    earlier: Entry | None


async def lock_ahead(tx: Tx, notes: Sequence[Note]) -> None:
    """Takes a batch's locks in an order that cannot deadlock.

    A tenant's batches take turns. And an edit locks its note before the quota, which a batch holds
    from its first record on, so the batch locks all its notes before that.
    """
    await tx.conn.execute("SELECT pg_advisory_xact_lock(hashtext($1))", f"import:{tx.tenant_id}")
    await tx.conn.execute(
        """SELECT FROM documents WHERE tenant_id = $1 AND id = ANY (ARRAY(
               SELECT d.id FROM unnest($2::text[]) wanted, LATERAL (
                   SELECT id FROM documents WHERE (tenant_id, path) = ($1, wanted) OFFSET 0) d))
           ORDER BY id FOR NO KEY UPDATE""",
        *(tx.tenant_id, [note.path for note in notes]),
    )


async def store_new(tx: Tx, run: Run, notes: Sequence[Note]) -> list[Outcome | None]:
    """Stores as one set the notes that are plainly new. None for each left to `store_note`."""
    outcomes: list[Outcome | None] = [None] * len(notes)
    paths, ready = Counter(note.path for note in notes), {}
    for at, (note, is_new) in enumerate(zip(notes, await ledger.are_new(tx, notes), strict=True)):
        if is_new and not note.old_path and paths[note.path] == 1:
            with suppress(*bulk.REFUSALS):
                path, columns = Path.parse(note.path), _columns(run, note)
                write_rules.require_category(tx, path.category)
                if not _expired_at(columns):
                    new = await writer.checked(tx, path, await note.draft(), _dated(note, columns))
                    ready[at] = new, ledger.of_record(note, columns)
            await asyncio.sleep(0)  # none of that waits, so other calls would
    if not ready:
        return outcomes
    async with bulk.as_a_set(tx):
        all_saved = await writer.create_all(tx, [new for new, _ in ready.values()])
        made = {at: saved for at, saved in zip(ready, all_saved, strict=True) if saved}
        for at, saved in made.items():
            await _add_extras(tx, saved.document, notes[at])
        await ledger.remember(
            tx, run, *((notes[at], ready[at][1], made[at].document) for at in made)
        )
        for at, saved in made.items():
            outcomes[at] = Outcome("created", saved.document.id, warnings=saved.warnings)
    return outcomes


async def store_note(tx: Tx, run: Run, note: Note) -> Outcome:
    if note.old_path:
        old = replace(note, path=note.old_path)
        note = old if (await ledger.recall(tx, old)).entry else note
    columns = _columns(run, note)
    if expired_at := _expired_at(columns):
        return Outcome("skipped", reason=f"it expired on {expired_at:%Y-%m-%d}")
    path = Path.parse(note.path)
    write_rules.require_category(tx, path.category)
    earlier, path_used, text_seen = await ledger.recall(tx, note)
    record = _Record(run, note, columns, ledger.of_record(note, columns), earlier)
    if earlier:
        current = await _became(tx, earlier)
    else:
        current = await _counterpart(tx, note) if path_used else None
    if earlier and (reason := notices.removed(note, earlier, current)):
        if not run.forced:
            return await _leave(tx, record, current, reason)
        archived = current if current and current.state == "archived" else None
        current = None if note.archived else await writer.at_path(tx, path) or archived
    if current:
        return await _compare(tx, record, current)
    return await _create(tx, record, await ledger.twin(tx, run, note) if text_seen else None)


async def _compare(tx: Tx, record: _Record, current: Document) -> Outcome:
    run, note, earlier = record.run, record.note, record.earlier
    columns = _applied_to(tx, current, note, record.columns)
    if earlier and earlier.state != "superseded" and current.state == "archived":
        columns.setdefault("state", "live")
    text = await queries.content_of(tx, current)
    has = vars(current) | {"message": note.message and await queries.message_of(tx, current)}
    same = text == note.content and all(has[n] == columns[n] for n in columns.keys() - ledger.TIMES)
    edited = earlier is not None and earlier.is_edited(current, text)
    repeated = earlier is not None and earlier.record == record.digest
    if earlier and edited and (repeated or not same) and not run.forced:
        reason = notices.edited(current, record_changed=bool(earlier.record) and not repeated)
        return await _leave(tx, record, current, reason)
    if same:
        return await _agree(tx, record, current, known=repeated and not edited)
    if run.options.on_conflict == "skip":
        return Outcome("skipped", current.id, notices.taken(current))
    if refusal := _why_kept(tx, current, columns):
        return Outcome("failed", reason=refusal)
    warnings = await _overwrite(tx, record, current, text, columns)
    if edited or not notices.is_next_draft(run, note, earlier, current, text):
        warnings = [*warnings, notices.replaced(current, history=tx.live.history_enabled)]
    return Outcome("overwritten", current.id, warnings=warnings)


async def _leave(tx: Tx, record: _Record, current: Document | None, reason: str) -> Outcome:
    if record.earlier and record.earlier.inferred and current and not record.run.options.dry_run:
        await ledger.adopt(tx, record.run, record.note, record.earlier)
    return Outcome("skipped", current.id if current else None, reason)


async def _agree(tx: Tx, record: _Record, current: Document, *, known: bool) -> Outcome:
    """The note already says what the record does. `known` is whether the ledger has that."""
    run, note = record.run, record.note
    if not run.options.dry_run:
        if note.section_times and run.options.on_conflict != "skip":
            await indexing.take_later_checks(tx, current, note.section_times)
        if not known or run.forced:
            await ledger.remember(tx, run, (note, record.digest, current))
    moved = record.earlier and current.path != note.path
    return Outcome("skipped", current.id, notices.moved(current) if moved else None)


async def _overwrite(
    tx: Tx, record: _Record, current: Document, text: str, columns: dict[str, Any]
) -> Sequence[str]:
    """Returns the warnings."""
    note = record.note
    draft = await note.draft()
    if record.run.options.dry_run:
        await write_rules.require_may_expire(tx, current, columns.get("expires_at"))
        await write_rules.require_may_pin(tx, current.pinned or columns.get("pinned"))
        before = current, text
        return await secret_checks.check(tx, note.content, columns, before=before, whole=True)
    columns.pop("created_at", None)
    saved = await writer.revise(tx, current, draft, columns, change="overwrite")
    await _add_extras(tx, saved.document, note)
    await ledger.remember(tx, record.run, (note, record.digest, saved.document))
    return saved.warnings


async def _create(tx: Tx, record: _Record, twin: Twin | None) -> Outcome:
    run, note, columns = record.run, record.note, record.columns
    draft = await note.draft()
    if run.options.dry_run:
        await write_rules.require_may_pin(tx, columns.get("pinned"))
        given = columns | Path.parse(note.path)._asdict()
        document_id, warnings = uuid4(), list(await secret_checks.check(tx, note.content, given))
    else:
        saved = await writer.create(tx, Path.parse(note.path), draft, _dated(note, columns))
        if saved is None:
            raise Collided  # another write has just taken the path
        await _add_extras(tx, saved.document, note)
        await ledger.remember(tx, run, (note, record.digest, saved.document))
        document_id, warnings = saved.document.id, list(saved.warnings)
    if twin:
        warnings.append(notices.repeated(twin))
    return Outcome("created", document_id, warnings=warnings, other_id=twin.id if twin else None)


def _columns(run: Run, note: Note) -> dict[str, Any]:
    columns = note.columns()
    if run.options.owner:
        columns["owner"] = run.options.owner
    if note.archived:
        columns["state"] = "archived"
    return columns


def _expired_at(columns: dict[str, Any]) -> datetime | None:
    expires_at: datetime | None = columns.get("expires_at")
    return expires_at if expires_at and expires_at <= datetime.now(UTC) else None


def _dated(note: Note, columns: dict[str, Any]) -> dict[str, Any]:
    """For a new note. Times that its record lacks are that of its creation."""
    times = ("occurred_at", "updated_at") if note.created_at else ()
    return dict.fromkeys(times, note.created_at) | columns


def _applied_to(tx: Tx, current: Document, note: Note, columns: dict[str, Any]) -> dict[str, Any]:
    """The record's columns, less what only a scope or a move has made to differ."""
    columns = dict(columns)
    if tx.subject.project and (project := columns.pop("project", None)):
        columns["project"] = tx.subject.project_for(project)
    old, new = Path.parse(note.path), Path.parse(current.path)
    if columns.get("title") == old.slug:
        columns["title"] = new.slug
    if columns.get("doc_type") == old.doc_type:
        columns["doc_type"] = new.doc_type
    return columns


def _why_kept(tx: Tx, current: Document, columns: dict[str, Any]) -> str | None:
    """Why a record may not overwrite this note, if it may not."""
    scope = tx.subject.project_for(None)
    if scope and "project" not in columns and (current.project or scope).lower() != scope.lower():
        return f"{current.path} is of the project {current.project!r}; import it in that scope"
    if bool(columns.get("derived_by", current.derived_by)) != bool(current.derived_by):
        # Else the original's history would be erased along with the derived note's source.
        return f"a derived note and an original cannot replace each other; delete {current.path}"
    return None


async def _add_extras(tx: Tx, document: Document, note: Note) -> None:
    if said := note.annotation:
        await annotations.put(
            tx, document, model=said.made_by, summary=said.summary, context=said.context
        )
    if not (used := note.usage):
        return
    # Use is counted per person. When the operator imports, it goes to the tenant's owner.
    tenant = tuples.tenant(tx.tenant_id)
    owners = await tuples.subjects(tx.conn, tenant, "owner") if tx.subject.operator else []
    owner = min((each.id for each in owners if each.type == "user"), default=None)
    theirs = replace(tx, subject=replace(tx.subject, id=owner)) if owner else tx
    await counts.credit(theirs, document, uses=used.uses, last_used_at=used.last_used_at)
    if used.hot:
        await hot.mark(theirs, document, hot=True)


async def _became(tx: Tx, earlier: Entry) -> Document | None:
    """The note that the record became, locked. None if it is erased or may not be read."""
    condition = "(d.tenant_id, d.id) = ($1, $2) FOR NO KEY UPDATE OF d"
    for found in await queries.where(tx, condition, tx.tenant_id, earlier.document_id):
        if tx.subject.may_use(found.category) and not found.has_expired:
            return found
    return None


async def _counterpart(tx: Tx, note: Note) -> Document | None:
    """The note that a record meets at its first import, locked."""
    live = await writer.at_path(tx, Path.parse(note.path))
    stayed = live and live.created_at == note.created_at
    if not stayed and (moved := await moved_from(tx, note.path, note.created_at)):
        return moved
    if live and not note.archived:
        return live
    # Archived documents share paths, so their creation time or text must match too.
    by_time = note.archived and note.created_at
    query = f"""SELECT id FROM documents WHERE (tenant_id, path) = ($1, $2) AND state <> 'deleted'
                AND {"created_at" if by_time else "content"} = $3 ORDER BY state LIMIT 1"""
    document_id = await tx.conn.fetchval(query, tx.tenant_id, note.path, by_time or note.content)
    return document_id and await queries.lock(tx, document_id, states=queries.ANY_STATE)


async def moved_from(tx: Tx, path: str, created_at: datetime | None) -> Document | None:
    """The note of that age that was once at the path and is now elsewhere, locked."""
    if created_at is None:
        return None
    query = """SELECT d.id FROM first_paths p
                JOIN documents d ON (d.tenant_id, d.id) = (p.tenant_id, p.document_id)
                WHERE (p.tenant_id, p.created_at) = ($1, $3)
                  AND d.path <> $2 AND d.state <> 'deleted'
                  AND (p.path = $2 OR $2 IN (SELECT path FROM document_versions
                                             WHERE (tenant_id, document_id) = ($1, d.id)))
                ORDER BY p.path <> $2, d.path LIMIT 1"""
    if not (document_id := await tx.conn.fetchval(query, tx.tenant_id, path, created_at)):
        return None
    document = await queries.lock(tx, document_id, states=queries.ANY_STATE)
    write_rules.require_category(tx, document.category)
    return document
