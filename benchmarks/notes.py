"""The team notes in data/: is the right note first, and does fusion beat each side alone?"""

import json
from pathlib import Path
from typing import Any

from benchmarks.metrics import Outcome, any_found, distinct, summarise
from benchmarks.report import Table, progress
from benchmarks.server import ONE_SIDE, Server, Tenant

DATA = Path(__file__).parent / "data"
SIDES = {"hybrid": {}, **ONE_SIDE}

METHOD = (
    "Percent of questions whose note is first, or among the first 5 distinct notes of the top 10 "
    "sections. Keywords and meaning are the same search with semantic_weight 0 and 1. "
    "Notes and questions are model-labelled."
)


def read(name: str) -> list[dict[str, Any]]:
    """The rows of a file in data/, such as `notes`."""
    return [json.loads(line) for line in (DATA / f"{name}.jsonl").read_bytes().splitlines()]


def measure(server: Server, notes: list[dict[str, str]], questions: list[dict[str, str]]) -> Table:
    with server.temporary_tenant() as tenant:
        for note in progress(notes, "Notes"):
            tenant.store(note["path"], note["content"])
        outcomes = [_outcome(tenant, question) for question in progress(questions, "Questions")]
    return Table(title="Team notes", rows=summarise(outcomes), method=METHOD)


def _outcome(tenant: Tenant, question: dict[str, str]) -> Outcome:
    rankings = {
        side: distinct(hit["path"] for hit in tenant.search(question["question"], limit=10, **how))
        for side, how in SIDES.items()
    }
    scores = {
        f"{side} top-{k}": any_found(ranked, {question["path"]}, k)
        for k in (1, 5)
        for side, ranked in rankings.items()
    }
    return Outcome(("all", question["kind"]), scores)
