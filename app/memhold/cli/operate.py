"""Commands that run the server, tune it and check on it."""

import json
import os
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memhold.cli.options import AsJson
from memhold.cli.output import plain
from memhold.errors import InvalidInput

if TYPE_CHECKING:
    from memhold.cli.doctor import Finding

INTERRUPTED = 130

app = typer.Typer()
config = typer.Typer(help="Live settings, which change without a restart.", no_args_is_help=True)
app.add_typer(config, name="config")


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
    import asyncio

    from memhold import logs
    from memhold.cli.doctor import examine

    async def report() -> "list[Finding]":
        findings = []
        async for finding in examine():
            findings.append(finding)
            if not as_json:
                print(f"{finding.status:5} {finding.check:15} {plain(finding.message)}", flush=True)
        return findings

    logs.configure(level="error", as_json=False)
    findings = asyncio.run(report())
    if as_json:
        print(json.dumps([asdict(finding) for finding in findings], indent=2))
    raise typer.Exit(any(finding.status == "fail" for finding in findings))


@config.command("list")
def list_settings(as_json: AsJson = False) -> None:
    """Show every live setting, as `config set` takes it."""
    from memhold.accounts.instance import get_config
    from memhold.cli.local import run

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
    from memhold.cli.local import run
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
