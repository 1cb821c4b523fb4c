"""Reads the postings of a query's terms, and scores sections by BM25.

Up to `BUDGET` postings the result is exact. Past it the rarest terms pick a shortlist, and the
common ones, which weigh least, are looked up for those sections only.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from memhold.db.sql import Connection, Params, opaque_param
from memhold.index import packed
from memhold.index.corpus import Corpus
from memhold.index.keywords import EVERYWHERE
from memhold.index.packed import Floats, Integers, Keys, Mask, Rows

K1, B = 1.2, 0.75
# A tenant's postings of a term are counted up to here, and beyond it estimated to about 3%.
COUNTED = 1000
BUDGET = 12_000
SHORTLIST = 800
# A word that no section has is worth less than its rarity says: it may be mere phrasing.
UNKNOWN_WORD = 0.5
_LEAST_SAMPLE = 100
# As a candidate, one holder of a rare term is worth so many sampled ones.
_RARE_WORTH = 4

# Section ids are random, so the last id counted tells what share of the list lies before it.
_HOLDERS = f"""coalesce(
    {COUNTED} * 2 ^ 32 / (('x' || left((array_agg(section_id))[{COUNTED}]::text, 8))
        ::bit(32)::bigint + 1),
    count(*))"""


@dataclass(frozen=True, kw_only=True)
class Statistics:
    terms: Sequence[str]
    # For each term, how many sections hold it.
    holders: Floats
    # Of the corpus. Each is at least 1, so that it can divide.
    documents: int
    sections: int
    length: int
    is_empty: bool

    @classmethod
    def of(
        cls, terms: Sequence[str], holders: Floats, documents: int, sections: int, length: int
    ) -> Self:
        return cls(
            terms=terms,
            holders=np.minimum(holders, max(sections, 1)),
            documents=max(documents, 1),
            sections=max(sections, 1),
            length=max(length, 1),
            is_empty=not sections,
        )

    @cached_property
    def idf(self) -> Floats:
        return rarity(self.holders, self.sections)

    @cached_property
    def worth(self) -> Floats:
        """Each term's share of the query."""
        worth = self.idf * np.where(self.holders, 1, UNKNOWN_WORD)
        shares: Floats = worth / worth.sum()
        return shares


def rarity(holders: Floats, total: int) -> Floats:
    """BM25's inverse document frequency."""
    return np.log1p((total - holders + 0.5) / (holders + 0.5))


def saturated(counts: Floats | Integers, relative_lengths: NDArray[np.floating]) -> Floats:
    """BM25's term frequency factor. A length of 1 is the average."""
    return counts * (K1 + 1) / (counts + K1 * (1 - B + B * relative_lengths))


async def gather(
    conn: Connection, corpus: Corpus, terms: Sequence[str], *, labels: bool = True
) -> Statistics:
    """The corpus's selectors are ignored, so that a filter does not change what counts as rare."""
    bind, corpus, least = Params(), Corpus(corpus.readable), 0 if labels else 1
    tenants = corpus.tenant_array(bind)
    categories = bind(corpus.readable.categories, "text[]")
    ((documents, sections, length, holders),) = await conn.fetch(
        f"""
        WITH shared AS (SELECT * FROM section_terms s WHERE {corpus.in_shared(bind, "s")})
        SELECT sum(documents)::bigint, sum(sections)::bigint, sum(length)::bigint, ARRAY(
            SELECT (SELECT count(*) FROM shared
                    WHERE counts[array_position(terms, wanted)] >= {least}) + (
                SELECT coalesce(sum(holders), 0) FROM unnest({tenants}) tenant, LATERAL (
                    SELECT {_HOLDERS} AS holders FROM (
                        SELECT section_id FROM postings p
                        WHERE (tenant_id, term) = (tenant, wanted) AND count >= {least}
                          AND {corpus.admits(bind, "p")}
                        ORDER BY section_id LIMIT {COUNTED}) counted) each_tenant)
            FROM unnest({opaque_param(bind, terms, "text[]")}) wanted)
        FROM (SELECT documents, sections, length FROM term_totals
              WHERE tenant_id = ANY ({tenants}) AND coalesce(category = ANY ({categories}), true)
              UNION ALL
              SELECT count(DISTINCT document_id), count(*), coalesce(sum(length), 0) FROM shared
        ) totals""",
        *bind,
    )
    return Statistics.of(terms, np.array(holders, float), documents, sections, length)


class PostingRows(Rows):
    place: Integers  # of the term in the query, from 1
    count: Integers  # 0 if only the note's labels have the term
    length: Integers
    heading_terms: Integers
    stretches: Integers
    followers: Integers


class Gaps(NamedTuple):
    """Of some terms, only the postings of some sections were read."""

    terms: Mask
    looked_up: Keys


class Postings:
    """Scored when it is made, since a search has time for that while its query is embedded."""

    def __init__(self, statistics: Statistics, rows: PostingRows, gaps: Gaps | None = None) -> None:
        self.statistics = statistics
        self.rows = rows
        self.gaps = gaps
        # For each posting: its term's index in the query, and what it adds to its section's BM25.
        self.terms = rows.place.astype(np.intp) - 1
        lengths = rows.length * (statistics.sections / statistics.length)
        self.counts = np.maximum(rows.count, 1)
        self.scores = statistics.idf[self.terms] * saturated(self.counts, lengths)
        self.document_idf = self._document_idf()
        self._leaders, self._sums = packed.top(rows.sections, self.scores, SHORTLIST)

    def best(self, limit: int) -> tuple[PostingRows, Floats]:
        """A posting of each section with the highest BM25, best first, and those scores."""
        return self.rows.take(self._leaders[:limit]), self._sums[:limit]

    def without_labels(self) -> "Postings":
        return Postings(self.statistics, self.rows.where(self.rows.count > 0), self.gaps)

    def _document_idf(self) -> Floats:
        """Each term's rarity among documents. The postings that were read stand for the rest."""
        statistics, size = self.statistics, len(self.statistics.terms)
        first, _ = packed.grouped(self.rows.documents + self.terms.astype(np.uint64))
        seen = np.maximum(np.bincount(self.terms, minlength=size), 1)
        holders = statistics.holders * np.bincount(self.terms[first], minlength=size) / seen
        return rarity(np.minimum(holders, statistics.documents), statistics.documents)


async def read(conn: Connection, corpus: Corpus, statistics: Statistics) -> Postings:
    """The rare terms in full, and the others for the sections that seem best."""
    holders = statistics.holders.tolist()
    limits, rows = _limits(holders), PostingRows()
    if any(holders):
        bind = Params()
        most = f"({opaque_param(bind, limits, 'integer[]')})[place]"
        first = f"{corpus.admits(bind, 'p')} ORDER BY section_id LIMIT {most}"
        rows = await _fetch(conn, corpus, bind, statistics.terms, first)
    found = Postings(statistics, rows)
    if not (is_sampled := np.bincount(found.terms, None, len(limits)) >= limits).any():
        return found
    gaps = Gaps(is_sampled, np.empty(0, np.uint64))
    of_rare = Postings(statistics, rows.where(~is_sampled[found.terms]), gaps)
    return await complete(conn, corpus, of_rare, found.best(SHORTLIST)[0])


def _limits(holders: list[float]) -> list[int]:
    """How many postings of each term to read."""
    rare, room = set(), float(BUDGET)
    for at in sorted(range(len(holders)), key=holders.__getitem__):
        if holders[at] <= room:
            rare.add(at)
            room -= holders[at]
    # Samples matter when the rare terms give few candidates, or a filter leaves none of theirs.
    room = BUDGET - (BUDGET - room) * _RARE_WORTH
    sample = max(_LEAST_SAMPLE, int(room) // max(1, len(holders) - len(rare)))
    return [2 * BUDGET if at in rare else sample for at in range(len(holders))]


async def complete(conn: Connection, corpus: Corpus, found: Postings, sections: Rows) -> Postings:
    """Fills the gaps for these sections, which have been through the corpus's filters."""
    if not found.gaps:
        return found
    is_partial, looked_up = found.gaps
    new = sections.where(~np.isin(sections.sections, looked_up))
    terms = zip(found.statistics.terms, is_partial, strict=True)
    wanted = [term if has_gaps else None for term, has_gaps in terms]
    bind = Params()
    chosen = f"section_id = ANY ({packed.uuid_array(bind, new.section_id)})"
    probed = await _fetch(conn, corpus, bind, wanted, f"{chosen} OFFSET 0", of_shared=chosen)
    gaps = Gaps(is_partial, np.concatenate([looked_up, new.sections]))
    return Postings(found.statistics, found.rows + probed, gaps)


async def _fetch(
    conn: Connection,
    corpus: Corpus,
    bind: Params,
    terms: Sequence[str | None],
    which: str,
    *,
    of_shared: str = "true",
) -> PostingRows:
    """`which` is SQL that picks among a tenant's postings `p` of one term.

    Shared documents are read from their own term lists: their tenants' postings are out of reach.
    """
    query = f"unnest({opaque_param(bind, terms, 'text[]')}) WITH ORDINALITY q (wanted, place)"
    found = await conn.fetchval(
        f"""SELECT {PostingRows.aggregate} FROM (
                SELECT place, p.*
                FROM {query}, unnest({corpus.tenant_array(bind)}) tenant,
                    LATERAL (SELECT section_id, document_id, count, length, heading_terms,
                                    stretches, followers
                             FROM postings p WHERE (tenant_id, term) = (tenant, wanted)
                               AND {which}) p
                WHERE wanted IS NOT NULL
                UNION ALL
                SELECT place, section_id, document_id, counts[at], length,
                       CASE WHEN at <= heading_terms THEN heading_terms ELSE 0 END,
                       coalesce(stretches[at], {EVERYWHERE}), coalesce(followers[at], 0)
                FROM section_terms s, {query}, array_position(terms, wanted) at
                WHERE at IS NOT NULL AND {corpus.in_shared(bind, "s")} AND {of_shared}) found""",
        *bind,
    )
    return PostingRows(found)
