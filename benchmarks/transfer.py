"""How import and export grow with the number of files: `python -m benchmarks.transfer`."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import BenchmarkError
from benchmarks.report import JsonOption, Table, announce, publish, run_command
from benchmarks.server import MEMHOLD
from memhold.db.embedded import embedded_database

WORDS = [f"word{number}" for number in range(20_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
METHOD = (
    "The commands themselves, each size on a new embedded database, with the fake provider. A file "
    "has front matter, two sections of 60 words and two wikilinks. Seconds are less the command's "
    "start-up, timed on an empty folder. MB is the command's peak resident memory."
)

app = typer.Typer(add_completion=False)


@app.command()
def main(
    files: Annotated[int, typer.Option(min=2, help="The smaller size.")] = 1000,
    json_path: JsonOption = None,
) -> None:
    """Import and export a folder, and one of ten times as many files."""
    small, large = _measure(files), _measure(10 * files)
    rows = {
        name: {f"{files:,} files": small[name], f"{10 * files:,} files": large[name]}
        | {"ratio": large[name] / small[name]}
        for name in small
    }
    publish([Table(title="Import and export", rows=rows, method=METHOD, decimals=2)], json_path)


def _measure(files: int) -> dict[str, float]:
    announce(f"{files:,} files")
    with tempfile.TemporaryDirectory(prefix="memhold-benchmark-") as name:
        folder = Path(name)
        (folder / "empty").mkdir()
        write_notes(folder / "notes", files)
        with embedded_database(folder / "data") as url:
            env = os.environ | {"DATABASE_URL": url, "EMBEDDING_PROVIDER": "fake"}
            timed(env, "import", folder / "empty")  # creates the tables
            start_up, _ = timed(env, "import", folder / "empty")
            seconds, megabytes = timed(env, "import", folder / "notes")
            figures = {"import, s": seconds - start_up, "import, MB": megabytes}
            for kind in ("jsonl", "zip"):
                _, figures[f"export as {kind}, MB"] = timed(env, "export", folder / f"out.{kind}")
        # A header, and each document. The links that a text makes are not exported.
        if (lines := (folder / "out.jsonl").read_bytes().count(b"\n")) != 1 + files:
            raise BenchmarkError(f"the export of {files:,} files has {lines:,} lines")
    return figures


def write_notes(folder: Path, files: int) -> None:
    rng = random.Random(files)
    for number in range(files):
        first, second = (" ".join(rng.choices(WORDS, cum_weights=ZIPF, k=60)) for _ in range(2))
        links = " ".join(f"[[note-{(number + step) % files}]]" for step in (1, -1))
        path = folder / f"topic-{number % 20}" / f"note-{number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            f"---\ntags: [a, b]\n---\n# Note {number}\n\n## One\n{first}\n\n"
            f"## Two\n{second} {links}\n"
        )


def timed(env: Mapping[str, str], command: str, path: Path) -> tuple[float, float]:
    """Seconds, and peak memory in millions of bytes."""
    started = time.perf_counter()
    arguments = [*MEMHOLD, command, "--tenant", "default", str(path)]
    with subprocess.Popen(arguments, env=env, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise BenchmarkError(f"memhold {command} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - started, usage.ru_maxrss * unit / 1e6


if __name__ == "__main__":
    run_command(app)
