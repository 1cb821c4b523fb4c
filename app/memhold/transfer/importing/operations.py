"""The three ways to start an import, and following one."""

import asyncio
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field, StringConstraints

from memhold.authz.readable import Readable
from memhold.core.operation import Call, Effect, operation, staged_operation
from memhold.core.rules import OnTenant
from memhold.core.tx import Target, Tx
from memhold.db.sql import fetch_row
from memhold.errors import Forbidden, InvalidInput, NotFound
from memhold.schemas import Limit, Offset, Result, TenantArguments
from memhold.transfer.importing import queue
from memhold.transfer.importing.job import (
    PENDING_EMBEDDINGS,
    RUN_IMPORT,
    UPLOAD_LIMITS,
    OfImport,
    advance_import,
)
from memhold.transfer.importing.queue import ImportJob, ImportOptions
from memhold.transfer.reading import items, sources
from memhold.transfer.reading.screening import printable
from memhold.transfer.records import Problem

MAX_INLINE_RECORDS = 1000
MAX_OPEN_IMPORTS = 20
KEPT_DAYS = 30
PROBLEMS_PER_PAGE = 100

FileName = Annotated[str, StringConstraints(max_length=500)]

_JOB = """tenant_id, id, name, status, options -> 'dry_run' AS dry_run, total, imported,
    overwritten, skipped, failed, error, created_at, updated_at"""
# The problems of an import name its files, so only managers see those of other people.
_VISIBLE = "(tenant_id = ANY ($1) OR tenant_id = ANY ($2) AND credential_id = $3)"
_NO_IMPORT = f"no such import. One that has ended is kept for {KEPT_DAYS} days."


class StartImport(ImportOptions, TenantArguments):
    archive: bytes
    name: FileName = "upload"


@operation(access=OnTenant("manager"), effect=Effect.WRITE, toolset=None)
async def start_import(tx: Tx, args: StartImport) -> ImportJob:
    """Queue a zip or an export file for import. Follow it with get_import."""
    if len(args.archive) > (limit := tx.services.settings.import_max_upload_bytes):
        raise InvalidInput(f"the upload is over {limit:,} bytes. {sources.USE_THE_CLI}")
    return await _create(tx, args, name=args.name, relation="manager", upload=args.archive)


@dataclass(frozen=True)
class _Operator(OnTenant):
    """Nobody else may name a path on the server."""

    async def admit(self, tx: Tx, args: Any) -> Target:
        if not tx.subject.operator:
            raise Forbidden("only the command line may import a path. Upload the files instead.")
        return await super().admit(tx, args)


class ImportPath(ImportOptions, TenantArguments):
    path: Path


@operation(access=_Operator("manager"), effect=Effect.WRITE, toolset=None)
async def import_path(tx: Tx, args: ImportPath) -> ImportJob:
    """Read a folder, a zip or a file of any size into a new import."""
    job = await _create(tx, args, name=printable(args.path.name), relation="manager")
    with sources.open_path(args.path) as source:
        await queue.fill(tx, job.id, items.read(source, args), limit=None)
    return job


class ImportMemory(ImportOptions, TenantArguments):
    data: str = Field(description="The file's text")
    name: FileName = Field("", description="The file's name; for markdown it sets the path")
    on_conflict: Literal["skip", "overwrite"] = Field(
        "skip", description="What to do where a different note has the path"
    )


class Imported(Result):
    import_id: UUID
    dry_run: bool
    total: int
    created: int
    overwritten: int
    skipped: int
    errors: list[Problem]
    notices: list[Problem]


@staged_operation(access=OnTenant("member"), effect=Effect.WRITE, toolset="transfer")
async def import_memory(call: Call, args: ImportMemory) -> Imported:
    """Import the text of a file: markdown such as CLAUDE.md, a page of export_memory, or another
    memory server's export. Up to 1,000 records. Repeating an import adds nothing."""
    await call.services.models.active()
    opening = sources.open_bytes(args.data.encode(), name=args.name, limits=UPLOAD_LIMITS)
    async with call.transaction() as tx:
        job = await _create(tx, args, name=args.name, relation="member")
        with ExitStack() as stack:
            source = await asyncio.to_thread(stack.enter_context, opening)
            await queue.fill(tx, job.id, items.read(source, args), limit=MAX_INLINE_RECORDS)
    which = {"tenant_id": job.tenant_id, "import_id": job.id}
    while await advance_import.run(call.services, call.subject, which):
        pass
    async with call.transaction() as tx:
        job = await _with_problems(tx, job.id, limit=10 * MAX_INLINE_RECORDS, offset=0)
    return Imported(
        **job.model_dump(include={"dry_run", "total", "overwritten", "skipped"}),
        import_id=job.id,
        created=job.imported - job.overwritten,
        errors=[problem for problem in job.problems if problem.outcome == "failed"],
        notices=[problem for problem in job.problems if problem.outcome != "failed"],
    )


async def _create(
    tx: Tx, options: ImportOptions, *, name: str, relation: str, upload: bytes | None = None
) -> ImportJob:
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
    row = await fetch_row(
        tx.conn,
        f"""INSERT INTO imports (tenant_id, credential_id, relation, name, options, upload)
            VALUES ($1, $2, $3, $4, $5, $6) RETURNING {_JOB}""",
        *(tx.tenant_id, tx.subject.credential_id, relation, name, options.only_options(), upload),
    )
    await RUN_IMPORT.enqueue(tx.conn, OfImport(tenant_id=tx.tenant_id, import_id=row["id"]))
    if not options.dry_run:
        await tx.audit("import", f"import:{row['id']}", tenant_id=tx.tenant_id)
    return ImportJob(**row)


def _visible(tx: Tx) -> tuple[list[UUID], list[UUID], UUID | None]:
    managed = tx.readable.holding("manager") if tx.subject.categories is None else []
    return list(managed), list(tx.readable.holding("member")), tx.subject.credential_id


class _OnImport:
    async def admit(self, tx: Tx, args: Any) -> Target:
        query = f"SELECT tenant_id FROM imports WHERE {_VISIBLE} AND id = $4"
        if tenant_id := await tx.conn.fetchval(query, *_visible(tx), args.import_id):
            return Target(tenant_id)
        raise NotFound(_NO_IMPORT)

    def offered(self, readable: Readable) -> bool:
        return bool(readable.holding("member"))


class GetImport(TenantArguments):
    import_id: UUID
    offset: Offset = Field(0, description=f"Problems come {PROBLEMS_PER_PAGE} at a time")


@operation(access=_OnImport(), effect=Effect.READ, toolset=None)
async def get_import(tx: Tx, args: GetImport) -> ImportJob:
    """An import's progress, and each record that failed or was skipped, with the reason."""
    return await _with_problems(tx, args.import_id, limit=PROBLEMS_PER_PAGE, offset=args.offset)


class ListImports(TenantArguments):
    limit: Limit = 20


@operation(access=OnTenant("member"), effect=Effect.READ, toolset=None)
async def list_imports(tx: Tx, args: ListImports) -> list[ImportJob]:
    """A tenant's imports, newest first, without their problems."""
    rows = await tx.conn.fetch(
        f"""SELECT {_JOB} FROM imports WHERE {_VISIBLE} AND tenant_id = $4
            ORDER BY created_at DESC LIMIT $5""",
        *(*_visible(tx), tx.tenant_id, args.limit),
    )
    return [ImportJob(**row) for row in rows]


async def _with_problems(tx: Tx, import_id: UUID, *, limit: int, offset: int) -> ImportJob:
    own = "FROM import_problems WHERE (tenant_id, import_id) = ($1, $2)"
    row = await fetch_row(
        tx.conn,
        f"""SELECT {_JOB}, (SELECT count(*) {own}) AS problem_count,
                   CASE WHEN status = 'running' AND $3 THEN (SELECT count(*) {PENDING_EMBEDDINGS})
                   END AS pending_embeddings
            FROM imports WHERE (tenant_id, id) = ($1, $2)""",
        *(tx.tenant_id, import_id, tx.subject.categories is None),
    )
    problems = await tx.conn.fetch(
        f"SELECT location, outcome, reason {own} ORDER BY severity, position LIMIT $3 OFFSET $4",
        *(tx.tenant_id, import_id, limit, offset),
    )
    return ImportJob(**row, problems=[Problem(**problem) for problem in problems])
