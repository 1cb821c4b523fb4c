"""An import's records in the database, and the tally of what became of them."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import Field, TypeAdapter

from memhold.core.tx import Tx
from memhold.schemas import Maybe, Name, Result
from memhold.transfer.reading.items import Options
from memhold.transfer.reading.sources import too_many_records
from memhold.transfer.records import Item, Link, Note, Problem


class ImportOptions(Options):
    on_conflict: Literal["skip", "overwrite"] = Field(
        "overwrite", description="What to do where a different note has the path"
    )
    owner: Name | None = Field(None, description="The `owner` label for every note")
    dry_run: bool = Field(False, description="Report what would happen, and store nothing")

    def only_options(self) -> dict[str, object]:
        return self.model_dump(include=set(ImportOptions.model_fields))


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


# Each record is stored under a savepoint, and PostgreSQL slows down past 64 in a transaction.
LOT = 50
LOT_BYTES = 4 * 2**20
# Links are queued from here on, so that every note is in before the first of them.
_LINKS = 2**40
_SEVERITY = {"failed": 0, "warning": 1, "skipped": 2}
_notes, _links = TypeAdapter(Note), TypeAdapter(Link)

# A mention is a link inside a note, and so no record of its own.
Kind = Literal["note", "link", "mention"]


@dataclass(frozen=True)
class Queued:
    position: int
    kind: Kind
    record: Note | Link


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[tuple[int, Problem]] = field(default_factory=list)

    def report(self, position: int, problem: Problem) -> None:
        self.counts[problem.outcome] += 1
        self.problems.append((position, problem))

    async def save(self, tx: Tx, import_id: UUID) -> None:
        await tx.conn.executemany(
            "INSERT INTO import_problems VALUES ($1, $2, $3, $4, $5, $6, $7)",
            [
                (tx.tenant_id, import_id, _SEVERITY[p.outcome], at, p.location, p.outcome, p.reason)
                for at, p in self.problems
            ],
        )
        await tx.conn.execute(
            """UPDATE imports SET total = total + $3, imported = imported + $4 + $5,
                   overwritten = overwritten + $5, skipped = skipped + $6, failed = failed + $7,
                   updated_at = now()
               WHERE (tenant_id, id) = ($1, $2)""",
            tx.tenant_id,
            import_id,
            *(
                self.counts[name]
                for name in ("total", "created", "overwritten", "skipped", "failed")
            ),
        )


async def fill(tx: Tx, import_id: UUID, items: Iterator[Item], *, limit: int | None) -> None:
    """Queue every record. Files are read and parsed on a thread, a lot at a time."""
    positions, total = itertools.count(1), 0
    while True:
        rows, tally = await asyncio.to_thread(_next_lot, items, positions)
        if not rows and not tally.problems:
            return
        total += tally.counts["total"]
        if limit and total > limit:
            raise too_many_records(limit)
        await tx.conn.executemany(
            "INSERT INTO import_records VALUES ($1, $2, $3, $4, $5)",
            [(tx.tenant_id, import_id, *row) for row in rows],
        )
        await tally.save(tx, import_id)


def _next_lot(
    items: Iterator[Item], positions: Iterator[int]
) -> tuple[list[tuple[int, Kind, str]], Tally]:
    rows: list[tuple[int, Kind, str]] = []
    tally, size = Tally(), 0
    for item in itertools.islice(items, 10 * LOT):
        tally.counts["total"] += not (isinstance(item, Problem) and item.outcome == "warning")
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
            if size > LOT_BYTES:
                break
    return rows, tally


async def take(tx: Tx, import_id: UUID, *, after: int) -> list[Queued]:
    """Remove the next lot. The caller holds the job's row."""
    rows = await tx.conn.fetch(
        f"""DELETE FROM import_records
            WHERE (tenant_id, import_id) = ($1, $2) AND position > $3 AND position <= (
                SELECT max(position) FROM (
                    SELECT position, sum(size) OVER (ORDER BY position) - size AS before
                    FROM (SELECT position, octet_length(record) AS size FROM import_records
                          WHERE (tenant_id, import_id) = ($1, $2) AND position > $3
                          ORDER BY position LIMIT {LOT}) lot
                ) sized WHERE before < {LOT_BYTES})
            RETURNING position, kind, record""",
        tx.tenant_id,
        import_id,
        after,
    )
    return [
        Queued(position, kind, (_notes if kind == "note" else _links).validate_json(record))
        for position, kind, record in sorted(map(tuple, rows))
    ]
