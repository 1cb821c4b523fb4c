"""The LangGraph store, on a real server and beside LangGraph's own."""

import asyncio
import json
import os
import random
from datetime import timedelta

import pytest
from langgraph.store.base import GetOp, Item, ListNamespacesOp, MatchCondition, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

from memhold_client import AsyncMemory, InvalidInput, Memory
from memhold_client.langgraph import MemholdStore

SEEDS = int(os.environ.get("STORE_SEEDS", "2"))
LABELS = ["a", "A", "ab", "a-", "a/b", " a", "*", "名前", "\x01", "x" * 38, "y" * 40, "z" * 300]
KEYS = ["k", "K", "", "a.b", "../k", "k--2", "\0", "\ud800", "é" * 3000]
ODD = [
    None, True, False, 0, 1, 1.0, -0.0, 2**70, 2**70 + 1, 1e-320, "", "1", "red", "Red", "\0\udc00",
    "```\n## Heading\r\n", "long " * 900, [], [1, "red"], [{"n": 1}], {}, {"n": 1},
    {"n": 2, "deep": {"colour": "red"}},
]  # fmt: skip
NUMBERS = [-1, 0, 0.1, 2, 2.5, "2.5", True, 1e300]
DIMENSIONS = {"dims": 2, "embed": lambda texts: [[1.0, len(text)] for text in texts]}


@pytest.fixture
async def client(instance, team):
    async with AsyncMemory(instance.url, team.key) as opened:
        yield opened


@pytest.fixture
def store(client):
    return MemholdStore(client)


class Script:
    """Random operations on a few namespaces, of which some begin with others."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.namespaces = [()]
        while len(self.namespaces) < 9:
            self.namespaces.append((*self.pick(self.namespaces[-3:]), self.pick(LABELS)))
        self.keys, self.odd = self.random.sample(KEYS, 4), self.random.sample(ODD, 6)

    def pick(self, choices):
        return self.random.choice(choices)

    def value(self):
        wide = {f"field{number}": number for number in range(self.pick([0, 0, 0, 50]))}
        names = self.random.sample(["a", "b", "$c", "d.e"], self.pick([0, 2, 4]))
        return {"n": self.pick(NUMBERS), **{name: self.pick(self.odd) for name in names}, **wide}

    def condition(self):
        name, value = self.pick(["a", "b", "d.e"]), self.pick(self.odd)
        return self.pick([
            {}, {name: value}, {name: {self.pick(["$eq", "$ne"]): value}}, {"field7": 7.0},
            {name: {"n": self.pick([1, {"$ne": 1}])}}, {"n": self.pick(NUMBERS)},
            {"n": {self.pick(["$gt", "$gte", "$lt", "$lte"]): self.pick(NUMBERS)}},
        ])  # fmt: skip

    def pattern(self, kind):
        labels = [self.pick([label, label, "*"]) for label in self.pick(self.namespaces)]
        return MatchCondition(kind, tuple(labels[:2] if kind == "prefix" else labels[-1:]))

    def op(self):
        item = self.pick(self.namespaces[1:]), self.pick(self.keys)
        kinds = self.random.sample(["prefix", "suffix"], self.pick([0, 1, 2]))
        page = self.pick([1, 3, 100]), self.pick([0, 0, 1, 2])
        wanted = self.condition() | self.pick([{}, {}, self.condition()])
        return self.pick([
            *[PutOp(*item, self.value(), self.pick([None, False, ["a"]]))] * 3,
            PutOp(*item, None),
            GetOp(*item),
            *[SearchOp(self.pick(self.namespaces), wanted, 100, 0, self.pick([None, "red"]))] * 2,
            SearchOp(self.pick(self.namespaces), wanted, *page),
            ListNamespacesOp(tuple(map(self.pattern, kinds)), self.pick([None, 1, 2]), *page),
        ])  # fmt: skip


def plain(result):
    """With the value as JSON, in which 1, 1.0 and True differ, and so does the order of keys."""
    if isinstance(result, Item):
        return result.namespace, result.key, json.dumps(result.value)
    return list(map(plain, result)) if isinstance(result, list) else result


def answers_of(reference, ops):
    """It goes on listing a namespace that is empty, which a store that lasts should not."""
    answers = []
    for op in [op for op in ops if not isinstance(op, PutOp)]:
        for namespace in [each for each, items in reference._data.items() if not items]:
            del reference._data[namespace]
        whole = op._replace(limit=999, offset=0) if isinstance(op, SearchOp) else op
        answers += reference.batch([whole])
    for op in {op[:2]: op for op in ops if isinstance(op, PutOp)}.values():
        reference.batch([op._replace(index=False)])
    return map(plain, answers)


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_the_same_results_as_the_in_memory_store(store, seed):
    script, reference = Script(seed), InMemoryStore(index=DIMENSIONS)
    for step in range(50):
        ops = [script.op() for _ in range(script.pick([1, 1, 4]))]
        results = await (store.abatch(ops) if step % 2 else asyncio.to_thread(store.batch, ops))
        expected = answers_of(reference, ops)
        for op, result in zip(ops, map(plain, results), strict=True):
            wanted = None if isinstance(op, PutOp) else next(expected)
            if not isinstance(op, SearchOp):
                assert result == wanted, op
            elif op.query or len({namespace for namespace, *_ in wanted}) > 1:
                # Across namespaces, or with a query, the order is each store's own.
                assert len(set(result)) == len(wanted[op.offset :][: op.limit]) == len(result), op
                assert set(result) <= set(wanted), op
            else:
                assert result == wanted[op.offset :][: op.limit], op


async def test_a_query_finds_by_meaning_and_only_in_the_indexed_fields(real_instance, real_team):
    with Memory(real_instance.url, real_team.key) as memory:
        store = MemholdStore(memory, index={"fields": ["text"]})
        food = "I love pizza and pasta."
        await store.aput(("m",), "hidden", {"text": food}, index=False)
        await store.aput(("m",), "job", {"text": "I work as a plumber.", "aside": food})
        await store.aput(("m",), "food", {"text": food})
        await store.aput(("m",), "own", {"likes": [{"dish": "Sushi"}]}, index=["likes[*].dish"])
        await store.aput(("other",), "food", {"text": food})
        found = await store.asearch(("m",), query="favourite Italian meals")
        assert [item.key for item in found] == ["food", "own", "job", "hidden"]
        assert (found[0].score > found[1].score, found[-1].score) == (True, None)
        page = await store.asearch(("m",), query="favourite Italian meals", limit=2, offset=1)
        assert page == found[1:3]


async def test_a_read_renews_a_lifetime_unless_told_not_to(instance, team, client):
    store = MemholdStore(client, ttl={"default_ttl": 10})

    async def minutes_pass(minutes):
        await instance.sql(
            """UPDATE documents
               SET expires_at = timezone('UTC', timezone('UTC', expires_at) - $2::interval)
               WHERE tenant_id = $1""",
            *(team.tenant_id, timedelta(minutes=minutes)),
        )

    for key in ("got", "searched", "glanced", "unread", "lasting"):
        await store.aput((key,), key, {})
    await store.aput(("lasting",), "lasting", {}, ttl=None)
    await store.aput(("long",), "long", {}, ttl=60.5)
    await minutes_pass(6)
    await store.aget(("got",), "got")
    await store.asearch(("searched",))
    await store.aget(("glanced",), "glanced", refresh_ttl=False)
    async with AsyncMemory(
        instance.url, (await instance.key(team.tenant_id, read_only=True)).key
    ) as viewer:
        assert await MemholdStore(viewer).aget(("glanced",), "glanced")
    await minutes_pass(6)
    assert await store.alist_namespaces() == [("got",), ("lasting",), ("long",), ("searched",)]
    assert await store.aget(("unread",), "unread") is None
    assert (await client.get("langgraph/got/got"))["version"] == 1
    await minutes_pass(50)
    assert [item.key for item in await store.asearch(())] == ["lasting"]


async def test_the_server_sends_only_what_is_asked_for(proxy, team, store, monkeypatch):
    monkeypatch.setattr("memhold.documents.listing.VALUES_PER_PAGE", 2)
    monkeypatch.setattr("memhold_client._items.NAMESPACES_PER_PAGE", 2)
    await store.abatch(
        PutOp((user, f"topic{n % 4}"), str(n), {"n": n, "kind": {"odd": n % 2}})
        for user in ("al", "alice")
        for n in range(6)
    )
    async with AsyncMemory(proxy.url, team.key) as watched:
        store = MemholdStore(watched)
        await store.aget(("al",), "none")
        for read, results, rows in [
            (store.asearch(("al",)), 6, 6),
            (store.asearch((), limit=3), 3, 3),
            (store.asearch(("al",), filter={"n": {"$gt": 1}, "kind": {"odd": True}}), 2, 2),
            (store.alist_namespaces(prefix=("al", "*")), 4, 4),
            (store.alist_namespaces(limit=2), 2, 2),
            (store.alist_namespaces(max_depth=1), 2, 4),
        ]:
            proxy.answers.clear()
            assert len(await read) == results
            assert sum(len(answer.json()) for answer in proxy.answers) == rows


async def test_a_tenants_guards_neither_refuse_nor_hide_an_item(instance):
    team = await instance.tenant(duplicate_guard=True, staleness_mode="hard")
    value = {"text": "The same long sentence is stored under two keys, as it well may be."}
    async with AsyncMemory(instance.url, team.key) as client:
        store = MemholdStore(client)
        await store.abatch([PutOp(("m",), key, value) for key in "ab"])
        await instance.sql(
            "UPDATE sections SET created_at = '2001-01-01' WHERE tenant_id = $1",
            team.tenant_id,
        )
        assert "content" not in await client.get("langgraph/m/a")
        assert [item.value for item in await store.asearch(("m",))] == [value, value]


async def test_what_others_share_is_not_in_the_store(instance):
    owner, reader = await instance.person(), await instance.person()
    async with AsyncMemory(instance.url, owner.key) as theirs:
        await MemholdStore(theirs).aput(("m",), "k", {"text": "planted"})
    grant = {"path": "langgraph/m/k", "email": reader.email, "relation": "viewer"}
    await owner.call("grant_document_access", **grant)
    async with AsyncMemory(instance.url, reader.key) as ours:
        store = MemholdStore(ours)
        assert await ours.get("langgraph/m/k")
        ops = [GetOp(("m",), "k"), SearchOp((), query="planted"), ListNamespacesOp()]
        assert await store.abatch(ops) == [None, [], []]


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        (PutOp(("m",), "k", {"set": {1}}), "must be a JSON object"),
        (PutOp(("m",), "k", {}, ttl=0), "minutes above 0"),
        (PutOp(("m" * 2001,), "k", {}), "2,000 bytes"),
        (SearchOp(("m",), {"n": {"$in": [1]}}), "unknown operator"),
        (SearchOp(("m",), {"n": {"$gt": "soon"}}), "compares numbers"),
        (SearchOp(("m",), offset=-1), "0 or more"),
    ],
)
async def test_a_bad_operation_is_named_and_its_batch_changes_nothing(store, op, cause):
    with pytest.raises(InvalidInput, match=cause):
        await store.abatch([PutOp(("m",), "first", {}), op])
    assert await store.asearch(()) == []


async def test_the_longest_namespace_fits_beside_the_most_fields(store):
    namespace, value = ("é" * 1000,), {f"n{n}": -1.2345678901234567e-300 for n in range(40)}
    await store.aput(namespace, "k", value, ttl=1 / 3 + 5)
    assert [item.value for item in await store.asearch(namespace, filter=value)] == [value]
    assert await store.alist_namespaces() == [namespace]
