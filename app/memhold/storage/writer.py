"""The one write path for documents. Text, index, tuples and history commit together.

Callers have been admitted to `tx.tenant_id`, and have locked any `document` that they pass.
"""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import count, groupby
from operator import itemgetter
from typing import Any, Literal
from uuid import UUID, uuid4

import asyncpg

from memhold.authz import tuples
from memhold.core import Tx
from memhold.db.models.notes import Section
from memhold.db.sql import Params, Writes, fetch_first
from memhold.errors import Conflict, NotFound
from memhold.index.corpus import Corpus
from memhold.storage import (
    backlog,
    drafts,
    edges,
    indexing,
    queries,
    quotas,
    secret_checks,
    text_links,
    versions,
    write_rules,
)
from memhold.storage.backlog import Task
from memhold.storage.document import Document, State
from memhold.storage.drafts import Draft
from memhold.storage.eraser import Eraser
from memhold.storage.indexing import InPlace
from memhold.storage.paths import Path
from memhold.text.sections import split

Change = Literal[
    "create", "overwrite", "update_section", "update_title", "update_attributes", "merge",
    "archive", "restore", "delete", "append", "replace_text", "move", "erase_secrets",
]  # fmt: skip
Columns = Mapping[str, Any]

# These make a version even if they change nothing. Else undoing one would undo an earlier change.
_ALWAYS_A_VERSION = ("merge", "restore", "archive", "delete")


@dataclass(frozen=True)
class Saved:
    document: Document
    outcome: Literal["created", "changed", "unchanged"]
    # These sections are searchable by keyword only, until a job has embedded them.
    unembedded: Sequence[UUID] = ()
    warnings: Sequence[str] = ()

    @property
    def pending(self) -> bool:
        return bool(self.unembedded)


@dataclass(frozen=True)
class New:
    """A note that has passed `checked`, with the columns of its row."""

    path: Path
    draft: Draft
    values: Columns
    warnings: Sequence[str]

    @property
    def id(self) -> UUID:
        key: UUID = self.values["id"]
        return key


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
        write_rules.require_version(current, expected_version)
        if current:
            return await revise(tx, current, draft, columns, change="overwrite")
        if saved := await create(tx, path, draft, columns, linked=linked):
            return saved


async def locked(tx: Tx, version: int | None, *, states: tuple[State, ...] = ("live",)) -> Document:
    """The document that the operation was admitted to, locked, if it is still at `version`."""
    document = await queries.lock(tx, tx.document_id, states=states)
    write_rules.require_version(document, version)
    return document


async def at_path(tx: Tx, path: Path) -> Document | None:
    """The live document there, locked. One that has expired is erased, which frees its path."""
    write_rules.require_category(tx, path.category)
    condition = "(d.tenant_id, d.path) = ($1, $2) AND d.state = 'live' FOR NO KEY UPDATE OF d"
    for document in await queries.where(tx, condition, tx.tenant_id, str(path)):
        if not (
            document.expires_at
            and await tx.conn.fetchval("SELECT $1::timestamptz <= now()", document.expires_at)
        ):
            return document
        await purge(tx, document)
    return None


async def create(
    tx: Tx, path: Path, draft: Draft, columns: Columns, *, linked: bool = False
) -> Saved | None:
    """None if a live document has taken the path. `columns` may set times and `state` too.

    A `linked` one gets automatic links.
    """
    return (await create_all(tx, [await checked(tx, path, draft, columns)], linked=linked))[0]


async def checked(tx: Tx, path: Path, draft: Draft, columns: Columns) -> New:
    """Applies the rules that a new note must pass by itself. It writes nothing."""
    values = {
        "title": draft.title or path.slug,
        "doc_type": path.doc_type,
        **columns,
        **path._asdict(),
        "tenant_id": tx.tenant_id,
        "id": uuid4(),
        "sole_author": tx.subject.id,
        **draft.columns,
    }
    if not values.get("derived_by"):  # which has its sources' project
        values["project"] = tx.subject.project_for(values.get("project"))
    write_rules.require_consistent(values)
    await write_rules.require_may_pin(tx, values.get("pinned"))
    return New(path, draft, values, await secret_checks.check(tx, draft.content, values))


async def instants(tx: Tx) -> Iterator[dict[str, Any]]:
    """The times of one new note after another, so that the notes of a set keep their order."""
    now = await tx.conn.fetchval("SELECT now()")
    times = (now + timedelta(microseconds=step) for step in count())
    return (dict.fromkeys(("created_at", "updated_at", "occurred_at"), at) for at in times)


async def create_all(tx: Tx, notes: Sequence[New], *, linked: bool = False) -> list[Saved | None]:
    """`create` for a set, in as many round trips as for one. The quota takes all or none."""
    inserted = await _insert_rows(tx, notes)
    made = [(inserted[note.id], note.draft) for note in notes if note.id in inserted]
    if not made:
        return [None] * len(notes)
    documents, tenant = [document for document, _ in made], tuples.tenant(tx.tenant_id)
    counted = (each for each in notes if each.id in inserted and not each.values.get("derived_by"))
    await quotas.charge_new(
        tx, [n.draft.content + (n.values.get("message") or "") for n in counted]
    )
    writes = Writes()
    tuples.add(writes, (tuples.Tuple(tuples.document(key), "tenant", tenant) for key in inserted))
    sections = await indexing.add_new(writes, made)
    versions.record_new(tx, writes, documents, sections.rows)
    await text_links.created(tx, writes, [(document, draft.content) for document, draft in made])
    start_job = backlog.adding(tx, writes, Task.LINK, list(inserted)) if linked else None
    await writes.send(tx.conn)
    if start_job:
        await start_job()
    # Last, since the model may still be at work.
    texts = [draft for _, draft in made]
    pending = iter(await indexing.write_all_vectors(tx, sections.unembedded(), texts))
    return [
        Saved(inserted[note.id], "created", next(pending), note.warnings)
        if note.id in inserted
        else None
        for note in notes
    ]


async def revise(
    tx: Tx,
    document: Document,
    draft: Draft,
    columns: Columns,
    *,
    change: Change,
    in_place: InPlace | None = None,
) -> Saved:
    """Gives the document the draft's text. `{"state": "live"}` brings a retired one back."""
    old_text = await queries.content_of(tx, document)
    rewritten = draft.content != old_text
    values = dict(columns)
    if values.get("project"):
        values["project"] = tx.subject.project_for(values["project"])
    if rewritten:
        write_rules.require_original(document)
        title = values.get("title") or await title_after(tx, document, draft)
        # The message that a note was made from would else keep words that were taken out.
        values = {"message": None, **values, "title": title, **draft.columns}
    warnings = await secret_checks.check(
        tx,
        draft.content,
        values,
        before=(document, old_text),
        whole=change == "overwrite",
        # These only bring back what the note's history holds anyway.
        may_refuse=change not in ("restore", "archive", "delete"),
    )
    if not (rewritten or change in _ALWAYS_A_VERSION) and values.items() <= vars(document).items():
        return Saved(document, "unchanged", warnings=warnings)
    values["section_count"] = len(draft.sections)  # a newer release may split a text otherwise
    await write_rules.require_may_expire(tx, document, values.get("expires_at"))
    await write_rules.require_may_pin(tx, document.pinned or values.get("pinned"))
    revised = await _update(tx, document, values)
    # A merge goes on to delete more than it adds.
    if not revised.derived_by and change != "merge":
        counted = None if document.state == "deleted" else old_text
        message = values.get("message") if counted else await queries.message_of(tx, revised)
        await quotas.charge(tx, draft.content + (message or ""), before=counted)
    written = await indexing.write_sections(tx, revised, draft, before=document, in_place=in_place)
    if revised.state == "live" and document.state != "live":
        await edges.remove_superseding(tx, *document.key)
    removed = await _remove_grants(tx, revised)
    await versions.record(
        tx, revised, change, draft.content, before=old_text, removed_grants=removed
    )
    await text_links.revised(tx, document, revised, old_text, draft.content)
    if rewritten and revised.state == "live":
        await backlog.add(tx, Task.LINK, revised.id)
    # A derived note could else be read longer than its source, or by keys that no longer read it.
    limits = (revised.expires_at, revised.category) != (document.expires_at, document.category)
    if rewritten or revised.sensitivity or limits or change in ("archive", "delete"):
        await _erase_derived(tx, document)
    return Saved(revised, "changed", await indexing.write_vectors(tx, written, draft), warnings)


async def amend(tx: Tx, document: Document, columns: Columns, *, change: Change) -> Saved:
    """Changes columns, and leaves the text as it is."""
    draft = await drafts.outline(await queries.content_of(tx, document))
    return await revise(tx, document, draft, columns, change=change)


async def move(tx: Tx, document: Document, path: Path) -> Saved:
    write_rules.require_original(document)
    if str(path) == document.path:
        return Saved(document, "unchanged")
    # First without a lock, or two notes that go for each other's paths would deadlock.
    if await queries.at_path(tx, path, tenant_id=tx.tenant_id) or await at_path(tx, path):
        raise _taken(str(path))
    return await amend(tx, document, columns_at(document, path), change="move")


async def vacate(tx: Tx, document: Document) -> None:
    """Frees its path for another note. The caller goes on to `revise` it, with a path.

    Paths must be unique after each statement, so two notes could else not swap theirs.
    """
    await tx.conn.execute(
        "UPDATE documents SET slug = '.' || id WHERE (tenant_id, id) = ($1, $2)", *document.key
    )


def columns_at(document: Document, path: Path) -> dict[str, Any]:
    """Those that put it at `path`. A title or type that came from the old path follows."""
    old, columns = Path.parse(document.path), dict[str, Any](path._asdict())
    if document.title == old.slug:
        columns["title"] = path.slug
    if document.doc_type == old.doc_type:
        columns["doc_type"] = path.doc_type
    return columns


async def title_after(tx: Tx, document: Document, draft: Draft) -> str:
    """A note's title follows its text only when the text's own title changes.

    So a title that somebody chose outlasts edits of the body.
    """
    if not draft.title or draft.title == document.title:
        return document.title
    before = await asyncio.to_thread(split, await queries.content_of(tx, document))
    return document.title if draft.title == before.title else draft.title


async def retire(tx: Tx, document: Document, state: Literal["archived", "deleted"]) -> Document:
    """Takes the document out of all reads, and frees its path. It can be restored."""
    if document.state == "live":
        await write_rules.require_may_pin(tx, document.pinned)
        await indexing.unindex(tx, document)
    await _erase_derived(tx, document)
    retired = await _update(tx, document, {"state": state})
    change, text = (
        "delete" if state == "deleted" else "archive",
        await queries.content_of(tx, retired),
    )
    removed = await _remove_grants(tx, retired)
    await versions.record(tx, retired, change, text, before=text, removed_grants=removed)
    await text_links.retired(tx, retired)
    return retired


async def purge(tx: Tx, document: Document, *, requested: bool = False) -> None:
    """Erases the document with its versions, links and all that was derived from it.

    A `requested` purge, unlike an expiry, leaves a tombstone so that sync repeats it elsewhere.
    """
    if requested:
        await tx.conn.execute("INSERT INTO tombstones VALUES ($1, $2)", *document.key)
    if document.state == "live":
        await indexing.unindex(tx, document)
    await _erase_derived(tx, document)
    await tuples.forget(tx.conn, tuples.document(document.id))
    await text_links.forget(tx, document, wholly=requested or document.has_expired)
    await tx.conn.execute("DELETE FROM documents WHERE (tenant_id, id) = ($1, $2)", *document.key)


async def erase(tx: Tx, document: Document, text: str, eraser: Eraser) -> Document | None:
    """Takes secrets out of the note as it is, once they are out of its versions.

    None if it has none. What it says stays the same, so it keeps its authors, dates and age.
    """
    erased = await asyncio.to_thread(eraser.text, text)
    values = {
        **eraser.path(document.path, document.id)._asdict(),
        "title": eraser.title(document.title, document.path, document.id),
        **await asyncio.to_thread(eraser.attributes, document.attributes()),
    }
    message = await queries.message_of(tx, document)
    if message and (left := await asyncio.to_thread(eraser.message, message)) != message:
        values["message"] = left
    if erased == text and values.items() <= vars(document).items():
        return None
    draft = await drafts.outline(erased)
    is_live, bind = document.state == "live", Params()
    # The last version of a retired note must stay the one that retired it.
    update = f"""UPDATE documents SET {bind.assignments(values | draft.columns)}
                     {", version = version + 1, updated_at = now()" if is_live else ""}
                 WHERE (tenant_id, id) = ({bind(document.tenant_id)}, {bind(document.id)})"""
    revised = await _write_row(tx, update, bind)
    assert revised, "the caller holds the row's lock"
    sections = await queries.sections_of(tx, document)
    written = await indexing.write_sections(tx, revised, draft, before=document)
    await indexing.write_vectors(tx, written, draft)
    await indexing.credit_as(tx, revised, sections)
    if is_live:
        await versions.record(tx, revised, "erase_secrets", erased, before=erased)
        await backlog.add(tx, Task.LINK, revised.id)
    return revised


async def erase_traces(tx: Tx, document: Document, eraser: Eraser, *, held: bool) -> bool:
    """Of secrets in former names, links and derived notes. False if the note had none anywhere.

    `held` says that its text or a version had one.
    """
    text = await queries.content_of(tx, document)
    held |= await text_links.erased(tx, document, text, eraser.touches)
    held |= await edges.relabel(tx, document.id, eraser.label)
    if held:
        await _erase_derived(tx, document)
    return held


async def verify(tx: Tx, document: Document, section_id: UUID) -> Section:
    """Restarts a section's age. That makes no version, so the current one records it."""
    if not (section := await indexing.verify(tx, section_id)):
        raise NotFound("the section has just been replaced. Read the document again.")
    await versions.refresh_times(tx, document)
    return section


async def renew(tx: Tx, document_ids: Sequence[UUID], lifetime: timedelta) -> int:
    """Puts off their expiry, and tells of how many. It may follow every read, so is no version."""
    bind = Params()
    end = f"now() + {bind(lifetime, 'interval')}"
    renewed = await tx.conn.fetch(
        f"""UPDATE documents SET expires_at = {end}
            WHERE tenant_id = {bind(tx.tenant_id)} AND id = ANY (ARRAY(
                SELECT d.id FROM documents d
                WHERE {Corpus(tx.readable).within(tx.tenant_id).documents(bind)}
                  AND d.id = ANY ({bind(document_ids, "uuid[]")})
                  AND d.expires_at < {end} AND d.derived_by IS NULL
                ORDER BY d.id FOR NO KEY UPDATE))
            RETURNING id""",
        *bind,
    )
    return len(renewed)


async def add_sources(tx: Tx, document_id: UUID, source_ids: Sequence[UUID]) -> None:
    """Records whose words a derived document repeats, so that it is erased with them."""
    await tx.conn.execute(
        """INSERT INTO derivations SELECT tenant_id, id, unnest($3::uuid[]) FROM documents
           WHERE (tenant_id, id) = ($1, $2) AND derived_by IS NOT NULL ON CONFLICT DO NOTHING""",
        *(tx.tenant_id, document_id, source_ids),
    )


async def unpin_all(tx: Tx, tenant_id: UUID) -> None:
    """In each version too, so that no revert pins a note again."""
    await tx.conn.execute(
        "UPDATE documents SET pinned = false, pinned_by = NULL WHERE tenant_id = $1 AND pinned",
        tenant_id,
    )
    await versions.forget_pins(tx.conn, tenant_id)


async def _insert_rows(tx: Tx, notes: Sequence[New]) -> dict[UUID, Document]:
    """In the order of their paths, or two sets could each wait for a path that the other holds."""

    def insertion(values: Columns) -> tuple[str, Params]:
        bind = Params()
        author = bind(tx.signature.author)
        text = f"""INSERT INTO documents ({", ".join(values)}, author, pinned_by)
                   VALUES ({", ".join(map(bind, values.values()))}, {author},
                           {author if values.get("pinned") else "NULL"})
                   ON CONFLICT (tenant_id, path) WHERE state = 'live' DO NOTHING"""
        return text, bind

    in_order = sorted(notes, key=lambda note: str(note.path))
    rows = []
    for text, alike in groupby((insertion(note.values) for note in in_order), itemgetter(0)):
        rows += await tx.conn.fetchmany(_returning(text), [bind for _, bind in alike])
    return {row["id"]: Document(**row) for row in rows}


async def _write_row(tx: Tx, statement: str, bind: Params) -> Document | None:
    return await fetch_first(tx.conn, Document, _returning(statement), *bind)


def _returning(statement: str) -> str:
    return f"""WITH d AS ({statement} RETURNING *)
               SELECT {queries.COLUMNS} FROM d JOIN tenant_labels t ON t.id = d.tenant_id"""


async def _update(tx: Tx, document: Document, values: Columns) -> Document:
    write_rules.require_consistent({**vars(document), **values})
    bind = Params()
    writer = bind(tx.subject.id, "text")
    now = "" if "updated_at" in values else ", updated_at = now()"
    update = f"""UPDATE documents SET {bind.assignments(values)}, version = version + 1{now},
                     sole_author = CASE WHEN sole_author = {writer} THEN {writer} END
                     {_authorship(tx, bind, document, values)}
                 WHERE (tenant_id, id) = ({bind(document.tenant_id)}, {bind(document.id)})"""
    try:
        updated = await _write_row(tx, update, bind)
    except asyncpg.UniqueViolationError:
        path = Path(*(values.get(part, getattr(document, part)) for part in Path._fields))
        raise _taken(str(path)) from None
    assert updated, "the caller holds the row's lock"
    return updated


def _authorship(tx: Tx, bind: Params, document: Document, values: Columns) -> str:
    """Further assignments, for an update that changes the text or `occurred_at`, or pins."""
    more = ""
    if "content" in values:
        # An import or sync brings the time of its edit. It counts if it keeps the texts in order.
        given = bind(values.get("updated_at"), "timestamptz")
        more += f""", author = {bind(tx.signature.author)}, text_version = version + 1,
            rewritten_at = CASE WHEN {given} > coalesce(rewritten_at, created_at)
                                THEN least({given}, now()) ELSE now() END"""
    if values.get("occurred_at", document.occurred_at) != document.occurred_at:
        more += ", dated_version = version + 1"
    if values.get("pinned") and not document.pinned:
        more += f", pinned_by = {bind(tx.signature.author)}"
    return more


def _taken(path: str) -> Conflict:
    return Conflict(
        f"another document now lives at {path}. Choose another path, or move or delete that one.",
        path=path,
    )


async def _remove_grants(tx: Tx, document: Document) -> list[tuples.Tuple]:
    """Those of a deleted note. Its version keeps them, for a revert."""
    if document.state != "deleted":
        return []
    return await tuples.delete_grants(tx.conn, tuples.document(document.id))


async def _erase_derived(tx: Tx, source: Document) -> None:
    # An array, since for a join the planner walks all of the tenant's documents in order.
    condition = """d.tenant_id = $1 AND d.id = ANY (ARRAY(
                       SELECT document_id FROM derivations WHERE (tenant_id, source_id) = ($1, $2)))
                   ORDER BY d.id LIMIT 1 FOR UPDATE OF d"""
    # One at a time, since erasing one also erases those derived from it in turn.
    while derived := await queries.where(tx, condition, *source.key):
        await purge(tx, derived[0])
