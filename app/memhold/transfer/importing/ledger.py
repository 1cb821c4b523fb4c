"""What earlier imports brought, kept as digests, so that the next can tell what was done since.

`imported_keys` says that a record or a link was once imported, and outlasts a purge.
`imported_notes` has the digests of what a record said, and is erased with the note.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Literal, NamedTuple
from uuid import UUID

from pydantic_core import to_jsonable_python

from memhold.attributes import UNSET
from memhold.core import Tx
from memhold.db.sql import Params, Row, Writes, fetch_first
from memhold.storage import queries
from memhold.storage.document import Document, real_title
from memhold.storage.paths import Path
from memhold.transfer.reading.items import ImportOptions
from memhold.transfer.records import Note

# A file's times move when it is merely copied, so they never make a record count as changed.
TIMES = {"created_at", "updated_at"}
# So that thousands of files with one text do not each read all the others' rows.
_TWINS_READ = 20

# How an import left a note. A `superseded` one is archived, though its record is not.
LeftAs = Literal["live", "archived", "superseded"]


class Run(NamedTuple):
    """One import."""

    id: UUID
    name: str
    options: ImportOptions

    @property
    def forced(self) -> bool:
        return self.options.on_conflict == "force"

    @property
    def source(self) -> bytes:
        return _digest(self.name)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """What is known of a record's last import. A digest that is not known is None."""

    document_id: UUID | None  # None once the note is erased
    state: LeftAs = "live"
    source: bytes | None = None
    record: bytes | None = None
    note: bytes | None = None
    # It has no row, and comes from the note's history, which may show that nobody edited it.
    inferred: bool = False
    untouched: bool = False

    def is_edited(self, document: Document, text: str) -> bool:
        restored = document.state == "live" and self.state != "live"
        return restored or not (self.untouched or self.note == _of_note(document, text))


class Recalled(NamedTuple):
    entry: Entry | None
    # These spare a new record the searches for a note to meet, and for a twin.
    path_used: bool
    text_seen: bool


class Twin(NamedTuple):
    id: UUID
    path: str
    state: str


def of_record(note: Note, columns: dict[str, Any]) -> bytes:
    return _digest(note.content, {name: columns[name] for name in columns.keys() - TIMES})


async def recall(tx: Tx, note: Note) -> Recalled:
    (row,) = map(dict, await _look_up(tx, [note]))
    known, path_used, text_seen = map(row.pop, ("known", "path_used", "text_seen"))
    if known:
        return Recalled(Entry(**row), path_used=True, text_seen=False)
    return Recalled(await _infer(tx, note) if path_used else None, path_used, text_seen)


async def are_new(tx: Tx, notes: Sequence[Note]) -> list[bool]:
    """For each, whether `recall` would find nothing of it."""
    rows = await _look_up(tx, notes)
    return [not (row["known"] or row["path_used"] or row["text_seen"]) for row in rows]


async def _look_up(tx: Tx, notes: Sequence[Note]) -> list[Row]:
    bind = Params()
    tenant = bind(tx.tenant_id, "uuid")
    given = bind.table(
        "at integer, key bytea, path text, created_at timestamptz, file_text bytea",
        ((at, _key(n), n.path, n.created_at, _file_text(n)) for at, n in enumerate(notes)),
    )

    def has(table: str, column: str) -> str:
        own = f"(tenant_id, {column}) = ({tenant}, given.{column})"
        return f"EXISTS (SELECT FROM {table} WHERE {own} OFFSET 0)"

    return await tx.conn.fetch(
        f"""SELECT {has("imported_keys", "key")} AS known, document_id,
                   coalesce(state, 'live') AS state, source, record, note,
                   {has("documents", "path")} OR {has("first_paths", "path")}
                       OR {has("first_paths", "created_at")} AS path_used,
                   {has("imported_notes", "file_text")} AS text_seen
            FROM {given} LEFT JOIN LATERAL (
                SELECT * FROM imported_notes
                WHERE (tenant_id, key) = ({tenant}, given.key) OFFSET 0) n ON true
            ORDER BY at""",
        *bind,
    )


async def _infer(tx: Tx, note: Note) -> Entry | None:
    """For a note that was imported before there was a ledger.

    It is or began at the record's path. Either it once had the record's text, or its creation time
    was given to it, which shows an import. A record of our own export always has a text that its
    note once had, so there only the time counts.
    """
    text = """
        SELECT d.id AS document_id, true AS inferred,
               CASE WHEN $6 AND d.state = 'archived' THEN 'archived' ELSE 'live' END AS state,
               d.version - coalesce(base.version, 1) = (
                   SELECT count(*) FROM document_versions WHERE operation = 'move'
                   AND (tenant_id, document_id) = ($1, d.id) AND version > base.version
               ) AS untouched
        FROM documents d LEFT JOIN LATERAL (
            SELECT version, coalesce(content = $3, false) AS had_text FROM document_versions
            WHERE (tenant_id, document_id, path) = ($1, d.id, $2)
              AND operation IN ('create', 'overwrite')
            ORDER BY had_text DESC, version DESC LIMIT 1) base ON true
        WHERE d.tenant_id = $1 AND d.id = ANY (ARRAY(
                  SELECT id FROM documents WHERE (tenant_id, path) = ($1, $2)
                  UNION SELECT document_id FROM first_paths WHERE (tenant_id, path) = ($1, $2)))
          AND coalesce(d.created_at = $4, true) AND coalesce(d.category = ANY ($7), true)
          AND NOT EXISTS (SELECT FROM imported_notes WHERE (tenant_id, document_id) = ($1, d.id))
          AND (NOT $5 AND coalesce(base.had_text, d.content = $3) OR d.created_at <> (
                  SELECT created_at FROM document_versions
                  WHERE (tenant_id, document_id, version) = ($1, d.id, 1)))
        ORDER BY coalesce(base.had_text, d.content = $3) DESC, d.state <> 'live', d.path <> $2,
                 d.updated_at DESC LIMIT 1"""
    values = (note.path, note.content, note.known_since, note.is_ours, note.archived)
    return await fetch_first(tx.conn, Entry, text, tx.tenant_id, *values, tx.subject.categories)


async def twin(tx: Tx, run: Run, note: Note) -> Twin | None:
    """The note that another import made of a file with this text, held against a purge."""
    text = f"""SELECT d.id, d.path, d.state FROM documents d
               WHERE d.tenant_id = $1 AND d.id = ANY (ARRAY(
                   SELECT document_id FROM (
                       SELECT document_id, import_id FROM imported_notes
                       WHERE (tenant_id, file_text) = ($1, $2) LIMIT {_TWINS_READ}) same
                   WHERE import_id <> $3))
                 AND coalesce(d.category = ANY ($4), true) AND coalesce(d.expires_at > now(), true)
               ORDER BY d.state <> 'live', d.path LIMIT 1 FOR KEY SHARE"""
    values = (_file_text(note), run.id, tx.subject.categories)
    return await fetch_first(tx.conn, Twin, text, tx.tenant_id, *values)


async def remember(tx: Tx, run: Run, *done: tuple[Note, bytes, Document]) -> None:
    """Takes records with their digests, and the notes that now say what they do."""

    def row(note: Note, record: bytes, document: Document) -> tuple[object, ...]:
        retired = "archived" if note.archived else "superseded"
        digests = (run.source, record, _file_text(note), _of_note(document, note.content))
        return _key(note), document.id, "live" if document.state == "live" else retired, *digests

    await _put(tx, run, starmap(row, done))


async def adopt(tx: Tx, run: Run, note: Note, entry: Entry) -> None:
    """Keeps an inferred entry, since the history that it came from goes with a purge."""
    await _put(tx, run, [(_key(note), entry.document_id, entry.state, None, None, None, None)])


async def is_edited(tx: Tx, document_id: UUID) -> bool:
    """Of a live note, since it was imported. False for any other."""
    query = """SELECT note FROM imported_notes
               WHERE (tenant_id, document_id, state) = ($1, $2, 'live')"""
    if not (left := [note for (note,) in await tx.conn.fetch(query, tx.tenant_id, document_id)]):
        return False
    document = await queries.lock(tx, document_id, states=queries.ANY_STATE)
    now = _of_note(document, await queries.content_of(tx, document))
    return document.state == "live" and now not in left


async def superseded(tx: Tx, document_id: UUID) -> None:
    """By an imported link, so the archiving was not somebody's later change."""
    query = """UPDATE imported_notes SET state = 'superseded'
               WHERE (tenant_id, document_id, state) = ($1, $2, 'live')"""
    await tx.conn.execute(query, tx.tenant_id, document_id)


async def forget_text(tx: Tx, document_id: UUID) -> None:
    """A digest would confirm a guess at an erased secret. The note then counts as edited."""
    query = """UPDATE imported_notes SET source = NULL, record = NULL, file_text = NULL, note = NULL
               WHERE (tenant_id, document_id) = ($1, $2)"""
    await tx.conn.execute(query, tx.tenant_id, document_id)


def link_key(source_id: UUID, target_id: UUID, edge_type: str) -> bytes:
    return _digest(source_id, target_id, edge_type)


async def remember_link(tx: Tx, key: bytes) -> None:
    query = "INSERT INTO imported_keys VALUES ($1, $2) ON CONFLICT DO NOTHING"
    await tx.conn.execute(query, tx.tenant_id, key)


async def _put(tx: Tx, run: Run, rows: Iterable[Sequence[object]]) -> None:
    writes = Writes()
    tenant, import_id = writes.bind(tx.tenant_id, "uuid"), writes.bind(run.id, "uuid")
    given = writes.bind.table(
        """key bytea, document_id uuid, state text, source bytea, record bytea, file_text bytea,
           note bytea""",
        rows,
    )
    writes.add(
        f"INSERT INTO imported_keys SELECT {tenant}, key FROM {given} ON CONFLICT DO NOTHING"
    )
    changing = ("document_id", "state", "source", "record", "file_text", "note", "import_id")
    writes.add(
        f"""INSERT INTO imported_notes (tenant_id, key, {", ".join(changing)})
            SELECT {tenant}, *, {import_id} FROM {given} ON CONFLICT (tenant_id, key) DO UPDATE
            SET {", ".join(f"{name} = excluded.{name}" for name in changing)}"""
    )
    await writes.send(tx.conn)


def _key(note: Note) -> bytes:
    """Archived notes share their paths with each other and with a live one."""
    since = note.known_since
    return _digest(note.path, since.timestamp() if since else note.archived)


def _file_text(note: Note) -> bytes | None:
    return _digest(note.content) if note.is_file else None


def _of_note(document: Document, text: str) -> bytes:
    """The same after a move, and after a release adds an attribute."""
    path = Path.parse(document.path)
    doc_type = None if document.doc_type == path.doc_type else document.doc_type
    attributes = {n: value for n, value in document.attributes().items() if value != UNSET.get(n)}
    return _digest(text, real_title(document.title, path.slug), doc_type, attributes)


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(json.dumps(to_jsonable_python(parts), sort_keys=True).encode()).digest()
