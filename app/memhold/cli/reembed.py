"""`memhold reembed`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from memhold.cli.output import plain

if TYPE_CHECKING:
    from memhold.ranking.reembed import Progress, Report

LINE_SECONDS = 5.0

app = typer.Typer()


@app.command()
def reembed(
    cancel: Annotated[
        bool, typer.Option("--cancel", help="Drop the vectors of an unfinished run instead.")
    ] = False,
) -> None:
    """Switch to the embedding model that the settings name, while the servers keep serving.

    It is safe to interrupt: run it again to carry on.
    """
    from memhold.cli.local import with_services
    from memhold.ranking.reembed import abandon, switch_model

    if cancel:
        dropped = with_services(abandon)
        print(f"Dropped the unfinished vectors of {dropped}." if dropped else "Nothing to cancel.")
        return
    with _progress() as report:
        model, switched = with_services(lambda services: switch_model(services, report))
    if switched:
        print(f"Switched to {model}. Give the servers these settings before their next start.")
    else:
        print(f"Already using {model}. To change it, run this with the new model's settings.")


@contextmanager
def _progress() -> Iterator["Report"]:
    """A bar on a terminal, and a line now and then in a log."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        disable=not console.is_terminal,
    )
    task, next_line_at = bar.add_task("Loading the model", total=None), 0.0

    def report(now: "Progress") -> None:
        nonlocal next_line_at
        doing = f"Waiting for {plain(now.waiting_for)}" if now.waiting_for else "Embedding sections"
        bar.update(task, description=doing, completed=now.done, total=now.total)
        if bar.disable and time.monotonic() >= next_line_at:
            console.print(f"{doing}: {now.done}/{now.total}", soft_wrap=True)
            next_line_at = time.monotonic() + LINE_SECONDS

    with bar:
        yield report
