from uuid import UUID

import pytest

from benchmarks import bulk, corpus
from benchmarks.exactness import FullScan
from memhold.storage import drafts
from memhold.text.terms import query_terms


def scores(tenant):
    hits = tenant.search("parse the command line arguments", limit=5)
    return {hit["content"]: hit["score"] for hit in hits}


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
            await bulk.write(services, {UUID(loaded.id): partly_cached})

        assert len(scores(stored)) == 5
        assert scores(loaded) == pytest.approx(scores(stored), abs=0.001)


async def test_a_missed_section_lowers_the_share_of_the_exact_top_10():
    texts = [f"## Part\n\napple {'pear ' * length}" for length in range(12)]
    draft = await drafts.prepare("\n\n".join(texts))
    scan, best_first = FullScan([draft], copies=1), [section.digest for section in draft.sections]
    exact = scan.by_keywords(query_terms("apple"))
    assert [scan.share(exact, best_first[missed:]) for missed in range(3)] == [1, 0.9, 0.8]
