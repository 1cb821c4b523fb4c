"""A search of the copies in memory gives what a search of the tables gives."""

import random
from dataclasses import replace

import pytest

from memhold.index.cache import keeping
from memhold.index.cache.keeping import IndexCache
from memhold.index.cache.reader import Cached
from memhold.search.searching import search_memory
from tests.support.attention import share
from tests.support.instance import subject_of

WORDS = [
    "amber",
    "basil",
    "cedar",
    "delta",
    "ember",
    "fjord",
    "grove",
    "heron",
    "iris",
    "jade",
    "kelp",
    "lotus",
]


@pytest.fixture
def copied(monkeypatch):
    """For each search, whether it read copies."""
    seen, reader = [], IndexCache.reader

    async def noting(*arguments):
        seen.append(isinstance(found := await reader(*arguments), Cached))
        return found

    monkeypatch.setattr(IndexCache, "reader", noting)
    return seen


async def found(instance, caller, query, *, cache=None, **arguments):
    services = instance.services
    if cache:
        services = replace(services, index_cache=cache)
    asked = {"query": query, "limit": 100, **arguments}
    reply = await search_memory.run(services, await subject_of(instance, caller), asked)
    return {(hit.path, hit.heading, hit.content): hit.score for hit in reply.results}


async def agree(instance, caller, copied, query, **arguments):
    from_tables = await found(instance, caller, query, cache=IndexCache(0), **arguments)
    from_copies = await found(instance, caller, query, **arguments)
    assert copied[-2:] == [False, True]
    assert from_copies == pytest.approx(from_tables, abs=0.001)
    return from_copies


async def test_the_two_agree_after_every_kind_of_write(instance, copied):
    person, team, chance = await instance.person(), await instance.tenant(), random.Random(0)
    here = {"tenant_id": team.tenant_id}
    await instance.admin.call("grant_tenant_access", **here, email=person.email, relation="viewer")

    def words(count):
        return " ".join(chance.choices(WORDS, k=count))

    def text():
        return "".join(f"## {words(1)}\n{words(6)} {chance.random()}?\n" for _ in range(3))

    notes = [await team.store(text(), f"notes/n{n}", tags=[words(1)]) for n in range(8)]
    await person.store(words(9), occurred_at="2024-05-07")
    first, second, third, fourth, *_ = ({"document_id": note["id"]} for note in notes)
    await person.search("amber")
    for tool, arguments in [
        ("store_memory", {"content": text(), "path": "other/new", "occurred_at": "2024-05-09"}),
        ("store_memory", {"content": text(), "path": "notes/n5"}),
        ("edit_document", {**first, "append": words(4)}),
        ("update_memory", {**second, "tags": ["heron"], "occurred_at": "2024-05-01"}),
        ("update_memory", {**third, "title": "Kelp and lotus"}),
        ("edit_document", {**fourth, "move_to": "other/moved"}),
        ("delete_document", second),
        ("restore_document", second),
        ("store_memory", {"content": words(5), "supersedes": ["notes/n6"]}),
    ]:
        await team.call(tool, **arguments)
        assert await agree(instance, person, copied, words(3))
        assert await agree(instance, person, copied, f"{words(2)} in May 2024", category="other")

    await instance.sql("UPDATE documents SET expires_at = now() WHERE id = $1", notes[7]["id"])
    hits = await agree(instance, person, copied, words(3))
    assert "notes/n7" not in {path for path, _, _ in hits}


@pytest.mark.parametrize("enough", [1, 8])
async def test_the_two_agree_where_long_sections_fill_the_shortlist(
    instance, team, copied, monkeypatch, enough
):
    monkeypatch.setattr("memhold.ranking.ranking.PER_ARM", 8)
    monkeypatch.setattr("memhold.index.nearest._ENOUGH", enough)
    chance = random.Random(0)
    for word in WORDS:
        await team.store(" ".join(chance.choices([*WORDS, *[word] * 6], k=700)))
    await instance.embedded()
    await team.search("amber")

    for query in ("amber", "heron jade"):
        assert await agree(instance, team, copied, query)


async def test_vectors_that_a_job_adds_reach_the_copy(instance, team, copied):
    await team.search("amber")
    await team.store(
        "".join(f"## h\namber {n}\n" for n in range(70)) + "## long\n" + "kelp. " * 900
    )
    await team.search("amber")
    await instance.embedded()
    assert await agree(instance, team, copied, "kelp")
    assert all("similarity" in hit for hit in await team.search("kelp"))


async def test_another_replica_s_write_and_revocation_hold_from_the_next_call(new_instance, copied):
    here = await new_instance()
    there = await new_instance(here.database_url, bootstrapped=False)
    person, team = await here.person(), await here.tenant()
    grant = {"tenant_id": team.tenant_id, "email": person.email, "relation": "viewer"}
    await here.admin.call("grant_tenant_access", **grant)
    await person.store("amber of my own", "notes/own")
    await team.store("amber", "notes/first")

    async def paths():
        return sorted(hit["path"] for hit in await person.search("amber"))

    assert await paths() == await paths() == ["notes/first", "notes/own"]
    await there.caller(team.key).store("more amber", "notes/second")
    assert await paths() == ["notes/first", "notes/own", "notes/second"]
    await there.caller(here.admin.key).call("revoke_tenant_access", **grant)
    assert await paths() == ["notes/own"]
    assert copied[1:] == [True] * 3


async def test_one_who_may_read_part_of_a_tenant_gets_no_copy(instance, team, copied):
    note = await team.store("amber", "open/a")
    await team.store("amber amber", "closed/b")
    limited, guest = (
        await instance.key(team.tenant_id, categories=["open"]),
        await instance.person(),
    )
    await share(instance, note, guest)
    for caller in (team, team, limited, limited, guest, guest):
        hits = await caller.search("amber")
        assert len(hits) == (2 if caller is team else 1)
    assert copied == [False, True, *[False] * 4]


async def test_copies_keep_to_their_room(instance, copied, monkeypatch):
    teams = [await instance.tenant() for _ in range(6)]
    for team in teams:
        await team.store("amber")
    cache = IndexCache(48_000)

    async def is_copied(team):
        for _ in range(2):
            assert await found(instance, team, "amber", cache=cache)
        return copied[-1]

    kept = [await is_copied(team) for team in teams]
    assert (kept[0], kept[-1]) == (True, False)
    monkeypatch.setattr(keeping, "KEPT_SECONDS", 0)
    assert await is_copied(teams[-1])

    # Its totals do not tell how many pieces it has.
    await teams[0].store("!?. " * 8000)
    await instance.embedded()
    assert not await is_copied(teams[0])
    monkeypatch.setattr(keeping, "ACTIVE_SECONDS", 0)
    cache.forget_idle()
    assert cache._free == 48_000
