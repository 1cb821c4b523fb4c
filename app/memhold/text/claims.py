"""English statements: the values that they give, and whether they tell of a change."""

import re
from collections import defaultdict
from typing import NamedTuple

from memhold.text.dictionary import is_word
from memhold.text.terms import find_whole, terms

_CHANGE = re.compile(
    r"""\b(?: no\ longer | any\ ?more | instead | now | new | actually | correction | effective
      | as\ of | going\ forward | from\ (?:here|today|next) | from\ (?:\S+\ ){1,3}to
      | (?:back|passe[sd])\ to | (?:up|down)\ (?:to|from) | t(?:ake[sn]?|ook|aking)\ over
      | (?:is|are)\ gone | switches | cut | grew | grown
      | (?:mov|chang|replac|migrat|rais|increas|decreas|reduc|upgrad|downgrad|updat|renam|retir
          |remov|revis|reschedul|postpon|deprecat|supersed|doubl|halv|disabl|relocat|improv)
        (?:e[ds]|ing)
      | (?:switch|lower|extend|shorten|bump|shift|hand|lift|revert|jump|tighten|relax|abandon
          |transferr|swapp|dropp|stopp|scrapp|cancell?|scal|reassign|push|reach)(?:ed|ing)
    )\b""",
    re.VERBOSE,
)
_NUMBER_WORD = "one|once|two|twice|three|four|five|six|seven|eight|nine|ten|twelve|twenty"
_NUMBER = rf"(?:\d[\d,]*+(?:\.\d++)?|(?i:{_NUMBER_WORD})\b)"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_UNIT_OF_TIME = r"(?:ms|s|h|(?:sec(?:ond)?|min(?:ute)?|hour|day|week|month|year)s?)"
# The first kind that fits a stretch of text takes it. Most words are ruled out before any is tried.
_VALUE = re.compile(
    rf"""(?<![\w.]) (?! (?!{_NUMBER_WORD}) [a-z]++ [\s,;!?'’] | \s) (?:
        (?<![-/@])(?P<address>(?:\w{{2,10}}://|[\#@/~])?[\w-]++(?>[./@][\w-]*?[a-z]{{2}}[\w-]*+)++(?::\d++)?
                   | [\#@][a-z][\w-]++ | [a-z]++(?>-[a-z]++)*+-\d[\w-]*+)
      | (?P<ticket>[A-Z]{{2,10}}-\d++)
      | (?P<day>{_MONTH}\ \d\d?\b(?:,\ \d{{4}})? | \d\d?(?:st|nd|rd|th)?\ {_MONTH}\b
               | \d{{4}}-\d\d-\d\d | \d\d?(?:st|nd|rd|th)\b)
      | (?P<weekday>(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day)s?
      | (?P<time>\d\d?:\d\d(?:\ ?(?i:[ap]m)\b)? | \d\d?\ ?(?i:[ap]m)\b)
      | (?P<money>[$€£]{_NUMBER})
      | (?P<share>{_NUMBER}\ ?%)
      | (?P<duration>{_NUMBER}[ -]?{_UNIT_OF_TIME}\b)
      | (?P<version>v?\d++(?>\.\d++)++)
      | (?P<number>{_NUMBER})
      | (?P<code>`[^`\n]{{1,80}}`)
      | (?P<name>[A-Z]\w++(?>-\w++)*+)
    )""",
    re.VERBOSE,
)
_VALUE_START, _VALUE_END = re.compile(r"(?<![\w.])"), re.compile(r"(?!\w|\.\d)")
_ASKING = [
    (re.compile(rf"\b(?:{words})\b", re.IGNORECASE), kinds)
    for words, kinds in [
        ("how many", {"number", "duration"}),
        ("how long", {"duration"}),
        ("how much|budget|cost|price", {"money", "number", "share"}),
        ("when|what time|which day|deadline", {"day", "time", "weekday", "duration"}),
        ("who", {"name"}),
        ("version", {"version", "number"}),
        ("host|url|address|bucket|channel", {"address", "code"}),
    ]
]
_STORY = re.compile(
    r"^(?:how (?:did|has|have)|why|have (?:i|we))\b|\b(?:between|across|suggest|recommend)\b",
    re.IGNORECASE,
)
# So many terms on either side of a value are taken to say what it is a value of.
_BESIDE = 3


class Value(NamedTuple):
    """Only values of one kind can stand in each other's place."""

    kind: str
    # In lower case.
    text: str
    # The terms around it, if it is an amount or a time.
    beside: frozenset[str]

    def is_in(self, text: str) -> bool:
        return find_whole(self.text, text.lower(), _VALUE_START, _VALUE_END) >= 0


def tells_of_change(statement: str) -> bool:
    return bool(_CHANGE.search(statement.lower()))


def kinds_asked_for(question: str) -> set[str]:
    """Of `Value`. Empty if the question does not say."""
    return next((kinds for words, kinds in _ASKING if words.search(question)), set())


def wants_a_story(question: str) -> bool:
    """It asks how things went, or for a comparison or advice: no one fact answers that."""
    return bool(_STORY.search(question))


def values(statement: str, *, beside: bool = True) -> list[Value]:
    """Without `beside` that field stays empty, which is faster."""
    found: dict[tuple[str, str], set[str]] = defaultdict(set)
    for value in _VALUE.finditer(statement):
        kind, (start, end) = value.lastgroup or "", value.span()
        before = statement[max(0, start - 80) : start]
        if kind == "name" and _opens_with_plain_word(before, value[0]):
            continue
        around = found[kind, value[kind].lower().strip("`,")]
        if beside and kind not in ("name", "code"):
            around.update(terms(before)[-_BESIDE:], terms(statement[end : end + 60])[:_BESIDE])
    return [Value(*value, frozenset(around)) for value, around in found.items()]


def _opens_with_plain_word(before: str, word: str) -> bool:
    """A capital tells nothing at the start of a sentence."""
    return not re.fullmatch(r"[\w,;] ", before[-2:]) and is_word(word.lower())
