"""Packed lists pick the sections that reading every posting would."""

import random

import numpy as np
import pytest

from memhold.core import NoPayload
from memhold.index import lists, postings
from memhold.storage import index_jobs

WORDS = [f"w{n}x" for n in range(12)]
QUERY = ["w0x", "w1x", "w2x", "w3x"]


@pytest.fixture
async def large(instance, team, monkeypatch):
    monkeypatch.setattr(lists, "WORTH_LISTS", 300)
    monkeypatch.setattr(lists, "WORTH_A_LIST", 20)
    monkeypatch.setattr(postings, "FEW_POSTINGS", 50)
    every_tenant = lists.tenant_sizes

    async def only_ours(conn):
        return {
            k: size for k, size in (await every_tenant(conn)).items() if str(k) == team.tenant_id
        }

    monkeypatch.setattr(lists, "tenant_sizes", only_ours)
    chance = random.Random(0)
    for number in range(12):
        texts = (" ".join(chance.choices(WORDS, k=chance.randint(2, 9))) for _ in range(50))
        await team.store("".join(f"## h\n{text}\n" for text in texts), f"notes/n{number}")
    await align(instance)
    return team


async def align(instance):
    await index_jobs.align_lists.handler(instance.services, NoPayload())


@pytest.fixture
def best(instance, reading, monkeypatch):
    """The ten best scores, and whether lists picked them. Reading every posting must agree."""

    async def scores(team, narrowing=lambda _: []):
        async with reading(instance, team) as (conn, corpus):
            corpus = corpus.narrowed(narrowing)
            counted = await postings.gather(conn, corpus, QUERY)
            picked = await postings.read(conn, corpus, counted)
            with monkeypatch.context() as without:
                without.setattr(postings, "FEW_POSTINGS", 10**9)
                exact = await postings.read(conn, corpus, counted)
        assert exact.gaps is None
        assert picked.best(10)[1].tolist() == pytest.approx(exact.best(10)[1].tolist())
        return picked.best(10)[1].tolist(), picked.gaps is not None

    return scores


async def count(instance, team, table, condition="true"):
    text = f"SELECT count(*) FROM {table} WHERE tenant_id = $1 AND {condition}"
    return (await instance.sql(text, team.tenant_id))[0][0]


async def test_a_new_section_is_found_at_once_and_once_it_is_listed(instance, large, best):
    before, by_lists = await best(large)
    assert by_lists
    await large.store(" ".join(QUERY * 2), "notes/new")
    for _ in range(2):
        after, by_lists = await best(large)
        assert by_lists
        assert after[0] > before[0]
        await align(instance)
    assert await count(instance, large, "unlisted_sections") == 0
    assert await count(instance, large, "term_lists", "added <> ''") >= len(QUERY)
    assert (await large.search(" ".join(QUERY), semantic_weight=0))[0]["path"] == "notes/new"


async def test_more_new_sections_than_a_search_looks_at_are_found_too(large, best, monkeypatch):
    monkeypatch.setattr(lists, "MOST_UNLISTED", 3)
    await large.store(" ".join(QUERY * 2), "notes/new")
    await large.store("## h\nlater\n" * 3)
    assert not (await best(large))[1]


def test_a_section_that_is_listed_again_counts_once():
    def entries(*pairs):
        return np.array(list(pairs), lists._ENTRY).tobytes()

    listed = [(0, entries((1, 90), (2, 200), (1, 90), (1, 80))), (1, entries((3, 70), (1, 20)))]
    none = np.empty(0, np.uint32), np.empty(0)
    assert lists.best(listed, np.ones(2), *none, 1).tolist() == [2]
    assert lists.best(listed, np.ones(2), np.uint32([3]), np.array([1.5]), 1).tolist() == [3]
    assert lists.best([], np.ones(2), *none, 1).tolist() == []


async def test_the_postings_decide_when_the_picks_are_gone_or_filtered_out(instance, large, best):
    await large.store("w0x alone", "few/one")
    scores, by_lists = await best(large, lambda _: ["d.category = 'few'"])
    assert (len(scores), by_lists) == (1, False)
    assert (await best(large, lambda _: ["d.slug < 'n5'"]))[1]

    await large.store("".join(f"## h\n{' '.join(QUERY * 2)}\n" for _ in range(45)), "notes/top")
    await align(instance)
    await large.call("delete_document", category="notes", slug="top")
    scores, by_lists = await best(large)
    assert (len(scores), by_lists) == (10, False)
    await align(instance)
    assert (await best(large))[1]


async def test_a_key_s_scores_owe_nothing_to_the_lists_of_hidden_notes(instance, large):
    alone = await instance.tenant()
    for caller in (large, alone):
        for number, text in enumerate(["w0x w1x", "w0x", "w2x w3x w5x"]):
            await caller.store(text, f"open/n{number}")
    await align(instance)
    limited = await instance.key(large.tenant_id, categories=["open"])
    ours, theirs = [await caller.search(" ".join(QUERY)) for caller in (limited, alone)]
    assert [hit["score"] for hit in ours] == [hit["score"] for hit in theirs]


async def test_a_list_goes_with_its_word_and_all_go_when_the_tenant_shrinks(instance, large):
    await large.store("## h\nhunter2x\n" * 70, "notes/secret")
    await align(instance)
    assert await count(instance, large, "term_lists", "term = 'hunter2x'") == 1
    await large.store("## h\nnothing\n" * 70, "notes/secret")
    await align(instance)
    assert await count(instance, large, "term_lists", "term = 'hunter2x'") == 0

    for number in range(11):
        await large.call("delete_document", category="notes", slug=f"n{number}")
    await align(instance)
    assert await count(instance, large, "term_lists") == 0
    assert await count(instance, large, "listed_tenants") == 0


async def test_short_and_long_sections_give_the_same_postings(large, best, monkeypatch):
    as_short = await best(large)
    monkeypatch.setattr(postings, "_SHORT_SECTION", 7)
    assert await best(large) == as_short


async def test_only_the_picked_sections_terms_are_read(instance, large, reading):
    fetched = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
                 WHERE relname = 'section_terms'"""
    async with reading(instance, large) as (conn, corpus):
        counted = await postings.gather(conn, corpus, QUERY)
        before = await conn.fetchval(fetched)
        assert (await postings.read(conn, corpus, counted)).gaps
        assert await conn.fetchval(fetched) - before <= 2 * postings.PICKED
