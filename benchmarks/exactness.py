"""How much of the exact top 10 each arm of search finds, whatever shortcuts it takes.

/mcp shows only the fused ranking, so the two arms are called in process. The exact scores come from
reading every vector of the tenant, and every posting of the query's terms.
"""

from collections import defaultdict
from statistics import fmean
from uuid import UUID

import numpy as np

from benchmarks import bulk
from memhold.core import Services
from memhold.db.sql import Connection
from memhold.index import packed
from memhold.index.bm25 import K1, B
from memhold.index.packed import Floats, Keys, Reals, Rows
from memhold.ranking.query import Query
from memhold.ranking.ranking import PER_ARM

# Vectors are stored at half precision, so scores closer than this are a tie.
TIE = 1e-4


class Scored(Rows):
    score: Reals


async def measure(services: Services, tenant_id: UUID, queries: list[str]) -> dict[str, float]:
    """The mean share for each arm, in percent."""
    shares = defaultdict(list)
    for text in queries:
        async with bulk.asking(services, tenant_id, text) as (tx, query):
            if (vector := query.vector) is not None:
                space, among = query.model.space, query.statistics.sections
                near = await query.index.closest(space, vector, limit=PER_ARM, among=among)
                exact = await _by_meaning(tx.conn, tenant_id, query)
                shares["meaning"].append(share(exact.sections, exact.score, near.sections))
            if exact := await _by_keywords(tx.conn, tenant_id, query):
                found = query.postings.best(PER_ARM)[0]
                shares["keywords"].append(share(exact.sections, exact.score, found.sections))
    return {arm: 100 * fmean(each) for arm, each in shares.items()}


def share(sections: Keys, scores: Floats | Reals, found: Keys) -> float:
    """Of the 10 with the highest sums, that which is among the first 10 `found`. Ties count."""
    at, sums = packed.top(sections, scores.astype(float), len(sections))
    best = sections[at[sums > sums[:10][-1] - TIE]]
    return float(np.isin(found[:10], best).sum() / min(10, len(sums)))


async def _by_meaning(conn: Connection, tenant_id: UUID, query: Query) -> Scored:
    """Each section here has one piece. No index serves this order."""
    text = f"""SELECT {Scored.aggregate} FROM (
                   SELECT section_id, document_id, -(embedding <#> $2::halfvec) AS score
                   FROM {query.model.space.table} WHERE tenant_id = $1
                   ORDER BY score DESC LIMIT 1000) best"""
    return Scored(await conn.fetchval(text, tenant_id, query.vector))


async def _by_keywords(conn: Connection, tenant_id: UUID, query: Query) -> Scored:
    text = f"""SELECT {Scored.aggregate} FROM (
        SELECT section_id, document_id,
               ln(1 + ($3::float8 - holders + 0.5) / (holders + 0.5)) * times * ({K1} + 1)
                   / (times + {K1} * (1 - {B} + {B} * length * $3::float8 / $4::float8)) AS score
        FROM (SELECT *, greatest(count, 1)::float8 AS times,
                     count(*) OVER (PARTITION BY term) holders
              FROM postings WHERE tenant_id = $1 AND term = ANY ($2)) p) scored"""
    totals = query.statistics.sections, query.statistics.length
    return Scored(await conn.fetchval(text, tenant_id, query.terms, *totals))
