from uuid import UUID

import numpy as np
import pytest

from benchmarks import bulk, corpus, exactness


def scores(tenant):
    hits = tenant.search("parse the command line arguments", limit=5)
    return {hit["content"]: hit["score"] for hit in hits}


async def each_of(items):
    for item in items:
        yield item


async def test_a_tenant_loaded_in_bulk_searches_like_one_filled_through_mcp(
    benchmark_server, tmp_path
):
    documents, new_tenant = corpus.documents(3), benchmark_server.temporary_tenant
    with new_tenant() as stored, new_tenant() as loaded:
        for number, document in enumerate(documents):
            stored.store(f"docs/{number}", document.markdown)
        async with bulk.attached(benchmark_server) as services:
            await bulk.prepare(services, documents[:2], cache=tmp_path)
            partly_cached = await bulk.prepare(services, documents, cache=tmp_path)
            await bulk.write(services, UUID(loaded.id), each_of(partly_cached))
            shares = await exactness.measure(services, UUID(loaded.id), ["return the file"] * 3)

        assert len(scores(stored)) == 5
        assert scores(loaded) == pytest.approx(scores(stored), abs=0.001)
        assert shares == {"meaning": 100, "keywords": 100}
    mixed = [text for text, _ in bulk.mixed(partly_cached, 9)]
    assert len(set(mixed)) == 9


def test_a_missed_section_lowers_the_share_of_the_exact_top_10():
    sections, exact = np.arange(12, dtype=np.uint64), np.linspace(2, 1, 12)
    assert [exactness.share(sections, exact, sections[n:]) for n in range(3)] == [1, 0.9, 0.8]
