"""Tells when a later note gives a new value for the fact that an earlier one states.

A bonus for recency would bury every old rule under this week's chatter, so pairs are judged. The
weights come from a logistic regression on pairs from the benchmarks' tuning questions.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import inf, log
from statistics import fmean
from typing import NamedTuple

import numpy as np

from memhold.errors import Unavailable
from memhold.index.packed import Floats
from memhold.ranking.query import Query
from memhold.search.recall.excerpts import Excerpt
from memhold.search.recall.verdicts import Judge
from memhold.text import claims, passages
from memhold.text.terms import terms

# The best excerpts, among which pairs are looked for.
COMPARED = 20
# Each costs a run of the model.
EMBEDDED_ITEMS = 3
# Up to this length, prose is taken as one statement.
ONE_STATEMENT = 300
# The least of `like_query` plus `like_earlier` less `crowding`, for a pair to be looked into.
LEAST_CLOSENESS = 0.25
# Among a few unrelated notes any one would stand out, so these are assumed at least.
LEAST_CROWDING, LEAST_RUNNER_UP = 0.25, 0.75

_ITEM = re.compile(r"^[ \t]*+(?:[-*+|]|\d{1,9}[.)]) ", re.MULTILINE)


class Signs(NamedTuple):
    """Of a later claim beside an earlier one. Each is about 0 to 1."""

    # It speaks of the same thing.
    like_query: float
    like_earlier: float
    shares_other_words: float
    far_down_the_ranking: float
    ahead_of_other_later_ones: float
    # Less the share of all that are.
    in_the_same_category: float
    # How like the earlier one other notes are. In a crowd, being like it says little.
    crowding: float
    # It says something else of it.
    tells_of_change: float
    has_other_value: float
    of_the_kind_asked_for: float
    beside_the_same_word: float
    lacks_a_value: float
    # Logs and lists give many values, and replace nothing.
    values: float
    earlier_is_item: float
    # Its vector is its own, but its rank is that of the whole list.
    later_is_item: float
    query_wants_a_story: float


WEIGHTS = Signs(
    like_query=5.5,
    like_earlier=1.0,
    shares_other_words=4.0,
    far_down_the_ranking=-3.9,
    ahead_of_other_later_ones=4.5,
    in_the_same_category=2.7,
    crowding=-2.2,
    tells_of_change=1.9,
    has_other_value=1.8,
    of_the_kind_asked_for=1.2,
    beside_the_same_word=1.1,
    lacks_a_value=-0.9,
    values=-1.9,
    earlier_is_item=-1.4,
    later_is_item=1.6,
    query_wants_a_story=-3.9,
)
# From the first sum, the later replaces the earlier. From the second it may, and is shown too.
SURE, POSSIBLE = 4.5, 2.0


class Claim:
    """The statement of an excerpt that speaks to the query."""

    def __init__(self, query: Query, excerpt: Excerpt) -> None:
        self._query, self.excerpt = query, excerpt
        self.category = excerpt.source.path.partition("/")[0]
        self.is_item = len(_ITEM.findall(excerpt.text)) > 1

    @cached_property
    def text(self) -> str:
        whole = self.excerpt.text
        if len(whole) <= ONE_STATEMENT and not self.is_item:
            return whole
        held = self._query.share_held
        return max(passages.statements(whole), key=lambda s: held(terms(s)), default=whole)

    @cached_property
    def terms(self) -> set[str]:
        return set(terms(self.text))

    @cached_property
    def coverage(self) -> float:
        return self._query.share_held(self.terms.union(self.excerpt.context))

    @cached_property
    def values(self) -> list[claims.Value]:
        """A value that the query gives is part of the subject, not of the answer."""
        return [each for each in claims.values(self.text) if not each.is_in(self._query.text)]

    @cached_property
    def tells_of_change(self) -> bool:
        return claims.tells_of_change(self.text)

    @property
    def needs_own_vector(self) -> bool:
        """A short list has one vector for all its subjects, and a long text has its closest."""
        source = self.excerpt.source
        if source.closest == (0, len(source.content)):
            return self.is_item and self._query.share_held(self.terms) > 0
        may_tell = claims.tells_of_change(self.excerpt.text)  # spares cutting it into statements
        return may_tell and self.tells_of_change and self.coverage > 0.25 and bool(self.values)


async def among(judge: Judge, excerpts: Sequence[Excerpt]) -> "Changes":
    query, embedder = judge.query, judge.query.model.embedder
    found = [Claim(query, each) for each in excerpts[:COMPARED]]
    vectors = {claim: v for claim in found if (v := claim.excerpt.source.vector) is not None}
    if query.vector is None or len(vectors) < len(found):
        return Changes(judge, found, *_by_words(found))
    items = sorted((c for c in found if c.needs_own_vector), key=lambda claim: -claim.coverage)
    if items := items[:EMBEDDED_ITEMS]:
        with suppress(Unavailable):
            made = await embedder.embed_passages([claim.text for claim in items])
            vectors.update(zip(items, made, strict=True))
    rows, calibration = np.array([*vectors.values()]), embedder.calibration
    to_query = calibration.all_to_question(rows @ query.vector)
    return Changes(judge, found, to_query, calibration.all_between_notes(rows @ rows.T))


def _by_words(found: Sequence[Claim]) -> tuple[Floats, Floats]:
    """Stands in for the similarities, on about their scale."""
    shared = [
        [len(a.terms & b.terms) / (len(a.terms | b.terms) or 1) for b in found] for a in found
    ]
    coverages = np.array([claim.coverage for claim in found])
    return 0.3 + 0.45 * coverages, 0.25 + 0.75 * np.sqrt(shared)


class Changes:
    """Among the claims for one query, given how like the query and like each other they are."""

    def __init__(
        self, judge: Judge, found: Sequence[Claim], to_query: Floats, alike: Floats
    ) -> None:
        self._judge, self._claims = judge, found
        self._to_query: list[float] = to_query.tolist()
        self._alike: list[list[float]] = alike.tolist()
        self._places = {claim.excerpt: at for at, claim in enumerate(found)}
        self._kinds = claims.kinds_asked_for(judge.query.text)
        self._wants_a_story = claims.wants_a_story(judge.query.text)
        self._known_odds: dict[tuple[Excerpt, Excerpt], float] = {}
        self._rivals: dict[int, dict[int, float]] = {}
        self._categories = Counter(claim.category for claim in found)

    def line_from(self, excerpt: Excerpt, *, backwards: bool = False) -> list[Excerpt]:
        """The excerpt and those that replace it in turn, the oldest first. Sets their `newer`."""
        line = [excerpt]
        while backwards and (earlier := self._likeliest_before(line[0])):
            line.insert(0, earlier)
        while later := self.likeliest_after(line, SURE):
            line.append(later)
        steps = (e for e in self._places if _is_after(e, line[0]) and _is_after(line[-1], e))
        line[1:1] = [e for e in steps if e not in line and self._odds(line[0], e) >= SURE]
        line[:-1] = sorted(line[:-1], key=lambda each: each.source.date)
        for each in line[:-1]:
            each.newer = line[-1]
        return line

    def likeliest_after(self, line: Sequence[Excerpt], least: float) -> Excerpt | None:
        later = (each for each in self._places if _is_after(each, line[-1]))
        return _likeliest({each: max(self._odds(e, each) for e in line) for each in later}, least)

    def _likeliest_before(self, later: Excerpt) -> Excerpt | None:
        odds = {
            each: self._odds(each, later)
            for each in self._places
            if _is_after(later, each)
            and (self._judge.verdict(each) == "found" or _is_recorded(each, later))
        }
        return _likeliest(odds, SURE)

    def _odds(self, earlier: Excerpt, later: Excerpt) -> float:
        if (earlier, later) not in self._known_odds:
            self._known_odds[earlier, later] = self._find_odds(earlier, later)
        return self._known_odds[earlier, later]

    def _find_odds(self, earlier: Excerpt, later: Excerpt) -> float:
        old, new = self._places.get(earlier), self._places.get(later)
        if old is None or new is None:
            return -inf
        if _is_recorded(earlier, later):
            return 2 * SURE + self._alike[old][new]
        # Most pairs end here, before their texts are read.
        closeness = self._to_query[new] + self._alike[old][new] - self._crowding(old, new)
        if closeness < LEAST_CLOSENESS:
            return -inf
        is_another = self._judge.is_about_another
        if is_another(later, beside=earlier.counts) and not is_another(earlier):
            return -inf
        return sum(
            weight * sign for weight, sign in zip(WEIGHTS, self._signs(old, new), strict=True)
        )

    def _signs(self, old: int, new: int) -> Signs:
        earlier, later = self._claims[old], self._claims[new]
        asked = set(self._judge.query.terms)
        own, theirs = earlier.terms - asked, later.terms - asked
        fresh = [value for value in later.values if not value.is_in(earlier.text)]
        pairs = [(a, b) for a in earlier.values for b in fresh if a.kind == b.kind]
        share = self._categories[earlier.category] / len(self._claims)
        return Signs(
            like_query=self._to_query[new],
            like_earlier=self._alike[old][new],
            shares_other_words=len(own & theirs) / max(1, min(len(own), len(theirs))),
            far_down_the_ranking=log(1 + new) / log(COMPARED),
            ahead_of_other_later_ones=self._lead(old, new),
            in_the_same_category=(later.category == earlier.category) - share,
            crowding=self._crowding(old, new),
            tells_of_change=later.tells_of_change,
            has_other_value=bool(pairs),
            of_the_kind_asked_for=any(value.kind in self._kinds for value, _ in pairs),
            beside_the_same_word=any(a.beside & b.beside & asked for a, b in pairs),
            lacks_a_value=bool(earlier.values) and not later.values,
            values=min(len(later.values), 4) / 4,
            earlier_is_item=earlier.is_item,
            later_is_item=later.is_item,
            query_wants_a_story=self._wants_a_story,
        )

    def _lead(self, old: int, new: int) -> float:
        """In being like both the query and the earlier one. A wider gap says no more."""
        if old not in self._rivals:
            earlier = self._claims[old].excerpt
            later = (at for each, at in self._places.items() if _is_after(each, earlier))
            self._rivals[old] = {at: self._to_query[at] + self._alike[old][at] for at in later}
        closeness = dict(self._rivals[old])
        own = closeness.pop(new, 0)
        return min(max(own - max([*closeness.values(), LEAST_RUNNER_UP]), -0.4), 0.2)

    def _crowding(self, old: int, new: int) -> float:
        """Less the very likest, which may be a further change."""
        others = self._alike[old].copy()
        for at in sorted({old, new}, reverse=True):
            del others[at]
        others.sort()
        return max(fmean(others[-6:-1] or [0]), LEAST_CROWDING)


def _likeliest(odds: Mapping[Excerpt, float], least: float) -> Excerpt | None:
    return max((each for each in odds if odds[each] >= least), key=odds.__getitem__, default=None)


def _is_after(later: Excerpt, earlier: Excerpt) -> bool:
    """Retired text replaces nothing that still stands, whatever its date."""
    new, old = later.source, earlier.source
    if new.is_retired != old.is_retired:
        return old.is_retired and (new.date > old.date or _is_recorded(earlier, later))
    return new.date > old.date


def _is_recorded(earlier: Excerpt, later: Excerpt) -> bool:
    """By a link, or as two versions of one section."""
    old, new = earlier.source, later.source
    if old.status == "earlier_version":
        return old.place == new.place
    return (old.tenant_id, old.newer) == (new.tenant_id, new.path)
