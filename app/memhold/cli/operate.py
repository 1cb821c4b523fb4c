"""Commands that run the server, tune it and check on it."""

import asyncio
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from typing import Annotated, Any

import typer

from memhold.cli.local import run, with_services
from memhold.cli.options import AsJson, command_group
from memhold.cli.output import plain, progress_bar
from memhold.errors import InvalidInput

INTERRUPTED = 130
LINE_SECONDS = 5.0

app = typer.Typer()
config = command_group(app, "config", "Live settings, which change without a restart.")


@app.command()
def serve(
    addr: Annotated[str | None, typer.Option(help="host:port; overrides SERVER_ADDR.")] = None,
    workers: Annotated[
        int, typer.Option(min=1, max=64, envvar="SERVER_WORKERS", help="Processes that serve.")
    ] = 1,
) -> None:
    """Start the database if needed, migrate it, and serve."""
    if addr:
        os.environ["SERVER_ADDR"] = addr
    if workers > 1 and sys.platform == "win32":
        raise InvalidInput("Windows runs one worker. Start several servers behind a proxy.")
    try:
        with ExitStack() as stack:
            if workers > 1:  # the metrics library reads this once, when it is imported
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="memhold-metrics-"))
                os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            from memhold.server.process import serve as process

            process.serve(workers)
    except KeyboardInterrupt:
        os._exit(INTERRUPTED)  # an ordinary exit would wait for the model's download


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the database, the models and the settings. Exits with 1 if a check fails."""
    from memhold.cli.doctor import report

    raise typer.Exit(report(as_json=as_json))


@app.command()
def reembed(
    cancel: Annotated[
        bool, typer.Option("--cancel", help="Drop the vectors of an unfinished run instead.")
    ] = False,
) -> None:
    """Switch to the embedding model that the settings name, while the servers keep serving.

    It is safe to interrupt: run it again to carry on.
    """
    from memhold.ranking.reembed import Progress, abandon, switch_model

    if cancel:
        dropped = with_services(abandon)
        print(f"Dropped the unfinished vectors of {dropped}." if dropped else "Nothing to cancel.")
        return
    bar = progress_bar()
    task, next_line_at = bar.add_task("Loading the model", total=None), 0.0

    def report(now: Progress) -> None:
        """A bar on a terminal, and a line now and then in a log."""
        nonlocal next_line_at
        doing = f"Waiting for {plain(now.waiting_for)}" if now.waiting_for else "Embedding sections"
        bar.update(task, description=doing, completed=now.done, total=now.total)
        if bar.disable and time.monotonic() >= next_line_at:
            bar.console.print(f"{doing}: {now.done}/{now.total}", soft_wrap=True)
            next_line_at = time.monotonic() + LINE_SECONDS

    with bar:
        model, switched = with_services(lambda services: switch_model(services, report))
    if switched:
        print(f"Switched to {model}. Give the servers these settings before their next start.")
    else:
        print(f"Already using {model}. To change it, run this with the new model's settings.")


@config.command("list")
def list_settings(as_json: AsJson = False) -> None:
    """Show every live setting, as `config set` takes it."""
    from memhold.accounts.instance import get_config

    settings = run(get_config).model_dump(mode="json")
    print(json.dumps(settings, indent=2) if as_json else _as_assignments(settings))


@config.command("set")
def set_settings(
    assignments: Annotated[
        list[str], typer.Argument(metavar="NAME=VALUE...", help="A variable's name works too.")
    ],
) -> None:
    """Change live settings: all of them, or none. Running servers follow within five seconds."""
    from memhold.accounts.instance import UpdateConfig, update_config
    from memhold.settings.live import VARIABLES

    by_variable = {variable: name for name, variable in VARIABLES.items()}
    changes: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        name = by_variable.get(name.upper(), name.lower().replace("-", "_"))
        if name not in UpdateConfig.model_fields:
            raise InvalidInput(f"{name!r} is no live setting. `memhold config list` shows them.")
        if not equals or not (value or name in UpdateConfig.clearable):
            raise InvalidInput(f"{name} needs a value. Write {name}=VALUE.")
        changes[name] = value
    settings = run(update_config, **changes).model_dump(mode="json")
    print(_as_assignments({name: settings[name] for name in changes}))


def _as_assignments(settings: dict[str, Any]) -> str:
    return "\n".join(f"{name}={plain(_as_text(value))}" for name, value in settings.items())


def _as_text(value: Any) -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}={_as_text(part)}" for name, part in value.items())
    if isinstance(value, list):
        return ",".join(value)
    return value if isinstance(value, str) else json.dumps(value)


@app.command()
def distribute(
    coordinator: Annotated[
        str | None, typer.Option(help="HOST:PORT of the server in DATABASE_URL, for the workers.")
    ] = None,
    worker: Annotated[
        list[str] | None, typer.Option(help="HOST:PORT of a worker. Give it once for each.")
    ] = None,
    shards: Annotated[int, typer.Option(min=1, max=1024, help="Counts only the first time.")] = 32,
) -> None:
    """Spread the database over a Citus cluster, or add workers to it."""
    from memhold.db.citus import cluster
    from memhold.errors import SetupError
    from memhold.settings.boot import Settings, from_environment

    if not (url := from_environment(Settings).database_url):
        raise SetupError("The embedded database has no Citus. Set DATABASE_URL to a coordinator.")
    workers = asyncio.run(
        cluster.distribute(
            url.get_secret_value(),
            coordinator=cluster.Node.parse(coordinator) if coordinator else None,
            workers=[cluster.Node.parse(each) for each in worker or ()],
            shards=shards,
        )
    )
    print(f"The database is distributed. Its workers: {', '.join(map(str, workers))}.")
