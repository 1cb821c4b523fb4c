"""Retrieval scores for one question, each from 0 to 1, and their means over many."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from statistics import fmean


def recall(ranked: Sequence[str], relevant: Set[str], k: int) -> float:
    """The share of the relevant items that are among the first `k`."""
    return len(relevant & set(ranked[:k])) / len(relevant)


def any_found(ranked: Sequence[str], relevant: Set[str], k: int) -> float:
    return float(recall(ranked, relevant, k) > 0)


def all_found(ranked: Sequence[str], relevant: Set[str], k: int) -> float:
    return float(recall(ranked, relevant, k) == 1)


def reciprocal_rank(ranked: Sequence[str], relevant: Set[str]) -> float:
    return next((1 / rank for rank, item in enumerate(ranked, 1) if item in relevant), 0.0)


def distinct(items: Iterable[str]) -> list[str]:
    """Each item once, where it first appears."""
    return list(dict.fromkeys(items))


@dataclass(frozen=True)
class Outcome:
    """One question's scores, and the rows of the table that it counts towards."""

    groups: tuple[str, ...]
    scores: dict[str, float]
    reply_chars: int | None = None


def summarise(outcomes: Iterable[Outcome]) -> dict[str, dict[str, float]]:
    """For each group, by name: how many questions it has, and its mean scores in percent."""
    groups = defaultdict(list)
    for outcome in outcomes:
        for group in outcome.groups:
            groups[group].append(outcome)
    return {group: _means(members) for group, members in sorted(groups.items())}


def _means(outcomes: list[Outcome]) -> dict[str, float]:
    """Each is taken over the questions that have that score."""
    row: dict[str, float] = {"questions": len(outcomes)}
    for name in distinct(name for each in outcomes for name in each.scores):
        row[name] = 100 * fmean(each.scores[name] for each in outcomes if name in each.scores)
    if sizes := [each.reply_chars for each in outcomes if each.reply_chars is not None]:
        row["reply chars"] = round(fmean(sizes))
    return row
