"""How often search finds the right memory.

Without --url, a server is started on an empty database, with settings such as EMBEDDING_PROVIDER
taken from the environment. On a running server, the tenants that a run makes are deleted again.
"""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks import dated, locomo, longmemeval, notes, sets
from benchmarks.report import JsonOption, publish, run_command
from benchmarks.server import open_server

DataSet = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The data set's file.")]
First = Annotated[int | None, typer.Option(min=1, help="Use only so many of its records.")]
Url = Annotated[str | None, typer.Option(help="A running server to measure.")]
Token = Annotated[str | None, typer.Option(help="A system admin's key for that server.")]

app = typer.Typer(help=__doc__, add_completion=False, no_args_is_help=True)


@app.command("locomo")
def run_locomo(
    path: DataSet,
    first: First = None,
    rerank: Annotated[bool, typer.Option(help="Search with the cross-encoder.")] = False,
    sides: Annotated[bool, typer.Option(help="Also R@10 by keywords or meaning alone.")] = False,
    url: Url = None,
    token: Token = None,
    json_path: JsonOption = None,
) -> None:
    """Long conversations: locomo10.json of snap-research/locomo."""
    conversations = locomo.read(path)[:first]
    with open_server(url, token) as server:
        publish([locomo.measure(server, conversations, rerank=rerank, sides=sides)], json_path)


@app.command("notes")
def run_notes(url: Url = None, token: Token = None, json_path: JsonOption = None) -> None:
    """Short team notes, which come with the repository."""
    with open_server(url, token) as server:
        publish([notes.measure(server, notes.read("notes"), notes.read("questions"))], json_path)


@app.command("dated")
def run_dated(
    half: Annotated[dated.Half | None, typer.Option(help="Ask only this half.")] = None,
    everyday: Annotated[bool, typer.Option(help="Use the plainer set, all for tuning.")] = False,
    url: Url = None,
    token: Token = None,
    json_path: JsonOption = None,
) -> None:
    """Changed facts, time, and things never stored, in notes that come with the repository."""
    name = "everyday" if everyday else "dated"
    questions = [row for row in notes.read(f"{name}-questions") if half in (None, row["half"])]
    with open_server(url, token) as server:
        publish([dated.measure(server, notes.read(f"{name}-notes"), questions)], json_path)


@app.command("sets")
def run_sets(
    paths: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False)],
    url: Url = None,
    token: Token = None,
    json_path: JsonOption = None,
) -> None:
    """Your own notes and questions, in the format that benchmarks/sets.py describes."""
    named = sets.read_all(paths)
    with open_server(url, token) as server:
        publish([sets.measure(server, named)], json_path)


@app.command("longmemeval")
def run_longmemeval(
    path: DataSet,
    first: First = None,
    url: Url = None,
    token: Token = None,
    json_path: JsonOption = None,
) -> None:
    """Chat histories: longmemeval_s.json of xiaowu0162/LongMemEval. All of it takes hours."""
    instances = longmemeval.read(path)[:first]
    with open_server(url, token) as server:
        publish([longmemeval.measure(server, instances)], json_path)


if __name__ == "__main__":
    run_command(app)
