"""Who changed which notes and links of a tenant, and how."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from uuid import UUID

from pydantic import Field

from memhold.core import Effect, OnTenant, Tx, operation
from memhold.db.sql import Params, Row, by_key
from memhold.documents.history import DETAILS, DetailChange, detail_changes
from memhold.index.corpus import Corpus
from memhold.schemas import IfSet, Limit, Maybe, Name, Offset, Result, TenantArguments, Time
from memhold.storage import actors, links, masking, previews, queries, staleness, versions
from memhold.storage.actors import Actor, ActorName
from memhold.text import diff

# Longer texts are not compared. What a change only added to one is still shown.
MAX_COMPARED_BYTES = 2**16
MAX_DIFF_LINES = 30
MAX_LINE_CHARS = 200

_SIGNS = {"same": " ", "added": "+", "removed": "-", "gap": "@"}


class ListActivity(TenantArguments):
    actor: ActorName | None = None
    project: Name | None = None
    since: Time | None = None
    until: Time | None = None
    diffs: bool = True
    limit: Limit = 20
    offset: Offset = 0


class Activity(Result):
    at: datetime
    actor: str
    by: str
    # Names just this key or connection, as `actor` of list_activity and revert_changes.
    actor_id: str
    # As in a note's history, or "link" or "unlink".
    operation: str
    document_id: UUID
    path: str
    version: Maybe[int] = None
    changes: IfSet[list[DetailChange]] = Field(default_factory=list)
    diff: Maybe[str] = None
    # Why a change of the text has no diff: withheld, sensitive, too_long or no_earlier_version.
    no_diff: Maybe[str] = None
    edge_type: Maybe[str] = None
    target_id: Maybe[UUID] = None
    target_path: Maybe[str] = None
    # If the change was part of a revert. undo_revert takes it.
    revert_id: Maybe[UUID] = None


@operation(access=OnTenant("member"), effect=Effect.READ, toolset="curation")
async def list_activity(tx: Tx, args: ListActivity) -> Sequence[Activity]:
    """List who changed which notes and links of a tenant, newest first, with short diffs."""
    actor = await find_actor(tx, args.actor) if args.actor else None
    bind = Params()
    order = "ORDER BY at DESC, version DESC, document_id, target_id, edge_type, number DESC"
    # Each side is cut on its own, so that it reads only the newest of its index.
    most = bind(args.offset + args.limit, "bigint")
    sides = (f"({side} {order} LIMIT {most})" for side in _changes(tx, bind, args, actor))
    rows = await tx.conn.fetch(
        f"""SELECT at, who AS actor, credential_id, operation, document_id, path,
                   coalesce(credential_id::text, who) AS actor_id, version, edge_type, target_id,
                   target_path, revert_id
            FROM ({" UNION ALL ".join(sides)} {order}
                  LIMIT {bind(args.limit)} OFFSET {bind(args.offset)}) page {order}""",
        *bind,
    )
    entries = [Activity(**row) for row in await actors.named(tx, rows)]
    await _describe(tx, entries, diffs=args.diffs)
    return entries


async def find_actor(tx: Tx, wanted: str) -> Actor:
    """Among those whose changes in the operation's tenant the caller can see."""
    return await actors.find(tx, wanted, partial(_has_changes, tx))


async def _has_changes(tx: Tx, actor: Actor) -> bool:
    bind = Params()
    sides = _changes(tx, bind, None, actor)
    query = "SELECT " + " OR ".join(f"EXISTS ({side})" for side in sides)
    return bool(await tx.conn.fetchval(query, *bind))


def _changes(
    tx: Tx, bind: Params, args: ListActivity | None, actor: Actor | None
) -> tuple[str, str]:
    """The readable changes of notes, and those of links, in the same columns."""

    def chosen(row: str) -> str:
        since, until = (args.since, args.until) if args else (None, None)
        conditions = [
            f"{row}.tenant_id = {bind(tx.tenant_id)}",
            f"{row}.created_at >= coalesce({bind(since, 'timestamptz')}, '-infinity')",
            f"{row}.created_at < coalesce({bind(until, 'timestamptz')}, 'infinity')",
        ]
        if args and (project := tx.subject.project_for(args.project)):
            conditions.append(f"{row}.project = {bind(project)}")
        return " AND ".join([*conditions, actor.made(bind, row)] if actor else conditions)

    corpus = Corpus(tx.readable).within(tx.tenant_id)
    ends = partial(links.readable_end, tx, bind, states=queries.ANY_STATE)
    return (
        f"""SELECT v.created_at AS at, v.actor AS who, v.credential_id, v.operation, v.document_id,
                   v.path, v.version, NULL AS edge_type, NULL::uuid AS target_id,
                   NULL AS target_path, v.revert_id, 0 AS number
            FROM document_versions v, {queries.document_at("v.tenant_id", "v.document_id")}
            WHERE {chosen("v")} AND {versions.readable(tx, bind)}
              AND {corpus.documents(bind, states=queries.ANY_STATE)}""",
        f"""SELECT e.created_at AS at, e.actor AS who, e.credential_id,
                   CASE WHEN e.new IS NULL THEN 'unlink' ELSE 'link' END AS operation,
                   e.source_id AS document_id, source.path COLLATE "default",
                   NULL::integer AS version, e.edge_type, e.target_id, target.path AS target_path,
                   e.revert_id, e.version AS number
            FROM link_changes e, {ends("e.source_id")} source, {ends("e.target_id")} target
            WHERE {chosen("e")}""",
    )


async def _describe(tx: Tx, entries: Sequence[Activity], *, diffs: bool) -> None:
    """Adds how each version differs from the one before, if the caller may read that too."""
    of_notes = [entry for entry in entries if entry.version]
    bind = Params()
    tenant, wanted = bind(tx.tenant_id, "uuid"), bind(diffs, "boolean")
    ids = bind([entry.document_id for entry in of_notes], "uuid[]")
    numbers = bind([entry.version for entry in of_notes], "integer[]")

    def version(number: str) -> str:
        return f"""LATERAL (
            SELECT {DETAILS} AS details, {versions.BYTES} AS bytes, section_times, depth,
                   head + tail AS kept,
                   CASE WHEN own.rewritten AND {versions.BYTES} <= {MAX_COMPARED_BYTES}
                        THEN {versions.TEXT} END AS text,
                   CASE WHEN own.rewritten AND (version = 1 OR depth > 0) THEN
                        left(coalesce(inserted, content), {MAX_DIFF_LINES * MAX_LINE_CHARS}) END
                        AS start
            FROM document_versions v
            WHERE (tenant_id, document_id, version) = ({tenant}, page.id, {number})
              AND {versions.readable(tx, bind)} OFFSET 0)"""

    rows = await tx.conn.fetch(
        f"""SELECT old.details AS old_details, new.details, own.rewritten, old.text AS old_text,
                   new.text, d.doc_type, t.staleness_mode, {masking.IS_ON} AS masks,
                   {previews.QUOTABLE} AS is_quotable,
                   CASE WHEN page.number = 1 OR new.depth > 0 AND new.kept = old.bytes
                        THEN new.start END AS added,
                   (SELECT min(at) FROM (
                        SELECT unnest(old.section_times || new.section_times) UNION ALL
                        SELECT coalesce(verified_at, created_at) FROM sections
                        WHERE (tenant_id, document_id) = (d.tenant_id, d.id)) times (at)
                    WHERE t.staleness_mode = 'hard') AS oldest
            FROM unnest({ids}, {numbers}) WITH ORDINALITY page (id, number, place)
            CROSS JOIN {by_key("documents", tenant, "page.id")} d
            JOIN tenant_labels t ON t.id = {tenant}
            CROSS JOIN LATERAL (
                SELECT {wanted} AND text_version = version AS rewritten FROM document_versions
                WHERE (tenant_id, document_id, version) = ({tenant}, page.id, page.number)) own
            CROSS JOIN {version("page.number")} new
            LEFT JOIN {version("page.number - 1")} old ON true ORDER BY page.place""",
        *bind,
    )

    def fill() -> None:
        for entry, row in zip(of_notes, rows, strict=True):
            entry.changes = detail_changes(row["old_details"] or {}, row["details"])
            if row["rewritten"]:
                entry.diff, entry.no_diff = _diff(tx, row)

    await asyncio.to_thread(fill)


def _diff(tx: Tx, row: Row) -> tuple[str | None, str | None]:
    """The diff, or why there is none. As in history, any stale section withholds all of it."""
    aging = row["oldest"], row["staleness_mode"], row["doc_type"]
    if row["oldest"] and staleness.shown(tx, "", *aging, force=False)["content"] is None:
        return None, "withheld"
    if not row["is_quotable"]:
        return None, "sensitive"
    old, new, added = (
        masking.whole(row[name], row["masks"]).shown() for name in ("old_text", "text", "added")
    )
    if old and new:
        return _brief(diff.diff(old, new)) or None, None
    if added:
        return _brief(diff.diff("", added.strip("\r\n"))), None
    return None, "too_long" if row["old_details"] else "no_earlier_version"


def _brief(rows: Sequence[diff.Row]) -> str:
    lines = []
    for row in rows[:MAX_DIFF_LINES]:
        # A long line is cut around its change.
        skipped = len(row.before) - MAX_LINE_CHARS // 4 if row.changed or row.after else 0
        line = row.before + row.changed + row.after
        if len(line) > MAX_LINE_CHARS and skipped > 0:
            line = "…" + line[skipped:]
        if len(line) > MAX_LINE_CHARS:
            line = line[: MAX_LINE_CHARS - 1] + "…"
        lines.append(f"{_SIGNS[row.kind]} {line}")
    if len(rows) > MAX_DIFF_LINES:
        lines.append("@ the rest is in the note's history")
    return "\n".join(lines)
