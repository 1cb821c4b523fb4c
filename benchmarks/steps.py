"""What each step of the ranking adds: the figures with that one step switched off.

The notes are stored through /mcp, and then ranked in this process, where a step can be patched out.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any
from unittest.mock import patch
from uuid import UUID

import typer

from benchmarks import bulk, locomo, notes
from benchmarks.metrics import all_found, any_found, distinct, recall
from benchmarks.report import JsonOption, Table, progress, publish, run_command
from benchmarks.server import LocalServer, local_server
from memhold.core import Services
from memhold.ranking import embedding, ranking, scoring

Switch = Callable[[], AbstractContextManager[Any]]


def _weights_off(*names: str) -> Switch:
    return partial(patch.multiple, scoring, **dict.fromkeys(names, 0.0))


STEPS: dict[str, Switch] = {
    "all steps": nullcontext,
    "without neighbours": _weights_off("WORDS_BEFORE", "WORDS_NEARBY", "MEANING_NEARBY"),
    "without passages": _weights_off("WORDS_IN_PASSAGE"),
    "without word pairs": _weights_off("WORDS_IN_PAIRS"),
    "without the first section's gain": _weights_off("LEAD_WEIGHT"),
    "without feedback": partial(patch.multiple, ranking, FEEDBACK_WEIGHT=0, PIECES_DISCOUNT=0),
    "without the document": _weights_off("WORDS_IN_DOCUMENT", "MEANING_IN_DOCUMENT"),
    "without headings": _weights_off("WORDS_IN_HEADING"),
    "without dates": _weights_off("DATE_WEIGHT"),
    "without doubting keywords": partial(patch.object, scoring, "LEAST_TRUST", 1.0),
    "without dropping common words": partial(patch.object, embedding, "COMMON_SHARE", 1.0),
    "without the question discount": partial(patch.object, ranking, "QUESTION_DISCOUNT", 1.0),
}

app = typer.Typer(add_completion=False)


@dataclass(frozen=True, kw_only=True)
class Case:
    """A paraphrased question about the team notes names no sections."""

    tenant_id: str
    text: str
    documents: set[str]
    sections: set[str] | None = None


@app.command(help=__doc__)
def main(
    path: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="LoCoMo's file.")],
    json_path: JsonOption = None,
) -> None:
    conversations = locomo.read(path)[: locomo.DEVELOPMENT_CONVERSATIONS]
    with local_server() as server:
        cases = [case for each in conversations for case in _conversation_cases(server, each)]
        rows = asyncio.run(_measure(server, [*cases, *_paraphrase_cases(server)]))
    method = "Percent, of the top 50 sections. LoCoMo, and top-1 on the team notes' paraphrases."
    publish([Table(title="Ranking steps", rows=rows, method=method)], json_path)


def _conversation_cases(server: LocalServer, conversation: locomo.Conversation) -> Iterator[Case]:
    tenant = server.create_tenant()
    with tenant.client:
        places = dict(zip(conversation.turns, locomo.store(tenant, conversation), strict=True))
    for question in conversation.questions:
        documents, sections = zip(*(places[turn] for turn in question.evidence), strict=True)
        yield Case(
            tenant_id=tenant.id,
            text=question.text,
            documents=set(documents),
            sections=set(sections),
        )


def _paraphrase_cases(server: LocalServer) -> Iterator[Case]:
    tenant = server.create_tenant()
    with tenant.client:
        ids = {n["path"]: tenant.store(n["path"], n["content"]) for n in notes.read("notes")}
    for each in notes.read("questions"):
        if each["kind"] == "paraphrase":
            yield Case(tenant_id=tenant.id, text=each["question"], documents={ids[each["path"]]})


async def _measure(server: LocalServer, cases: list[Case]) -> dict[str, dict[str, float]]:
    rows = {}
    async with bulk.attached(server) as services:
        for step, switch in progress(STEPS.items(), "Steps"):
            with switch():
                scores = [await _scores(services, case) for case in cases]
            names = distinct(name for each in scores for name in each)
            rows[step] = {n: 100 * fmean(each[n] for each in scores if n in each) for n in names}
    return rows


async def _scores(services: Services, case: Case) -> dict[str, float]:
    async with bulk.asking(services, UUID(case.tenant_id), case.text) as (tx, prepared):
        ranked = await ranking.rank(tx, prepared, limit=50)
    documents = distinct(str(each.document_id) for each in ranked)
    if case.sections is None:
        return {"paraphrase top-1": any_found(documents, case.documents, 1)}
    return {
        "R@10": recall([str(each.section_id) for each in ranked], case.sections, 10),
        "any@5": any_found(documents, case.documents, 5),
        "all@5": all_found(documents, case.documents, 5),
    }


if __name__ == "__main__":
    run_command(app)
