"""What an English query says about time: a span of days, an order, or that it asks about the past.

Most words of time have other uses, and a wrong span hides the right note. So a word counts only
where the query's tense and the neighbouring words bear it out.
"""

import re
import string
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from enum import Enum, auto
from typing import Literal, NamedTuple

from memhold.text.dates import PHRASE, Kind, Named, Span, named, unit_around
from memhold.text.english import STOP_WORDS

__all__ = ["Order", "Span", "Timing", "read"]

Order = Literal["latest", "first"]


@dataclass(frozen=True)
class Timing:
    # The query less the words that only say when.
    rest: str
    # One that is open at the start, as in "before May", begins on `date.min`.
    span: Span | None
    # "Last week" is. "On 3 March" may also be written in a note, so its words stay in `rest`.
    is_relative: bool
    order: Order | None
    # It asks what held before a change.
    is_past: bool
    # False if it asks only for a time's notes, as "what happened yesterday?" does.
    has_subject: bool
    # The words of `rest` that give the span.
    dates: str = ""
    # It is past, and asks for the very first state, not for the one before the last change.
    is_original: bool = False


class _Tense(Enum):
    PAST = auto()
    PRESENT = auto()
    RULE = auto()  # "can we", "how do I"
    NONE = auto()  # keywords, or a request such as "list the releases"


class _When(NamedTuple):
    at: range
    span: Span
    is_relative: bool


def _words(pattern: str) -> re.Pattern[str]:
    """Matches whole words, and none inside a name such as `app:latest`, `last-seen` or `now()`."""
    return re.compile(rf"(?<![\w./:@#$=\\-])(?=\w)(?:{pattern})(?![\w(=]|[-./:]\w)")


def _any(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


# Unlike str.lower, this keeps every character at its index.
_LOWER = str.maketrans(string.ascii_uppercase + "’“”", string.ascii_lowercase + '\'""')
_QUOTED = re.compile(r'`[^`]{1,200}`|"[^"]{1,200}"')
# How many characters on either side of a phrase are looked at.
_CONTEXT = 40
# How many characters at either end of a query are read.
_ENDS = 400

_PAST_VERB = _any(
    r"""\w{2,20}(?<!e)ed agreed became began bought broke brought built came chose fell found gave
    got held kept left lost made met paid ran said saw sent sold spent spoke told took went won
    wrote"""
)
_RULE = _words(
    r"how (?:to|(?:do|can|should|would) (?:i|we|you|one))|(?:can|could|may) (?:i|we|an?)"
    r"|should|must|(?:is|are) (?:it|we) (?:ok|okay|safe|possible|allowed)"
)
_SURELY_PAST = _words(
    r"(?:did|was|were|had)(?:n't)?|(?:has|have) (?:i|we|you|they|there|been)|(?:i|we)'ve"
    rf"|(?:i|we|you|he|she|they|who|what|that|has|have|what's) (?:last |first |just )?{_PAST_VERB}"
)
_PRESENT = _words(r"is|are|am|do|does|don't|doesn't|can|will|would|(?:what|who|when|where)'s")
_MAYBE_PAST = _words(_PAST_VERB)
_QUESTION = re.compile(r"(?:what|who|when|where|which|why|how)\b")

_WHEN = _words(
    r"(?:(?P<lead>(?:the (?P<unit>day|weekend|week|month) )?(?:before|after)|prior to|since|until"
    r"|up to|between|from|(?:back )?in|during|on|over|at|for|within|throughout|as of|of) )?"
    r"(?:(?:about|around|roughly|exactly) )?"
    rf"(?P<phrase>{PHRASE})(?P<owns>'s)?"
)
_UP_TO = re.compile(rf"(?: (?P<join>and|to|until|till|through) | ?[-–] ?)(?P<phrase>{PHRASE})\b")
_NOT_AFTER = re.compile(
    r"\b(?:every|each|next|coming|any|a|per|black|cyber|good|least|most|more|version|port) $"
)
# "The last Friday of the month" comes round again, and "in 2000 ms" is an amount.
_NOT_BEFORE = re.compile(r" (?:of|in (?:the|a|each|every) (?:month|quarter|year))\b")
_AMOUNT = re.compile(r" (?:ms|[kmg]b|(?!was|has|is|as)[a-z]+s)\b")
_SURE_MONTH = re.compile(r"january|february|july|september|october|november|december")
_MAY_AS_VERB = re.compile(r"\d may (?:not|be|have|also|fail|cause|need|take|require)\b")
_KEEPING = _words(r"(?:keep|retain|store|hold|cover|include)s?|kept|retained|retention")
_NOW = _words(
    r"(?:right |as of |for |by )?now(?! that)|currently|presently|nowadays|these days|at present"
    r"|at the moment|(?:as of )?today(?!')|(?:(?<=is the )|(?<='s the )|(?<=our ))current"
)

# Things that happen again and again, so that there is a first and a last.
_EVENT = _any(
    """incident outage release deploy deployment rollback retro retrospective standup meeting
    review note update news entry decision postmortem audit test evaluation report migration demo
    call sync conversation discussion session change launch hire drill upgrade"""
)
_OF_EVENTS = re.compile(rf"(?: (?!of |to |in |for )[\w-]{{1,30}}){{0,3}} {_EVENT}s?\b")
_ORDER = _words(
    r"(?:very )?(?P<word>latest|newest|most recent(?:ly)?|recent|last|previous"
    r"|first|earliest|oldest)(?: ever| time)?"
)
_PLACE = _any(
    """name step resort aid line row column page item element character letter byte bit word digit
    argument parameter field place class party principle half quarter language come mile
    minute second hour day week month year modified used child son daughter level floor
    (?:mon|tues|wednes|thurs|fri|satur|sun)day"""
)
_NO_ORDER_BEFORE = re.compile(
    rf" (?:{_PLACE}s?|thing [io]n|of all|and (?:last|foremost)|in,? first)\b"
)
_NO_ORDER_AFTER = re.compile(r"\b(?:at|at the|least|to|will|and) $")
_COUNTED = re.compile(r" (?:\d|(?:two|three|four|five|ten|few|n)\b)")

_CHANGE = _any(
    r"""mov(?:e|ed|ing) chang(?:e|ed|ing) migrat(?:ion|ed|ing) switch(?:ed|ing|over)? upgraded?
    renamed? rewrite replaced? cutover handover reorg raised lowered increased? reduced"""
)
_FORMERLY = _words(
    r"originally|initially|previously|formerly|at first(?! glance| sight)|to (?:begin|start) with"
    r"|(?:in|at) the (?:beginning|start|outset|past)(?! \w)|back then"
    r"|start(?:ed)? (?:out|off)(?: with| as| on)?"
    rf"|(?:before|prior to) (?:(?:the|we|it|they|that|our|was|were|got) ){{0,3}}{_CHANGE}"
)
_ORIGINAL = re.compile("origin|initial|first|begin|start|outset")
_USED_TO = _words("used to")
_PASSIVE = re.compile(r"\b(?:is|are|was|were|be|been|being|get|gets|got|getting|am)\b|'[sm]\b")
_AFTER_SUBJECT = re.compile(r"\b(?:i|we|you|he|she|they|who) $")
_OLD = _words(
    r"(?:(?<=the )|(?<=our )|(?<=my )|(?<=its )|(?<='s )|^)(?:old|previous|original|former)"
)
_INITIAL = _words(
    r"(?:(?<=was the )|(?<=was our )|(?<=were the )|(?<='s ))(?:initial|earlier|prior)"
)
_STATE_BEFORE = re.compile(
    r"(?:what|which|who|where|how)\b.{0,50}?\b(?:used?|own(?:ed)?|was|were|ran|run|have|need)\b"
    r".{0,60}? (?:before|prior to)\b"
)

# Words that ask for notes without saying what about.
_NO_SUBJECT = STOP_WORDS | frozenset(
    """
    happen happened happening happens going go went gone news new note notes noted anything
    everything something things thing stuff decide decided decision decisions done work worked
    working change changed changes update updates updated discuss discussed talk talked say said
    write wrote written record recorded store stored save saved learn learned learnt add added
    memory memories entry entries activity event events summary summarise summarize recap overview
    highlights show list tell give get got catch remind remember recall know please us team make
    made came come take took place occurred important notable interesting far ve d ll miss missed
    """.split()  # noqa: SIM905
)


def read(query: str, today: date) -> Timing:
    """Reads `query` as asked on `today`. Several spans become the one that covers them all."""
    query = " ".join(query.split())
    lower = query.translate(_LOWER)
    text = _own_words(lower)
    tense = _tense(text)

    whens = list(_whens(text, query, tense, today))
    text = _hidden(text, [when.at for when in whens])
    past = list(_past_words(text, tense))
    orders = list(_orders(_hidden(text, past), tense))
    is_past = bool(past) or (tense is _Tense.PAST and bool(_STATE_BEFORE.match(text)))

    dropped = [*past, *(at for at, _ in orders), *(_at(now) for now in _NOW.finditer(text))]
    # In "what did she paint recently, in May 2023?", "recently" counts from that date.
    spans = [when.span for when in whens if not when.is_relative] or [when.span for when in whens]
    span = Span(min(s.first for s in spans), max(s.last for s in spans)) if spans else None
    kinds = {order for _, order in orders}
    order = kinds.pop() if len(kinds) == 1 else None
    subject = _without(lower, dropped + [when.at for when in whens])
    return Timing(
        rest=_without(query, dropped + [when.at for when in whens if when.is_relative]),
        span=span,
        is_relative=bool(whens) and all(when.is_relative for when in whens),
        order=order,
        is_past=is_past,
        has_subject=not (span or order) or _has_subject(subject),
        dates=" ".join(query[w.at.start : w.at.stop] for w in whens if not w.is_relative),
        is_original=any(_ORIGINAL.search(lower, at.start, at.stop) for at in past),
    )


def _own_words(text: str) -> str:
    """Blanks out quotations, and the middle of a long query, which is pasted text."""
    if (middle := len(text) - 2 * _ENDS) > 0:
        text = text[:_ENDS] + "_" * middle + text[-_ENDS:]
    return _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), text)


def _tense(text: str) -> _Tense:
    if _SURELY_PAST.search(text):
        return _Tense.PAST
    if _RULE.search(text):
        return _Tense.RULE
    if _PRESENT.search(text):
        return _Tense.PRESENT
    if _MAYBE_PAST.search(text):
        return _Tense.PAST
    return _Tense.PRESENT if _QUESTION.match(text) else _Tense.NONE


def _has_subject(text: str) -> bool:
    return not _NO_SUBJECT.issuperset(re.findall(r"\w+", text))


def _whens(text: str, query: str, tense: _Tense, today: date) -> Iterator[_When]:
    is_about_keeping = tense is not _Tense.PAST and bool(_KEEPING.search(text))
    position = 0
    while match := _WHEN.search(text, position):
        position = match.end()
        if not (days := named(match["phrase"], today)):
            continue
        if ranged := _range(match, days, today):
            days, position = ranged
        if days.kind is Kind.ROLLING and is_about_keeping:
            continue
        if not _is_meant(match, days.kind, query, tense, is_range=bool(ranged)):
            continue
        is_relative = days.kind not in (Kind.DATE, Kind.NAME)
        with suppress(ValueError, OverflowError):
            first, last = days.span if ranged else _led(match, days.span, today)
            if is_relative and first > today and tense is _Tense.PAST:
                # "What broke this weekend?", asked on a Monday.
                first, last = (named(match["phrase"], today - timedelta(7)) or days).span
            last = min(last, today) if is_relative else last
            if first <= last:
                start = match.start("phrase" if match["owns"] else 0)
                yield _When(range(start, position), Span(first, last), is_relative)


def _range(match: re.Match[str], start: Named, today: date) -> tuple[Named, int] | None:
    """The days of "between X and Y" or "X to Y", and where its words end."""
    more = _UP_TO.match(match.string, match.end())
    if not more or (more["join"] == "and" and match["lead"] in ("before", "after", "since")):
        return None
    if not (end := named(more["phrase"], today)):
        return None
    if start.kind in (Kind.DATE, Kind.NAME, Kind.RECURRING):
        # In "March to May 2023", the end gives the start its year.
        start = named(match["phrase"], end.span.last) or start
    span = Span(min(start.span.first, end.span.first), max(start.span.last, end.span.last))
    return Named(span, end.kind if start.kind is Kind.RECURRING else start.kind), more.end()


def _led(match: re.Match[str], span: Span, today: date) -> Span:
    """The span as the word before it changes it."""
    lead = match["lead"] or ""
    if unit := match["unit"]:
        if lead.endswith("before"):
            return unit_around(span.first, unit, -1)
        return unit_around(span.last, unit, unit != "weekend" or span.last.weekday() >= 5)
    if lead in ("before", "prior to"):
        return Span(date.min, span.first - timedelta(1))
    if lead in ("until", "up to", "as of"):
        return Span(date.min, span.last)
    if lead == "after":
        # "After Tuesday's deploy" includes the rest of Tuesday.
        return Span(span.first if match["owns"] else span.last + timedelta(1), today)
    return Span(span.first, today) if lead == "since" else span


def _is_meant(
    match: re.Match[str], kind: Kind, query: str, tense: _Tense, *, is_range: bool
) -> bool:
    """Whether the phrase names particular days."""
    text, lead, phrase = match.string, match["lead"], match["phrase"]
    if _follows(_NOT_AFTER, text, match.start("phrase")):
        return False
    if phrase in ("this may", "this march"):
        return query[match.start("phrase") + len("this ")] == "M"
    if kind is Kind.DATE:
        return not _MAY_AS_VERB.match(text, match.end() - len("1 may"))
    if kind is Kind.NAME:
        return _is_date(match, query)
    if phrase.startswith("the ") and _NOT_BEFORE.match(text, match.end()):
        return False
    if kind is Kind.ROLLING:
        return tense is not _Tense.RULE
    if kind is Kind.TODAY:
        asks_what_holds = tense in (_Tense.PRESENT, _Tense.RULE) and lead not in ("from", "since")
        if match["owns"] or not (asks_what_holds or lead == "as of"):
            return True
        return not _has_subject(text[:_CONTEXT].replace("today", ""))
    if kind is Kind.RECURRING:
        return _is_one_occasion(match, tense, is_range=is_range)
    # "The last Friday of May" is not last Friday.
    return not (text.endswith("the ", 0, match.start()) and _NOT_BEFORE.match(text, match.end()))


def _is_date(match: re.Match[str], query: str) -> bool:
    """Whether a lone month, quarter or year is one, and not a verb, a person or a number."""
    text, lead, phrase = match.string, match["lead"], match["phrase"]
    if phrase.isdigit():
        is_led = lead not in (None, "on", "at", "of", "for", "over", "within", "up to")
        return is_led and not _AMOUNT.match(text, match.end())
    if _SURE_MONTH.fullmatch(phrase) or re.fullmatch(r"(?:the )?q\d", phrase):
        return True
    if lead in (None, "on", "at", "of", "for", "from", "over"):
        is_capital = query[match.start("phrase")].isupper()
        is_led = lead in ("for", "from") or text.endswith("the ", 0, match.start())
        return is_capital and is_led and not match["owns"]
    return not match["owns"]


def _is_one_occasion(match: re.Match[str], tense: _Tense, *, is_range: bool) -> bool:
    """Whether "Friday" or "the weekend" is the last one, and not every one or the next."""
    lead, phrase = match["lead"], match["phrase"]
    if _NOT_BEFORE.match(match.string, match.end()):
        return False
    if phrase.startswith("the ") and " of " not in phrase:
        is_led = lead in ("over", "during", "since", "on", "at", "in", "from")
        if not is_led or phrase in ("the week", "the month", "the quarter", "the year"):
            return False
    if tense is _Tense.PAST or (lead in ("since", "from") and not is_range):
        return tense is not _Tense.RULE
    is_last = not match.string[match.end() : match.end() + 2].strip("?.! ")
    return tense is _Tense.NONE and bool(match["owns"] or (is_last and not lead))


def _orders(text: str, tense: _Tense) -> Iterator[tuple[range, Order]]:
    if tense is _Tense.RULE:
        return
    for match in _ORDER.finditer(text):
        if _is_order(match, tense):
            is_first = match["word"] in ("first", "earliest", "oldest")
            yield _at(match), "first" if is_first else "latest"


def _is_order(match: re.Match[str], tense: _Tense) -> bool:
    text, word = match.string, match["word"]
    if _follows(_NO_ORDER_AFTER, text, match.start()):
        return False
    if word in ("latest", "newest", "most recent"):
        return True
    if _NO_ORDER_BEFORE.match(text, match.end()):
        return False
    if "recent" in word or _OF_EVENTS.match(text, match.end()):
        return True
    if word == "previous" or _COUNTED.match(text, match.end()):
        return False
    if word in ("earliest", "oldest"):
        # "The oldest version we support" is a fact that holds now.
        return tense is not _Tense.PRESENT
    # "How long did it last?"
    is_verb = word == "last" and text.startswith("how long")
    return tense is _Tense.PAST and not is_verb


def _past_words(text: str, tense: _Tense) -> Iterator[range]:
    if _RULE.search(text):
        return
    if tense is not _Tense.PRESENT:
        yield from map(_at, _FORMERLY.finditer(text))
    if tense is _Tense.PAST:
        yield from map(_at, _INITIAL.finditer(text))
    for match in _OLD.finditer(text):
        # "The previous retro" is the latest one.
        if match[0] != "previous" or not _OF_EVENTS.match(text, match.end()):
            yield _at(match)
    for match in _USED_TO.finditer(text):
        # Not "the key that is used to sign", nor the keywords "key used to sign".
        is_clause = _QUESTION.match(text) or text.startswith(" be ", match.end())
        is_active = is_clause and not _follows(_PASSIVE, text, match.start())
        if is_active or _follows(_AFTER_SUBJECT, text, match.start()):
            yield _at(match)


def _follows(pattern: re.Pattern[str], text: str, position: int) -> bool:
    return bool(pattern.search(text, max(0, position - _CONTEXT), position))


def _at(match: re.Match[str]) -> range:
    return range(*match.span())


def _hidden(text: str, places: list[range]) -> str:
    """The text with those places blanked out, and all else at its index."""
    characters = list(text)
    for at in places:
        characters[at.start : at.stop] = "\0" * len(at)
    return "".join(characters)


def _without(text: str, places: list[range]) -> str:
    if not places:
        return text
    closed = re.sub(r" ?\0[\0 ]*(?:, )?", "\0", _hidden(text, places))
    return re.sub(r"\0(?=[?.!,;:)])", "", closed).replace("\0", " ").strip()
