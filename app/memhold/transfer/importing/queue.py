"""An import's tables: the job, its queue of records, the names of its notes, and its problems."""

import asyncio
import hashlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, NamedTuple
from uuid import UUID

from pydantic import Field, TypeAdapter

from memhold.core import Tx
from memhold.db.models.transfer import Import
from memhold.db.sql import Params, fetch_first, fetch_one
from memhold.errors import InvalidInput
from memhold.schemas import Maybe, Result
from memhold.transfer.reading.items import ImportOptions
from memhold.transfer.reading.sources import too_many_records
from memhold.transfer.records import End, Item, Link, Note, Problem, is_record

MAX_OPEN_IMPORTS = 20
KEPT_DAYS = 30
JOB_COLUMNS = """tenant_id, id, name, status, options -> 'dry_run' AS dry_run, total, imported,
    overwritten, skipped, failed, error, created_at, updated_at,
    skipped - (SELECT count(*) FROM import_problems p WHERE outcome = 'skipped'
               AND (p.tenant_id, p.import_id) = (imports.tenant_id, imports.id)) AS unchanged"""
# A record that goes alone takes a savepoint, and PostgreSQL slows down past 64 in a transaction.
BATCH = 50
# So many times as many are taken of those that are likely to go as a set.
SET_FACTOR = 5
BATCH_BYTES = 4 * 2**20
# Links are queued from here on, so that every note is in before the first of them.
_LINKS = 2**40
_SEVERITY = {"failed": 0, "warning": 1, "skipped": 2}
_notes, _links = TypeAdapter(Note), TypeAdapter(Link)

# A mention is a link inside a note, and so no record of its own.
Kind = Literal["note", "link", "mention"]


class ImportJob(Result):
    id: UUID
    tenant_id: UUID
    name: str
    status: Literal["queued", "running", "succeeded", "failed"]
    dry_run: bool
    total: int
    imported: int = Field(description="Records stored, the overwritten ones included")
    overwritten: int
    skipped: int
    unchanged: int = Field(description="Those of the skipped that were here already")
    failed: int
    pending_embeddings: Maybe[int] = None
    problem_count: int = 0
    problems: list[Problem] = Field(default_factory=list)
    error: Maybe[str] = None
    created_at: datetime
    updated_at: datetime

    @property
    def finished(self) -> bool:
        return self.status in ("succeeded", "failed")

    @property
    def done(self) -> int:
        return self.imported + self.skipped + self.failed


class Queued(NamedTuple):
    position: int
    kind: Kind
    record: Note | Link


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[tuple[int, Problem, UUID | None]] = field(default_factory=list)

    def report(self, position: int, problem: Problem, other_id: UUID | None = None) -> None:
        self.counts[problem.outcome] += 1
        self.problems.append((position, problem, other_id))

    async def save(self, tx: Tx, import_id: UUID) -> None:
        key = (tx.tenant_id, import_id)
        await tx.conn.executemany(
            """INSERT INTO import_problems
                   (tenant_id, import_id, severity, position, location, outcome, reason, other_id)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8)""",
            [
                (*key, _SEVERITY[p.outcome], at, p.location, p.outcome, p.reason, other_id)
                for at, p, other_id in self.problems
            ],
        )
        query = """UPDATE imports SET total = total + $3, imported = imported + $4 + $5,
                       overwritten = overwritten + $5, skipped = skipped + $6, failed = failed + $7,
                       updated_at = now()
                   WHERE (tenant_id, id) = ($1, $2)"""
        counts = [self.counts[n] for n in ("total", "created", "overwritten", "skipped", "failed")]
        await tx.conn.execute(query, *key, *counts)


async def create(
    tx: Tx, options: ImportOptions, name: str, relation: str, upload: bytes | None
) -> ImportJob:
    """Also removes the tenant's old jobs."""
    still_open = await tx.conn.fetchval(
        f"""WITH pruned AS (DELETE FROM imports WHERE tenant_id = $1
                            AND updated_at < now() - interval '{KEPT_DAYS} days')
            SELECT count(*) FROM imports WHERE tenant_id = $1 AND upload IS NOT NULL""",
        tx.tenant_id,
    )
    if upload is not None and still_open >= MAX_OPEN_IMPORTS:
        raise InvalidInput(
            f"{still_open} uploads are waiting in this tenant. Let them start first."
        )
    assert tx.subject.operator or tx.subject.credential_id, "a job needs a credential to run with"
    chosen = options.model_dump(include=set(ImportOptions.model_fields))
    text = """INSERT INTO imports
                  (tenant_id, credential_id, project, relation, name, options, upload)
              VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id"""
    subject = tx.subject
    values = (tx.tenant_id, subject.credential_id, subject.project, relation, name, chosen, upload)
    import_id = await tx.conn.fetchval(text, *values)
    text = f"SELECT {JOB_COLUMNS} FROM imports WHERE (tenant_id, id) = ($1, $2)"
    return await fetch_one(tx.conn, ImportJob, text, tx.tenant_id, import_id)


async def lock(tx: Tx, import_id: UUID, *, gives_way: bool = False) -> Import | None:
    """None once the job has ended. A transaction that `gives_way` waits for no lock for long."""
    if gives_way:
        await tx.conn.execute("SET LOCAL lock_timeout = '500ms'")
    text = """SELECT * FROM imports WHERE (tenant_id, id) = ($1, $2)
              AND status IN ('queued', 'running') FOR NO KEY UPDATE"""
    return await fetch_first(tx.conn, Import, text, tx.tenant_id, import_id)


async def record_step(tx: Tx, import_id: UUID, position: int) -> None:
    query = """UPDATE imports SET status = 'running', upload = NULL, position = $3,
               steps = steps + 1 WHERE (tenant_id, id) = ($1, $2)"""
    await tx.conn.execute(query, tx.tenant_id, import_id, position)


async def end(tx: Tx, import_id: UUID, error: str | None) -> None:
    """Ties each problem to the note that it came with, so that a purge erases both."""
    key = (tx.tenant_id, import_id)
    await tx.conn.execute(
        """UPDATE import_problems p SET document_id = (
               SELECT d.id FROM import_names n
               JOIN documents d ON (d.tenant_id, d.id) = (n.tenant_id, n.document_id)
               WHERE (n.tenant_id, n.import_id) = ($1, $2)
                 AND n.name = sha256(convert_to('at:' || p.location, 'UTF8'))
               LIMIT 1 FOR KEY SHARE OF d)
           WHERE (tenant_id, import_id) = ($1, $2)""",
        *key,
    )
    for table in ("import_names", "import_records"):
        await tx.conn.execute(f"DELETE FROM {table} WHERE (tenant_id, import_id) = ($1, $2)", *key)
    query = """UPDATE imports SET status = $3, error = $4, upload = NULL, updated_at = now(),
                   failed = total - imported - skipped
               WHERE (tenant_id, id) = ($1, $2)"""
    await tx.conn.execute(query, *key, "failed" if error else "succeeded", error)


async def discard_problems(tx: Tx, document_id: UUID) -> None:
    """Those that may quote the note."""
    query = "DELETE FROM import_problems WHERE tenant_id = $1 AND $2 IN (document_id, other_id)"
    await tx.conn.execute(query, tx.tenant_id, document_id)


async def fill(tx: Tx, import_id: UUID, items: Iterator[Item], *, limit: int | None) -> None:
    """Queue every record. Files are read and parsed on a thread, a batch at a time."""
    positions, total = itertools.count(1), 0
    while True:
        rows, tally = await asyncio.to_thread(_next_batch, items, positions)
        if not rows and not tally.problems:
            return
        total += tally.counts["total"]
        if limit and total > limit:
            raise too_many_records(limit)
        columns = "position bigint, kind text, record text"
        await _insert(tx, "INSERT INTO import_records", import_id, columns, rows)
        await tally.save(tx, import_id)


async def take(tx: Tx, job: Import) -> list[Queued]:
    """Remove the next batch. The caller holds the job's row."""
    are_mostly_new = job.imported - job.overwritten > job.overwritten + job.skipped
    query = f"""DELETE FROM import_records
                WHERE (tenant_id, import_id) = ($1, $2) AND position > $3 AND position <= (
                    SELECT max(position) FROM (
                        SELECT position, sum(size) OVER earlier - size AS before,
                               count(*) FILTER (WHERE kind <> ALL ($4)) OVER earlier AS alone
                        FROM (SELECT position, kind, octet_length(record) AS size
                              FROM import_records
                              WHERE (tenant_id, import_id) = ($1, $2) AND position > $3
                              ORDER BY position LIMIT {SET_FACTOR * BATCH}) batch
                        WINDOW earlier AS (ORDER BY position)
                    ) sized WHERE before < {BATCH_BYTES} AND alone <= {BATCH})
                RETURNING position, kind, record"""
    as_sets = ["mention", "note"] if are_mostly_new else ["mention"]
    rows = await tx.conn.fetch(query, tx.tenant_id, job.id, job.position, as_sets)
    return [
        Queued(position, kind, (_notes if kind == "note" else _links).validate_json(record))
        for position, kind, record in sorted(map(tuple, rows))
    ]


async def remember_names(tx: Tx, import_id: UUID, stored: Iterable[tuple[int, Note, UUID]]) -> None:
    """Takes each record's position, and the id of its note."""
    rows = (
        (name, rank, position, document_id)
        for position, note, document_id in stored
        for rank, name in enumerate(_digests([*note.names, f"at:{note.location}"]), 1)
    )
    columns = "name bytea, rank integer, position bigint, document_id uuid"
    await _insert(tx, "INSERT INTO import_names", import_id, columns, rows)


async def named(tx: Tx, import_id: UUID, ends: Sequence[End]) -> list[UUID | None]:
    """For each, the note of this import that has the earliest of its names."""
    bind = Params()
    given = bind.table(
        "at integer, choice integer, name bytea",
        ((at, *each) for at, end in enumerate(ends) for each in enumerate(_digests(end.names))),
    )
    rows = await tx.conn.fetch(
        f"""SELECT DISTINCT ON (at) at, document_id FROM {given}, LATERAL (
                SELECT document_id FROM import_names
                WHERE (tenant_id, import_id, name)
                    = ({bind(tx.tenant_id)}, {bind(import_id)}, given.name)
                ORDER BY rank, position LIMIT 1) n
            ORDER BY at, choice""",
        *bind,
    )
    found = dict(map(tuple, rows))
    return [found.get(at) for at in range(len(ends))]


async def _insert(
    tx: Tx, insert: str, import_id: UUID, columns: str, rows: Iterable[Sequence[object]]
) -> None:
    """`columns` are all of the table's, in order, after the tenant and the import."""
    bind = Params()
    key = f"{bind(tx.tenant_id, 'uuid')}, {bind(import_id, 'uuid')}"
    given = bind.table(columns, rows)
    await tx.conn.execute(f"{insert} SELECT {key}, * FROM {given}", *bind)


def _next_batch(
    items: Iterator[Item], positions: Iterator[int]
) -> tuple[list[tuple[int, Kind, str]], Tally]:
    rows: list[tuple[int, Kind, str]] = []
    tally, size = Tally(), 0
    for item in itertools.islice(items, 10 * BATCH):
        tally.counts["total"] += is_record(item)
        if isinstance(item, Problem):
            tally.report(next(positions), item)
        elif isinstance(item, Link):
            rows.append((_LINKS + next(positions), "link", _links.dump_json(item).decode()))
        else:
            for link in item.links:
                rows.append((_LINKS + next(positions), "mention", _links.dump_json(link).decode()))
            record = _notes.dump_json(replace(item, links=())).decode()
            rows.append((next(positions), "note", record))
            size += len(record) + 200 * len(item.links)
            if size > BATCH_BYTES:
                break
    return rows, tally


def _digests(names: Iterable[str]) -> list[bytes]:
    return [hashlib.sha256(name.encode()).digest() for name in names]
