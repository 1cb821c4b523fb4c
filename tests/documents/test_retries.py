import asyncio
from uuid import UUID

import pytest

TEXT = "The build cache lives on the shared volume."
LIST = "# Cache\n- It is on the shared volume.\n- Ask Ada.\n- Ask Ada."
ATTRIBUTES = {
    "category": "ops", "subcategory": "ci", "title": "Cache", "project": "atlas", "owner": "ada",
    "session_id": "s1", "occurred_at": "2025-01-06T09:00:00Z", "tags": ["ci"], "ttl_days": 3,
    "importance": 0.7, "metadata": {"n": 1.5}, "sensitivity": ["internal"], "memory_type": "fact",
}  # fmt: skip


async def store(caller, content=TEXT, **arguments):
    return await caller.call("store_memory", content=content, **arguments)


async def count(caller):
    return len(await caller.call("list_documents", tenant_id=caller.tenant_id))


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        ATTRIBUTES,
        {"content": "## Step\nTurn it.\n" * 9},
        {"content": "数据库端口是5433。"},
        {"content": LIST, "split": True},
        {"content": LIST, "split": True, "slug": "cache"},
        {"content": LIST, "extract": True},
        {"force": True, "reason": "wanted"},
    ],
    ids=["plain", "attributes", "long", "no slug words", "split", "stem", "extract", "forced"],
)
@pytest.mark.parametrize("guard", [False, True])
async def test_a_retry_gets_the_first_reply(instance, arguments, guard):
    team = await instance.tenant(duplicate_guard=guard)
    first = await store(team, **arguments)
    second = await store(team, **arguments)
    # Two parts with the same text may change places.
    parts, again = (sorted(map(str, reply.pop("documents", [None]))) for reply in (first, second))
    assert (second, again) == (first, parts)
    assert await count(team) == len(parts)


async def test_a_retry_under_a_scope_is_one_and_another_scope_is_not(team):
    atlas, borealis = team.scoped(project="atlas"), team.scoped(project="borealis")
    ids = [(await store(caller))["id"] for caller in (atlas, atlas, borealis)]
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize("arguments", [{}, {"content": LIST, "split": True}], ids=["one", "split"])
async def test_copies_sent_at_once_to_two_servers_make_one(new_instance, arguments):
    first = await new_instance()
    second = await new_instance(first.database_url, bootstrapped=False)
    ours = await first.tenant()
    callers = [ours, second.caller(ours.key)] * 6
    replies = await asyncio.gather(*(store(caller, **arguments) for caller in callers))
    assert len({reply["id"] for reply in replies}) == 1
    assert await count(ours) == (3 if arguments else 1)


@pytest.mark.parametrize("name", ATTRIBUTES)
async def test_the_same_text_with_another_attribute_is_another_note(team, name):
    one = {name: ATTRIBUTES[name]}
    other = {key: value for key, value in ATTRIBUTES.items() if key != name}
    for arguments in ({}, one, ATTRIBUTES, other):
        await store(team, **arguments)
    assert await count(team) == 4


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"role": "user"}, {"role": "user"}),
        ({"slug": "cache"}, {}),
        ({}, {"force": True, "reason": "a second copy"}),
        ({}, {"content": TEXT + "\n"}),
        ({"content": f"{TEXT}\n## A\none"}, {"content": f"{TEXT}\n## A\ntwo"}),
        ({"ttl_days": 1}, {"ttl_days": 2}),
        ({"ttl_days": 0.01}, {"ttl_days": 0.02}),
    ],
    ids=["turn", "chosen path", "forced after", "a byte more", "short section", "days", "minutes"],
)
async def test_what_is_no_retry(team, first, second):
    assert (await store(team, **first))["id"] != (await store(team, **second))["id"]


async def test_the_same_text_later_is_a_new_note_which_can_be_retried(instance, team):
    first = await store(team)
    await instance.sql(
        """UPDATE documents SET created_at = now() - interval '11 minutes',
               occurred_at = now() - interval '11 minutes' WHERE id = $1""",
        UUID(first["id"]),
    )
    second, third = await store(team), await store(team)
    assert first["id"] != second["id"] == third["id"]
    assert [(each["path"], each["looks_like"]) for each in third["related"]] == [
        (first["path"], "repeat")
    ]


async def test_a_deleted_or_edited_first_copy_is_not_given_back(team):
    deleted = await store(team)
    await team.call("delete_document", document_id=deleted["id"])
    edited = await store(team)
    await team.store(f"{TEXT}\n## More\nText.", edited["path"])
    assert len({deleted["id"], edited["id"], (await store(team))["id"]}) == 3


async def test_another_callers_note_is_never_given_back(instance, team):
    callers = [team, await instance.person(team.tenant_id), await instance.tenant()]
    assert len({(await store(caller))["id"] for caller in callers}) == 3


async def test_a_split_text_with_another_part_is_no_retry(team):
    for content in ("- one\n- two", "- one\n- three"):
        await store(team, content, split=True)
    assert await count(team) == 4
