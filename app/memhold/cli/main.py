"""The `memhold` command. Commands import what they need when they run, so that all start fast."""

import gc
import re
import sys

import typer

from memhold.cli import access, connect, hooks, operate, transfer
from memhold.errors import MemholdError

app = typer.Typer(
    help="Long-term memory for a team's AI agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (operate, connect, access, transfer, hooks):
    app.add_typer(module.app)


def main() -> None:
    # At the default of 700, the collector takes a quarter of start-up, walking what imports made.
    gc.set_threshold(50_000)
    try:
        app([_as_switch(word) for word in sys.argv[1:]], prog_name="memhold")
    except MemholdError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)


def _as_switch(word: str) -> str:
    """Typer knows `--no-flag`; scripts also write `--flag=false`."""
    match = re.fullmatch("--(duplicate-guard|cleanup-scan)=(true|false)", word)
    return f"--{'no-' if match[2] == 'false' else ''}{match[1]}" if match else word
