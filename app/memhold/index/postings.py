"""Reads the postings of a query's terms, and scores sections by BM25.

Up to `BUDGET` postings the result is exact. Past it a shortlist is picked, and the common terms are
looked up for those sections only. A large tenant's packed lists pick it. Without them the rarest
terms do, since the common ones weigh least.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from memhold.db.sql import ByShard, Connection, Params, opaque_param
from memhold.index import lists, packed
from memhold.index.bm25 import Statistics, rarity, saturated
from memhold.index.corpus import Corpus
from memhold.index.keywords import EVERYWHERE
from memhold.index.packed import Floats, Integers, Keys, Mask, Rows
from memhold.sizes import by_size

# A tenant's postings of a term are counted up to here, and beyond it estimated to about 3%.
COUNTED = 1000
BUDGET = 12_000
SHORTLIST = 800
# Lists are used for a query with over so many postings, and so many of their entries are read.
FEW_POSTINGS, LISTS_BUDGET = 1500, 1_000_000
# How many sections they pick. That is fewer than a shortlist, since they weigh every term.
PICKED, PICKED_TO_FILTER = 40, 400
_LEAST_SAMPLE = 100
# As a candidate, one holder of a rare term is worth so many sampled ones.
_RARE_WORTH = 4
# So many bytes of lists are added up in the time that one character of a text is analysed.
_SUMMED_PER_CHAR = 100

# In terms. Looking through a longer one takes more time than looking its postings up.
_SHORT_SECTION = 300

_OF_TERM = "postings p WHERE (tenant_id, term) = (tenant, wanted)"
# With `=`, the planner would take the primary key, and read all of the tenant for each section.
_OF_TENANT = "section_terms WHERE tenant_id IS NOT DISTINCT FROM tenant"
_POSTING = "section_id, document_id, count, length, heading_terms, stretches, followers"
# The same, for the term `at` of a row of `section_terms`.
_AS_POSTING = f"""section_id, document_id, counts[at] AS count, length,
    CASE WHEN at <= heading_terms THEN heading_terms ELSE 0 END AS heading_terms,
    coalesce(stretches[at], {EVERYWHERE}) AS stretches, coalesce(followers[at], 0) AS followers"""
# Section ids are random, so the last id counted tells what share of the list lies before it.
_HOLDERS = f"""coalesce(
    {COUNTED} * 2 ^ 32 / (('x' || left((array_agg(section_id))[{COUNTED}]::text, 8))
        ::bit(32)::bigint + 1),
    count(*))"""


async def gather(
    conn: Connection, corpus: Corpus, terms: Sequence[str], *, labels: bool = True
) -> Statistics:
    """The corpus's selectors are ignored, so that a filter does not change what counts as rare."""
    bind, corpus, least = Params(), Corpus(corpus.readable), 0 if labels else 1
    tenants = corpus.tenant_array(bind)
    categories = bind(corpus.readable.categories, "text[]")
    listed = lists.holders("tenant", "wanted") if labels and _may_use_lists(corpus) else "NULL"
    parts = await ByShard(conn).fetch(
        f"""
        WITH shared AS (SELECT * FROM section_terms s WHERE {corpus.in_shared(bind, "s")})
        SELECT sum(documents)::bigint, sum(sections)::bigint, sum(length)::bigint, ARRAY(
            SELECT (SELECT count(*) FROM shared
                    WHERE counts[array_position(terms, wanted)] >= {least}) + (
                SELECT coalesce(sum(coalesce({listed}, (
                    SELECT {_HOLDERS} FROM (
                        SELECT section_id FROM postings p
                        WHERE (tenant_id, term) = (tenant, wanted) AND count >= {least}
                          AND {corpus.admits(bind, "p")}
                        ORDER BY section_id LIMIT {COUNTED}) counted))), 0)
                FROM unnest({tenants}) tenant)
            FROM unnest({opaque_param(bind, terms, "text[]")}) wanted)
        FROM (SELECT documents, sections, length FROM term_totals
              WHERE tenant_id = ANY ({tenants}) AND coalesce(category = ANY ({categories}), true)
              UNION ALL
              SELECT count(DISTINCT document_id), count(*), coalesce(sum(length), 0) FROM shared
        ) totals""",
        *bind,
    )
    documents, sections, length = (sum(part[at] or 0 for part in parts) for at in range(3))
    holders = np.array([part[3] for part in parts], float).sum(axis=0)
    return Statistics.of(terms, holders, documents, sections, length)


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
    if not statistics.holders.any():
        return Postings(statistics, PostingRows())
    is_large = statistics.sections >= lists.WORTH_LISTS // 2
    if is_large and statistics.holders.sum() > FEW_POSTINGS and _may_use_lists(corpus):
        found, is_partial, listed = await _first(conn, corpus, statistics, with_lists=True)
        if not listed:
            return await _by_rare_terms(conn, corpus, found, is_partial)
        if picked := await _by_lists(conn, corpus, found, is_partial, listed):
            return picked
    found, is_partial, _ = await _first(conn, corpus, statistics, with_lists=False)
    return await _by_rare_terms(conn, corpus, found, is_partial)


def _may_use_lists(corpus: Corpus) -> bool:
    """They tell of every note in a tenant, those of hidden categories too."""
    return corpus.readable.categories is None


async def _first(
    conn: Connection, corpus: Corpus, statistics: Statistics, *, with_lists: bool
) -> tuple[Postings, Mask, list[tuple[int, bytes]]]:
    """Some postings, the terms that have more, and each list with the index of its term."""
    bind, holders = Params(), statistics.holders
    limits, query = _limits(holders.tolist()), _query(bind, statistics.terms)
    most = f"({opaque_param(bind, limits, 'integer[]')})[place]"
    first = f"{corpus.admits(bind, 'p')} ORDER BY section_id LIMIT {most}"
    listed = "SELECT NULL AS terms, NULL AS entries"
    if with_lists:
        order = holders.argsort()
        affordable = order[holders[order].cumsum() - holders[order] < LISTS_BUDGET] + 1
        wanted = f"place = ANY ({opaque_param(bind, affordable.tolist(), 'integer[]')})"
        own = "FROM term_lists WHERE (tenant_id, term) = (tenant, wanted)"
        if holders.sum() <= BUDGET:  # reading them all is slower, but misses no new section
            own += f" AND NOT {lists.are_behind(corpus.tenant_array(bind))}"
        first = f"NOT EXISTS (SELECT {own}) AND {first}"
        listed = f"""SELECT array_agg(place - 1) AS terms,
                array_agg(CASE WHEN {wanted} THEN entries || added ELSE '' END) AS entries
            FROM {query}, unnest({corpus.tenant_array(bind)}) tenant,
                 LATERAL (SELECT entries, added {own} OFFSET 0) l"""
    of_terms = f"""SELECT place, p.* FROM {query}, unnest({corpus.tenant_array(bind)}) tenant,
                       LATERAL (SELECT {_POSTING} FROM {_OF_TERM} AND {first}) p"""
    selection = _with_shared(corpus, bind, query, of_terms)
    parts = await ByShard(conn).fetch(f"SELECT ({selection}), * FROM ({listed}) listed", *bind)
    found = Postings(statistics, PostingRows.joined([PostingRows(rows) for rows, *_ in parts]))
    packed_lists = [pair for _, *two in parts if two[0] for pair in zip(*two, strict=True)]
    is_partial = np.bincount(found.terms, None, len(limits)) >= limits
    is_partial[[term for term, _ in packed_lists]] = True
    return found, is_partial, packed_lists


async def _by_rare_terms(
    conn: Connection, corpus: Corpus, found: Postings, is_partial: Mask
) -> Postings:
    if not is_partial.any():
        return found
    gaps = Gaps(is_partial, np.empty(0, np.uint64))
    of_rare = Postings(found.statistics, found.rows.where(~is_partial[found.terms]), gaps)
    return await complete(conn, corpus, of_rare, found.best(SHORTLIST)[0])


async def _by_lists(
    conn: Connection,
    corpus: Corpus,
    found: Postings,
    is_partial: Mask,
    listed: list[tuple[int, bytes]],
) -> Postings | None:
    """None if the corpus has too few of the sections that they pick."""

    def best() -> lists.Starts:
        at, sums = packed.top(found.rows.sections, found.scores, len(found.rows))
        others = lists.starts_of(found.rows.section_id[at])
        limit = PICKED_TO_FILTER if corpus.is_filtered else PICKED
        return lists.best(listed, found.statistics.idf, others, sums, limit)

    picked = await by_size(sum(len(entries) for _, entries in listed) // _SUMMED_PER_CHAR, best)
    bind = Params()
    within = f"""{lists.id_ranges(bind, picked, "tenant")}, LATERAL (
                     SELECT * FROM {_OF_TENANT} AND section_id BETWEEN low AND high OFFSET 0) s
                 WHERE {corpus.admits_few(bind, "s")}"""
    text = _by_section(corpus, bind, _only(found.statistics, is_partial), within)
    probed = await PostingRows.fetch(conn, text, *bind)
    rows = found.rows.where(~is_partial[found.terms]) + probed
    if np.isin(picked, lists.starts_of(rows.section_id), kind="sort").sum() < PICKED // 2:
        return None
    return Postings(found.statistics, rows, Gaps(is_partial, probed.sections))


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
    if not new:
        return found
    bind, wanted = Params(), _only(found.statistics, is_partial)
    ids = packed.uuid_array(bind, new.section_id)
    each = f"""unnest({ids}) chosen (id), LATERAL (
                   SELECT * FROM {_OF_TENANT} AND section_id = chosen.id OFFSET 0) s"""
    text = _by_section(corpus, bind, wanted, each, of_shared=f"section_id = ANY ({ids})")
    probed = await PostingRows.fetch(conn, text, *bind)
    gaps = Gaps(is_partial, np.concatenate([looked_up, new.sections]))
    return Postings(found.statistics, found.rows + probed, gaps)


def _only(statistics: Statistics, chosen: Mask) -> list[str | None]:
    """The terms in their places, with None for those that are not chosen."""
    return [
        term if is_chosen else None
        for term, is_chosen in zip(statistics.terms, chosen, strict=True)
    ]


def _query(bind: Params, terms: Sequence[str | None]) -> str:
    return f"unnest({opaque_param(bind, terms, 'text[]')}) WITH ORDINALITY q (wanted, place)"


def _by_section(
    corpus: Corpus,
    bind: Params,
    terms: Sequence[str | None],
    sections: str,
    *,
    of_shared: str = "true",
) -> str:
    """SQL for the `PostingRows` of `sections`, which follows FROM and picks among `_OF_TENANT`.

    A section's terms lie in one row, and its postings each on another page of a large index.
    """
    query = _query(bind, terms)
    own = f"""SELECT p.* FROM unnest({corpus.tenant_array(bind)}) tenant, LATERAL (
            SELECT s.* FROM {sections} OFFSET 0) s, LATERAL (
            SELECT place, {_AS_POSTING} FROM {query}, array_position(terms, wanted) at
            WHERE s.length <= {_SHORT_SECTION} AND at IS NOT NULL
            UNION ALL
            SELECT place, p.* FROM {query}, LATERAL (
                SELECT {_POSTING} FROM {_OF_TERM} AND section_id = s.section_id OFFSET 0) p
            WHERE s.length > {_SHORT_SECTION}) p"""
    return _with_shared(corpus, bind, query, own, of_shared)


def _with_shared(corpus: Corpus, bind: Params, query: str, own: str, chosen: str = "true") -> str:
    """SQL for `PostingRows`: those that `own` selects, and those of shared documents.

    These are read from their own term lists, since their tenants' postings are out of reach.
    """
    return f"""SELECT {PostingRows.aggregate} FROM (
        {own}
        UNION ALL
        SELECT place, {_AS_POSTING}
        FROM section_terms s, {query}, array_position(terms, wanted) at
        WHERE at IS NOT NULL AND {corpus.in_shared(bind, "s")} AND {chosen}) found"""
