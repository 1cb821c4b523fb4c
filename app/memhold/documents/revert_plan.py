"""Works out what a revert will do, and what it must leave. It changes nothing.

Notes and links both have numbered versions. A version that a revert made says which earlier one it
`restores`, so a walk back through history skips all that has been taken back already.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from memhold.authz.lookups import END_USERS
from memhold.authz.tuples import end_users
from memhold.core import Tx
from memhold.db.sql import Params
from memhold.documents.history import attributes_at
from memhold.errors import InvalidInput
from memhold.storage import actors, edges, links, queries, versions
from memhold.storage.document import Document, State
from memhold.storage.edges import LinkType

MAX_CHANGES = 10_000

# The changes to take back, as a condition on a version of a note or link named `v`.
Chosen = Callable[[Params], str]


class Ends(NamedTuple):
    source_id: UUID
    target_id: UUID
    edge_type: LinkType


# A version of a note or link, with its writer's name in `by`.
Step = dict[str, Any]


class Regrant(NamedTuple):
    relation: str
    subject_type: str
    subject_id: UUID
    # As the audit log names a grantee.
    name: str
    # False for one that a revert gave back, and that its undo removes again.
    returns: bool


@dataclass(kw_only=True)
class Undoing:
    # The versions that are taken back, newest first.
    taken: list[int]
    # Why it is left as it is, if it is.
    reason: str | None = None

    @property
    def restores(self) -> int:
        return self.taken[-1] - 1


@dataclass(kw_only=True)
class NoteUndoing(Undoing):
    document: Document
    # When the first of those versions was made.
    since: datetime
    # As the note is to be. One that had not been stored is deleted as it stands.
    state: State = "deleted"
    path: str
    columns: dict[str, Any] = field(default_factory=dict)
    same_text: bool = True
    grants: list[Regrant] = field(default_factory=list)

    @property
    def differing(self) -> list[str]:
        now = vars(self.document)
        names = [name for name, value in self.columns.items() if value != now[name]]
        return names if self.same_text else ["text", *names]

    @property
    def is_needed(self) -> bool:
        elsewhere = (self.state, self.path) != (self.document.state, self.document.path)
        return bool(self.reason or elsewhere or self.differing or self.grants)


@dataclass(kw_only=True)
class LinkUndoing(Undoing):
    ends: Ends
    # The edge as it is, and its details as they are to be. None where there is no such link.
    edge_id: UUID | None
    details: dict[str, Any] | None


@dataclass
class Plan:
    notes: list[NoteUndoing]
    links: list[LinkUndoing]
    # Every note that these name.
    documents: dict[UUID, Document]


class _History(NamedTuple):
    table: str
    key: tuple[str, ...]

    def of(self, row: str) -> str:
        return ", ".join(f"{row}.{name}" for name in ("tenant_id", *self.key))


_NOTES = _History("document_versions", ("document_id",))
_LINKS = _History("link_changes", Ends._fields)


async def make(tx: Tx, chosen: Chosen, *, lock: bool) -> Plan:
    """With `lock`, it holds until the transaction ends."""
    if lock:
        await links.one_superseder_at_a_time(tx)
    note_keys, link_keys = [await _touched(tx, history, chosen) for history in (_NOTES, _LINKS)]
    if len(note_keys) + len(link_keys) > MAX_CHANGES:
        raise InvalidInput(
            f"that is over {MAX_CHANGES:,} changes, the most for one revert. Start from a later "
            "time, then revert again from the earlier one."
        )
    ids = {each for key in (*note_keys, *link_keys) for each in key[:2]}
    documents = await _documents(tx, list(ids), lock=lock)

    note_steps = await _steps(tx, _NOTES, chosen, "v.created_at, v.operation")
    link_steps = await _steps(tx, _LINKS, chosen, "v.old, v.new")
    notes = await asyncio.to_thread(lambda: list(_note_undoings(note_steps, documents)))
    await _look_back(tx, [note for note in notes if not note.reason])
    await _find_grants(tx, [note for note in notes if not note.reason and note.state != "deleted"])
    plan = Plan(
        [note for note in notes if note.is_needed],
        await _link_undoings(tx, link_steps, documents),
        documents,
    )
    await _leave_linked(tx, plan, chosen)
    await _leave_displaced(tx, plan)
    await _settle_superseding(tx, plan)
    return plan


def _open_changes(tx: Tx, bind: Params, history: _History, chosen: Chosen) -> str:
    """FROM and WHERE: the chosen changes, less those that the last change took back."""
    return f"""FROM {history.table} v
        WHERE v.tenant_id = {bind(tx.tenant_id)} AND {chosen(bind)} AND v.version <= (
            SELECT CASE WHEN last.version = v.version THEN v.version
                        ELSE coalesce(last.restores, last.version) END
            FROM {history.table} last WHERE ({history.of("last")}) = ({history.of("v")})
            ORDER BY last.version DESC LIMIT 1)"""


async def _touched(tx: Tx, history: _History, chosen: Chosen) -> list[tuple[Any, ...]]:
    """The key of each change, up to one more than is allowed."""
    bind = Params()
    query = f"""SELECT {", ".join(history.key)} {_open_changes(tx, bind, history, chosen)}
                LIMIT {MAX_CHANGES + 1}"""
    return list(map(tuple, await tx.conn.fetch(query, *bind)))


async def _documents(tx: Tx, ids: list[UUID], *, lock: bool = False) -> dict[UUID, Document]:
    condition = f"""d.tenant_id = $1 AND d.id = ANY ($2) AND coalesce(d.expires_at > now(), true)
                    ORDER BY d.id {"FOR NO KEY UPDATE OF d" if lock else ""}"""
    return {each.id: each for each in await queries.where(tx, condition, tx.tenant_id, ids)}


async def _steps(
    tx: Tx, history: _History, chosen: Chosen, more: str
) -> dict[tuple[Any, ...], dict[int, Step]]:
    """Of each note or link, its versions from the first chosen one on."""
    bind = Params()
    key = ", ".join(history.key)
    rows = await tx.conn.fetch(
        f"""SELECT {key}, v.version, v.restores, {more}, chosen, v.actor, v.credential_id
            FROM (SELECT tenant_id, {key}, min(version) AS first
                  {_open_changes(tx, bind, history, chosen)} GROUP BY tenant_id, {key}) touched
            JOIN {history.table} v USING (tenant_id, {key}),
                 LATERAL (SELECT coalesce({chosen(bind)}, false) AS chosen) _
            WHERE v.version >= first ORDER BY {key}""",
        *bind,
    )
    named = await actors.named(tx, rows)

    def grouped() -> dict[tuple[Any, ...], dict[int, Step]]:
        steps: dict[tuple[Any, ...], dict[int, Step]] = defaultdict(dict)
        for row in named:
            steps[tuple(row[name] for name in history.key)][row["version"]] = row
        return steps

    return await asyncio.to_thread(grouped)


_NO_HISTORY = "history was off for some of its changes"


def _walk(steps: Mapping[int, Step], version: int) -> tuple[list[int], str | None]:
    """The chosen versions that still count, and why they cannot be taken back, if they cannot."""
    taken: list[int] = []
    first, reason, obstacle = min(steps), None, None
    while version >= first:
        step = steps.get(version)
        if step is None:
            obstacle = obstacle or _NO_HISTORY
            version = max(number for number in steps if number < version)
            continue
        if step.get("operation") == "erase_secrets":
            pass  # it changed the earlier versions alike, so they can all come back
        elif step["chosen"]:
            taken.append(version)
            reason = obstacle
        elif step["restores"] is not None:
            version = step["restores"]
            continue
        else:
            obstacle = obstacle or f"{step['by']} changed it afterwards"
        version -= 1
    return taken, reason


def _note_undoings(
    steps: Mapping[tuple[Any, ...], Mapping[int, Step]], documents: Mapping[UUID, Document]
) -> Iterator[NoteUndoing]:
    for (document_id,), own in steps.items():
        if document := documents.get(document_id):
            taken, reason = _walk(own, document.version)
            if taken:
                since, path = own[taken[-1]]["created_at"], document.path
                yield NoteUndoing(
                    taken=taken, reason=reason, document=document, since=since, path=path
                )


async def _look_back(tx: Tx, notes: Sequence[NoteUndoing]) -> None:
    """Fills in how each note was before."""
    notes = [note for note in notes if note.restores]
    rows = await tx.conn.fetch(
        f"""SELECT v.state, v.path, v.title, v.attributes,
                   CASE WHEN v.text_version = d.text_version THEN true
                        WHEN {versions.BYTES} <> octet_length(d.content) THEN false
                        ELSE {versions.TEXT} = d.content END AS same_text
            FROM unnest($2::uuid[], $3::integer[]) WITH ORDINALITY wanted (id, number, place)
            CROSS JOIN {queries.document_at("$1::uuid", "wanted.id")} LEFT JOIN LATERAL (
                SELECT * FROM document_versions
                WHERE (tenant_id, document_id, version) = ($1, wanted.id, number) OFFSET 0
            ) v ON true ORDER BY place""",
        *(tx.tenant_id, [note.document.id for note in notes], [note.restores for note in notes]),
    )

    def fill() -> None:
        for note, row in zip(notes, rows, strict=True):
            if row["path"] is None:
                note.reason = _NO_HISTORY
                continue
            then = attributes_at(note.document, row["attributes"])
            note.state, note.path, note.same_text = row["state"], row["path"], row["same_text"]
            note.columns = {"title": row["title"], **then.attributes()}
            if then.has_expired:
                note.reason = "its earlier lifetime is over, so it would be erased at once"

    await asyncio.to_thread(fill)


async def _find_grants(tx: Tx, notes: Sequence[NoteUndoing]) -> None:
    """Those that the versions removed or gave back. The first change of each tells how it was.

    None is touched whose grantee is gone, or has since been granted or refused the note by hand.
    """
    by_id = {note.document.id: note for note in notes}
    taken = [(note.document.id, number) for note in notes for number in note.taken]
    rows = await tx.conn.fetch(
        """WITH v AS MATERIALIZED (
               SELECT v.*, number FROM unnest($2::uuid[], $3::integer[]) taken (id, number),
               LATERAL (
                   SELECT document_id, created_at, removed_grants, returned_grants
                   FROM document_versions
                   WHERE (tenant_id, document_id, version) = ($1, taken.id, number) OFFSET 0) v)
           SELECT DISTINCT ON (v.document_id, spelled)
                  v.document_id, part[1], part[2], part[3]::uuid, name,
                  coalesce(spelled = ANY (removed_grants), false)
           FROM v,
                unnest(removed_grants || returned_grants) spelled,
                string_to_array(spelled, ' ') part, LATERAL (
                    SELECT email AS name FROM users WHERE id::text = part[3]
                    UNION ALL SELECT 'group:' || name FROM groups WHERE id::text = part[3]
                    UNION ALL SELECT $4 WHERE part[3] = $5) grantee
           WHERE NOT EXISTS (
               SELECT FROM audit_log
               WHERE tenant_id = $1 AND at >= v.created_at AND action LIKE '%document_access'
                 AND starts_with(target, 'document:' || v.document_id)
                 AND substring(target FROM '#\\w+@(.*)') = grantee.name)
           ORDER BY v.document_id, spelled, number""",
        *(tx.tenant_id, [key for key, _ in taken], [number for _, number in taken]),
        *(END_USERS, end_users(tx.tenant_id).id),
    )
    for document_id, *grant in rows:
        by_id[document_id].grants.append(Regrant(*grant))


async def _link_undoings(
    tx: Tx, steps: Mapping[tuple[Any, ...], Mapping[int, Step]], documents: Mapping[UUID, Document]
) -> list[LinkUndoing]:
    rows = await tx.conn.fetch(
        f"""SELECT source_id, target_id, edge_type, id, {edges.DETAILS} AS details FROM edges e
            WHERE tenant_id = $1 AND source_id = ANY ($2) AND NOT (automatic OR in_text)""",
        *(tx.tenant_id, list({key[0] for key in steps})),
    )
    held = {tuple(row)[:3]: (row["id"], row["details"]) for row in rows}

    def undoings() -> Iterator[LinkUndoing]:
        for key, own in steps.items():
            taken, reason = _walk(own, max(own))
            if not (taken and key[0] in documents and key[1] in documents):
                continue
            (edge_id, now), then = held.get(key, (None, None)), own[taken[-1]]["old"]
            if now != own[max(own)]["new"]:
                reason = _NO_HISTORY
            if now != then:
                yield LinkUndoing(
                    taken=taken, reason=reason, ends=Ends(*key), edge_id=edge_id, details=then
                )

    return await asyncio.to_thread(lambda: list(undoings()))


async def _leave_linked(tx: Tx, plan: Plan, chosen: Chosen) -> None:
    """Someone else's later `supersedes` counts as a change of both its notes.

    Else a revert could delete the note that replaced another, or revive one that is replaced.
    Any other link of theirs counts for a note that the revert would delete.
    """
    notes = {note.document.id: note for note in plan.notes if not note.reason}
    bind = Params()
    ids = bind(list(notes), "uuid[]")
    query = f"""SELECT source_id, target_id, edge_type, v.created_at, v.actor, v.credential_id
        FROM edges e, LATERAL (
            SELECT created_at, actor, credential_id, revert_id FROM link_changes v
            WHERE ({_LINKS.of("v")}) = ({_LINKS.of("e")}) AND revert_id IS NULL
            ORDER BY version DESC LIMIT 1) v
        WHERE e.tenant_id = {bind(tx.tenant_id)} AND NOT (e.automatic OR e.in_text)
          AND (source_id = ANY ({ids}) OR target_id = ANY ({ids}))
          AND ({chosen(bind)}) IS NOT TRUE ORDER BY v.created_at"""
    going = {link.ends for link in plan.links if not (link.reason or link.details)}
    for row in await actors.named(tx, await tx.conn.fetch(query, *bind)):
        source_id, target_id, kind = row["source_id"], row["target_id"], row["edge_type"]
        at, by = row["created_at"], row["by"]
        for note in filter(None, (notes.get(source_id), notes.get(target_id))):
            matters = kind == "supersedes" or note.state == "deleted"
            if matters and at >= note.since and (source_id, target_id, kind) not in going:
                note.reason = f"{by} gave it a {kind} link afterwards"


async def _leave_displaced(tx: Tx, plan: Plan) -> None:
    """Leaves a note whose path is taken. That note may in turn be in another's way."""
    moving = [note for note in plan.notes if not note.reason]
    wanted = [note for note in moving if note.state == "live"]
    occupants = dict[str, UUID](
        map(
            tuple,
            await tx.conn.fetch(
                """SELECT path, id FROM documents WHERE tenant_id = $1 AND path = ANY ($2)
                   AND state = 'live' AND coalesce(expires_at > now(), true)""",
                *(tx.tenant_id, [note.path for note in wanted]),
            ),
        )
    )
    leaving = {note.document.id for note in moving}
    claims: dict[str, NoteUndoing] = {}
    blocked = []
    # A note that is at its path keeps it. Of the others, the one that had it last gets it.
    wanted.sort(key=lambda note: (occupants.get(note.path) == note.document.id, note.since))
    for note in reversed(wanted):
        occupant = occupants.get(note.path)
        if note.path in claims or (occupant and occupant not in leaving):
            blocked.append(note)
        else:
            claims[note.path] = note
    while blocked:
        note = blocked.pop()
        note.reason = f"another note now has its path {note.path}"
        if note.document.state == "live" and (next_ := claims.pop(note.document.path, None)):
            blocked.append(next_)


async def _settle_superseding(tx: Tx, plan: Plan) -> None:
    """A `supersedes` link goes with the archiving of its target, and a live note has none."""
    notes = {note.document.id: note for note in plan.notes}
    for link in plan.links:
        if link.ends.edge_type == "supersedes" and not link.reason:
            target = notes.get(link.ends.target_id)
            state = (target or plan.documents[link.ends.target_id]).state
            if (target and target.reason) or (link.details and state == "live"):
                link.reason = "the note that it supersedes is left as it is"
    # Those of which there is no history, as from before it was kept for links.
    revived = [key for key, note in notes.items() if not note.reason and note.state == "live"]
    rows = await tx.conn.fetch(
        f"""SELECT source_id, target_id, edge_type, id,
                   (SELECT coalesce(max(version), 0) + 1 FROM link_changes v
                    WHERE ({_LINKS.of("v")}) = ({_LINKS.of("e")})) AS number
            FROM edges e WHERE tenant_id = $1 AND target_id = ANY ($2) AND edge_type = 'supersedes'
            ORDER BY 1, 2""",
        *(tx.tenant_id, [key for key in revived if plan.documents[key].state != "live"]),
    )
    plan.documents |= await _documents(tx, list({row[0] for row in rows} - set(plan.documents)))
    planned = {link.ends for link in plan.links}
    plan.links += [
        LinkUndoing(taken=[number], ends=Ends(*ends), edge_id=edge_id, details=None)
        for *ends, edge_id, number in rows
        if tuple(ends) not in planned and ends[0] in plan.documents
    ]
