"""Whether an excerpt is about what was asked. No I/O.

The miss that hurts is the near one: the right setting of the wrong service, or a ticket one digit
off. It shares most of the query's words, so it is told by the kind of word that it lacks.
"""

import re
from collections.abc import Collection
from enum import Enum, auto
from functools import cache
from typing import Literal, NamedTuple

from memhold.ranking.query import Query
from memhold.search.recall.excerpts import Excerpt
from memhold.text.claims import tells_of_change
from memhold.text.english import STOP_WORDS
from memhold.text.terms import find_whole, fold, term_of


class Scale(NamedTuple):
    """Evidence is the calibrated similarity plus each of these by its weight."""

    coverage: float
    opinion: float
    # The share of the query that no note has: with much of it, it is about another world.
    unknown: float
    # The least evidence for the verdict, and the least coverage where there is no similarity.
    least: float
    least_by_words: float


FOUND = Scale(coverage=0.55, opinion=0.012, unknown=-0.3, least=0.54, least_by_words=0.45)
# A paraphrase shares no words with its note, so this goes mostly by meaning.
WEAK = Scale(coverage=0.2, opinion=0, unknown=-0.2, least=0.25, least_by_words=0.2)
# An excerpt that lacks more words than this is no near miss: it is worded otherwise, or far off.
NEAR_MISS_WORDS = 2
# Below this similarity it is unlikely to have synonyms of them, and must hold most of the query.
SAME_MEANING, MOST_OF_IT = 0.55, 0.6
# A name that so many of the sections hold, such as the product's own, goes without saying.
COMMON_SHARE, COMMON_SECTIONS = 0.15, 30
# "prod" stands for "production".
SHORTEST_ABBREVIATION = 4

Verdict = Literal["found", "weak", "nothing"]

_KINDS = "service|server|api|app|team|squad|project|repo|repository|cluster|environment|plan"
_NAMED_AFTER = re.compile(rf"['’]s\b| (?:{_KINDS})\b", re.IGNORECASE)
# A singular noun with no article is a name: "does billing use", "the limit for search".
_NAMED_BEFORE = re.compile(r"\b(?:does|did|is|for|of|on|in) $", re.IGNORECASE)
# The subject that a note opens with: "the search service", "Billing runs on".
_NAMED = re.compile(
    r"\b(\w++) service\b|^([A-Z]\w++)(?<!s) [a-z]+[^siu\W]s (?!are|were|have|go|and)"
)
_OPENING_CHARS = 100
# A verb, a day, or the very thing that the answer differs from.
_NO_NAME = re.compile(r"\b(?:(?:who|before|instead of) \w+|[a-z]{3,6}days?)$", re.IGNORECASE)
_OPENS_SENTENCE = re.compile(r"(?:^|[.!?:\n])\W*$")
_WORD_START, _WORD_END = re.compile(r"(?<!\w)"), re.compile(r"(?!\w)")
_NEXT_WORD = re.compile(r" (\w+)")
_WORD_PAIR = re.compile(r"\b(\w++)(?:['’]s)? (?=(\w+))")


class Role(Enum):
    """Of a word in the query."""

    NAME = auto()
    # Written like any word, but placed like a name.
    LIKELY_NAME = auto()
    # It comes before another word, and narrows that.
    QUALIFIER = auto()
    OTHER = auto()


class _Word(NamedTuple):
    role: Role
    following: str = ""


class Judge:
    """For one query."""

    def __init__(self, query: Query) -> None:
        self.query = query
        statistics = query.statistics
        most = max(COMMON_SHARE * statistics.sections, COMMON_SECTIONS)
        holders = dict(zip(query.terms, statistics.holders.tolist(), strict=True))
        self._needed = {word: own for word, own in query.words.items() if holders[own[0]] <= most}
        shares = zip(
            query.terms, (statistics.idf / (statistics.idf.sum() or 1)).tolist(), strict=True
        )
        self._unknown = [(term, share) for term, share in shares if not holders[term]]
        self._missed = cache(self._find_missed)
        self._read = cache(self._read_word)

    def verdict(self, excerpt: Excerpt) -> Verdict:
        if not self._reaches(FOUND, excerpt):
            # The ranking also knows the parts that are withheld, or that the excerpt lacks.
            is_near = excerpt.source.relevance == "high" or self._reaches(WEAK, excerpt)
            return "weak" if is_near else "nothing"
        is_off = self.is_about_another(excerpt) or self._misses_the_point(excerpt)
        return "weak" if is_off else "found"

    def is_about_another(self, excerpt: Excerpt, *, beside: Collection[str] = ()) -> bool:
        """It lacks a word that says which service, person, ticket or version is meant.

        `beside` has further terms that are known to belong to the subject.
        """
        own = {*self.query.terms, *beside, *STOP_WORDS}
        missed = self._missed(excerpt)
        if len(missed) > NEAR_MISS_WORDS:
            return any(word.role is Role.NAME for word in missed)
        return any(
            word.role in (Role.NAME, Role.LIKELY_NAME)
            or (word.role is Role.QUALIFIER and not _rivals(excerpt, word.following) <= own)
            for word in missed
        )

    def _reaches(self, scale: Scale, excerpt: Excerpt) -> bool:
        if (similarity := excerpt.source.similarity) is None:
            return excerpt.coverage >= scale.least_by_words
        unknown = sum(share for term, share in self._unknown if term not in excerpt.counts)
        evidence = similarity + scale.coverage * excerpt.coverage + scale.unknown * unknown
        return evidence + scale.opinion * (excerpt.opinion or 0) >= scale.least

    def _misses_the_point(self, excerpt: Excerpt) -> bool:
        missed = self._missed(excerpt)
        return (
            0 < len(missed) <= NEAR_MISS_WORDS
            and (excerpt.source.similarity or 0) < SAME_MEANING
            and (excerpt.coverage < MOST_OF_IT or any(w.role is Role.QUALIFIER for w in missed))
        )

    def _find_missed(self, excerpt: Excerpt) -> list[_Word]:
        return [
            self._read(word)
            for word, own in self._needed.items()
            if not (excerpt.has(self.query, word) or _has_other_length(own[0], excerpt))
        ]

    def _read_word(self, word: str) -> _Word:
        query = self.query
        if query.words[word][0] in query.identifiers or re.search(r"\d\D|\D\d", word):
            return _Word(Role.NAME)
        if (start := find_whole(word, query.text, _WORD_START, _WORD_END)) < 0:
            return _Word(Role.OTHER)  # it was a typo
        before, after = query.text[max(0, start - 20) : start], query.text[start + len(word) :][:80]
        if _NO_NAME.search(before + word):
            return _Word(Role.OTHER)
        # An acronym is as often written out, so it is no name.
        is_capitalised = word != word.lower() and not word.rstrip("s").isupper()
        if is_capitalised and not _OPENS_SENTENCE.search(before):
            return _Word(Role.NAME)
        is_bare = not word.endswith(("s", "ed")) and _NAMED_BEFORE.search(before)
        if word.isdigit() or is_bare or _NAMED_AFTER.match(after):
            return _Word(Role.LIKELY_NAME)
        if (following := _NEXT_WORD.match(after)) and following[1] in query.words:
            return _Word(Role.QUALIFIER, following[1])
        return _Word(Role.OTHER)


def _has_other_length(term: str, excerpt: Excerpt) -> bool:
    """It has the word written out, or cut short."""
    if not term.isalpha() or len(term) < SHORTEST_ABBREVIATION:
        return False
    return any(
        held.isalpha() and (held.startswith(term) or term.startswith(held))
        for held in excerpt.counts
        if held[:SHORTEST_ABBREVIATION] == term[:SHORTEST_ABBREVIATION]
    )


def _rivals(excerpt: Excerpt, qualified: str) -> set[str]:
    """What it has in a qualifier's place: "search API" where the query has "billing API"."""
    wanted = term_of(qualified)
    words = [
        first for first, then in _WORD_PAIR.findall(excerpt.labelled) if term_of(then) == wanted
    ]
    words += (name[1] or name[2] for name in _NAMED.finditer(excerpt.text, 0, _OPENING_CHARS))
    names = (word for word in words if not (word.isdigit() or tells_of_change(word)))
    return {term_of(word) for word in names if fold(word) not in STOP_WORDS}
