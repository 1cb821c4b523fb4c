"""Picks the passages of the sources that may answer a query, and scores them. No I/O."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from memhold.index.bm25 import saturated
from memhold.ranking.query import Query
from memhold.search.recall.sources import Source
from memhold.text import passages
from memhold.text.passages import Passage
from memhold.text.terms import fold, is_known, terms

# So many passages are taken from each of the best sections, and one from each of the others.
PER_SOURCE, BEST_SOURCES = 3, 6
# What a passage adds to its section's score. Its words count only as far as some passage holds
# the query: not at all at the first share, and fully from the second.
WORDS_WEIGHT = 0.3
DOUBTFUL_COVERAGE, CONVINCING_COVERAGE = 0.3, 0.7
# For being closest in meaning: to a passage's score, and to its share of the words when picking.
CLOSEST_WEIGHT, CLOSEST_PROMISE = 0.1, 0.2
# For each better excerpt of the same note.
REPEAT_DISCOUNT = 0.93
# The cross-encoder takes a paraphrase for a miss, so no opinion counts as worse than the floor.
OPINION_WEIGHT, OPINION_FLOOR = 0.05, -4.0

_TAG = re.compile(r"</?[a-z][^<>]*+>")


@dataclass(kw_only=True, eq=False)
class Excerpt:
    source: Source
    text: str
    # The note's title and the headings above the text, the outermost first.
    headings: list[str]
    # The share of the query's worth that it holds.
    coverage: float = 0.0
    # The cross-encoder's logit, if it was asked.
    opinion: float | None = None
    score: float = 0.0
    # The excerpt that replaces it.
    newer: "Excerpt | None" = None

    @cached_property
    def context(self) -> list[str]:
        """The terms of its headings and labels."""
        return terms(" ".join([*self.headings, self.source.labels]))

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter([*set(self.context), *terms(self.text)])

    @property
    def labelled(self) -> str:
        return ": ".join([*self.headings, self.text])

    def weigh(self, opinion: float) -> None:
        self.opinion = opinion
        self.score += OPINION_WEIGHT * max(0, opinion - OPINION_FLOOR)

    def has(self, query: Query, word: str) -> bool:
        """One of the query's words, in any of its forms."""
        return is_known(word, query.words[word], self.counts)


def beginnings(query: Query) -> dict[str, float]:
    """How each word starts in all its forms, with its worth. For a quick look through text."""
    found = {}
    for word, (term, *_) in query.words.items():
        shared = next(n for n in range(len(term), -1, -1) if fold(word).startswith(term[:n]))
        found[word.lower()[:shared] if shared > 2 else term] = query.worth[term]
    return found


def best(query: Query, sources: Sequence[Source]) -> list[Excerpt]:
    """Best first. Takes CPU time."""
    starts = beginnings(query)
    found = [
        excerpt
        for place, source in enumerate(sorted(sources, key=lambda source: -source.score))
        for excerpt in _promising(source, starts, PER_SOURCE if place < BEST_SOURCES else 1)
    ]
    if not found:
        return []
    statistics = query.statistics
    counts = np.array([[each.counts[term] for term in query.terms] for each in found], float)
    lengths = np.array([each.counts.total() + 1 for each in found])
    coverages = (counts > 0) @ statistics.worth
    bm25 = saturated(counts, (lengths / lengths.mean())[:, None]) @ statistics.idf
    trust = np.interp(coverages.max(), [DOUBTFUL_COVERAGE, CONVINCING_COVERAGE], [0, 1])
    by_words = WORDS_WEIGHT * trust * bm25 / (bm25.max() or 1)
    highest = max(source.score for source in sources) or 1
    for each, coverage, words in zip(found, coverages.tolist(), by_words.tolist(), strict=True):
        each.coverage = coverage
        each.score += each.source.score / highest + words
    return by_score(found)


def varied(excerpts: Sequence[Excerpt]) -> list[Excerpt]:
    """Each further excerpt of a note counts less, so that one long page does not fill a reply."""
    seen: Counter[object] = Counter()
    for each in excerpts:
        note = each.source.document_id, each.source.version
        each.score *= REPEAT_DISCOUNT ** seen[note]
        seen[note] += 1
    return by_score(excerpts)


def own_merit(excerpt: Excerpt) -> float:
    """A score that needs no index, on about the same scale."""
    return 0.7 * excerpt.coverage + (excerpt.source.similarity or 0)


def by_score(excerpts: Sequence[Excerpt]) -> list[Excerpt]:
    return sorted(excerpts, key=lambda each: -each.score)


def opening(source: Source) -> Excerpt:
    return _excerpt(source, passages.split(source.content)[0])


def _promising(source: Source, starts: dict[str, float], most: int) -> Iterator[Excerpt]:
    """Tokenising all of a long section would cost more than the whole search."""
    content, (start, end) = source.content, source.closest or (0, 0)

    def overlap(passage: Passage) -> int:
        return min(passage.end, end) - max(passage.start, start)

    def promise(passage: Passage) -> float:
        ranges = [*passage.leads, (passage.start, passage.end)]
        text = " ".join([*passage.headings, *(content[a:b] for a, b in ranges)]).lower()
        held = sum(worth for beginning, worth in starts.items() if beginning in text)
        return held + CLOSEST_PROMISE * (passage is closest)

    cut = passages.split(content)
    closest = max(cut, key=overlap) if source.closest else None
    for passage in heapq.nlargest(most, cut, key=promise) if len(cut) > most else cut:
        excerpt = _excerpt(source, passage)
        excerpt.score = CLOSEST_WEIGHT * (passage is closest)
        yield excerpt


def _excerpt(source: Source, passage: Passage) -> Excerpt:
    """If nothing stands under a heading, the heading is all that the section says."""
    above = filter(None, [source.title, source.heading, *passage.headings])
    headings = list(dict.fromkeys(_TAG.sub("", each).strip() or each for each in above))
    text = passage.text(source.content) or source.heading or ""
    return Excerpt(source=source, text=text, headings=headings)
