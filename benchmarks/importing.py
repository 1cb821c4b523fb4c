"""An import's time: beside that of another checkout, and beside what the model alone needs."""

import asyncio
import os
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from benchmarks import transfer
from benchmarks.releases import THIS_TREE, source
from benchmarks.report import JsonOption, Table, announce, publish, run_command
from memhold.db.embedded import embedded_database
from memhold.embeddings.local import open_local
from memhold.embeddings.settings import DEFAULT_MODEL
from memhold.index.vectors import label
from memhold.text.sections import split

METHOD = (
    "`memhold import` of files with front matter, two sections of 60 words and two wikilinks, each "
    "time into a new embedded database, less the command's start-up. Alone, the default model "
    "embeds the same pieces on all cores. Medians of {runs} runs; each ratio is taken within a run."
)

app = typer.Typer(add_completion=False)


@app.command(help=__doc__)
def main(
    checkout: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    files: Annotated[int, typer.Option(min=2, help="With the model, a fifth of them.")] = 5000,
    runs: Annotated[int, typer.Option(min=1)] = 3,
    json_path: JsonOption = None,
) -> None:
    with tempfile.TemporaryDirectory(prefix="memhold-benchmark-") as name:
        many, few = Path(name, "many"), Path(name, "few")
        transfer.write_notes(many, files)
        transfer.write_notes(few, max(2, files // 5))
        plain, embedded = [], []
        for run in range(runs):
            announce(f"Run {run + 1} of {runs}")
            plain.append([seconds(tree, many, "none") for tree in (THIS_TREE, checkout)])
            embedded.append([seconds(THIS_TREE, few, "local"), asyncio.run(model_seconds(few))])
    rows = {
        f"{files:,} files with no embedder, beside {checkout.name}": _row(plain),
        f"{max(2, files // 5):,} files with the model, beside it alone": _row(embedded),
    }
    table = Table(title="Import", rows=rows, method=METHOD.format(runs=runs), decimals=2)
    publish([table], json_path)


def seconds(tree: Path, notes: Path, provider: str) -> float:
    with tempfile.TemporaryDirectory(prefix="memhold-benchmark-") as name:
        (empty := Path(name, "empty")).mkdir()
        with embedded_database(Path(name, "data")) as url:
            chosen = {"DATABASE_URL": url, "EMBEDDING_PROVIDER": provider}
            env = os.environ | chosen | {"PYTHONPATH": source(tree)}
            transfer.timed(env, "import", empty)  # creates the tables
            start_up, _ = transfer.timed(env, "import", empty)
            return transfer.timed(env, "import", notes)[0] - start_up


async def model_seconds(notes: Path) -> float:
    embedder = await open_local(DEFAULT_MODEL, None)
    texts = [
        piece.text
        for outline in (split(path.read_text()) for path in sorted(notes.glob("*/*.md")))  # noqa: ASYNC240
        for section in outline.sections
        for piece in embedder.cut(label(outline.title, section.heading), section.content)
    ]
    start = time.perf_counter()
    await embedder.embed_passages(texts)
    return time.perf_counter() - start


def _row(runs: list[list[float]]) -> dict[str, float]:
    return {
        "import, s": median(own for own, _ in runs),
        "the other, s": median(other for _, other in runs),
        "ratio": median(own / other for own, other in runs),
    }


if __name__ == "__main__":
    run_command(app)
