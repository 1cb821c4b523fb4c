"""The dates that a query names, so that notes from then can rank higher."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import MAXYEAR, MINYEAR, date, timedelta

# Things are often written down some days after they happen.
DAYS_TO_WRITE_DOWN = 7
# Plans are written down before, and people misremember dates.
DAYS_OF_DOUBT = 14
MAX_PERIODS = 8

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
_FORMS = [
    re.compile(rf"\b{form}(?![^\WT])", re.IGNORECASE | re.ASCII)
    for form in (
        rf"{_YEAR}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)",
        rf"{_DAY} (?:of )?{_MONTH},? ?{_YEAR}",
        rf"{_MONTH} {_DAY}(?:, ?| ){_YEAR}",
        rf"{_MONTH},? (?:of )?{_YEAR}",
        rf"(?P<quarter>{'|'.join(_QUARTERS)}),? (?:of )?{_YEAR}",
        rf"{_YEAR}-(?P<month>\d\d)(?!-)",
        rf"on (?:the )?{_DAY} (?:of )?{_MONTH}",
        rf"on {_MONTH} {_DAY}",
        rf"(?:in|during) (?:early |mid[- ]|late )?{_MONTH}",
        rf"(?:in|during) {_YEAR}",
    )
]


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
        start = date(year, self.month or 1, 1)
        if self.day:
            first = last = start + timedelta(self.day - 1)
        else:
            years, month = divmod(start.month - 1 + (self.months if self.month else 12), 12)
            first, last = start, date(year + years, month + 1, 1) - timedelta(1)
        return first, last + timedelta(DAYS_TO_WRITE_DOWN)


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
