"""Taking back all that one actor changed since some time, and undoing that."""

import asyncio
import hashlib
from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from uuid import UUID, uuid4

from pydantic import Field

from memhold.authz import tuples
from memhold.core import Effect, OnTenant, Tx, operation
from memhold.curation import queue
from memhold.db.sql import Params
from memhold.documents import revert_plan
from memhold.documents.activity import find_actor
from memhold.documents.revert_plan import Chosen, LinkUndoing, NoteUndoing, Plan
from memhold.errors import Conflict, NotFound
from memhold.schemas import IfSet, Limit, Maybe, Name, Offset, Result, TenantArguments, Time
from memhold.storage import drafts, edges, queries, quotas, text_links, versions, writer
from memhold.storage.actors import Actor, ActorName
from memhold.storage.document import Document
from memhold.storage.paths import Path
from memhold.storage.versions import Reverting


class _Revert(TenantArguments):
    dry_run: bool = Field(True, description="false does it")
    expected_plan: Name | None = Field(None, description="A dry run's plan: do only that")
    limit: Limit = 50
    offset: Offset = 0


class RevertChanges(_Revert):
    actor: ActorName
    since: Time


class UndoRevert(_Revert):
    revert_id: UUID


class Item(Result):
    """A note, or a link from it."""

    action: Literal["restore", "delete", "archive", "link", "unlink", "leave"]
    document_id: UUID
    path: str
    new_path: Maybe[str] = None
    # Which of the text, the title and the attributes go back.
    differing: IfSet[list[str]] = Field(default_factory=list)
    # Who gets back a grant that a deletion removed, and who loses it again in an undo.
    shared_with: IfSet[list[str]] = Field(default_factory=list)
    unshared_with: IfSet[list[str]] = Field(default_factory=list)
    edge_type: Maybe[str] = None
    target_path: Maybe[str] = None
    reason: Maybe[str] = None


class Reverted(Result):
    dry_run: bool
    actor: Maybe[str] = None
    plan: str
    # For undo_revert, if anything was changed.
    revert_id: Maybe[UUID] = None
    # How many changes are taken back, in how many notes and links, and how many of those are left.
    changes: int
    notes: int
    links: int
    left: int
    # Notes that the actor removed, and that have been erased for good.
    erased: IfSet[int] = 0
    # One page of them. Those that are left come first.
    items: list[Item]


@operation(access=OnTenant("manager"), effect=Effect.DESTROY, toolset="curation", governs=True)
async def revert_changes(tx: Tx, args: RevertChanges) -> Reverted:
    """Take back all that one person, key or client changed in a tenant since a time. A note that
    someone else changed afterwards is left and listed. Previews, unless dry_run=false."""
    actor = await find_actor(tx, args.actor)

    def chosen(bind: Params) -> str:
        since = bind(args.since)
        return f"({actor.made(bind, 'v')} AND v.created_at >= {since} AND v.revert_id IS NULL)"

    reverted = await _revert(tx, args, chosen)
    reverted.actor, reverted.erased = actor.name, await _erased(tx, actor, args.since)
    if reverted.revert_id:
        what = f"those of {actor.name} since {args.since:%Y-%m-%d %H:%M} UTC"
        await tx.audit("revert_changes", f"revert:{reverted.revert_id} {what}")
    return reverted


@operation(access=OnTenant("manager"), effect=Effect.DESTROY, toolset="curation", governs=True)
async def undo_revert(tx: Tx, args: UndoRevert) -> Reverted:
    """Take back one revert, and nothing else. Previews, unless dry_run=false."""
    made = "SELECT FROM {} WHERE (tenant_id, revert_id) = ($1, $2)".format
    query = f"SELECT EXISTS ({made('document_versions')}) OR EXISTS ({made('link_changes')})"
    if not await tx.conn.fetchval(query, tx.tenant_id, args.revert_id):
        raise NotFound("no such revert in this tenant. list_activity shows each one's revert_id.")
    reverted = await _revert(tx, args, lambda bind: f"v.revert_id = {bind(args.revert_id)}")
    if reverted.revert_id:
        await tx.audit("undo_revert", f"revert:{args.revert_id}")
    return reverted


async def _revert(tx: Tx, args: _Revert, chosen: Chosen) -> Reverted:
    if not tx.live.history_enabled:
        raise Conflict(
            "history is off, so a revert could not be undone. Ask a system admin to turn it on."
        )
    plan = await revert_plan.make(tx, chosen, lock=not args.dry_run)
    reverted = await asyncio.to_thread(_summary, plan, args)
    if args.expected_plan not in (None, reverted.plan):
        raise Conflict(
            "these notes have changed since the preview, so nothing was done. Preview again. "
            "If they are still writing, revoke their key first.",
            plan=reverted.plan,
        )
    if not args.dry_run and (reverted.notes or reverted.links):
        reverted.revert_id = uuid4()
        await tx.lift_limits()
        async with quotas.charged_as_one(tx):
            await _carry_out(tx, plan, reverted.revert_id)
    return reverted


def _summary(plan: Plan, args: _Revert) -> Reverted:
    undoings: list[NoteUndoing | LinkUndoing] = [*plan.notes, *plan.links]
    items = [*map(_of_note, plan.notes), *(_of_link(link, plan) for link in plan.links)]
    digest = hashlib.sha256()
    for undoing, item in zip(undoings, items, strict=True):
        if not undoing.reason:
            digest.update(f"{undoing.taken} {item.model_dump_json()}".encode())
    items.sort(key=lambda item: (not item.reason, bool(item.edge_type), item.path))
    return Reverted(
        dry_run=args.dry_run,
        plan=digest.hexdigest()[:16],
        changes=sum(len(each.taken) for each in undoings if not each.reason),
        notes=sum(not note.reason for note in plan.notes),
        links=sum(not link.reason for link in plan.links),
        left=sum(bool(each.reason) for each in undoings),
        items=items[args.offset : args.offset + args.limit],
    )


def _of_note(note: NoteUndoing) -> Item:
    item = Item(action="leave", document_id=note.document.id, path=note.document.path)
    if note.reason:
        return Item.of(item, reason=note.reason)
    return Item.of(
        item,
        action=_CHANGES[note.state],
        new_path=None if note.path == item.path else note.path,
        differing=note.differing,
        shared_with=[f"{g.name} ({g.relation})" for g in note.grants if g.returns],
        unshared_with=[f"{g.name} ({g.relation})" for g in note.grants if not g.returns],
    )


def _of_link(link: LinkUndoing, plan: Plan) -> Item:
    return Item(
        action="leave" if link.reason else "link" if link.details else "unlink",
        document_id=link.ends.source_id,
        path=plan.documents[link.ends.source_id].path,
        edge_type=link.ends.edge_type,
        target_path=plan.documents[link.ends.target_id].path,
        reason=link.reason,
    )


async def _erased(tx: Tx, actor: Actor, since: datetime) -> int:
    bind = Params()
    tenant = bind(tx.tenant_id, "uuid")
    query = f"""WITH a AS MATERIALIZED (
                    SELECT actor, substr(target, 10, 36)::uuid AS id, acting_credential(
                           nullif(split_part(credential, ':', 2), '')::uuid) AS credential_id
                    FROM audit_log WHERE tenant_id = {tenant} AND at >= {bind(since)}
                      AND action IN ('purge_document', 'delete_document', 'forget'))
                SELECT count(DISTINCT id) FROM a WHERE {actor.made(bind, "a")}
                  AND NOT EXISTS (SELECT FROM {queries.document_at(tenant, "a.id")})"""
    return int(await tx.conn.fetchval(query, *bind))


_CHANGES: dict[str, writer.Change] = {"live": "restore", "archived": "archive", "deleted": "delete"}


async def _carry_out(tx: Tx, plan: Plan, revert_id: UUID) -> None:
    """Embeds nothing, so that the notes are not held while a model works. A job does that."""
    # Links first, since a note that comes back to life drops those that supersede it.
    for link in (link for link in plan.links if not link.reason):
        reverting = Reverting(revert_id, link.restores)
        if link.details:
            await edges.put(tx, *link.ends, **link.details, overwrite=True, reverting=reverting)
        elif link.edge_id:
            await edges.remove(tx, link.edge_id, reverting=reverting)

    notes = [note for note in plan.notes if not note.reason]
    wanted = {note.path: note for note in notes if note.state == "live"}
    for note in notes:
        if note.document.state == "live" and wanted.get(note.document.path, note) is not note:
            await writer.vacate(tx, note.document)
    # Derived notes first, newest first: a change of its source would erase one from under us.
    notes.sort(key=lambda note: (not note.document.derived_by, -_born(note.document)))
    for note in notes:
        await versions.mark(
            tx,
            await _put_back(tx, note),
            Reverting(revert_id, note.restores),
            returned_grants=await _change_grants(tx, note, returning=True),
            removed_grants=await _change_grants(tx, note, returning=False),
        )
    await _follow_merges(tx, notes)


def _born(document: Document) -> float:
    return document.created_at.timestamp()


async def _put_back(tx: Tx, note: NoteUndoing) -> Document:
    document, path = note.document, Path.parse(note.path)
    if then := await versions.load(tx, document.id, note.restores):
        draft = (await drafts.outline(then.content)).dated(then.section_times)
    else:
        draft = await drafts.outline(await queries.content_of(tx, document))
    if note.state == "live":
        await writer.at_path(tx, path)  # which erases an expired note there
    columns = {**writer.columns_at(document, path), **note.columns, "state": note.state}
    saved = await writer.revise(tx, document, draft, columns, change=_CHANGES[note.state])
    return saved.document


async def _change_grants(tx: Tx, note: NoteUndoing, *, returning: bool) -> list[tuples.Tuple]:
    target, changed = tuples.document(note.document.id), []
    write, action = (tuples.write, "return") if returning else (tuples.delete, "withdraw")
    for relation, kind, subject_id, name, returns in note.grants:
        if returns == returning:
            grantee = tuples.Ref(kind, str(subject_id), "member" if kind == "group" else "")
            changed.append(tuples.Tuple(target, relation, grantee))
            await write(tx.conn, changed[-1])
            await tx.audit(f"{action}_grant", f"{target}#{relation}@{name}")
    return changed


async def _follow_merges(tx: Tx, notes: Sequence[NoteUndoing]) -> None:
    """A merge also hands the loser's names to the winner, and closes their pair of duplicates."""
    by_id = {note.document.id: note for note in notes}
    merges = await tx.conn.fetch(
        """SELECT winner_id, loser_id, loser_version FROM merges m
           JOIN documents d ON (d.tenant_id, d.id, d.state) = (m.tenant_id, winner_id, 'live')
           WHERE m.tenant_id = $1 AND loser_id = ANY ($2)""",
        *(tx.tenant_id, list(by_id)),
    )
    for winner_id, loser_id, loser_version in merges:
        loser = by_id[loser_id]
        if loser.state == "live":
            await text_links.disinherit(tx, winner_id, loser_id)
            await queue.reopen_merged(tx, winner_id, loser_id)
        elif loser.restores == loser_version:
            await text_links.inherit(tx, winner_id, loser.document)
            await queue.close_merged(tx, winner_id, loser_id)
