"""Moves an import forward, one transaction at a time, with its submitter's rights."""

import asyncio
import time
from contextlib import ExitStack
from uuid import UUID

import asyncpg
from pydantic import BaseModel

from memhold.authz import tuples
from memhold.authz.identity import credentials
from memhold.authz.subject import OPERATOR, Subject
from memhold.core.jobs.job import Job
from memhold.core.operation import Effect, operation
from memhold.core.rules import OnTenant
from memhold.core.services import Services
from memhold.core.tx import Tx, system_transaction
from memhold.db.sql import Row
from memhold.errors import Conflict, Forbidden, InvalidInput, MemholdError, NotFound
from memhold.schemas import TenantArguments
from memhold.transfer import statistics
from memhold.transfer.importing import links, notes, queue
from memhold.transfer.importing.notes import Outcome
from memhold.transfer.importing.queue import ImportOptions, Queued, Tally
from memhold.transfer.reading import items, sources
from memhold.transfer.records import Note, failed, skipped, warning

UPLOAD_LIMITS = sources.Limits(files=10_000, unpacked_bytes=512 * 2**20)
MAX_UPLOAD_RECORDS = 200_000
# Then the job goes to the back of the queue, so that one import cannot hold up the others.
TURN_SECONDS = 5.0
WAIT_SECONDS = 0.2

# What follows SELECT, for the tenant in $1.
PENDING_EMBEDDINGS = """FROM pending_embeddings WHERE tenant_id = $1
    AND space_id = (SELECT id FROM embedding_spaces WHERE state = 'active')"""

_NO_LONGER_ALLOWED = (
    "whoever started it may no longer import here; start it again with a key that may"
)


class OfImport(BaseModel):
    tenant_id: UUID
    import_id: UUID


class Advance(TenantArguments):
    import_id: UUID


@operation(access=OnTenant("member"), effect=Effect.WRITE, toolset=None)
async def advance_import(tx: Tx, args: Advance) -> int:
    """Take an import's next step, and say how many it has taken; 0 once no record is left."""
    job = await tx.conn.fetchrow(
        """SELECT id, name, relation, options, upload, position, steps FROM imports
           WHERE (tenant_id, id) = ($1, $2) AND status IN ('queued', 'running')
           FOR NO KEY UPDATE""",
        tx.tenant_id,
        args.import_id,
    )
    if job is None:
        return 0
    if not await tx.can(job["relation"], tuples.tenant(tx.tenant_id)):
        raise Forbidden(_NO_LONGER_ALLOWED)
    options, position = ImportOptions(**job["options"]), job["position"]
    if job["upload"] is not None:
        await _read_upload(tx, job, options)
    elif lot := await queue.take(tx, job["id"], after=position):
        await _store(tx, job["id"], lot, options)
        position = lot[-1].position
    else:
        return 0
    await tx.conn.execute(
        """UPDATE imports SET status = 'running', upload = NULL, position = $3, steps = steps + 1
           WHERE (tenant_id, id) = ($1, $2)""",
        *(tx.tenant_id, job["id"], position),
    )
    return int(job["steps"]) + 1


async def _read_upload(tx: Tx, job: Row, options: ImportOptions) -> None:
    opening = sources.open_bytes(job["upload"], name=job["name"], limits=UPLOAD_LIMITS)
    with ExitStack() as stack:
        source = await asyncio.to_thread(stack.enter_context, opening)
        await asyncio.to_thread(items.require_at_most, MAX_UPLOAD_RECORDS, source, options)
        await queue.fill(tx, job["id"], items.read(source, options), limit=MAX_UPLOAD_RECORDS)


async def _store(tx: Tx, import_id: UUID, lot: list[Queued], options: ImportOptions) -> None:
    tally = Tally()
    for queued in lot:
        outcome = await _attempt(tx, import_id, queued, options)
        is_record = queued.kind != "mention"
        if outcome.reason:
            problem = failed if outcome.name == "failed" else skipped
            report = problem if is_record else warning
            tally.report(queued.position, report(queued.record.location, outcome.reason))
        elif is_record:
            tally.counts[outcome.name] += 1
    await tally.save(tx, import_id)


async def _attempt(tx: Tx, import_id: UUID, queued: Queued, options: ImportOptions) -> Outcome:
    """A record that is refused leaves nothing behind, and the rest of its lot goes on."""
    try:
        async with tx.conn.transaction():
            if not isinstance(queued.record, Note):
                return await links.store(tx, import_id, queued.record, dry_run=options.dry_run)
            outcome = await notes.store(tx, queued.record, options)
            if outcome.document_id:
                await links.remember(
                    tx, import_id, queued.record, outcome.document_id, queued.position
                )
            return outcome
    except (InvalidInput, Forbidden, Conflict, NotFound) as error:
        return Outcome("failed", reason=error.message)
    except asyncpg.ForeignKeyViolationError:
        return Outcome("failed", reason="a note that it links was erased meanwhile")
    except (asyncpg.DataError, asyncpg.ProgramLimitExceededError) as error:
        return Outcome("failed", reason=f"the database cannot hold it ({type(error).__name__})")


async def step(services: Services, job: OfImport) -> bool:
    """Stores a lot, or waits a moment for the embeddings. False once the import has ended."""
    await services.models.active()
    try:
        subject = await _submitter(services, job)
        if steps := await advance_import.run(services, subject, job.model_dump()):
            await statistics.after_lot(services, steps)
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
    if waiting := await _end(services, job):
        await asyncio.sleep(WAIT_SECONDS)
    return waiting


async def _submitter(services: Services, job: OfImport) -> Subject:
    async with system_transaction(services) as tx:
        credential_id = await tx.conn.fetchval(
            "SELECT credential_id FROM imports WHERE (tenant_id, id) = ($1, $2)",
            *(job.tenant_id, job.import_id),
        )
        subject = await credentials.by_id(tx.conn, credential_id) if credential_id else OPERATOR
    if subject is None:
        raise Forbidden(_NO_LONGER_ALLOWED)
    return subject


async def _end(services: Services, job: OfImport, error: str | None = None) -> bool:
    """True if it cannot end yet, because what it stored is not all embedded."""
    key = (job.tenant_id, job.import_id)
    async with system_transaction(services, job.tenant_id) as tx:
        row = await tx.conn.fetchrow(
            f"""SELECT total, imported, skipped, failed, options,
                       EXISTS (SELECT {PENDING_EMBEDDINGS}) AS embedding
                FROM imports WHERE (tenant_id, id) = ($1, $2) AND status IN ('queued', 'running')
                FOR NO KEY UPDATE""",
            *key,
        )
        if row is None:
            return False
        if not error and row["embedding"] and row["imported"] and not row["options"]["dry_run"]:
            return True
        if not error and row["failed"] and row["failed"] == row["total"]:
            error = "no record could be imported; see the problems"
        await links.forget_names(tx, job.import_id)
        await tx.conn.execute(
            "DELETE FROM import_records WHERE (tenant_id, import_id) = ($1, $2)", *key
        )
        await tx.conn.execute(
            """UPDATE imports SET status = $3, error = $4, upload = NULL, updated_at = now(),
                   failed = total - imported - skipped
               WHERE (tenant_id, id) = ($1, $2)""",
            *(*key, "failed" if error else "succeeded", error),
        )
    return False


async def _run(services: Services, job: OfImport) -> None:
    deadline = time.monotonic() + TURN_SECONDS
    while await step(services, job):
        if time.monotonic() > deadline:
            async with services.db.connection() as conn:
                await RUN_IMPORT.enqueue(conn, job)
            return


RUN_IMPORT = Job(
    name="run_import",
    payload=OfImport,
    handler=_run,
    concurrency=lambda services: services.settings.import_worker_concurrency,
)
