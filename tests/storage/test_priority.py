from datetime import UTC, datetime, timedelta
from math import log

import pytest

from tests.support.attention import link, use


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


async def priority_of(caller, note):
    (row,) = await caller.call("list_documents", order="priority", filter=f'@id = "{note["id"]}"')
    return pytest.approx(row["priority"], abs=1e-3)


@pytest.mark.parametrize(
    ("memory_type", "weights"),
    [
        (None, (0.4, 0.4, 0.2, 0)),
        ("belief", (0.1, 0.4, 0.3, 0.2)),
        ("pattern", (0.25, 0.3, 0.3, 0.15)),
        ("episodic", (0.4, 0.2, 0.2, 0.2)),
        ("fact", (0.1, 0.5, 0.2, 0.2)),
    ],
)
async def test_each_type_weighs_recency_importance_use_and_emotion(team, memory_type, weights):
    note = await team.store(
        "Weighed.",
        memory_type=memory_type,
        occurred_at=days_ago(60),
        importance=0.9,
        metadata={"emotion_intensity": 0.7},
    )
    await use(team, note, 2)
    parts = (0.25, 0.9, log(3) / log(101), 0.7)
    assert await priority_of(team, note) == sum(w * p for w, p in zip(weights, parts, strict=True))


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"occurred_at": "1000-01-01", "importance": 0}, 0),
        ({"occurred_at": "1000-01-01", "importance": 0, "pinned": True}, 0.4),
        ({"occurred_at": "8000-01-01"}, 0.6),
        ({"memory_type": "fact", "metadata": {"emotion_intensity": 1e300}}, 0.55),
        ({"memory_type": "fact", "metadata": {"emotion_intensity": "very"}}, 0.35),
    ],
)
async def test_priority_stays_in_bounds(team, attributes, expected):
    assert await priority_of(team, await team.store("Extreme.", **attributes)) == expected


async def test_a_turn_is_judged_by_its_role_links_and_text(instance, team):
    text = "We decided on `uv` after the outage."
    turn = await team.store(text, role="summary")
    await link(instance, await team.store("Elsewhere."), turn)
    importance = (0.8 + log(2) / log(11) + len(text) / 3000 + 0.15 + 2 * 0.06) / 3
    assert await priority_of(team, turn) == 0.4 + 0.4 * importance


async def test_one_principals_use_does_not_raise_anothers_priority(instance, team):
    note = await team.store("Mine.")
    await use(team, note, 3)
    assert await priority_of(await instance.key(team.tenant_id), note) == 0.6


async def test_a_list_comes_in_the_order_asked_for(team):
    await team.store("A.", "notes/a", occurred_at=days_ago(2), importance=0)
    await team.store("B.", "notes/b", occurred_at=days_ago(3), importance=1)
    await team.store("C.", "notes/c", occurred_at=days_ago(1))
    for order, expected in {"path": "A.B.C.", "recent": "C.A.B.", "priority": "B.C.A."}.items():
        listed = await team.call(
            "list_documents", order=order, include_content=True, tenant_id=team.tenant_id
        )
        assert "".join(note["content"] for note in listed) == expected


async def test_a_list_shows_only_the_start_of_a_long_note(team):
    await team.store("word " * 1000)
    (note,) = await team.call("list_documents", include_content=True, tenant_id=team.tenant_id)
    assert (note["content"], note["truncated"]) == ("word " * 800, True)
