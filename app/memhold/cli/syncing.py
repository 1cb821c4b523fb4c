"""Runs a sync in this process, and shows its progress."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

from rich.console import Console
from rich.live import Live

from memhold.accounts.onboarding.local import local_subject
from memhold.cli.local import find_tenant, with_services
from memhold.cli.output import plain
from memhold.core import Services
from memhold.core.jobs import running_jobs
from memhold.errors import Conflict, Unavailable
from memhold.remote import Remote
from memhold.storage.index_jobs import embed_pending
from memhold.transfer.sync.client import Report, Syncer

T = TypeVar("T")


def run_sync(tenant: str | None, url: str, token: str, *, interval: float | None) -> None:
    """Once, or with an `interval` until it is stopped."""
    remote = Remote(url, token)

    async def work(client: Syncer) -> None:
        await client.services.models.active()
        async with remote, running_jobs(client.services, [embed_pending]):
            if interval:
                await _watch(client, remote, interval)
            report = await _with_progress(client, remote)
            _show(report)
            await client.embedded()
        if report.refused:
            raise Conflict("the server refused some changes. They stay here, and are tried again.")

    with_syncer(tenant, work)


def with_syncer(tenant: str | None, work: Callable[[Syncer], Awaitable[T]]) -> T:
    async def opened(services: Services) -> T:
        if tenant is None:
            return await work(Syncer(services, (await local_subject(services)).home))
        return await work(Syncer(services, await find_tenant(services, tenant)))

    return with_services(opened)


async def _watch(client: Syncer, remote: Remote, interval: float) -> None:
    offline = False
    while True:
        try:
            report = await _with_progress(client, remote)
        except Unavailable as error:
            if not offline:
                print(plain(error.message), file=sys.stderr)
            offline = True
        else:
            if offline or report.counts.total() or report.problems:
                _show(report)
            offline = False
        await asyncio.sleep(interval)


async def _with_progress(client: Syncer, remote: Remote) -> Report:
    """A terminal shows the counts as they grow, since a first sync can take minutes."""
    report = Report()
    with Live(get_renderable=lambda: _counts(report), console=Console(stderr=True), transient=True):
        return await client.sync(remote, report)


def _show(report: Report) -> None:
    for problem in report.problems:
        print(plain(problem))
    print(_counts(report), flush=True)


def _counts(report: Report) -> str:
    counts = report.counts
    return (
        f"{counts['received']:,} received, {counts['sent']:,} sent, "
        f"{counts['conflicts']:,} kept as conflict copies."
    )
