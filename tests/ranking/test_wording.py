import pytest

from memhold.core import AnyReader, Effect, staged_operation
from memhold.ranking.query import prepare_query
from memhold.search.searching import SearchMemory
from tests.support.instance import subject_of


@staged_operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def prepared(call, args: SearchMemory) -> dict:
    """Gives the query that a search would rank by."""
    async with prepare_query(call, [args.query], args.corpus) as (_, (query,)):
        return query


@pytest.fixture
def ask(instance, team):
    async def ask(text, caller=team, **selectors):
        subject = await subject_of(instance, caller)
        return await prepared.run(instance.services, subject, {"query": text, **selectors})

    return ask


async def test_a_query_names_its_telling_words_and_those_that_no_note_has(team, ask):
    await team.store("Ada deploys on Fridays.")
    query = await ask("When is Ada's team deploying the Zeppelin?")
    assert list(query.words.items()) == [
        ("Ada", ("ada",)),
        ("team", ("team",)),
        ("deploying", ("deploy",)),
        ("Zeppelin", ("zeppelin",)),
    ]
    assert query.unknown == ["team", "Zeppelin"]


async def test_an_identifier_is_known_only_whole(team, ask):
    await team.store("PAY-4822 and OPS-4821: get the user of the backend to read and write v1.2")
    query = await ask("PAY-4821 PAY-4822 getUser get_user back-end read/write read-heavy v1.3")
    assert query.unknown == ["PAY-4821", "getUser", "get_user", "read-heavy", "v1.3"]
