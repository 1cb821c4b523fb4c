"""Reads the postings of a query's terms, and scores sections by BM25.

Up to `BUDGET` postings the result is exact. Past it the rarest terms pick a shortlist, and the
common ones, which weigh least, are looked up for those sections only.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from memhold.db.sql import Connection, Params, fetch_row, opaque_param
from memhold.index import packed
from memhold.index.corpus import Corpus
from memhold.index.packed import Ids, Rows

Floats = NDArray[np.float64]

K1, B = 1.2, 0.75
# A tenant's postings of a term are counted up to here, and beyond it estimated to about 3%.
COUNTED = 1000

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
    documents: int = 1
    sections: int = 1
    length: int = 1

    @cached_property
    def idf(self) -> Floats:
        return rarity(self.holders, self.sections)

    def weigh(self, counts: Floats, lengths: Floats) -> Floats:
        """BM25's worth, before IDF, of a term that occurs so often in a section so long."""
        return saturated(counts, lengths * (self.sections / self.length))


def rarity(holders: Floats, total: int) -> Floats:
    """BM25's inverse document frequency."""
    return np.log1p((total - holders + 0.5) / (holders + 0.5))


def saturated(counts: Floats, relative_lengths: Floats) -> Floats:
    return counts * (K1 + 1) / (counts + K1 * (1 - B + B * relative_lengths))


async def gather(conn: Connection, corpus: Corpus, terms: Sequence[str]) -> Statistics:
    """Selectors are left aside, so that a filter does not change what counts as rare."""
    bind, corpus = Params(), corpus.unnarrowed()
    tenants = corpus.tenant_array(bind)
    categories = bind(corpus.readable.categories, "text[]")
    row = await fetch_row(
        conn,
        f"""
        WITH shared AS (SELECT * FROM section_terms s WHERE {corpus.in_shared(bind, "s")})
        SELECT sum(documents)::bigint, sum(sections)::bigint, sum(length)::bigint, ARRAY(
            SELECT (SELECT count(*) FROM shared WHERE wanted = ANY (terms)) + (
                SELECT coalesce(sum(holders), 0) FROM unnest({tenants}) tenant, LATERAL (
                    SELECT {_HOLDERS} AS holders FROM (
                        SELECT section_id FROM postings p
                        WHERE (tenant_id, term) = (tenant, wanted) AND {corpus.admits(bind, "p")}
                        ORDER BY section_id LIMIT {COUNTED}) counted) each_tenant)
            FROM unnest({opaque_param(bind, terms, "text[]")}) wanted)
        FROM (SELECT documents, sections, length FROM term_totals
              WHERE tenant_id = ANY ({tenants}) AND coalesce(category = ANY ({categories}), true)
              UNION ALL
              SELECT count(DISTINCT document_id), count(*), coalesce(sum(length), 0) FROM shared
        ) totals""",
        *bind,
    )
    documents, sections, length = (max(row[at], 1) for at in range(3))
    return Statistics(
        terms=terms,
        holders=np.minimum(np.array(row[3], float), sections),
        documents=documents,
        sections=sections,
        length=length,
    )


BUDGET = 12_000
SHORTLIST = 800
_LEAST_SAMPLE = 100
# As a candidate, one holder of a rare term is worth so many sampled ones.
_RARE_WORTH = 4

# `place` is the term's in the query, from 1.
_POSTING = packed.Layout(
    section_id="uuid",
    document_id="uuid",
    place="int4",
    count="int4",
    length="int4",
    heading_terms="int4",
)
_COLUMNS = "section_id, document_id, place, count, length, heading_terms"
_NONE = _POSTING.read(None)


class Postings:
    """All is worked out at once, since a search has time for it while its model runs."""

    def __init__(self, statistics: Statistics, rows: Rows, is_sampled: NDArray[np.bool_]) -> None:
        self.statistics = statistics
        self.rows = rows
        # For each term, whether only some of its postings are here.
        self.is_sampled = is_sampled
        # For each posting: its term's index in the query, and what it adds to its section's BM25.
        self.terms = rows["place"].astype(np.intp) - 1
        self.scores = statistics.idf[self.terms] * statistics.weigh(rows["count"], rows["length"])
        self.sections = packed.keys(rows["section_id"])
        self.documents = packed.keys(rows["document_id"])
        self.document_idf = self._document_idf()
        self._leaders, self._sums = packed.top(self.sections, self.scores, SHORTLIST)

    def best(self, limit: int) -> tuple[Rows, Floats]:
        """A posting of each section with the highest BM25, best first, and those scores."""
        return self.rows.take(self._leaders[:limit]), self._sums[:limit]

    def _document_idf(self) -> Floats:
        """Each term's rarity among documents. The postings at hand stand for any not read."""
        statistics, size = self.statistics, len(self.statistics.terms)
        first, _ = packed.grouped(self.documents + self.terms.astype(np.uint64))
        seen = np.maximum(np.bincount(self.terms, minlength=size), 1)
        holders = statistics.holders * np.bincount(self.terms[first], minlength=size) / seen
        return rarity(np.minimum(holders, statistics.documents), statistics.documents)


async def read(conn: Connection, corpus: Corpus, statistics: Statistics) -> Postings:
    """The rare terms in full, and a sample of each of the others. `complete` follows."""
    holders = statistics.holders.tolist()
    limits = _limits(holders)
    rows = await _scan(conn, corpus, statistics.terms, limits) if any(holders) else _NONE
    return Postings(statistics, rows, np.bincount(rows["place"] - 1, None, len(limits)) >= limits)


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


async def complete(conn: Connection, corpus: Corpus, found: Postings, *, also: Ids) -> Postings:
    """Looks the sampled terms up for the best sections, and `also` for other candidates."""
    if not found.is_sampled.any():
        return found
    shortlist = np.concatenate([found.best(SHORTLIST)[0]["section_id"], also])
    terms = zip(found.statistics.terms, found.is_sampled, strict=True)
    sampled = [term if is_sampled else None for term, is_sampled in terms]
    probed = await _probe(conn, corpus, sampled, packed.to_text(shortlist))
    kept = found.rows.compress(~found.is_sampled[found.terms])
    return Postings(found.statistics, packed.joined(kept, probed), found.is_sampled)


async def _scan(conn: Connection, corpus: Corpus, terms: Sequence[str], limits: list[int]) -> Rows:
    bind = Params()
    wanted = opaque_param(bind, terms, "text[]")
    return _POSTING.read(
        await conn.fetchval(
            f"""SELECT {_POSTING.aggregate} FROM (
                    SELECT {_COLUMNS}
                    FROM unnest({wanted}, {opaque_param(bind, limits, "integer[]")})
                             WITH ORDINALITY q (wanted, most, place),
                         unnest({corpus.tenant_array(bind)}) tenant,
                         LATERAL (SELECT section_id, document_id, count, length, heading_terms
                                  FROM postings p WHERE (tenant_id, term) = (tenant, wanted)
                                    AND {corpus.admits(bind, "p")}
                                  ORDER BY section_id LIMIT most) p
                    UNION ALL {_of_shared(corpus, bind, wanted)}) found""",
            *bind,
        )
    )


async def _probe(
    conn: Connection, corpus: Corpus, terms: Sequence[str | None], section_ids: list[str]
) -> Rows:
    """The sections have been through the corpus's filters already."""
    bind = Params()
    wanted = opaque_param(bind, terms, "text[]")
    return _POSTING.read(
        await conn.fetchval(
            f"""SELECT {_POSTING.aggregate} FROM (
                    SELECT {_COLUMNS}
                    FROM unnest({wanted}) WITH ORDINALITY q (wanted, place),
                         unnest({corpus.tenant_array(bind)}) tenant,
                         LATERAL (SELECT section_id, document_id, count, length, heading_terms
                                  FROM postings WHERE (tenant_id, term) = (tenant, wanted)
                                    AND section_id
                                        = ANY ({opaque_param(bind, section_ids, "uuid[]")})
                                  OFFSET 0) p
                    WHERE wanted IS NOT NULL
                    UNION ALL {_of_shared(corpus, bind, wanted)}) found""",
            *bind,
        )
    )


def _of_shared(corpus: Corpus, bind: Params, wanted: str) -> str:
    """From the sections' own term lists, since the postings of their tenants are out of reach."""
    return f"""SELECT section_id, document_id, place, counts[at], length,
                      CASE WHEN at <= heading_terms THEN heading_terms ELSE 0 END
               FROM section_terms s, unnest({wanted}) WITH ORDINALITY q (wanted, place),
                    array_position(terms, wanted) at
               WHERE at IS NOT NULL AND {corpus.in_shared(bind, "s")}"""
