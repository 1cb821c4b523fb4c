"""The ranking recipe, as arithmetic on the candidates and their neighbours. No I/O.

Search has two arms: keywords and meaning. Each is scaled so that its best section has 1, and then
gains from context: from neighbouring sections, from the whole document, and for keywords from the
heading. The arms are mixed, with keywords trusted only as far as a passage holds most of the query.
"""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from memhold.index import packed
from memhold.index.packed import Floats, Ids, Indexes, Integers, Keys, Rows
from memhold.index.postings import Postings, Statistics, saturated
from memhold.ranking.query import Query

# Sections on either side that count as a section's context.
REACH = 2
# Keywords are trusted least when the best passage holds the first share of the query's IDF, as
# with one accidental word, and fully from the second.
DOUBTFUL_COVERAGE, CONVINCING_COVERAGE = 0.25, 0.75
LEAST_TRUST = 0.1
# In that share, a word that no section has counts for less: it may be a typo, or mere phrasing.
UNKNOWN_WORD = 0.5
# An identifier that at most this many sections hold outweighs the rest of the query.
RARE_IDENTIFIER = 10
RRF_K = 60

# The weights of context. Each is relative to a section's own match in the same arm.
WORDS_BEFORE = 0.35  # for terms that only the previous section has: a question, then its answer
WORDS_NEARBY = 0.45
WORDS_IN_DOCUMENT = 0.5
WORDS_IN_HEADING = 0.7
MEANING_BEFORE = 0.35
MEANING_IN_DOCUMENT = 0.5
# Relative to both arms together.
DATE_WEIGHT = 0.5


class CandidateSet(Rows):
    """The distinct sections that are scored. There is at least one."""

    tenant_id: Ids
    ordinal: Integers
    # Of the section's document: its size, the day of `occurred_at`, and its rank in a tie.
    section_count: Integers
    day: Integers
    precedence: Integers

    @cached_property
    def by_document(self) -> tuple[Indexes, Indexes]:
        return packed.grouped(self.documents)

    def around(self, values: Floats) -> Floats:
        """Gives `values` a first axis for the steps from -REACH to REACH within the document."""
        at, exists = self._neighbours
        return (values[..., at] * exists).swapaxes(-2, 0)

    @cached_property
    def _neighbours(self) -> tuple[Indexes, NDArray[np.bool_]]:
        places = self.documents + self.ordinal.astype(np.uint64)
        steps = np.arange(2 * REACH + 1, dtype=np.uint64)[:, None]
        return packed.locate(places + steps - np.uint64(REACH), places)

    def spread(self, sections: Keys, values: Floats) -> Floats:
        """For each section, the sum of the values given for it."""
        at, present = packed.locate(sections, self.sections)
        return np.bincount(at, values * present, len(self)).astype(float)


@dataclass(frozen=True, kw_only=True)
class _Arm:
    # From the section and its neighbours.
    near: Floats
    document: Floats
    # The score of a section that is the best in every respect.
    most: float


def score(
    candidates: CandidateSet,
    query: Query,
    postings: Postings,
    closeness: Floats,
    *,
    semantic_weight: float,
    by_rank: bool,
) -> tuple[Floats, Floats]:
    """Each section's score, and the share of the query's IDF that it holds.

    `closeness` is its match by meaning. All run from 0 to 1. A score is 0 if neither the section
    nor its neighbours match.
    """
    at, present = packed.locate(postings.rows.sections, candidates.sections)
    by_term = np.zeros((len(query.terms), len(candidates)))
    by_term[postings.terms[present], at[present]] = postings.scores[present]
    around = candidates.around(by_term)

    words = _by_words(candidates, postings, around)
    meaning = _by_meaning(candidates, closeness)
    trust = _trust(query.statistics, around) if semantic_weight and closeness.any() else 1.0
    arms = [((1 - semantic_weight) * trust, words), (semantic_weight, meaning)]

    total = np.zeros(len(candidates))
    for weight, arm in arms:
        values = arm.near + arm.document
        total += weight * (arm.most * _reciprocal_rank(values) if by_rank else values)
    most = (1 - semantic_weight) * words.most + semantic_weight * meaning.most
    evidence = sum(weight * arm.near for weight, arm in arms)
    if query.periods:
        dated = DATE_WEIGHT * _nearness_in_time(candidates, query)
        total += dated
        evidence += dated
        most += DATE_WEIGHT
    total /= max(most, total.max())

    holds = by_term > 0
    if query.identifiers and semantic_weight < 1:
        bonus = _exactness(query) @ holds
        total = (total + bonus) / (1 + bonus.max())
    coverage = query.statistics.idf / query.statistics.idf.sum() @ holds
    # Rounded, so that equal sections tie whatever order their sums were taken in.
    return total.round(9) * (evidence > 0), coverage


def _by_words(candidates: CandidateSet, postings: Postings, around: Floats) -> _Arm:
    by_term, nearby = around[REACH], around.max(axis=0)
    own = by_term.sum(axis=0)
    before = np.maximum(around[REACH - 1] - by_term, 0).sum(axis=0)
    context = WORDS_BEFORE * before + WORDS_NEARBY * (nearby.sum(axis=0) - own)
    rows = postings.rows
    in_heading = rows.heading_terms.nonzero()
    named = candidates.spread(rows.sections[in_heading], 1 / rows.heading_terms[in_heading])
    by_document = _document_bm25(candidates, postings)
    return _Arm(
        near=(own + context) / _peak(own) + WORDS_IN_HEADING * named,
        document=WORDS_IN_DOCUMENT * by_document / _peak(by_document),
        most=1 + WORDS_IN_HEADING + WORDS_IN_DOCUMENT,
    )


def _by_meaning(candidates: CandidateSet, closeness: Floats) -> _Arm:
    before = np.maximum(candidates.around(closeness)[REACH - 1] - closeness, 0)
    _, document = candidates.by_document
    closest = np.zeros(len(closeness))
    np.maximum.at(closest, document, closeness)
    return _Arm(
        near=closeness + MEANING_BEFORE * before,
        document=MEANING_IN_DOCUMENT * closest[document],
        most=1 + MEANING_IN_DOCUMENT,
    )


def _document_bm25(candidates: CandidateSet, postings: Postings) -> Floats:
    """For each section, its document's. A document's length is counted in sections."""
    statistics = postings.statistics
    first, document = candidates.by_document
    documents = candidates.documents[first]
    at, present = packed.locate(postings.rows.documents, documents)
    counts = np.zeros((len(statistics.terms), len(documents)))
    np.add.at(counts, (postings.terms[present], at[present]), postings.rows.count[present])
    lengths = candidates.section_count[first] * (statistics.documents / statistics.sections)
    scores: Floats = postings.document_idf @ saturated(counts, lengths)
    return scores[document]


def _exactness(query: Query) -> Floats:
    """For each term, the bonus for holding it. 1 outweighs all else together."""
    shares = np.array([query.identifiers.get(term, 0.0) for term in query.terms])
    return np.where(query.statistics.holders <= RARE_IDENTIFIER, np.ceil(shares), shares)


def _trust(statistics: Statistics, around: Floats) -> float:
    worth = statistics.idf * np.where(statistics.holders, 1, UNKNOWN_WORD)
    coverage = (worth / worth.sum() @ around.any(axis=0)).max()
    return float(np.interp(coverage, [DOUBTFUL_COVERAGE, CONVINCING_COVERAGE], [LEAST_TRUST, 1]))


def _nearness_in_time(candidates: CandidateSet, query: Query) -> Floats:
    days, day = np.unique(candidates.day.clip(1, date.max.toordinal()), return_inverse=True)
    written = map(date.fromordinal, days.tolist())
    return np.array([max(p.nearness(each) for p in query.periods) for each in written], float)[day]


def _reciprocal_rank(values: Floats) -> Floats:
    """1 for the best, and 0 for a section that this arm did not find."""
    better = np.sort(-values).searchsorted(-values)
    return (values > 0) * (RRF_K + 1) / (RRF_K + 1 + better)


def _peak(values: Floats) -> float:
    return float(values.max()) or 1.0
