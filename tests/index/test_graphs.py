import random

import pytest

from memhold.core import NoPayload
from memhold.index import graphs, nearest
from memhold.storage.index_jobs import align_graphs

WORDS = [f"w{n}" for n in range(60)]


async def has_graph(instance):
    return bool(await instance.sql("SELECT FROM pg_indexes WHERE indexdef LIKE '%USING hnsw%'"))


@pytest.fixture
async def large(new_instance, monkeypatch):
    monkeypatch.setattr(graphs, "WORTH_A_GRAPH", 400)
    instance, chance = await new_instance(), random.Random(0)
    team = await instance.tenant()
    body = "".join(f"## h\n{' '.join(chance.sample(WORDS, 6))}\n" for _ in range(500))
    await team.store(body, "notes/large")
    await team.store("".join(f"## x\nfar away {n}\n" for n in range(12)), "few/small")
    await instance.embedded()
    await align_graphs.handler(instance.services, NoPayload())
    return instance, team


async def test_a_graph_finds_what_a_scan_finds_and_yields_to_narrow_filters(large, reading):
    instance, team = large
    model = await instance.services.models.active()
    vector = await model.embedder.embed_query("w1 w2 w3")
    async with instance.services.db.connection() as conn:
        await conn.execute(
            """CREATE FUNCTION walks() RETURNS numeric LANGUAGE sql AS $$
               SELECT sum(pg_stat_get_xact_numscans(oid)) FROM pg_class
               WHERE relname ~ '_graph_' $$"""
        )
    walks = f"SELECT walks() FROM documents WHERE tenant_id = '{team.tenant_id}'"  # where they lie
    async with reading(instance, team) as (conn, corpus):
        exact = await nearest.by_meaning(conn, corpus, model.space, vector, limit=1000)
        assert await conn.fetchval(walks) == 0
        await conn.execute("SET LOCAL enable_sort = off")  # so few rows might be sorted instead
        walked = await nearest.by_meaning(conn, corpus, model.space, vector, limit=10)
        assert await conn.fetchval(walks) == 1
    assert [near.cosine for near in walked] == [near.cosine for near in exact[:10]]
    hits = await team.search("w1 w2 w3", category="few")
    assert [hit["path"] for hit in hits] == ["few/small"] * 10


async def test_a_graph_goes_when_its_tenant_shrinks(large):
    instance, team = large
    assert await has_graph(instance)
    await team.call("delete_document", category="notes", slug="large")
    assert len(await team.search("far away")) == 10
    await align_graphs.handler(instance.services, NoPayload())
    assert not await has_graph(instance)


async def test_a_section_of_many_pieces_does_not_crowd_out_the_rest(instance, team, reading):
    await team.store("alpha beta. " * 3000)
    await team.store("alpha gamma")
    model = await instance.services.models.active()
    vector = await model.embedder.embed_query("alpha beta")
    async with reading(instance, team) as (conn, corpus):
        assert len(await nearest.by_meaning(conn, corpus, model.space, vector, limit=2)) == 2


async def test_a_graph_is_built_without_workers_which_need_shared_memory(instance):
    space = (await instance.services.models.active()).space
    options = await instance.sql("SELECT reloptions FROM pg_class WHERE relname = $1", space.table)
    assert "parallel_workers=0" in options[0][0]
