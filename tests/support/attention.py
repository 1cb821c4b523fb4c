"""Short cuts for tests of priority, the hot cache and mining."""

from memhold.authz import tuples
from memhold.usage.hot import get_hot_cache
from tests.support.instance import subject_of


async def share(instance, note, caller, relation="viewer"):
    """Gives the caller one document of another tenant."""
    who = tuples.user((await subject_of(instance, caller)).id)
    async with instance.services.db.connection() as conn:
        await tuples.write(conn, tuples.Tuple(tuples.document(note["id"]), relation, who))


async def link(instance, source, target):
    await instance.sql(
        """INSERT INTO edges (tenant_id, source_id, target_id, edge_type)
           SELECT tenant_id, id, $2, 'relates_to' FROM documents WHERE id = $1
           ON CONFLICT DO NOTHING""",
        source["id"],
        target["id"],
    )


async def hot_cache(instance, caller):
    return await get_hot_cache.run(instance.services, await subject_of(instance, caller), {})


async def briefing(caller, depth, **selectors):
    return (await caller.call("generate_index", depth=depth, **selectors))["text"]


async def use(caller, note, times):
    for _ in range(times):
        await caller.get(note)


async def uses_of(instance, note):
    rows = await instance.sql("SELECT uses FROM document_uses WHERE document_id = $1", note["id"])
    return sum(row["uses"] for row in rows)


async def backdate(instance, note, table, column, *, days):
    await instance.sql(
        f"UPDATE {table} SET {column} = now() - make_interval(days => $2) WHERE document_id = $1",
        note["id"],
        days,
    )
