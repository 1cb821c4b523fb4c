"""The days that English words name.

`periods` finds a query's dates, so that notes from then can rank higher. `named` also reads phrases
such as "last week", which count from today. Whether a query means them so is for `timing` to judge.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import MAXYEAR, MINYEAR, date, timedelta
from enum import Enum, auto
from typing import NamedTuple

# Things are often written down some days after they happen.
DAYS_TO_WRITE_DOWN = 7
# Plans are written down before, and people misremember dates.
DAYS_OF_DOUBT = 14
MAX_PERIODS = 8
RECENT_DAYS = 30

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
# The month in which each begins. The seasons are those of the northern hemisphere.
_QUARTERS = {"q1": 1, "q2": 4, "q3": 7, "q4": 10, "spring": 3, "summer": 6, "autumn": 9, "fall": 9}
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
# The most exact come first. Text that one form has matched is hidden from the later ones.
_WITH_YEAR = (
    rf"{_YEAR}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)",
    rf"{_DAY} (?:of )?{_MONTH},? ?{_YEAR}",
    rf"{_MONTH} {_DAY}(?:, ?| ){_YEAR}",
    rf"{_MONTH},? (?:of )?{_YEAR}",
    rf"(?P<quarter>{'|'.join(_QUARTERS)}),? (?:of )?{_YEAR}",
    rf"{_YEAR}-(?P<month>\d\d)(?!-)",
)
_FORMS = [
    re.compile(rf"\b{form}(?![^\WT])", re.IGNORECASE | re.ASCII)
    for form in (
        *_WITH_YEAR,
        rf"on (?:the )?{_DAY} (?:of )?{_MONTH}",
        rf"on {_MONTH} {_DAY}",
        rf"(?:in|during) (?:early |mid[- ]|late )?{_MONTH}",
        rf"(?:in|during) {_YEAR}",
    )
]


class Span(NamedTuple):
    """UTC days, both included."""

    first: date
    last: date


@dataclass(frozen=True, slots=True)
class Period:
    """A day, so many months, or a year. Without a year, it recurs every year."""

    year: int | None
    month: int | None = None
    day: int | None = None
    months: int = field(default=1, kw_only=True)

    def nearness(self, written: date) -> float:
        """1 for a note written within `days`, falling to 0 over DAYS_OF_DOUBT on either side."""
        years = [self.year] if self.year else range(written.year - 1, written.year + 2)
        spans = (self.days(year) for year in years if MINYEAR <= year < MAXYEAR)
        away = min(max((first - written).days, (written - last).days, 0) for first, last in spans)
        return max(0, 1 - away / DAYS_OF_DOUBT)

    def days(self, year: int) -> tuple[date, date]:
        """The period's first and last day in that year, extended by DAYS_TO_WRITE_DOWN."""
        first, last = self.span(year)
        return first, last + timedelta(DAYS_TO_WRITE_DOWN)

    def span(self, year: int) -> Span:
        start = date(year, self.month or 1, 1)
        if self.day:
            return _day(start, self.day - 1)
        return Span(start, _add_months(start, self.months if self.month else 12) - timedelta(1))


def periods(query: str) -> list[Period]:
    """The periods named. A date that does not exist names none."""
    found = []
    query = " ".join(query.split())
    for form in _FORMS:
        for match in form.finditer(query):
            with suppress(ValueError):
                found.append(_period(**match.groupdict()))
        query = form.sub("|", query)
    return list(dict.fromkeys(found))[:MAX_PERIODS]


def _period(year: str = "", month: str = "", day: str = "", quarter: str = "") -> Period:
    if quarter:
        return Period(int(year), _QUARTERS[quarter.lower()], months=3)
    if month.isalpha():
        month = str(_MONTHS.index(month[:3].lower()) + 1)
    date(int(year or 2000), int(month or 1), int(day or 1))  # Raises if there is no such day.
    return Period(*(int(part) if part else None for part in (year, month, day)))


class Kind(Enum):
    """What sort of phrase names the days. Some sorts have other uses."""

    DATE = auto()  # "3 March"
    NAME = auto()  # "march", "2023": as often a word or a number
    RELATIVE = auto()  # "last week"
    RECURRING = auto()  # "Friday", "the weekend": the last one, or every one
    ROLLING = auto()  # "the last 30 days": up to today, or up to any day
    TODAY = auto()  # this day, or just "now"


class Named(NamedTuple):
    span: Span
    kind: Kind


def named(phrase: str, today: date) -> Named | None:
    """The days of a lower-case phrase that matches PHRASE. None if the calendar lacks them."""
    part = _PART.match(phrase)
    whole = phrase[part.end() :] if part else phrase
    with suppress(ValueError, OverflowError):
        for form, kind, reader in _COMPILED:
            if match := form.fullmatch(whole):
                span = reader(today, **{k: v for k, v in match.groupdict().items() if v})
                if part:
                    return Named(_part(span, part[0]), Kind.DATE if kind is Kind.NAME else kind)
                return Named(span, kind)
    return None


def unit_around(day: date, unit: str, shift: int = 0) -> Span:
    """The calendar's day, week, weekend, month, quarter or year, or one `shift` of them later."""
    if months := _UNIT_MONTHS.get(unit):
        first = _add_months(day.replace(day=1), shift * months - (day.month - 1) % months)
        return Period(None, first.month, months=months).span(first.year)
    if unit == "day":
        return _day(day, shift)
    monday = day + timedelta(7 * shift - day.weekday())
    return Span(monday + timedelta(5 if unit == "weekend" else 0), monday + timedelta(6))


def _day(day: date, shift: int = 0) -> Span:
    return Span(day + timedelta(shift), day + timedelta(shift))


def _add_months(day: date, months: int) -> date:
    years, month = divmod(day.month - 1 + months, 12)
    start = date(day.year + years, month + 1, 1)
    moved = start + timedelta(day.day - 1)
    return moved if moved.month == start.month else moved - timedelta(moved.day)


def _back(today: date, count: int, unit: str) -> date:
    if months := _UNIT_MONTHS.get(unit):
        return _add_months(today, -count * months)
    # The time of day is unknown, so hours count from noon.
    return today - timedelta((count * _UNIT_MINUTES[unit] + 12 * 60) // (24 * 60))


def _counts(count: str) -> tuple[int, int]:
    """The least and the most that a number such as "3", "two or three" or "a few" may be."""
    words = re.findall(r"\w+", count)
    if vague := next((_VAGUE[word] for word in words if word in _VAGUE), None):
        return vague
    numbers = [int(w) if w.isdigit() else _NUMBERS[w] for w in words if w not in ("or", "to")]
    if len(numbers) == 2 and words[0].endswith("ty") and words[1] in _NUMBERS:
        numbers = [sum(numbers)]
    return min(numbers), max(numbers)


def _ago(today: date, count: str, unit: str, exactly: str = "") -> Span:
    """Weeks and longer cover both readings: the calendar's, and half a unit around the count."""
    least, most = _counts(count)
    if unit == "fortnight":
        least, most, unit = 2 * least, 2 * most, "week"
    first, last = _back(today, most, unit), _back(today, least, unit)
    if exactly or unit not in _HALF_UNIT_DAYS:
        return Span(first, last)
    doubt = timedelta(_HALF_UNIT_DAYS[unit])
    return Span(
        min(first - doubt, unit_around(first, unit).first),
        max(last + doubt, unit_around(last, unit).last),
    )


def _rolling(today: date, unit: str, count: str = "1") -> Span:
    return Span(_back(today, _counts(count)[1], unit), today)


def _calendar(today: date, unit: str, which: str = "last", before_last: str = "") -> Span:
    if unit == "weekend" and which == "the" and today.weekday() < 5:
        which = "last"
    return unit_around(today, unit, -2 if before_last else 0 if which in _THIS else -1)


def _weekday(today: date, weekday: str, which: str = "", week: str = "") -> Span:
    ahead = _WEEKDAYS.index(weekday[:3]) - today.weekday()
    if week or which == "this":
        return _day(today, ahead - 7 * (week not in ("", "this")))
    return _day(today, ahead - 7 * (ahead >= 0 if which else ahead > 0))


def _date(today: date, which: str = "", in_year: str = "", **parts: str) -> Span:
    """Without a year, the latest that has begun. "Last March" must also have ended."""
    if name := parts.pop("season", ""):
        name = f"q{_ORDINALS[name]}" if name in _ORDINALS else name
        period = Period(int(parts.get("year", 0)), (_QUARTERS | {"winter": 12})[name], months=3)
    else:
        period = _period(**parts)
    if period.year or in_year:
        return period.span(period.year or today.year - (in_year == "last"))
    if which == "this" and name != "winter":
        return period.span(today.year)
    spans = (period.span(year) for year in range(today.year, today.year - 9, -1))
    return next(
        span
        for span in spans
        if (span.first <= today if which in ("", "this") else span.last < today)
        and period.day in (None, span.first.day)  # 29 February
    )


def _days_of_month(today: date, start: str, **parts: str) -> Span:
    last = _date(today, **parts).last
    return Span(*sorted((last.replace(day=int(start)), last)))


def _day_of_month(today: date, day: str, which: str = "") -> Span:
    is_earlier = which == "last" or (not which and int(day) > today.day)
    return _day(unit_around(today, "month", -is_earlier).first.replace(day=int(day)))


def _part(span: Span, part: str) -> Span:
    words = set(re.findall(r"\w+", part))
    length = (span.last - span.first).days + 1
    nth = next((_ORDINALS[word] for word in words if word in _ORDINALS), 0)
    if "earlier" in words:
        return span
    if words & {"week", "weekend"} and length == 1:
        return unit_around(span.first, "week" if "week" in words else "weekend")
    if words & {"week", "weekend", "half"}:
        size = (length + 1) // 2 if "half" in words else 7
        start = (nth - 1) * size if nth else length - size
    else:
        size = (length + 2) // 3
        is_early = words & {"early", "start", "beginning"}
        start = 0 if is_early else (length - size) // (2 if words & {"mid", "middle"} else 1)
    first = span.first + timedelta(max(0, min(start, length - size)))
    return Span(first, min(first + timedelta(size - 1), span.last))


_UNIT_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_UNIT_MINUTES = {"minute": 1, "hour": 60, "day": 1440, "week": 7 * 1440, "fortnight": 14 * 1440}
_HALF_UNIT_DAYS = {"week": 3, "month": 15, "quarter": 45, "year": 182}
_WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_THIS = ("this", "the", "the current")
_ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4}
_ONES = "one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = (
    {"a": 1, "an": 1}
    | {word: n for n, word in enumerate(f"{_ONES} {_TEENS}".split(), 1)}
    | {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
)
_VAGUE = {"couple": (2, 3), "few": (2, 5), "several": (3, 7), "some": (2, 7)}

_NUMBER = rf"(?:\d{{1,9}}|{'|'.join(_NUMBERS)})"
_COUNT = (
    rf"(?P<count>(?:a )?(?:{'|'.join(_VAGUE)})(?: of)?|{_NUMBER}(?:(?:[- ]| or | to ){_NUMBER})?)"
)
_UNIT = rf"(?P<unit>{'|'.join(_UNIT_MINUTES | _UNIT_MONTHS)})"
_CALENDAR_UNIT = r"(?P<unit>weekend|week|month|quarter|year)"
_WEEKDAY = r"(?P<weekday>(?:mon|tues|wednes|thurs|fri|satur|sun)day)"
_SHORT_WEEKDAY = r"(?P<weekday>mon|tues?|wed|thu(?:rs?)?|fri)"
_ON_WEEKDAY = r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day,? )?(?:the )?"
_TIME_OF_DAY = r"(?: (?:morning|afternoon|evening|night))?"
_WHICH = r"(?P<which>this past|this|last)"
_SEASON = r"(?P<season>spring|summer|autumn|fall|winter)"
_QUARTER = r"(?:the )?(?P<season>q[1-4]|(?:first|second|third|fourth)(?= quarter))(?: quarter)?"
_IN_YEAR = r",? (?:of )?(?P<in_year>this|last) year"
_PART = re.compile(
    r"(?:the )?(?:(?:early|earlier|late)(?: in)? |mid[- ]"
    r"|(?:start|beginning|middle|end|(?:first|second|third|fourth|last|final) (?:week(?:end)?|half)"
    r"|week(?:end)?) of )"
)

# A longer form comes before any that matches its beginning.
_READERS: list[tuple[str, Kind, Callable[..., Span]]] = [
    (
        rf"(?:the )?(?P<start>\d\d?)(?:st|nd|rd|th)?(?: ?[-–] ?| (?:and|to) )(?:the )?{_DAY} "
        rf"(?:of )?{_MONTH}(?:,? {_YEAR})?",
        Kind.DATE,
        _days_of_month,
    ),
    (
        rf"{_MONTH} (?P<start>\d\d?)(?:st|nd|rd|th)?(?: ?[-–] ?| (?:and|to) ){_DAY}(?:,? {_YEAR})?",
        Kind.DATE,
        _days_of_month,
    ),
    *((rf"{_ON_WEEKDAY}{form}(?:t\d[\d:.+z-]{{0,30}})?", Kind.DATE, _date) for form in _WITH_YEAR),
    (rf"{_ON_WEEKDAY}{_DAY} (?:of )?{_MONTH}(?:{_IN_YEAR})?", Kind.DATE, _date),
    (rf"{_ON_WEEKDAY}{_MONTH} (?:the )?{_DAY}(?:{_IN_YEAR})?", Kind.DATE, _date),
    (rf"{_QUARTER},? (?:of )?{_YEAR}", Kind.DATE, _date),
    *((name + _IN_YEAR, Kind.RELATIVE, _date) for name in (_MONTH, _QUARTER, _SEASON)),
    *((f"{_WHICH} {name}", Kind.RELATIVE, _date) for name in (_MONTH, _SEASON)),
    *((name, Kind.NAME, _date) for name in (_MONTH, _QUARTER, _YEAR)),
    (rf"the {_SEASON}", Kind.RECURRING, _date),
    (rf"the {_DAY} of (?P<which>this|last) month", Kind.RELATIVE, _day_of_month),
    (r"the (?P<day>\d\d?)(?:st|nd|rd|th)(?![ -]\w)", Kind.RECURRING, _day_of_month),
    (r"(?:the )?day before yesterday", Kind.RELATIVE, lambda today: _day(today, -2)),
    (rf"yesterday{_TIME_OF_DAY}", Kind.RELATIVE, lambda today: _day(today, -1)),
    # A night's events are written down on either side of midnight.
    (r"last night", Kind.RELATIVE, lambda today: _rolling(today, "day")),
    (r"overnight", Kind.RECURRING, lambda today: _rolling(today, "day")),
    (r"this (?:morning|afternoon|evening)|tonight", Kind.RELATIVE, _day),
    (r"today", Kind.TODAY, _day),
    (r"the other day", Kind.RELATIVE, lambda today: _rolling(today, "week")),
    (
        r"recently|lately|recent (?:days|weeks)",
        Kind.ROLLING,
        lambda today: Span(today - timedelta(RECENT_DAYS), today),
    ),
    (rf"{_COUNT} {_UNIT}s? ago(?P<exactly> today)?", Kind.RELATIVE, _ago),
    (rf"{_COUNT} {_UNIT}s? back", Kind.ROLLING, _ago),
    (rf"{_WEEKDAY}{_TIME_OF_DAY},? (?:of )?(?P<week>this|last) week", Kind.RELATIVE, _weekday),
    (rf"(?P<week>this|last) week(?:'s|,| on)? {_WEEKDAY}", Kind.RELATIVE, _weekday),
    (rf"{_WHICH} {_WEEKDAY}{_TIME_OF_DAY}", Kind.RELATIVE, _weekday),
    (rf"{_WHICH} {_SHORT_WEEKDAY}", Kind.RELATIVE, _weekday),
    (rf"{_WEEKDAY}{_TIME_OF_DAY}", Kind.RECURRING, _weekday),
    (rf"the {_CALENDAR_UNIT} (?P<before_last>before last)", Kind.RELATIVE, _calendar),
    (r"(?:the|this) (?:last|past) (?P<unit>weekend)", Kind.RELATIVE, _calendar),
    (rf"(?:the |these )?(?:last|past|previous) {_COUNT} {_UNIT}s?", Kind.ROLLING, _rolling),
    (rf"(?:(?:the|this) (?:last|past)|past) {_UNIT}", Kind.ROLLING, _rolling),
    (r"last (?P<unit>fortnight)", Kind.ROLLING, _rolling),
    (rf"(?P<which>this|last) {_CALENDAR_UNIT}", Kind.RELATIVE, _calendar),
    (rf"(?P<which>the current|(?:the )?previous) {_CALENDAR_UNIT}", Kind.ROLLING, _calendar),
    (rf"(?P<which>the) {_CALENDAR_UNIT}", Kind.RECURRING, _calendar),
]
_COMPILED = [(re.compile(form), kind, reader) for form, kind, reader in _READERS]

# A pattern with no groups, for any phrase that `named` reads.
PHRASE = re.sub(
    r"\(\?P<\w+>", "(?:", f"(?:{_PART.pattern})?(?:{'|'.join(form for form, _, _ in _READERS)})"
)
