"""An HNSW graph for each large tenant, as a partial index of a space's vector table.

A walk is a search of such a graph. One graph for all would filter by tenant only after the walk,
and so miss a small tenant's notes. Small tenants are scanned exactly, which for them is faster.
"""

from math import sqrt
from uuid import UUID

from memhold.authz.readable import Readable
from memhold.db.sql import Connection, Params
from memhold.index.spaces import Space

# In sections. A scan of this many takes about as long as a walk.
WORTH_A_GRAPH = 4000
# Every write to the table, and every plan, looks at each of its indexes.
MAX_GRAPHS = 64
# How many pieces a walk keeps in view, and returns.
LEAST_BREADTH, MOST_BREADTH = 150, 1000
_MAX_DIMENSION = 4000


def breadth_for(sections: int) -> int:
    """Grows with the graph, so that a walk keeps finding about 95% of the closest ten."""
    rounded = 50 * round(0.013 * sqrt(sections))  # each breadth is a statement of its own
    return min(max(rounded, LEAST_BREADTH), MOST_BREADTH)


async def open_for(conn: Connection, space: Space, readable: Readable, breadth: int) -> list[UUID]:
    """The tenants whose graph may be walked. Sets the breadth of the transaction's walks."""
    # What a walk finds depends on every note in the graph, those of hidden categories too.
    if readable.categories is not None:
        return []
    rows = await conn.fetch(
        """SELECT tenant, set_config('hnsw.ef_search', $3, true)
            FROM unnest((SELECT $1::uuid[])) tenant WHERE (
                SELECT indisvalid FROM pg_index
                WHERE indexrelid = to_regclass($2 || replace(tenant::text, '-', '')))""",
        list(readable.tenants),
        _prefix(space),
        str(breadth),
    )
    return [tenant_id for tenant_id, _ in rows]


def exists(bind: Params, space: Space, tenant_id: UUID) -> str:
    """A condition: the tenant's graph is built."""
    name = bind(_prefix(space) + tenant_id.hex, "text")
    return f"EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass({name}) AND indisvalid)"


async def tenant_sizes(conn: Connection) -> dict[UUID, int]:
    """The sections of the tenants that may deserve a graph, largest first."""
    rows = await conn.fetch(
        """SELECT tenant_id, sum(sections)::bigint FROM term_totals
           GROUP BY 1 HAVING sum(sections) >= $1 ORDER BY 2 DESC, 1 LIMIT $2""",
        WORTH_A_GRAPH // 2,
        MAX_GRAPHS,
    )
    return dict(map(tuple, rows))


async def align(conn: Connection, space: Space, sizes: dict[UUID, int]) -> None:
    """Builds and drops graphs without holding up writes. Needs the owner, and no transaction.

    A graph stays until its tenant has halved, so that one at the threshold does not churn.
    """
    if not 0 < space.identity.dimension <= _MAX_DIMENSION:
        return
    prefix = _prefix(space)
    existing = await conn.fetch(
        """SELECT relname, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
           WHERE indrelid = to_regclass($1) AND starts_with(relname, $2)""",
        space.table,
        prefix,
    )
    kept = set()
    for name, is_valid in existing:
        tenant_id = UUID(name.removeprefix(prefix))
        if is_valid and tenant_id in sizes:
            kept.add(tenant_id)
        else:  # An invalid one is what an interrupted build leaves.
            await conn.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {name}")
    for tenant_id, sections in sizes.items():
        if sections >= WORTH_A_GRAPH and tenant_id not in kept:
            await conn.execute(
                f"""CREATE INDEX CONCURRENTLY IF NOT EXISTS {prefix}{tenant_id.hex} ON {space.table}
                    USING hnsw (embedding halfvec_ip_ops) WHERE tenant_id = '{tenant_id}'"""
            )


def _prefix(space: Space) -> str:
    return f"{space.table}_graph_"
