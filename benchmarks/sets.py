"""Any notes and questions, read from a file: are the right ones found, and is the reply honest?

A set is a JSON file, gzipped if its name ends in .gz, that holds a list of tenants:

    [{"notes": [{"slug": "port", "content": "The port is 80.", "occurred_at": "2025-01-06T09:00Z"},
                {"slug": "move", "content": "The port moved to 8080."}],
      "questions": [{"query": "Which port?", "evidence": [["move", null]],
                     "outdated": [["port", null]], "answer": "8080"}]}]

A note is arguments for store_memory, with a slug that no other note of the tenant has. A question
has these fields, and any others are ignored:

    query
    evidence    Where the answer is: pairs of a slug and a section's number from 0, or null for the
                whole note. Empty if no note answers.
    outdated    Optional. The notes that the evidence replaced, in the same form.
    answer      Optional. The answer's words. They count if the first note of evidence has them.

Where there are several tenants, each is also asked the answerable questions of the one before it.
Those are foreign: its own notes should not answer them.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks import BenchmarkError
from benchmarks.dialogue import read_data_set
from benchmarks.metrics import Outcome, summarise
from benchmarks.report import Table, progress
from benchmarks.server import ONE_SIDE, Server, Tenant

# How much of a reply an agent is taken to read: about 1,000 tokens.
READ_CHARS = 4000

COLUMNS = (
    "questions",
    "R@3",
    "R@10",
    *(f"{side} R@10" for side in ONE_SIDE),
    "MRR",
    "newest first",
    "answer read",
    "doubts answerable",
    "doubts foreign",
    "doubts unanswerable",
    "reply chars",
)

METHOD = (
    "Percent. R@k and MRR: of the evidence among the 10 hits of search_memory; keywords and "
    "meaning are with semantic_weight 0 and 1. The rest judge the reply of {tool}. Newest first: "
    "the evidence comes before what it replaced. Answer read: the answer's words are in the first "
    f"{READ_CHARS:,} characters. Doubts: it does not claim to have found a note. That should be "
    "rare where one answers, and usual for another tenant's questions and unanswerable ones."
)


class Place(NamedTuple):
    slug: str
    section: int | None


@dataclass(frozen=True)
class Question:
    query: str
    evidence: list[Place]
    outdated: list[Place]
    answer: str | None


@dataclass(frozen=True)
class Collection:
    """One tenant's notes, and the questions about them."""

    notes: list[dict[str, Any]]
    questions: list[Question]


class _Told(NamedTuple):
    text: str
    slugs: list[str]
    doubts: bool


def read(path: Path) -> list[Collection]:
    return read_data_set(path, _collection, name="a question set")


def read_all(paths: list[Path]) -> dict[str, list[Collection]]:
    """By the file's name, or by its path if two share a name."""
    names = [path.name.partition(".")[0] for path in paths]
    return {
        name if names.count(name) == 1 else str(path): read(path)
        for name, path in zip(names, paths, strict=True)
    }


def measure(server: Server, sets: dict[str, list[Collection]]) -> Table:
    rows, tool = {}, "recall"
    for name, collections in sets.items():
        outcomes: list[Outcome] = []
        for number, collection in enumerate(progress(collections, name)):
            others = collections[number - 1].questions if len(collections) > 1 else []
            with server.temporary_tenant() as tenant:
                tool = _answering_tool(tenant)
                outcomes += _outcomes(tenant, tool, collection, others)
        own = {"questions": sum(len(collection.questions) for collection in collections)}
        rows[name] = summarise(outcomes).get("all", {}) | own
    return Table(title="Question sets", rows=rows, method=METHOD.format(tool=tool), columns=COLUMNS)


def store(tenant: Tenant, collection: Collection) -> dict[str, str]:
    """Each note's id, by its slug."""
    ids = {
        note["slug"]: tenant.submit(**{"category": "set"} | note)["id"] for note in collection.notes
    }
    tenant.wait_until_embedded()
    return ids


def _answering_tool(tenant: Tenant) -> str:
    """An older release has no `recall`, and can still be measured for comparison."""
    tools = tenant.client.request("tools/list", {})["tools"]
    return "recall" if any(tool["name"] == "recall" for tool in tools) else "search_memory"


def _outcomes(
    tenant: Tenant, tool: str, collection: Collection, others: list[Question]
) -> Iterator[Outcome]:
    ids = _evidence_ids(tenant, collection)
    for question in collection.questions:
        told = _tell(tenant, tool, question.query)
        if question.evidence:
            wanted = [ids[place] for place in question.evidence]
            scores = _rank_scores(tenant, question.query, wanted) | _reply_scores(question, told)
        else:
            scores = {"doubts unanswerable": told.doubts}
        yield Outcome(("all",), scores, len(told.text))
    for question in others:
        if question.evidence:
            yield Outcome(("all",), {"doubts foreign": _tell(tenant, tool, question.query).doubts})


def _evidence_ids(tenant: Tenant, collection: Collection) -> dict[Place, str]:
    """Stores the notes, and gives the id of every note or section that is evidence."""
    documents = store(tenant, collection)
    ids = {Place(slug, None): document for slug, document in documents.items()}
    cited = [place for question in collection.questions for place in question.evidence]
    for slug in {place.slug for place in cited if place.section is not None}:
        ids |= {Place(slug, n): id_ for n, id_ in enumerate(tenant.section_ids(documents[slug]))}
    if missing := next((place for place in cited if place not in ids), None):
        raise BenchmarkError(f"{missing.slug} has no section {missing.section}")
    return ids


def _tell(tenant: Tenant, tool: str, query: str) -> _Told:
    text, fields, _ = tenant.ask(tool, query)
    if tool == "recall":
        slugs = [note["path"].rpartition("/")[2] for note in fields["notes"]]
        return _Told(text, slugs, fields["verdict"] != "found")
    return _Told(text, [hit["slug"] for hit in fields["results"]], fields["confidence"] == "low")


def _rank_scores(tenant: Tenant, query: str, wanted: list[str]) -> dict[str, float]:
    def ranks(**how: Any) -> list[float]:
        hits = tenant.ask("search_memory", query, limit=10, **how).fields["results"]
        held = [(hit["section_id"], hit["document_id"]) for hit in hits]
        return [
            next((n for n, ids in enumerate(held, 1) if id_ in ids), math.inf) for id_ in wanted
        ]

    hybrid = ranks()
    scores = {f"R@{k}": fmean(rank <= k for rank in hybrid) for k in (3, 10)}
    for side, how in ONE_SIDE.items():
        scores[f"{side} R@10"] = fmean(rank <= 10 for rank in ranks(**how))
    return scores | {"MRR": 1 / min(hybrid)}


def _reply_scores(question: Question, told: _Told) -> dict[str, float]:
    def first(places: list[Place]) -> float:
        slugs = {place.slug for place in places}
        return next((n for n, slug in enumerate(told.slugs) if slug in slugs), math.inf)

    scores: dict[str, float] = {"doubts answerable": told.doubts}
    if question.outdated:
        scores["newest first"] = first(question.evidence) < first(question.outdated)
    if question.answer is not None:
        scores["answer read"] = _has_words(told.text[:READ_CHARS], question.answer)
    return scores


def _has_words(text: str, words: str) -> bool:
    """Ignores case, punctuation, and the line breaks of JSON."""

    def spaced(some: str) -> str:
        return " ".join(["", *re.findall(r"[^\W_]+", some.replace("\\n", " ").lower()), ""])

    return spaced(words) in spaced(text)


def _collection(record: dict[str, Any]) -> Collection:
    contents = {note["slug"]: note["content"] for note in record["notes"]}
    if len(contents) < len(record["notes"]):
        raise ValueError("two notes of a tenant have the same slug")
    return Collection(record["notes"], [_question(row, contents) for row in record["questions"]])


def _question(row: dict[str, Any], contents: dict[str, str]) -> Question:
    evidence = [Place(*pair) for pair in row["evidence"]]
    outdated = [Place(*pair) for pair in row.get("outdated") or []]
    if unknown := {place.slug for place in evidence} - contents.keys():
        raise ValueError(f"no note has the slug {min(unknown)}")
    answer = row.get("answer")
    is_quoted = answer and evidence and _has_words(contents[evidence[0].slug], answer)
    return Question(row["query"], evidence, outdated, answer if is_quoted else None)
