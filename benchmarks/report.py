"""Figures as tables for the terminal, and as JSON."""

import json
import os
import platform
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, TypeVar

import rich.box
import rich.table
import typer
from rich.console import Console
from rich.progress import track

from benchmarks import BenchmarkError

T = TypeVar("T")

JsonOption = Annotated[
    Path | None, typer.Option("--json", dir_okay=False, help="Also write the figures to this file.")
]

_errors = Console(stderr=True, markup=False, highlight=False)


@dataclass(frozen=True, kw_only=True)
class Table:
    title: str
    rows: dict[str, dict[str, float]]
    method: str
    decimals: int = 1
    # Their order, where rows differ in which they have.
    columns: tuple[str, ...] = ()


def publish(tables: list[Table], json_path: Path | None) -> None:
    console = Console(markup=False, highlight=False)
    for table in tables:
        console.print(table.title, style="bold")
        console.print(_drawn(table), crop=False)
        console.print(table.method, "", sep="\n")
    if json_path:
        report = {
            "memhold": version("memhold"),
            "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
            "python": platform.python_version(),
            "tables": [asdict(table) for table in tables],
        }
        json_path.parent.mkdir(parents=True, exist_ok=True)
        json_path.write_text(json.dumps(report, indent=2) + "\n")


def progress(items: Iterable[T], description: str) -> Iterable[T]:
    return track(items, description, console=_errors, disable=not _errors.is_terminal)


def announce(step: str) -> None:
    """For timed runs, where a moving bar would take CPU time."""
    _errors.print(step, style="dim")


def run_command(app: typer.Typer) -> None:
    try:
        app()
    except BenchmarkError as error:
        _errors.print(f"error: {error}", soft_wrap=True)
        raise SystemExit(1) from None


def _drawn(table: Table) -> rich.table.Table:
    filled = dict.fromkeys(name for row in table.rows.values() for name in row)
    columns = [name for name in table.columns or filled if name in filled]
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    drawn.add_column(no_wrap=True, min_width=max(map(len, table.rows), default=0))
    for name in columns:
        # A table with many columns runs past the edge rather than break a word or a number.
        cells = [_cell(row.get(name), table.decimals) for row in table.rows.values()]
        drawn.add_column(name, justify="right", min_width=max(map(len, name.split() + cells)))
    for label, row in table.rows.items():
        drawn.add_row(label, *(_cell(row.get(name), table.decimals) for name in columns))
    return drawn


def _cell(value: float | None, decimals: int) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else f"{value:,.{decimals}f}"
