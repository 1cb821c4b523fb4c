"""`memhold sync`."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from memhold.cli.options import AsJson, Token, Url, required_token, required_url
from memhold.cli.output import plain

if TYPE_CHECKING:
    from memhold.remote import Remote
    from memhold.transfer.sync.client import Report, Syncer

T = TypeVar("T")

app = typer.Typer()

LocalTenant = Annotated[
    str | None, typer.Option(help="The local tenant. Default: the one that `memhold stdio` uses.")
]


@app.callback(invoke_without_command=True)
def sync(
    context: typer.Context,
    url: Url = None,
    token: Token = None,
    tenant: LocalTenant = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep on, through outages.")] = False,
    interval: Annotated[float, typer.Option(min=1, help="Seconds between syncs.")] = 30,
) -> None:
    """Keep a local tenant in step with the token's home tenant on a server."""
    if context.invoked_subcommand:
        context.obj = tenant
        return
    from memhold.core.jobs.runner import running_jobs
    from memhold.errors import Conflict
    from memhold.remote import Remote
    from memhold.storage.embedding import EMBED_PENDING

    remote = Remote(required_url(url), required_token(token))

    async def work(client: "Syncer") -> None:
        await client.services.models.active()
        async with remote, running_jobs(client.services, [EMBED_PENDING]):
            if watch:
                await _watch(client, remote, interval)
            report = await _with_progress(client, remote)
            _show(report)
            await client.embedded()
        if report.refused:
            raise Conflict("the server refused some changes. They stay here, and are tried again.")

    _with_client(tenant, work)


@app.command()
def status(context: typer.Context, tenant: LocalTenant = None, as_json: AsJson = False) -> None:
    """Show pending changes, conflicts and the last success. Works offline."""
    found = _with_client(tenant or context.obj, lambda client: client.status())
    if as_json:
        print(found.model_dump_json(indent=2))
    elif found.url is None:
        print("This tenant has never synced. Run `memhold sync --url URL --token KEY`.")
    else:
        print(f"server: {plain(found.url)}")
        print(f"last success: {plain(found.last_success_at) or 'never'}")
        print(f"pending changes: {found.pending}")
        print(f"conflicts: {len(found.conflicts)}", *found.conflicts, sep="\n  ")


@app.command()
def forget(context: typer.Context, tenant: LocalTenant = None) -> None:
    """Forget the server, to sync with another. The notes stay."""
    _with_client(tenant or context.obj, lambda client: client.forget())
    print("forgotten")


def _with_client(tenant: str | None, work: Callable[["Syncer"], Awaitable[T]]) -> T:
    from memhold.accounts.onboarding.local import local_subject
    from memhold.cli.local import find_tenant, with_services
    from memhold.core.services import Services
    from memhold.transfer.sync.client import Syncer

    async def opened(services: Services) -> T:
        if tenant is None:
            return await work(Syncer(services, (await local_subject(services)).home))
        return await work(Syncer(services, await find_tenant(services, tenant)))

    return with_services(opened)


async def _watch(client: "Syncer", remote: "Remote", interval: float) -> None:
    import asyncio
    import sys

    from memhold.errors import Unavailable

    away = False
    while True:
        try:
            report = await _with_progress(client, remote)
        except Unavailable as error:
            if not away:
                print(plain(error.message), file=sys.stderr)
            away = True
        else:
            if away or report.counts.total() or report.problems:
                _show(report)
            away = False
        await asyncio.sleep(interval)


async def _with_progress(client: "Syncer", remote: "Remote") -> "Report":
    """A terminal shows the counts as they grow, since a first sync can take minutes."""
    from rich.console import Console
    from rich.live import Live

    from memhold.transfer.sync.client import Report

    report = Report()
    with Live(get_renderable=lambda: _counts(report), console=Console(stderr=True), transient=True):
        return await client.sync(remote, report)


def _show(report: "Report") -> None:
    for problem in report.problems:
        print(plain(problem))
    print(_counts(report), flush=True)


def _counts(report: "Report") -> str:
    counts = report.counts
    return (
        f"{counts['received']:,} received, {counts['sent']:,} sent, "
        f"{counts['conflicts']:,} kept as conflict copies."
    )
