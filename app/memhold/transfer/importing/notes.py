"""Stores one imported note, through the ordinary write path."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal
from uuid import UUID, uuid4

from memhold.authz import tuples
from memhold.core.tx import Tx
from memhold.derived import annotations
from memhold.errors import Unavailable
from memhold.storage import drafts, queries, writer
from memhold.storage.document import Document
from memhold.storage.paths import Path
from memhold.transfer.columns import columns_of
from memhold.transfer.importing.queue import ImportOptions
from memhold.transfer.records import Note, Usage
from memhold.usage import counts, hot

# A file's times move when it is merely copied, so they never make a note count as changed.
_TIMES = ("created_at", "updated_at")


@dataclass(frozen=True)
class Outcome:
    name: Literal["created", "overwritten", "skipped", "failed"]
    document_id: UUID | None = None
    # None for a record that is simply here already.
    reason: str | None = None


async def store(tx: Tx, note: Note, options: ImportOptions) -> Outcome:
    columns = columns_of(note)
    if options.owner:
        columns["owner"] = options.owner
    if (expires_at := columns.get("expires_at")) and expires_at <= datetime.now(UTC):
        return Outcome("skipped", reason=f"it expired on {expires_at:%Y-%m-%d}")
    if note.archived:
        columns["state"] = "archived"
    current = await _counterpart(tx, note)
    if current is None:
        return Outcome("created", await _create(tx, note, columns, dry_run=options.dry_run))
    if await _is_same(tx, current, note, columns):
        return Outcome("skipped", current.id)
    if options.on_conflict == "skip":
        reason = f"a different note is at {note.path}; set on_conflict to overwrite to replace it"
        return Outcome("skipped", current.id, reason)
    if bool(columns.get("derived_by", current.derived_by)) != bool(current.derived_by):
        # A derived note is erased with its source, and so would be the other's history.
        reason = f"a derived note and an original cannot replace each other; delete {note.path}"
        return Outcome("failed", reason=reason)
    draft = await drafts.prepare(note.content)
    if options.dry_run:
        await writer.require_may_expire(tx, current, expires_at)
    else:
        columns.pop("created_at", None)
        saved = await writer.revise(tx, current, draft, columns, change="overwrite")
        await _add_extras(tx, saved.document, note)
    return Outcome("overwritten", current.id)


async def _create(tx: Tx, note: Note, columns: dict[str, Any], *, dry_run: bool) -> UUID:
    draft = await drafts.prepare(note.content)
    if dry_run:
        return uuid4()
    if note.created_at:
        columns = dict.fromkeys(("occurred_at", "updated_at"), note.created_at) | columns
    saved = await writer.create(tx, Path.parse(note.path), draft, columns)
    if saved is None:
        raise Unavailable("another write took the same path just now. Retry.")
    await _add_extras(tx, saved.document, note)
    document_id: UUID = saved.document.id
    return document_id


async def _add_extras(tx: Tx, document: Document, note: Note) -> None:
    if note.usage:
        await _credit(tx, document, note.usage)
    if said := note.annotation:
        await annotations.put(
            tx, document, model=said.made_by, summary=said.summary, context=said.context
        )


async def _credit(tx: Tx, document: Document, used: Usage) -> None:
    """Use counts for a person. The operator is none, so there it goes to the tenant's owner."""
    tenant = tuples.tenant(tx.tenant_id)
    owners = await tuples.subjects(tx.conn, tenant, "owner") if tx.subject.operator else []
    owner = min((each.id for each in owners if each.type == "user"), default=None)
    theirs = replace(tx, subject=replace(tx.subject, id=owner)) if owner else tx
    await counts.credit(theirs, document, uses=used.uses, last_used_at=used.last_used_at)
    if used.hot:
        await hot.mark(theirs, document, hot=True)


async def _counterpart(tx: Tx, note: Note) -> Document | None:
    """The document that an earlier import of this note would have become, locked."""
    live = await writer.at_path(tx, Path.parse(note.path))
    if live and not note.archived:
        return live
    # Archived documents share paths, so there it takes more to be the same note.
    by_time = note.archived and note.created_at
    document_id = await tx.conn.fetchval(
        f"""SELECT id FROM documents WHERE (tenant_id, path) = ($1, $2) AND state <> 'deleted'
            AND {"created_at" if by_time else "content"} = $3 ORDER BY state LIMIT 1""",
        tx.tenant_id,
        note.path,
        by_time or note.content,
    )
    return document_id and await queries.lock(tx, document_id, states=queries.ANY_STATE)


async def _is_same(tx: Tx, current: Document, note: Note, columns: dict[str, Any]) -> bool:
    return (
        all(
            getattr(current, name) == value for name, value in columns.items() if name not in _TIMES
        )
        and await queries.content_of(tx, current) == note.content
    )
