"""For each common term of a large tenant, its postings packed into one value.

A term that 100,000 sections hold takes 80 ms to read as rows, and 1 ms as a list. An entry is the
first four bytes of a section's id, and a byte for the term's weight there.

Lists only say which sections are worth a look. Those are then scored from the postings, so an
entry that is outdated costs a place among them, and nothing else. A job adds new sections, and
until then the latest are looked at anyway.
"""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from memhold.db.sql import Connection, Params, Writes, opaque_param
from memhold.index.bm25 import K1, B
from memhold.index.packed import Floats, Ids, Mask

# In sections: of a tenant, and that hold a term.
WORTH_LISTS, WORTH_A_LIST = 8000, 200
# Lists are built anew once so large a share of the sections has come or gone.
MOST_DRIFT = 0.1
# So many sections are added to them at once, and so many of the latest looked at until then.
MOST_ADDED, MOST_UNLISTED = 5000, 200

_ENTRY = np.dtype([("start", ">u4"), ("weight", "u1")])
# Scores are added up as whole numbers of 24 bits. No term of a query has the last index.
_POINTS, _OTHER_TERMS = 4096, 255

# The weight is `saturated`, on a scale to 255. $2 is the average length.
_DAMPING = f"{K1 * (1 - B)}::float8 + length * ({K1 * B}::float8 / greatest($2::float8, 1))"
_WEIGHT = f"(255 / (1 + ({_DAMPING}) / greatest(count, 1)))::integer"
_ENTRIES = f"string_agg(set_byte(substr(uuid_send(section_id), 1, 5), 4, {_WEIGHT}), '')"

Starts = NDArray[np.uint32]


class Size(NamedTuple):
    """Of a tenant."""

    sections: int
    length: int


def starts_of(ids: Ids) -> Starts:
    return np.frombuffer(ids.tobytes(), ">u4")[::4].astype(np.uint32)


def best(
    listed: Sequence[tuple[int, bytes]], idf: Floats, others: Starts, scores: Floats, limit: int
) -> Starts:
    """The sections with the highest BM25, from the `scores` of `others` and from lists.

    Each list comes with the index of its term. Takes CPU time.
    """
    # An entry becomes one number: its start, its term and its score. NumPy sorts numbers many times
    # faster than it finds their order.
    parts = [_joined(others, _OTHER_TERMS << 24 | (scores * _POINTS).astype(np.uint32))]
    for term, entries in listed:
        rows, by_weight = np.frombuffer(entries, _ENTRY), np.arange(256) * (K1 + 1) / 255
        points = term << 24 | (by_weight * idf[term] * _POINTS).astype(np.uint32)
        parts.append(_joined(rows["start"], points[rows["weight"]]))
    numbers = np.concatenate(parts)
    numbers.sort()
    # A section that was edited is in a list again, and counts once.
    numbers = numbers[_ends_a_run(numbers >> 24)]
    (last,) = _ends_a_run(numbers >> 32).nonzero()
    sums = np.diff((numbers & 2**24 - 1).cumsum()[last], prepend=np.uint64(0))
    chosen = sums.argpartition(-limit)[-limit:] if len(sums) > limit else slice(None)
    starts: Starts = (numbers[last[chosen]] >> 32).astype(np.uint32)
    return starts


def _joined(high: Starts, low: NDArray[np.integer]) -> NDArray[np.integer]:
    return high.astype(np.uint64) << 32 | low


def _ends_a_run(values: NDArray[np.integer]) -> Mask:
    ends = np.ones(len(values), bool)
    ends[:-1] = values[1:] != values[:-1]
    return ends


def are_behind(tenants: str) -> str:
    """A condition: in one of these tenants, more sections wait than a search looks at."""
    return f"""EXISTS (SELECT FROM unnest({tenants}) tenant, LATERAL (
        SELECT FROM unlisted_sections WHERE tenant_id = tenant
        OFFSET {MOST_UNLISTED} LIMIT 1) more)"""


def id_ranges(bind: Params, starts: Starts, tenant: str) -> str:
    """A FROM item: the `low` and `high` of ids that start so, or as the latest unlisted ones do."""
    given = opaque_param(bind, starts.astype(">u4").tobytes().hex(" ", 4), "text")
    return f"""(
        SELECT rpad(start, 32, '0')::uuid AS low, rpad(start, 32, 'f')::uuid AS high FROM (
            SELECT string_to_table({given}, ' ') UNION (
                SELECT left(section_id::text, 8) FROM unlisted_sections WHERE tenant_id = {tenant}
                ORDER BY written_at DESC LIMIT {MOST_UNLISTED})
        ) starts (start) OFFSET 0) ranges"""


def holders(tenant: str, term: str) -> str:
    """SQL for about how many sections hold the term. Null if it has no list."""
    size = "octet_length(entries) + least(octet_length(added), octet_length(entries))"
    return f"""(SELECT ({size}) / {_ENTRY.itemsize}
                FROM term_lists WHERE (tenant_id, term) = ({tenant}, {term}))"""


def note_written(writes: Writes, tenant_id: UUID, section_ids: Sequence[UUID]) -> None:
    """For sections that get new terms."""
    given = opaque_param(writes.bind, section_ids, "uuid[]")
    writes.add(
        f"""INSERT INTO unlisted_sections (tenant_id, section_id)
            SELECT tenant_id, unnest({given}) FROM listed_tenants
            WHERE tenant_id = {writes.bind(tenant_id, "uuid")}"""
    )


async def tenant_sizes(conn: Connection) -> dict[UUID, Size]:
    """Of the tenants that have lists or deserve them. Needs the operator's scope."""
    rows = await conn.fetch(
        """SELECT tenant_id, sum(sections)::bigint, sum(length)::bigint FROM (
               SELECT tenant_id, sections, length, false AS is_listed FROM term_totals
               UNION ALL SELECT tenant_id, 0, 0, true FROM listed_tenants) totals
           GROUP BY 1 HAVING sum(sections) >= $1 OR bool_or(is_listed)""",
        WORTH_LISTS,
    )
    return {tenant_id: Size(*size) for tenant_id, *size in rows}


async def enlist(conn: Connection, tenant_id: UUID) -> None:
    """Has the tenant's writes note their sections. It waits for those under way, which do not."""
    if await conn.fetchval(
        """SELECT true FROM tenants
           WHERE id = $1 AND NOT EXISTS (SELECT FROM listed_tenants WHERE tenant_id = $1)
           FOR UPDATE""",
        tenant_id,
    ):
        await conn.execute("INSERT INTO listed_tenants VALUES ($1)", tenant_id)


async def align(conn: Connection, tenant_id: UUID, size: Size) -> None:
    """Builds, extends or drops the lists of a tenant that was enlisted.

    They stay until it has halved, so that one at the threshold does not churn.
    """
    # The tenant first, as in any write, so that its deletion cannot deadlock with this.
    if not await conn.fetchval("SELECT true FROM tenants WHERE id = $1 FOR KEY SHARE", tenant_id):
        return
    if size.sections < WORTH_LISTS // 2:
        await _clear(conn, tenant_id)
        await conn.execute("DELETE FROM listed_tenants WHERE tenant_id = $1", tenant_id)
        return
    ((built, added, waiting),) = await conn.fetch(
        """SELECT sections, added, (SELECT count(*) FROM unlisted_sections WHERE tenant_id = $1)
           FROM listed_tenants WHERE tenant_id = $1""",
        tenant_id,
    )
    gone = max(built + added + waiting - size.sections, 0)
    if added + waiting + gone >= MOST_DRIFT * built:
        await _build(conn, tenant_id, size)
        return
    for _ in range(0, waiting, MOST_ADDED):
        await _extend(conn, tenant_id, size)
    # A word that was erased from every note must not stay here.
    await conn.execute(
        """DELETE FROM term_lists l WHERE tenant_id = $1 AND NOT EXISTS (
               SELECT FROM postings WHERE (tenant_id, term) = ($1, l.term) OFFSET 0)""",
        tenant_id,
    )


async def _clear(conn: Connection, tenant_id: UUID) -> None:
    await conn.execute("DELETE FROM unlisted_sections WHERE tenant_id = $1", tenant_id)
    await conn.execute("DELETE FROM term_lists WHERE tenant_id = $1", tenant_id)


async def _build(conn: Connection, tenant_id: UUID, size: Size) -> None:
    await _clear(conn, tenant_id)
    await conn.execute(
        f"""INSERT INTO term_lists (tenant_id, term, entries)
            SELECT tenant_id, term, {_ENTRIES} FROM postings WHERE tenant_id = $1
            GROUP BY tenant_id, term HAVING count(*) >= {WORTH_A_LIST}""",
        *(tenant_id, size.length / size.sections),
    )
    text = "UPDATE listed_tenants SET sections = $2, added = 0 WHERE tenant_id = $1"
    await conn.execute(text, tenant_id, size.sections)


async def _extend(conn: Connection, tenant_id: UUID, size: Size) -> None:
    """A term that has become common meanwhile gets its list at the next build."""
    taken = await conn.fetch(
        f"""DELETE FROM unlisted_sections WHERE tenant_id = $1 AND written_at <= (
                SELECT max(written_at) FROM (
                    SELECT written_at FROM unlisted_sections WHERE tenant_id = $1
                    ORDER BY written_at LIMIT {MOST_ADDED}) first)
            RETURNING section_id""",
        tenant_id,
    )
    await conn.execute(
        f"""UPDATE term_lists l SET added = added || new.entries FROM (
                SELECT term, {_ENTRIES} AS entries FROM unnest($3::uuid[]) given, LATERAL (
                    SELECT * FROM section_terms WHERE (section_id, tenant_id) = (given, $1) OFFSET 0
                ) s, unnest(terms, counts) t (term, count) GROUP BY term) new
            WHERE (l.tenant_id, l.term) = ($1, new.term)""",
        *(tenant_id, size.length / size.sections, list({key for (key,) in taken})),
    )
    text = "UPDATE listed_tenants SET added = added + $2 WHERE tenant_id = $1"
    await conn.execute(text, tenant_id, len(taken))
