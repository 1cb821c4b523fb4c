"""The one write path for documents. Text, index, tuples and history commit together.

Callers have been admitted to `tx.tenant_id`. A `document` is a row of `queries.INFO` that they
have locked.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

import asyncpg

from memhold.authz import tuples
from memhold.core.tx import Tx
from memhold.db.sql import Params, Row, fetch_one
from memhold.errors import Conflict, Forbidden, InvalidInput
from memhold.storage import backlog, indexing, queries
from memhold.storage.drafts import Draft
from memhold.storage.paths import Path

Change = Literal[
    "create", "overwrite", "update_section", "update_title", "update_attributes", "merge",
    "archive", "restore", "delete",
]  # fmt: skip
Columns = Mapping[str, Any]

# What a restore brings back with the text. It never lifts a note's protection or its lifetime.
_VERSIONED = ("memory_type", "tags", "keywords", "importance", "owner", "project", "metadata")
# Even if they change nothing, since undoing one would otherwise undo an earlier change.
_ALWAYS_A_VERSION = ("merge", "restore")
_RETURNING = f"RETURNING *) SELECT {queries.INFO} FROM d JOIN tenants t ON t.id = d.tenant_id"


@dataclass(frozen=True)
class Saved:
    document: Row
    outcome: Literal["created", "changed", "unchanged"]
    # Some sections are searchable by keyword only, until a job has embedded them.
    pending: bool = False


async def save(
    tx: Tx,
    path: Path,
    draft: Draft,
    columns: Columns,
    *,
    expected_version: int | None = None,
    linked: bool = False,
) -> Saved:
    """Creates the document at `path`, or overwrites it. Version 0 means "must not exist"."""
    while True:
        current = await at_path(tx, path)
        require_version(current, expected_version)
        if current:
            return await revise(tx, current, draft, columns, change="overwrite")
        if saved := await create(tx, path, draft, columns, linked=linked):
            return saved


async def at_path(tx: Tx, path: Path) -> Row | None:
    """The live document there, locked. One that has expired is erased, which frees its path."""
    if not tx.subject.may_use(path.category):
        allowed = ", ".join(tx.subject.categories or ())
        raise Forbidden(f"this key may only use these categories: {allowed}.")
    row = await tx.conn.fetchrow(
        f"""SELECT {queries.INFO}, d.expires_at <= now() AS expired FROM {queries.DOCUMENTS}
            WHERE (d.tenant_id, d.path) = ($1, $2) AND d.state = 'live' FOR NO KEY UPDATE OF d""",
        tx.tenant_id,
        str(path),
    )
    if row and row["expired"]:
        await purge(tx, row)
        return None
    return row


async def create(
    tx: Tx, path: Path, draft: Draft, columns: Columns, *, linked: bool = False
) -> Saved | None:
    """None if a live document has taken the path. `columns` may set times and `state` too.

    A `linked` one gets automatic links.
    """
    values = {
        "title": draft.title or path.slug,
        "doc_type": path.doc_type,
        **columns,
        **path._asdict(),
        "tenant_id": tx.tenant_id,
        "sole_author": tx.subject.id,
        **draft.columns,
    }
    _require_consistent(values)
    bind = Params()
    document = await tx.conn.fetchrow(
        f"""WITH d AS (INSERT INTO documents {bind.row(values)}
                ON CONFLICT (tenant_id, path) WHERE state = 'live' DO NOTHING {_RETURNING}""",
        *bind,
    )
    if document is None:
        return None
    parent = tuples.Tuple(tuples.document(document["id"]), "tenant", tuples.tenant(tx.tenant_id))
    await tuples.write(tx.conn, parent)
    written = await indexing.write_sections(tx, document, draft, before=None)
    await _record(tx, document, "create")
    if linked:
        await backlog.add(tx, "link_notes", document["id"])
    # Last, since the model may still be at work.
    return Saved(document, "created", await indexing.write_vectors(tx, written, draft))


async def revise(
    tx: Tx,
    document: Row,
    draft: Draft,
    columns: Columns,
    *,
    change: Change,
    edited: tuple[int, UUID] | None = None,
    section_times: Sequence[datetime] = (),
) -> Saved:
    """Gives the document the draft's text. `{"state": "live"}` brings a retired one back.

    `section_times` dates the draft's sections, for text that is moved here and not newly written.
    """
    rewritten = draft.content != await queries.content_of(tx, document)
    values = dict(columns)
    if rewritten:
        _require_original(document)
        values = {"title": draft.title or document["title"], **values, **draft.columns}
    elif change not in _ALWAYS_A_VERSION and all(document.get(k) == v for k, v in values.items()):
        return Saved(document, "unchanged")
    values["section_count"] = len(draft.sections)  # a newer release may split a text otherwise
    await require_allowed(tx, document, values.get("expires_at"))
    revised = await _update(tx, document, values)
    written = await indexing.write_sections(tx, revised, draft, before=document, edited=edited)
    pending = await indexing.write_vectors(tx, written, draft)
    if section_times:
        await _backdate_new_sections(tx, revised, section_times)
    if revised["state"] == "live" and document["state"] != "live":
        await _drop_superseding_edges(tx, document)
    await _record(tx, revised, change)
    if rewritten and revised["state"] == "live":
        await backlog.add(tx, "link_notes", revised["id"])
    if rewritten or revised["sensitivity"] or revised["expires_at"] != document["expires_at"]:
        await _erase_derived(tx, document)
    return Saved(revised, "changed", pending)


async def retire(tx: Tx, document: Row, state: Literal["archived", "deleted"]) -> Row:
    """Takes the document out of all reads, and frees its path. It can be restored."""
    if document["state"] == "live":
        await indexing.unindex(tx, document)
    await _erase_derived(tx, document)
    if state == "deleted":
        await tuples.delete_grants(tx.conn, tuples.document(document["id"]))
    retired = await _update(tx, document, {"state": state})
    await _record(tx, retired, "delete" if state == "deleted" else "archive")
    return retired


async def purge(tx: Tx, document: Row) -> None:
    """Erases the document with its versions, links and all that was derived from it."""
    if document["state"] == "live":
        await indexing.unindex(tx, document)
    await _erase_derived(tx, document)
    await tuples.forget(tx.conn, tuples.document(document["id"]))
    await tx.conn.execute(
        "DELETE FROM documents WHERE (tenant_id, id) = ($1, $2)",
        document["tenant_id"],
        document["id"],
    )


def require_version(document: Row | None, expected: int | None) -> None:
    current = document["version"] if document else 0
    if expected is not None and expected != current:
        raise Conflict(
            f"expected version {expected}, but the current version is {current}. "
            "Read the document again, then repeat your change on it.",
            current_version=current,
        )


async def _update(tx: Tx, document: Row, values: Columns) -> Row:
    _require_consistent({**document, **values})
    bind = Params()
    writer = bind(tx.subject.id, "text")
    now = "" if "updated_at" in values else ", updated_at = now()"
    try:
        return await fetch_one(
            tx.conn,
            f"""WITH d AS (
                    UPDATE documents SET {bind.assignments(values)}, version = version + 1{now},
                        sole_author = CASE sole_author WHEN {writer} THEN {writer} END
                    WHERE (tenant_id, id) = ({bind(document["tenant_id"])}, {bind(document["id"])})
                    {_RETURNING}""",
            *bind,
        )
    except asyncpg.UniqueViolationError:
        raise Conflict(
            f"another document now lives at {document['path']}. Delete that one first."
        ) from None


async def _backdate_new_sections(tx: Tx, document: Row, times: Sequence[datetime]) -> None:
    await tx.conn.execute(
        """UPDATE sections s SET created_at = given.at
           FROM unnest($3::timestamptz[]) WITH ORDINALITY given (at, number)
           WHERE (s.tenant_id, s.document_id, s.ordinal) = ($1, $2, given.number - 1)
             AND s.created_at = $4""",
        document["tenant_id"],
        document["id"],
        times,
        document["updated_at"],
    )


async def _drop_superseding_edges(tx: Tx, document: Row) -> None:
    await tx.conn.execute(
        "DELETE FROM edges WHERE (tenant_id, target_id, edge_type) = ($1, $2, 'supersedes')",
        document["tenant_id"],
        document["id"],
    )


async def _record(tx: Tx, document: Row, change: Change) -> None:
    if tx.live.history_enabled:
        await tx.conn.execute(
            """INSERT INTO document_versions (tenant_id, document_id, version, operation, actor,
                                              title, content, attributes, section_times)
               SELECT tenant_id, id, version, $3, actor_name($4), title, content, $5,
                      ARRAY(SELECT coalesce(verified_at, created_at) FROM sections
                            WHERE (tenant_id, document_id) = ($1, $2) ORDER BY ordinal)
               FROM documents WHERE (tenant_id, id) = ($1, $2)""",
            document["tenant_id"],
            document["id"],
            change,
            tx.subject.id,
            {name: document[name] for name in _VERSIONED},
        )


async def _erase_derived(tx: Tx, source: Row) -> None:
    # One at a time, since erasing one also erases those derived from it in turn.
    while derived := await tx.conn.fetchrow(
        f"""SELECT {queries.INFO} FROM {queries.DOCUMENTS}
            JOIN derivations v ON (v.tenant_id, v.document_id) = (d.tenant_id, d.id)
            WHERE (v.tenant_id, v.source_id) = ($1, $2) ORDER BY d.id LIMIT 1 FOR UPDATE OF d""",
        source["tenant_id"],
        source["id"],
    ):
        await purge(tx, derived)


def _require_original(document: Row) -> None:
    if document["derived_by"]:
        raise Conflict(
            "this note is derived, and is erased when a source changes. "
            "Store your text as a note of your own."
        )


def _require_consistent(columns: Columns) -> None:
    if columns.get("pinned") and columns.get("expires_at"):
        raise InvalidInput("a note cannot be pinned and also expire; leave out pinned or ttl_days")


async def require_allowed(tx: Tx, document: Row, expires_at: datetime | None) -> None:
    """An earlier end takes a manager, unless every version of the note is the caller's own."""
    if expires_at is None or (document["expires_at"] and document["expires_at"] <= expires_at):
        return
    if not (await _is_sole_author(tx, document) or await _manages(tx, document)):
        raise Forbidden(
            "expiry would erase what others wrote in this note, so a new or shorter ttl_days "
            "needs the manager relation on the tenant. Leave it out, or delete the note."
        )


async def _is_sole_author(tx: Tx, document: Row) -> bool:
    author: str | None = await tx.conn.fetchval(
        "SELECT sole_author FROM documents WHERE (tenant_id, id) = ($1, $2)",
        *(document["tenant_id"], document["id"]),
    )
    return author == tx.subject.id


async def _manages(tx: Tx, document: Row) -> bool:
    """Not from the readable set, which lacks a system admin's tenants unless they are named."""
    return await tx.can("manager", tuples.tenant(document["tenant_id"]))
