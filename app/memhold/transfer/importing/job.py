"""Moves an import forward, one transaction at a time, with its submitter's rights."""

import asyncio
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from itertools import compress
from uuid import UUID

import asyncpg
from pydantic import BaseModel

from memhold.authz.identity import credentials
from memhold.authz.subject import OPERATOR, Subject
from memhold.core import Effect, OnTenant, Services, Tx, job, operation, system_transaction
from memhold.core.throttle import stand_aside
from memhold.db.failures import Locked
from memhold.errors import Forbidden, InvalidInput, MemholdError, NotFound
from memhold.schemas import TenantArguments
from memhold.transfer import bulk
from memhold.transfer.importing import linking, queue, storing
from memhold.transfer.importing.ledger import Run
from memhold.transfer.importing.queue import Queued, Tally
from memhold.transfer.importing.storing import Outcome
from memhold.transfer.reading import items, sources
from memhold.transfer.reading.items import ImportOptions
from memhold.transfer.records import Link, Note, failed, skipped, warning

UPLOAD_LIMITS = sources.Limits(files=10_000, unpacked_bytes=512 * 2**20)
MAX_UPLOAD_RECORDS = 200_000
MAX_INLINE_RECORDS = 1000
# For converting all its files, during which a transaction is open.
MAX_UPLOAD_SECONDS = 600
MAX_INLINE_SECONDS = 15
# Then the job goes to the back of the queue, so that one import cannot hold up the others.
TURN_SECONDS = 5.0
# So it does if it meets a lock, such as that of a `memhold import` which has been suspended.
AFTER_A_LOCK = timedelta(seconds=2)

_NO_LONGER_ALLOWED = (
    "whoever started it may no longer import here; start it again with a key that may"
)


class OfImport(BaseModel):
    tenant_id: UUID
    import_id: UUID


class Advance(TenantArguments):
    import_id: UUID
    gives_way: bool = False


@operation(access=OnTenant("member"), effect=Effect.WRITE, toolset=None)
async def advance_import(tx: Tx, args: Advance) -> int:
    """Take an import's next step, and say how many it has taken; 0 once no record is left."""
    if (job := await queue.lock(tx, args.import_id, gives_way=args.gives_way)) is None:
        return 0
    if not await tx.holds(job.relation):
        raise Forbidden(_NO_LONGER_ALLOWED)
    # The credential does not hold the scope that the import was started under.
    tx.subject = replace(tx.subject, project=job.project)
    options, position = ImportOptions(**job.options), job.position
    if job.upload is not None:
        await tx.lift_limits()
        await read_upload(tx, job.id, job.upload, job.name, options, inline=False)
    elif batch := await queue.take(tx, job):
        await _store(tx, Run(job.id, job.name, options), batch)
        position = batch[-1].position
    else:
        return 0
    await queue.record_step(tx, job.id, position)
    return job.steps + 1


async def read_upload(
    tx: Tx, import_id: UUID, data: bytes, name: str, options: ImportOptions, *, inline: bool
) -> None:
    limit = MAX_INLINE_RECORDS if inline else MAX_UPLOAD_RECORDS
    seconds = MAX_INLINE_SECONDS if inline else MAX_UPLOAD_SECONDS
    opening = sources.open_bytes(data, name=name, limits=UPLOAD_LIMITS)
    with ExitStack() as stack:
        source = await asyncio.to_thread(stack.enter_context, opening)
        if not inline:  # a count refuses a large upload much sooner than reading it would
            await asyncio.to_thread(items.require_at_most, limit, source, options)
        await queue.fill(tx, import_id, items.read(source, options, seconds=seconds), limit=limit)


async def _store(tx: Tx, run: Run, batch: list[Queued]) -> None:
    tally = Tally()
    notes = {each.position: each.record for each in batch if isinstance(each.record, Note)}
    await storing.lock_ahead(tx, list(notes.values()))
    outcomes = await _as_sets(tx, run, notes, batch)
    await _remember_names(tx, run, notes, outcomes)
    for queued in batch:
        outcome = outcomes.get(queued.position) or await _attempt(tx, run, queued)
        is_record = queued.kind != "mention"
        if outcome.reason:
            problem = failed if outcome.name == "failed" else skipped
            report = problem if is_record else warning
            tally.report(queued.position, report(queued.record.location, outcome.reason))
        elif is_record:
            tally.counts[outcome.name] += 1
            if outcome.warnings:
                said = warning(queued.record.location, " ".join(outcome.warnings))
                tally.report(queued.position, said, outcome.other_id)
    await tally.save(tx, run.id)


async def _as_sets(
    tx: Tx, run: Run, notes: dict[int, Note], batch: list[Queued]
) -> dict[int, Outcome | None]:
    """By position. New notes, and mentions of the import's own notes, need no look of their own."""
    outcomes: dict[int, Outcome | None] = {}
    if notes and not run.options.dry_run:
        outcomes.update(
            zip(notes, await storing.store_new(tx, run, [*notes.values()]), strict=True)
        )
    links = {each.position: each.record for each in batch if isinstance(each.record, Link)}
    if ends := {at: link.target for at, link in links.items() if link.edge_type == "mention"}:
        found = await queue.named(tx, run.id, list(ends.values()))
        outcomes |= dict.fromkeys(compress(ends, found), Outcome("created"))
    return outcomes


async def _remember_names(
    tx: Tx, run: Run, notes: dict[int, Note], outcomes: dict[int, Outcome | None]
) -> None:
    ids = {at: outcome.document_id for at, outcome in outcomes.items() if outcome}
    if stored := [(at, notes[at], key) for at, key in ids.items() if key]:
        await queue.remember_names(tx, run.id, stored)


async def _attempt(tx: Tx, run: Run, queued: Queued) -> Outcome:
    """A record that is refused leaves nothing behind, and the rest of its batch goes on."""
    position, _, record = queued
    try:
        async with bulk.one_record(tx):
            if not isinstance(record, Note):
                return await linking.store_link(tx, run, record)
            outcome = await storing.store_note(tx, run, record)
            await _remember_names(tx, run, {position: record}, {position: outcome})
            return outcome
    except bulk.REFUSALS as error:
        return Outcome("failed", reason=error.message)


async def step(services: Services, job: OfImport, *, gives_way: bool = False) -> bool:
    """Stores a batch, or waits a moment for the embeddings. False once the import has ended."""
    await services.models.active()
    try:
        subject = await _submitter(services, job)
        arguments = job.model_dump() | {"gives_way": gives_way}
        if steps := await advance_import.run(services, subject, arguments):
            await bulk.analyse_after(services, steps)
            return True
    except (Forbidden, NotFound):
        return await _end(services, job, _NO_LONGER_ALLOWED)
    except InvalidInput as error:
        return await _end(services, job, error.message)
    except (MemholdError, asyncpg.PostgresError):
        raise  # worth another try
    except Exception:
        await _end(services, job, "internal error; the server's log has the cause")
        raise
    if waiting := await _end(services, job, gives_way=gives_way):
        await asyncio.sleep(bulk.POLL_SECONDS)
    return waiting


async def _submitter(services: Services, job: OfImport) -> Subject:
    async with system_transaction(services, job.tenant_id) as tx:
        query = "SELECT credential_id FROM imports WHERE (tenant_id, id) = ($1, $2)"
        row = await tx.conn.fetchrow(query, job.tenant_id, job.import_id)
        if row and not row["credential_id"]:
            return OPERATOR
        subject = await credentials.behind_job(tx.conn, row[0], job.tenant_id) if row else None
    if subject is None:
        raise Forbidden(_NO_LONGER_ALLOWED)
    return subject


async def _end(
    services: Services, job: OfImport, error: str | None = None, *, gives_way: bool = False
) -> bool:
    """True if it cannot end yet, because what it stored is not all embedded."""
    async with system_transaction(services, job.tenant_id) as tx:
        if (row := await queue.lock(tx, job.import_id, gives_way=gives_way)) is None:
            return False
        stored = row.imported and not ImportOptions(**row.options).dry_run
        if not error and stored and await bulk.is_embedding(tx):
            return True
        await tx.lift_limits()
        if not error and row.failed and row.failed == row.total:
            error = "no record could be imported; see the problems"
        await queue.end(tx, job.import_id, error)
    return False


@job(concurrency=lambda services: services.settings.import_worker_concurrency)
async def run_import(services: Services, job: OfImport) -> None:
    deadline, delay = time.monotonic() + TURN_SECONDS, None
    try:
        while await step(services, job, gives_way=True):
            if time.monotonic() > deadline:
                break
            await stand_aside()
        else:
            return
    except Locked:
        delay = AFTER_A_LOCK
    async with services.db.connection() as conn:
        await run_import.enqueue(conn, job, delay=delay)
