"""LoCoMo (Maharana et al., 2024): long conversations, and questions that cite their turns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.dialogue import Session, Turn, read_data_set
from benchmarks.metrics import Outcome, all_found, any_found, distinct, recall, summarise
from benchmarks.report import Table, progress
from benchmarks.server import ONE_SIDE, Server, Tenant

# Category 5 is adversarial: the conversation does not hold the answer.
CATEGORIES = (1, 2, 3, 4)
DEVELOPMENT_CONVERSATIONS = 5

_SESSION = re.compile(r"session_(\d+)")

METHOD = (
    "Percent. A tenant per conversation, a document per session, a section per turn. "
    "R@10: the share of evidence turns in the top 10. any@5, all@5: any or all evidence sessions "
    "among the first 5 distinct documents of the top 50. Only conversations 1-5 are for tuning."
)
SIDES_METHOD = "Keywords and meaning are the same search with semantic_weight 0 and 1."


@dataclass(frozen=True)
class Question:
    text: str
    category: int
    evidence: frozenset[str]


@dataclass(frozen=True)
class Conversation:
    """`turns` is keyed by the ids that evidence cites, in the order of the sessions."""

    sessions: list[Session]
    turns: dict[str, Turn]
    questions: list[Question]


def read(path: Path) -> list[Conversation]:
    return read_data_set(path, _conversation, name="LoCoMo")


def measure(
    server: Server, conversations: list[Conversation], *, rerank: bool, sides: bool = False
) -> Table:
    outcomes: list[Outcome] = []
    for number, conversation in enumerate(progress(conversations, "Conversations"), 1):
        part = f"conversations {_part(number, len(conversations))}"
        with server.temporary_tenant() as tenant:
            outcomes += _outcomes(tenant, conversation, part, rerank=rerank, sides=sides)
    method = f"{METHOD} {SIDES_METHOD}" if sides else METHOD
    return Table(title="LoCoMo", rows=summarise(outcomes), method=method)


def _part(number: int, total: int) -> str:
    if number <= DEVELOPMENT_CONVERSATIONS:
        return f"1-{min(total, DEVELOPMENT_CONVERSATIONS)}"
    return f"{DEVELOPMENT_CONVERSATIONS + 1}-{total}"


def _outcomes(
    tenant: Tenant, conversation: Conversation, part: str, *, rerank: bool, sides: bool
) -> Iterator[Outcome]:
    search = partial(tenant.search, rerank=rerank)
    places = dict(zip(conversation.turns, store(tenant, conversation), strict=True))
    for question in conversation.questions:
        documents = {places[turn][0] for turn in question.evidence}
        sections = {places[turn][1] for turn in question.evidence}
        top_10 = [hit["section_id"] for hit in search(question.text, limit=10)]
        top_50 = distinct(hit["document_id"] for hit in search(question.text, limit=50))
        alone = {
            side: [hit["section_id"] for hit in search(question.text, limit=10, **how)]
            for side, how in ONE_SIDE.items()
            if sides
        }
        yield Outcome(
            ("all", f"category {question.category}", part),
            {
                "R@10": recall(top_10, sections, 10),
                **{f"{side} R@10": recall(ranked, sections, 10) for side, ranked in alone.items()},
                "any@5": any_found(top_50, documents, 5),
                "all@5": all_found(top_50, documents, 5),
            },
        )


def store(tenant: Tenant, conversation: Conversation) -> Iterator[tuple[str, str]]:
    """Each turn's document id and section id."""
    for session in conversation.sessions:
        document = tenant.client.call("get_document_by_id", document_id=session.store(tenant))
        for section_id in session.section_ids(document):
            yield document["id"], section_id


def _conversation(record: dict[str, Any]) -> Conversation:
    fields = record["conversation"]
    numbers = sorted(int(match[1]) for key in fields if (match := _SESSION.fullmatch(key)))
    sessions = []
    turns: dict[str, Turn] = {}
    for number in numbers:
        spoken = {turn["dia_id"]: _turn(turn) for turn in fields[f"session_{number}"]}
        date = fields[f"session_{number}_date_time"]
        sessions.append(
            Session(
                number=number,
                date_as_written=date,
                occurred_at=datetime.strptime(date, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC),
                turns=list(spoken.values()),
            )
        )
        turns |= spoken
    questions = [
        Question(entry["question"], entry["category"], evidence)
        for entry in record["qa"]
        if entry["category"] in CATEGORIES
        and (evidence := frozenset(turns.keys() & entry["evidence"]))
    ]
    return Conversation(sessions, turns, questions)


def _turn(turn: dict[str, Any]) -> Turn:
    image = f" [image: {caption}]" if (caption := turn.get("blip_caption")) else ""
    return Turn(turn["speaker"], turn["text"] + image)
