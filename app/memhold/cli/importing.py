"""Runs an import in this process, shows its progress, and prints what became of each record."""

import sys
from contextlib import suppress
from functools import partial
from typing import Any

from memhold.authz.subject import OPERATOR
from memhold.cli.local import find_tenant
from memhold.cli.output import print_lines, progress_bar
from memhold.core import Services
from memhold.core.jobs import running_jobs
from memhold.errors import InvalidInput, Unavailable
from memhold.sizes import SWITCH_SECONDS
from memhold.storage.index_jobs import embed_pending
from memhold.transfer.importing.job import OfImport, step
from memhold.transfer.importing.operations import get_import, import_path
from memhold.transfer.importing.queue import ImportJob


async def run_import(
    services: Services, tenant: str, arguments: dict[str, Any], *, as_json: bool
) -> None:
    tenant_id = await find_tenant(services, tenant)
    (await services.models.active()).embedder.use_all_cores()
    sys.setswitchinterval(SWITCH_SECONDS)
    with progress_bar(transient=True) as bar:
        show = partial(bar.update, bar.add_task("Reading", total=None))
        job = await import_path.run(services, OPERATOR, arguments | {"tenant_id": tenant_id})
        which = OfImport(tenant_id=tenant_id, import_id=job.id)
        most_pending = 0
        async with running_jobs(services, [embed_pending]):
            while await _step(services, which):
                if bar.disable:
                    continue
                job = await get_import.run(services, OPERATOR, which.model_dump())
                most_pending = max(most_pending, pending := job.pending_embeddings or 0)
                if job.done < job.total:
                    show(description="Storing", total=job.total, completed=job.done)
                else:
                    embedded = most_pending - pending
                    show(description="Embedding", total=most_pending, completed=embedded)
    job = await _with_all_problems(services, which)
    if as_json:
        print(job.model_dump_json(indent=2, ensure_ascii=True))
    else:
        print_lines(_report(job))
    if job.error:
        raise InvalidInput(job.error)


async def _step(services: Services, which: OfImport) -> bool:
    """Tries again, since a command that was suspended for long finds its connection closed."""
    with suppress(Unavailable):
        return await step(services, which)
    try:
        return await step(services, which)
    except Unavailable as error:
        raise Unavailable(
            f"{error.message} What was imported so far stays. A running server goes on with the "
            "rest, and so does this command if you repeat it.",
            outcome="partial",
        ) from error


async def _with_all_problems(services: Services, which: OfImport) -> ImportJob:
    job = await get_import.run(services, OPERATOR, which.model_dump())
    while len(job.problems) < job.problem_count:
        following = which.model_dump() | {"offset": len(job.problems)}
        job.problems += (await get_import.run(services, OPERATOR, following)).problems
    return job


def _report(job: ImportJob) -> list[str]:
    # Failures come last, where they are seen.
    problems = sorted(job.problems, key=lambda problem: problem.outcome == "failed")
    lines = [f"{p.outcome}: {p.location}: {p.reason}" for p in problems]
    overwritten = f" ({job.overwritten:,} overwritten)" if job.overwritten else ""
    lines.append(
        f"{job.total:,} records: {job.imported:,} imported{overwritten}, "
        f"{job.skipped:,} skipped, {job.failed:,} failed."
        + (" This was a dry run, so nothing was stored." if job.dry_run else "")
    )
    return lines
