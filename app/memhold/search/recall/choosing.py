"""Decides which excerpts a reply shows, in what order, and with what verdict."""

from collections.abc import Sequence

from memhold.ranking.query import Query
from memhold.search.recall.changes import POSSIBLE, Changes, among
from memhold.search.recall.excerpts import Excerpt
from memhold.search.recall.gathering import Question
from memhold.search.recall.verdicts import Judge, Verdict
from memhold.text.terms import query_words

# The verdict is the best among so many excerpts, and their facts are followed through time.
LEADERS = 3
# An excerpt is shown if it has this share of the best score.
WORTH_SHOWING = 0.6
MOST_SHOWN = {"found": 8, "weak": 4, "nothing": 0}
# For "the latest" and "the first", excerpts are alike if their coverage is within this.
ALIKE_COVERAGE = 0.15


async def choose(
    question: Question, query: Query, excerpts: Sequence[Excerpt]
) -> tuple[Verdict, list[Excerpt]]:
    judge, pool = Judge(query), _distinct(excerpts)
    timely = _in_period(question, judge, pool) if question.span else []
    pool = timely or pool
    verdict = _best(judge, pool)
    if verdict == "nothing":
        return verdict, []
    if verdict == "found":
        shown = [each for each in pool if not judge.is_about_another(each)]
    else:
        shown = [each for each in pool if judge.verdict(each) != "nothing"]
    shown = [each for each in shown if each.score >= WORTH_SHOWING * shown[0].score]
    if question.timing.is_relative and not timely:
        verdict = "weak"

    leaders = [each for each in shown[:LEADERS] if judge.verdict(each) == judge.verdict(shown[0])]
    if question.timing.order and not question.timing.is_past:
        is_latest = question.timing.order == "latest"
        shown = _by_date(shown, newest_first=is_latest)
        leaders = shown[:LEADERS] if is_latest else []
    shown = shown[: MOST_SHOWN[verdict]]
    if leaders:
        shown = _through_time(question, await among(judge, pool), leaders) + shown
    if question.history:
        sections = {each.source.place for each in shown}
        shown += (each for each in pool if each.source.is_retired and each.source.place in sections)
    if not question.timing.is_past:
        shown.sort(key=lambda each: each.source.is_retired)
    return verdict, list(dict.fromkeys(shown))


def _distinct(excerpts: Sequence[Excerpt]) -> list[Excerpt]:
    """Of a text that several versions of a note share, only the current or else the latest."""
    kept: dict[object, Excerpt] = {}
    for each in sorted(excerpts, key=lambda e: (not e.source.is_retired, e.source.date)):
        kept[each.source.place, each.text] = each
    return sorted(kept.values(), key=lambda each: (-each.score, excerpts.index(each)))


def _in_period(question: Question, judge: Judge, excerpts: list[Excerpt]) -> list[Excerpt]:
    """Those of the question's period, or none if it has nothing on the subject."""
    # "On 3 March" may also be a date that a note of another day mentions.
    query, date_words = judge.query, query_words(question.timing.dates)
    timely = [
        each
        for each in excerpts
        if question.is_timely(each.source)
        or (date_words and all(each.has(query, word) for word in date_words if word in query.words))
    ]
    is_near = any(
        judge.verdict(each) != "nothing" and not judge.is_about_another(each)
        for each in timely[:LEADERS]
    )
    if question.timing.is_relative or _best(judge, excerpts) != "found":
        return timely if is_near else []
    return timely if _best(judge, timely) == "found" else []


def _best(judge: Judge, excerpts: Sequence[Excerpt]) -> Verdict:
    verdicts = {judge.verdict(each) for each in excerpts[:LEADERS]}
    return "found" if "found" in verdicts else "weak" if "weak" in verdicts else "nothing"


def _by_date(shown: Sequence[Excerpt], *, newest_first: bool) -> list[Excerpt]:
    least = shown[0].coverage - ALIKE_COVERAGE
    alike = [each for each in shown if each.coverage >= least]
    alike.sort(key=lambda each: each.source.date, reverse=newest_first)
    return [*alike, *(each for each in shown if each.coverage < least)]


def _through_time(question: Question, changes: Changes, leaders: list[Excerpt]) -> list[Excerpt]:
    """Each leader with the notes on its fact: the current one first, or the one asked for."""
    timing, ordered = question.timing, list[Excerpt]()
    possible = None
    for leader in leaders:
        if leader in ordered:
            continue
        line = changes.line_from(leader, backwards=timing.is_past)
        if not timing.is_past:
            ordered += reversed(line)
        else:
            ordered += line if timing.is_original else [*reversed(line[:-1]), line[-1]]
        if leader is leaders[0]:
            possible = changes.likeliest_after(line, POSSIBLE)
    return [*ordered, possible] if possible else ordered
