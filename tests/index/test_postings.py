import math
from dataclasses import replace
from uuid import UUID

import pytest

from memhold.authz.readable import SharedDocument
from memhold.core import NoPayload
from memhold.index import packed, postings
from memhold.index.corpus import Corpus
from memhold.storage.index_jobs import renew_terms
from memhold.text import terms


async def best(conn, corpus, wanted, limit=10):
    counted = await postings.gather(conn, corpus, wanted)
    found = await postings.read(conn, corpus, counted)
    rows, scores = found.best(limit)
    return dict(zip(packed.to_uuids(rows.section_id), scores, strict=True))


@pytest.fixture(scope="module")
async def crowd(instance):
    team = await instance.tenant()
    sections = (f"## h\ncommon {'half' * (n % 2)} {'rare' * (n % 301 == 0)}\n" for n in range(3000))
    await team.store("".join(sections), "notes/crowd")
    await team.store("common", "few/one")
    return team


async def test_scores_are_bm25(instance, team, reading):
    await team.store("# The\n## \nred red fox\n## \nblue fox\n## \nhen")
    async with reading(instance, team) as (conn, corpus):
        scores = await best(conn, corpus, ["red", "fox"])
    red, fox = math.log(1 + 2.5 / 1.5), math.log(1 + 1.5 / 2.5)
    damping = 1.2 * (0.25 + 0.75 * 3 / 2)
    expected = [red * 4.4 / (2 + damping) + fox * 2.2 / (1 + damping), fox]
    assert list(scores.values()) == pytest.approx(expected)


async def test_rare_terms_are_counted_and_common_ones_estimated(instance, crowd, reading):
    async with reading(instance, crowd) as (conn, corpus):
        counted = await postings.gather(conn, corpus, ["rare", "absent", "half", "common"])
    assert counted.holders[:2].tolist() == [10, 0]
    assert counted.holders[2:].tolist() == pytest.approx([1500, 3001], rel=0.15)


async def test_past_the_budget_the_best_keep_their_scores(instance, crowd, reading, monkeypatch):
    async with reading(instance, crowd) as (conn, corpus):
        exact = await best(conn, corpus, ["common", "rare", "half"])
        monkeypatch.setattr(postings, "BUDGET", 100)
        assert await best(conn, corpus, ["common", "rare", "half"]) == pytest.approx(exact)


async def test_past_the_budget_a_narrow_filter_still_finds_a_common_word(crowd, monkeypatch):
    monkeypatch.setattr(postings, "BUDGET", 100)
    hits = await crowd.search("common rare", category="few", semantic_weight=0)
    assert [hit["path"] for hit in hits] == ["few/one"]


async def test_a_shared_document_scores_as_if_it_stood_alone(instance, team, reading):
    shared = await team.store("# T\n## Red fox\nred hen\n## B\nblue fox")
    async with reading(instance, team) as (conn, corpus):
        alone = await postings.read(conn, corpus, await postings.gather(conn, corpus, ["red"]))
    await team.store("red red red")
    grant = {UUID(shared["id"]): SharedDocument(UUID(team.tenant_id), frozenset(["viewer"]))}
    async with reading(instance, team) as (conn, corpus):
        guest = Corpus(replace(corpus.readable, tenants={}, shared=grant))
        seen = await postings.read(conn, guest, await postings.gather(conn, guest, ["red"]))
    assert seen.rows.packed == alone.rows.packed
    assert seen.scores.tolist() == alone.scores.tolist()


async def test_a_new_tokeniser_renews_the_postings(new_instance, monkeypatch):
    instance = await new_instance()
    team = await instance.tenant()
    with monkeypatch.context() as earlier:
        earlier.setattr(terms, "VERSION", 0)
        earlier.setattr(terms, "terms", str.split)
        await team.store("# Title\n## Heading\nDeploys run on Tuesdays", "notes/window")
    assert await team.search("deploy", semantic_weight=0) == []

    await renew_terms.handler(instance.services, NoPayload())
    assert len(await team.search("deploy", semantic_weight=0)) == 1
    indexed = {row["term"] for row in await instance.sql("SELECT term FROM postings")}
    assert indexed == {"titl", "head", "deploy", "run", "tuesday", "note", "window"}
    (totals,) = await instance.sql("SELECT sum(documents), sum(length) FROM term_totals")
    assert tuple(totals) == (1, 5)
