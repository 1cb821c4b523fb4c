"""The ranking recipe, as arithmetic on the candidates and their neighbours. No I/O.

Search has two arms: keywords and meaning. Each is scaled so that its best section has 1, and then
gains from context: from neighbouring sections, from the whole document, and for keywords from the
heading. Keywords also gain from standing in one passage, and side by side as in the query. The arms
are mixed, with keywords trusted only as far as some passage holds most of the query, or much of it.
"""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhold.index import packed
from memhold.index.bm25 import saturated
from memhold.index.candidates import REACH, Placed
from memhold.index.keywords import EVERYWHERE, bit_of
from memhold.index.packed import Floats, Indexes, Keys
from memhold.index.postings import Postings
from memhold.ranking.query import Query

# Keywords are trusted least when the best passage holds the first share of the query's IDF, as
# with one accidental word, and fully from the second. No passage holds most of a long query, so a
# number of terms convinces too.
DOUBTFUL_COVERAGE, CONVINCING_COVERAGE = 0.6, 0.75
DOUBTFUL_TERMS, CONVINCING_TERMS = 2, 4
LEAST_TRUST = 0.1
# An identifier that at most this many sections hold outweighs the rest of the query.
RARE_IDENTIFIER = 10
RRF_K = 60

# The weights of context. Each is relative to a section's own match in the same arm.
WORDS_BEFORE = 0.35  # for terms that only the previous section has: a question, then its answer
WORDS_NEARBY = 0.6
WORDS_IN_DOCUMENT = 0.4
WORDS_IN_HEADING = 0.85
WORDS_IN_PASSAGE = 1.0
WORDS_IN_PAIRS = 1.5
MEANING_NEARBY = 0.25
MEANING_IN_DOCUMENT = 0.5
# Relative to both arms together. A note's first section tends to say what the note is about.
DATE_WEIGHT = 0.55
LEAD_WEIGHT = 0.175


class CandidateSet(Placed):
    """The distinct sections that are scored. There is at least one."""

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


class Scores(NamedTuple):
    """For each section. A total is 0 if neither the section nor its context matches."""

    total: Floats
    # The share of the query's IDF that it holds.
    coverage: Floats
    # For each of its stretches, the share of the query's worth that its passages hold.
    by_stretch: Floats


class _Matches:
    """The postings of the candidates, as arrays of terms by sections."""

    def __init__(self, candidates: CandidateSet, query: Query, postings: Postings) -> None:
        at, is_present = packed.locate(postings.rows.sections, candidates.sections)
        (present,) = is_present.nonzero()
        cells, shape = (postings.terms[present], at[present]), (len(query.terms), len(candidates))
        self.bm25 = np.zeros(shape)
        self.stretches, self.followers = np.zeros((2, *shape), np.int32)
        self.bm25[cells] = postings.scores[present]
        self.stretches[cells] = postings.rows.stretches[present]
        self.followers[cells] = postings.rows.followers[present]
        self.around = candidates.around(self.bm25)
        # Among short sections only the first stretch is in use, which saves most of the work.
        in_use = int(self.stretches.max(where=self.stretches != EVERYWHERE, initial=1)).bit_length()
        bits = (self.stretches[..., None] >> np.arange(in_use, dtype=np.int32)) & 1
        # Each term counts once for the number held, and by its worth for the share.
        weights = np.array([np.ones(len(query.terms)), query.statistics.worth])
        held = weights @ bits.reshape(len(query.terms), len(candidates) * in_use).astype(float)
        self.terms_held, self.by_stretch = held.reshape(2, len(candidates), in_use)


def score(
    candidates: CandidateSet,
    query: Query,
    postings: Postings,
    closeness: Floats,
    *,
    semantic_weight: float,
    by_rank: bool,
) -> Scores:
    """`closeness` is each section's match by meaning. All run from 0 to 1."""
    matches = _Matches(candidates, query, postings)
    words = _by_words(candidates, query, postings, matches)
    meaning = _by_meaning(candidates, closeness)
    trust = _trust(query, matches) if semantic_weight and closeness.any() else 1.0
    arms = [((1 - semantic_weight) * trust, words), (semantic_weight, meaning)]

    total = LEAD_WEIGHT * (candidates.ordinal == 0)
    for weight, arm in arms:
        values = arm.near + arm.document
        total += weight * (arm.most * _reciprocal_rank(values) if by_rank else values)
    most = (1 - semantic_weight) * words.most + semantic_weight * meaning.most + LEAD_WEIGHT
    # Words count for the sections after them, which may answer, but find none before them.
    follows_words = matches.around[: REACH + 1].any(axis=(0, 1))
    evidence = (1 - semantic_weight) * words.near * follows_words + semantic_weight * meaning.near
    if query.periods:
        dated = DATE_WEIGHT * _nearness_in_time(candidates, query)
        total += dated
        evidence += dated
        most += DATE_WEIGHT
    total /= max(most, total.max())

    holds = matches.bm25 > 0
    if query.identifiers and semantic_weight < 1:
        bonus = _exactness(query) @ holds
        total = (total + bonus) / (1 + bonus.max())
    coverage = query.statistics.idf / query.statistics.idf.sum() @ holds
    # Rounded, so that equal sections tie whatever order their sums were taken in.
    return Scores(total.round(6) * (evidence > 0), coverage, matches.by_stretch)


def _by_words(
    candidates: CandidateSet, query: Query, postings: Postings, matches: _Matches
) -> _Arm:
    own = matches.bm25.sum(axis=0)
    before = np.maximum(matches.around[REACH - 1] - matches.bm25, 0).sum(axis=0)
    nearby = matches.around.max(axis=0).sum(axis=0) - own
    rows = postings.rows
    in_heading = rows.heading_terms.nonzero()
    named = candidates.spread(rows.sections[in_heading], 1 / rows.heading_terms[in_heading])
    by_document = _document_bm25(candidates, postings)
    return _Arm(
        near=(own + WORDS_BEFORE * before + WORDS_NEARBY * nearby) / _peak(own)
        + WORDS_IN_HEADING * named
        + WORDS_IN_PASSAGE * matches.by_stretch.max(axis=1)
        + WORDS_IN_PAIRS * _in_pairs(query, matches),
        document=WORDS_IN_DOCUMENT * by_document / _peak(by_document),
        most=1 + WORDS_IN_HEADING + WORDS_IN_PASSAGE + WORDS_IN_DOCUMENT,
    )


def _in_pairs(query: Query, matches: _Matches) -> Floats:
    """The share of the query's IDF in pairs of terms that the section has side by side."""
    idf, following = query.statistics.idf, np.array([*map(bit_of, query.terms[1:])], np.int32)
    is_followed = (matches.followers[:-1] & following[:, None]) > 0
    share_a_passage = (matches.stretches[:-1] & matches.stretches[1:]) > 0
    pairs: Floats = np.minimum(idf[:-1], idf[1:]) / idf.sum() @ (is_followed & share_a_passage)
    return pairs


def _by_meaning(candidates: CandidateSet, closeness: Floats) -> _Arm:
    beside = candidates.around(closeness)[[REACH - 1, REACH + 1]]
    _, document = candidates.by_document
    closest = np.zeros(len(closeness))
    np.maximum.at(closest, document, closeness)
    return _Arm(
        near=closeness + MEANING_NEARBY * np.maximum(beside - closeness, 0).sum(axis=0),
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
    np.add.at(counts, (postings.terms[present], at[present]), postings.counts[present])
    lengths = candidates.section_count[first] * (statistics.documents / statistics.sections)
    scores: Floats = postings.document_idf @ saturated(counts, lengths)
    return scores[document]


def _exactness(query: Query) -> Floats:
    """For each term, the bonus for holding it. 1 outweighs all else together."""
    shares = np.array([query.identifiers.get(term, 0.0) for term in query.terms])
    return np.where(query.statistics.holders <= RARE_IDENTIFIER, np.ceil(shares), shares)


def _trust(query: Query, matches: _Matches) -> float:
    coverage = (query.statistics.worth @ matches.around.any(axis=0)).max()
    trusted = [LEAST_TRUST, 1]
    by_share = np.interp(coverage, [DOUBTFUL_COVERAGE, CONVINCING_COVERAGE], trusted)
    by_number = np.interp(matches.terms_held.max(), [DOUBTFUL_TERMS, CONVINCING_TERMS], trusted)
    return float(max(by_share, by_number))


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
