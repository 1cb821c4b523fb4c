"""The operations that a run of `memhold mirror` calls, in their order."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from typing import Self

from pydantic import Field, model_validator

from memhold.core import Call, Effect, Tx, operation, staged_operation
from memhold.db.models.mirrors import Mirror
from memhold.db.sql import Params, fetch_all
from memhold.schemas import Name
from memhold.storage import sources
from memhold.transfer import bulk
from memhold.transfer.mirroring import ledger, settling
from memhold.transfer.mirroring.messages import (
    BATCH,
    MAX_FILE_NAME,
    MAX_REPORTED,
    MAX_SKETCHES,
    FileChange,
    FileName,
    FileOutcome,
    KnownFile,
    KnownFiles,
    RunEnd,
    RunReport,
)
from memhold.transfer.mirroring.mirrors import OfMirror, OnMirror, conflict_counts

FILES_PER_PAGE = 5000

_MEMBER = OnMirror("member")


class ListMirrorFiles(OfMirror):
    after: str = Field("", max_length=MAX_FILE_NAME, description="The last file of the page before")


@operation(access=_MEMBER, effect=Effect.READ, toolset=None)
async def list_mirror_files(tx: Tx, args: ListMirrorFiles) -> KnownFiles:
    """A mirror's files as the last run saw them. A mirror that has never run has none."""
    if not (mirror := await ledger.find(tx, args.name)):
        return KnownFiles(files=[], more=False)
    text = f"""SELECT file, digest, context, commit FROM mirror_files
               WHERE (tenant_id, mirror_id) = ($1, $2) AND file > $3 AND NOT gone
               ORDER BY file LIMIT {FILES_PER_PAGE}"""
    files = await fetch_all(tx.conn, KnownFile, text, tx.tenant_id, mirror.id, args.after)
    return KnownFiles(
        project=mirror.project,
        commit=(mirror.report or {}).get("commit"),
        files=files,
        more=len(files) == FILES_PER_PAGE,
    )


class GetMirrorSketches(OfMirror):
    files: list[FileName] = Field(max_length=MAX_SKETCHES)


@operation(access=_MEMBER, effect=Effect.READ, toolset=None)
async def get_mirror_sketches(tx: Tx, args: GetMirrorSketches) -> dict[str, list[int]]:
    """The sketches that were sent with these files, by which a run tells which were renamed."""
    bind = Params()
    query = f"""SELECT n.file, n.sketch {sources.readable(tx, bind)}
                AND m.name = {bind(args.name)} AND n.file = ANY ({bind(args.files)})"""
    return dict(map(tuple, await tx.conn.fetch(query, *bind)))


class RunStep(OfMirror):
    project: Name | None = None
    dry_run: bool = False


class ApplyMirrorChanges(RunStep):
    removed: list[FileName] = Field(default_factory=list, max_length=BATCH)
    changes: list[FileChange] = Field(default_factory=list, max_length=BATCH)

    @model_validator(mode="after")
    def _within_the_mirror(self) -> Self:
        if any(change.note.path.category != self.name for change in self.changes):
            raise ValueError("a mirror's notes have its name as their category")
        return self


@staged_operation(access=_MEMBER, effect=Effect.WRITE, toolset=None)
async def apply_mirror_changes(call: Call, args: ApplyMirrorChanges) -> list[FileOutcome]:
    """Settle some removed, new, changed and renamed files. One that is refused stops no other."""
    await call.services.models.active()
    async with _step(call, args) as (tx, mirror):
        named = (name for each in args.changes for name in (each.file, each.renamed_from) if name)
        await ledger.lock_notes(tx, mirror, [*args.removed, *named])
        outcomes = [
            await _attempt(tx, file, settling.remove(tx, mirror, file)) for file in args.removed
        ]
        added = await settling.add_new(tx, mirror, args.changes)
        outcomes += [
            added.get(change.file)
            or await _attempt(tx, change.file, settling.put(tx, mirror, change))
            for change in args.changes
        ]
    if not args.dry_run:
        await bulk.analyse_after(call.services, mirror.batches)
    return outcomes


class FinishMirrorRun(RunStep, RunReport):
    pass


@staged_operation(access=_MEMBER, effect=Effect.WRITE, toolset=None)
async def finish_mirror_run(call: Call, args: FinishMirrorRun) -> RunEnd:
    """Record what a run did, and list the conflicts that are open."""
    await call.services.models.active()
    async with _step(call, args) as (tx, mirror):
        bind = Params()
        edited = f"""SELECT n.file {sources.readable(tx, bind)} AND m.id = {bind(mirror.id)}
                     AND n.conflict IS NOT NULL AND n.seen_version <> d.version LIMIT {BATCH}"""
        tried = [
            await _attempt(tx, file, _try_again(tx, mirror, file))
            for (file,) in await tx.conn.fetch(edited, *bind)
        ]
        report = RunReport(commit=args.commit, counts=args.counts, failures=args.failures)
        await ledger.finish(tx, mirror, report)
        return RunEnd(
            settled=[outcome for outcome in tried if outcome.status != "conflict"],
            conflict_count=(await conflict_counts(tx)).get(mirror.id, 0),
            conflicts=await sources.conflicts(tx, mirror=mirror.name, limit=MAX_REPORTED),
        )


class _DryRun(Exception):
    pass


@asynccontextmanager
async def _step(call: Call, args: RunStep) -> AsyncIterator[tuple[Tx, Mirror]]:
    """A dry run does all the work and takes it back, so it cannot say anything else."""
    with suppress(_DryRun):
        async with call.transaction() as tx:
            yield tx, await ledger.step(tx, args.name, tx.subject.project_for(args.project))
            if args.dry_run:
                raise _DryRun


async def _attempt(tx: Tx, file: str, work: Awaitable[FileOutcome]) -> FileOutcome:
    try:
        async with bulk.one_record(tx):
            return await work
    except bulk.REFUSALS as error:
        return FileOutcome(file=file, status="failed", reason=error.message)


async def _try_again(tx: Tx, mirror: Mirror, file: str) -> FileOutcome:
    if not (pair := await settling.pair_at(tx, mirror, file)):
        return FileOutcome(file=file, status="unchanged")
    return await settling.try_again(tx, pair)
