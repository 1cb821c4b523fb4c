"""Reads and sets the state of one key. The server and the client both go through here."""

from typing import Any, NamedTuple
from uuid import UUID

from memhold.core import Tx
from memhold.db.sql import fetch_first
from memhold.storage import edges, queries, secret_checks, text_links, writer
from memhold.storage.paths import Path
from memhold.transfer import first_paths
from memhold.transfer.formats import native
from memhold.transfer.formats.native import LinkLine, Reference
from memhold.transfer.sync import entries
from memhold.transfer.sync.changes import Change, State, body_of, placed

_BY_KEY = "(f.tenant_id, f.key) = ($1, $2)"


class Held(NamedTuple):
    """What this instance has for a key."""

    change: Change
    # Set also for a row that counts as gone, such as a deleted document.
    row_id: UUID | None


class PathTaken(Exception):
    def __init__(self, occupant_id: UUID) -> None:
        self.occupant_id = occupant_id


class EndMissing(Exception):
    """A link names a document that is not here."""


async def read(tx: Tx, kind: str, key: UUID, *, lock: bool) -> Held:
    return await (_document if kind == "document" else _link)(tx, key, lock)


async def write(tx: Tx, held: Held, change: Change) -> UUID | None:
    """Make what is `held` equal to the change. Nothing is written if this raises."""
    if change.link:
        return await _put_link(tx, change.link)
    if change.document:
        return await _put_document(tx, held, change)
    if held.row_id and held.change.kind == "document":
        await _remove_document(tx, held.row_id, purge=change.state == "purged")
    elif held.row_id:
        await edges.remove(tx, held.row_id)
    return None


async def _document(tx: Tx, key: UUID, lock: bool) -> Held:
    def held(row_id: UUID, present: bool, state: State, first: str, **columns: Any) -> Held:
        change = Change(key=key, kind="document", state="gone")
        if present:
            times, line = columns.pop("section_times"), native.document_line(**columns)
            change = Change(
                key=key,
                kind="document",
                state=state,
                document=placed(line, first),
                section_times=times,
                moved_to=None if line.path == first else line.path,
            )
        return Held(change, row_id)

    # A note that was deleted and imported again has the same key as the deleted one.
    query = f"""SELECT f.row_id, {entries.present("d")} AS present, d.state,
                       {first_paths.of("d")} AS first, {native.DOCUMENT_COLUMNS}
                FROM feed_entries f
                JOIN documents d ON (d.tenant_id, d.id) = (f.tenant_id, f.row_id) WHERE {_BY_KEY}
                ORDER BY present DESC, d.state <> 'live', d.updated_at DESC LIMIT 1
                {"FOR NO KEY UPDATE OF d" if lock else ""}"""
    if found := await fetch_first(tx.conn, held, query, tx.tenant_id, key):
        return found
    query = f"""SELECT true FROM feed_entries f JOIN tombstones t
                ON (t.tenant_id, t.document_id) = (f.tenant_id, f.row_id) WHERE {_BY_KEY}"""
    purged = await tx.conn.fetchval(query, tx.tenant_id, key)
    return Held(Change(key=key, kind="document", state="purged" if purged else "gone"), None)


async def _link(tx: Tx, key: UUID, lock: bool) -> Held:
    def held(row_id: UUID, **columns: Any) -> Held:
        line = native.link_line(**columns)
        return Held(Change(key=key, kind="link", state="live", link=line), row_id)

    query = f"""SELECT f.row_id, {first_paths.of("s")} AS source_path, s.created_at AS source_time,
                       {first_paths.of("t")} AS target_path, t.created_at AS target_time,
                       e.edge_type, e.strength, e.label FROM {entries.LINKS}
                JOIN feed_entries f ON (f.tenant_id, f.row_id) = (e.tenant_id, e.id)
                WHERE {_BY_KEY} AND {entries.LINK_PRESENT} LIMIT 1
                {"FOR UPDATE OF e" if lock else ""}"""
    found = await fetch_first(tx.conn, held, query, tx.tenant_id, key)
    return found or Held(Change(key=key, kind="link", state="gone"), None)


async def _put_document(tx: Tx, held: Held, change: Change) -> UUID:
    note, state = change.note(), change.state
    path = Path.parse(note.path)
    columns, draft = note.columns() | path._asdict() | {"state": state}, await note.draft()
    occupant = await writer.at_path(tx, path)
    if state == "live" and occupant and occupant.id != held.row_id:
        raise PathTaken(occupant.id)
    # The held row may be gone by now: `at_path` erases a note that has expired.
    condition = "(d.tenant_id, d.id) = ($1, $2) FOR NO KEY UPDATE OF d"
    if found := await queries.where(tx, condition, tx.tenant_id, held.row_id):
        (current,) = found
        del columns["created_at"]
        if (current.state, state) == ("live", "archived"):
            current = await writer.retire(tx, current, "archived")
        how: writer.Change = "overwrite"
        if state == "live" and current.state != "live":
            how = "restore"
            # The writer trusts a restore to bring back only what the note once had.
            await secret_checks.refuse_early(tx, draft.content, columns, current)
        elif body_of(change.digest) == body_of(held.change.digest):
            how = "move"
        return (await writer.revise(tx, current, draft, columns, change=how)).document.id
    if not (saved := await writer.create(tx, path, draft, columns)):
        return await _put_document(tx, held, change)  # a writer took the path just now
    if change.document and change.moved_to:
        await first_paths.put(tx, saved.document, change.document.path)
        await text_links.came_from(tx, saved.document, change.document.path)
    await entries.register(tx, "document", saved.document.id)
    return saved.document.id


async def _remove_document(tx: Tx, document_id: UUID, *, purge: bool) -> None:
    document = await queries.lock(tx, document_id, states=queries.ANY_STATE)
    if purge:
        await writer.purge(tx, document, requested=True)
    elif document.state != "deleted":
        await writer.retire(tx, document, "deleted")
    else:
        return
    action = "purge_document" if purge else "delete_document"
    await tx.audit(action, f"document:{document_id}", reason="sync")


async def _put_link(tx: Tx, link: LinkLine) -> UUID:
    """A note that the link supersedes is not archived here: that comes as a change of its own."""
    source_id, target_id = await _end(tx, link.source), await _end(tx, link.target)
    if source_id == target_id:
        raise EndMissing
    details = link.model_dump(include={"edge_type", "strength", "label"})
    edge_id = await edges.put(tx, source_id, target_id, **details, overwrite=True)
    await entries.register(tx, "link", edge_id)
    return edge_id


async def _end(tx: Tx, end: Reference) -> UUID:
    if (document_id := await first_paths.find(tx, end.path, end.created_at)) is None:
        raise EndMissing
    return document_id
