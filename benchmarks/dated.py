"""The dated notes in data/: does `recall` give the current fact, read time, and admit ignorance?"""

from enum import StrEnum
from typing import Any

from benchmarks.metrics import Outcome, any_found, distinct, summarise
from benchmarks.report import Table, progress
from benchmarks.server import Server, Tenant

ASKED_AT = "2025-06-18T12:00:00Z"

# For each kind of question with an answer: its column, and how far down a right note may be.
RANKED = {
    "changed": ("current first", 1),
    "standing": ("standing first", 1),
    "past": ("past first", 1),
    "time": ("time top-3", 3),
}
COLUMNS = (
    "questions",
    *(column for column, _ in RANKED.values()),
    "absent not found",
    "absent nothing",
    "doubts answerable",
    "reply chars",
)

METHOD = (
    f"Percent of each kind of question, asked of recall as of {ASKED_AT}. First: the first note is "
    "right, for a fact that changed, one that still stands, or what held before a change. Top-3: "
    "one of the first three is. Absent: nothing stored answers, and the verdict is not found, or "
    "is nothing. Doubts answerable: a note answers, yet the verdict is not found; low is good. "
    "Only the tune half is for tuning. Notes and questions are model-labelled."
)


class Half(StrEnum):
    TUNE = "tune"
    TEST = "test"


def measure(server: Server, notes: list[dict[str, Any]], questions: list[dict[str, Any]]) -> Table:
    with server.temporary_tenant() as tenant:
        for note in progress(notes, "Notes"):
            tenant.store(**note)
        outcomes = [_outcome(tenant, question) for question in progress(questions, "Questions")]
    return Table(title="Dated notes", rows=summarise(outcomes), method=METHOD, columns=COLUMNS)


def _outcome(tenant: Tenant, question: dict[str, Any]) -> Outcome:
    reply = tenant.ask("recall", question["question"], as_of=ASKED_AT)
    verdict = reply.fields["verdict"]
    if question["kind"] == "absent":
        scores = {"absent not found": verdict != "found", "absent nothing": verdict == "nothing"}
    else:
        column, depth = RANKED[question["kind"]]
        paths = distinct(note["path"] for note in reply.fields["notes"])
        scores = {
            column: any_found(paths, set(question["right"]), depth),
            "doubts answerable": verdict != "found",
        }
    return Outcome((question["half"],), scores, len(reply.text))
