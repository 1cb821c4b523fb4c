"""The recall operation."""

from datetime import UTC, date, datetime
from typing import Annotated

from pydantic import BeforeValidator, Field

from memhold.core import AnyReader, Call, Effect, staged_operation
from memhold.schemas import Arguments, Time
from memhold.search.recall import choosing, gathering, replies
from memhold.search.recall.excerpts import Excerpt
from memhold.search.recall.gathering import Question
from memhold.search.recall.replies import Period, Recalled
from memhold.storage import mismatches
from memhold.storage.selectors import QueryText, Selectors, whole_day
from memhold.text import timing
from memhold.usage import counts

# Below what an MCP reply may hold.
MIN_CHARS, MAX_CHARS = 200, 40_000
MAX_UNKNOWN = 10
NOTES_THAT_COUNT_AS_USE = 3

_BY_WORDS_ONLY = "The embedding provider is away, so only keywords were compared."
_MORE = "There are more notes. Name a subject or a shorter period, or raise max_chars."


class Asking(Arguments):
    query: QueryText = Field(description="A question. It may say when: last week, originally")
    max_chars: int = Field(4000, ge=MIN_CHARS, le=MAX_CHARS, description="For the whole reply")
    as_of: Annotated[Time, BeforeValidator(whole_day)] | None = Field(
        None, description="The memory as it stood then"
    )
    history: bool = Field(False, description="Add superseded notes and earlier versions")


class Recall(Selectors, Asking):
    @property
    def reads_use(self) -> bool:
        return False


@staged_operation(
    access=AnyReader(), effect=Effect.READ, toolset="everyday", begins_in_transaction=True
)
async def recall(call: Call, args: Recall) -> Recalled:
    """Ask the memory before you answer or decide anything that the team may have settled. Gives
    the passages that answer, the current fact first. found: a note is on the subject; check that
    it answers. weak: only near notes. nothing: not known. A note with newer is outdated."""
    when = timing.read(args.query, (args.as_of or datetime.now(UTC)).date())
    question = Question(
        timing=when, selectors=args, as_of=args.as_of, history=args.history or when.is_past
    )
    if when.has_subject:
        query, found = await gathering.about_subject(call, question)
        verdict, shown = await choosing.choose(question, query, found)
        # A past text may have a word that the index lacks.
        unknown = [word for word in query.unknown if not any(e.has(query, word) for e in found)]
        terms, warnings = query.terms, [_BY_WORDS_ONLY] * query.degraded
    else:
        async with call.transaction() as tx:
            shown = found = await gathering.of_period(tx, question)
        verdict, unknown, terms, warnings = "found" if shown else "nothing", [], [], []

    if verdict == "found":
        counts.record(call, _used(shown))
    elif args.selecting and not found:
        async with call.transaction() as tx:
            warnings += await mismatches.unmatched(tx, args)
    reply = Recalled(
        verdict=verdict,
        notes=[replies.note_of(each, home=call.subject.default_tenant) for each in shown],
        unknown=unknown[:MAX_UNKNOWN],
        period=when.span and _period(*when.span),
        warnings=warnings,
    )
    fitting = replies.fitted(reply, terms, args.max_chars)
    if when.has_subject or len(fitting.notes) == len(shown) < gathering.LISTED:
        return fitting
    return replies.fitted(reply.model_copy(update={"warnings": [_MORE]}), terms, args.max_chars)


def _used(shown: list[Excerpt]) -> set[counts.Key]:
    sources = (each.source for each in shown[:NOTES_THAT_COUNT_AS_USE] if not each.newer)
    return {(each.tenant_id, each.document_id) for each in sources if not each.is_retired}


def _period(first: date, last: date) -> Period:
    return Period(date_from=None if first == date.min else first, date_to=last)
