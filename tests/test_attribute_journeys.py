"""Seeded values of every declared attribute go through everything that handles attributes.

Nothing here lists them: a new one is tested as soon as it is declared.
"""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import TypeAdapter

from memhold.attributes import ATTRIBUTES, PROTECTING, UNSET
from tests.support.curation import merge, section_ids
from tests.support.instance import ToolError
from tests.support.refinement import refine
from tests.transfer.helpers import export, managed_tenant, upload
from tests.transfer.test_sync import laptop_instance, new_pair

pytestmark = pytest.mark.slow

__all__ = ["laptop_instance", "new_pair"]

WORDS = [
    "ada",
    "Zoë",
    "東京",
    "a b",
    "it's",
    'say "x"',
    "0",
    "true",
    "<b>",
    "a,b",
    "x\\y",
    "- a: b",
]


def drawn(rng, schema):
    """A value that the JSON schema allows, and that is not empty."""
    if "enum" in schema:
        # Refinement leaves system notes alone.
        return rng.choice([value for value in schema["enum"] if value != "system"])
    if schema.get("format") == "date-time":
        moment = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(10**7))
        return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
    match schema["type"]:
        case "string":
            return f"{rng.choice(WORDS)}{rng.randrange(1000)}"
        case "array":
            return list({drawn(rng, schema["items"]) for _ in range(3)})
        case "object":
            return {f"k{rng.randrange(10**6)}": value for value in (rng.choice(WORDS), 2, False)}
        case "boolean":
            return True
        case "integer":
            return rng.randint(schema.get("minimum", 1), schema.get("maximum", 1000))
    return rng.randint(1, 99) / 100


def arguments(rng, *, like=None):
    """Every attribute that one note can have at once, each with another value than in `like`."""
    schemas = {
        name: TypeAdapter(attribute.accepts).json_schema()
        for name, attribute in ATTRIBUTES.items()
        if attribute.accepts
    }
    given = {}
    for name, schema in schemas.items():
        while (value := drawn(rng, schema)) == (like or {}).get(name) and value is not True:
            pass
        given[name] = value
    return given


def held(note):
    return {name: note[name] for name in ATTRIBUTES if name in note}


async def update(caller, note, **given):
    return await caller.call("update_memory", document_id=note["id"], **given)


@pytest.fixture(params=range(4))
def rng(request):
    return random.Random(request.param)


@pytest.fixture
def given(rng, request):
    """A note is pinned or expires, never both, so the seeds take turns."""
    given = arguments(rng)
    if request.node.callspec.params["rng"] % 2:
        del given["pinned"]
        given["ttl_days"] = 30
    return given


async def test_storing_and_updating_keep_them_and_clearing_unsets_them(team, given):
    stored = held(await team.get(await team.store("Text.", **given)))
    assert len(stored) == len(ATTRIBUTES) - 1
    assert {name: stored.get(name, 30) for name in given} == given

    other = await team.store("Other.")
    assert held(await update(team, other, **given)).keys() == stored.keys()
    assert {name: held(await team.get(other)).get(name, 30) for name in given} == given
    cleared = await update(team, other, clear=[name for name in given if name != "occurred_at"])
    assert held(cleared).keys() == ATTRIBUTES.keys() - UNSET.keys()


async def test_history_shows_each_change_and_a_restore_undoes_it_or_says_so(team, given):
    note = await team.store("Text.")
    for argument, value in given.items():
        before = held(await team.get(note))
        after = held(await update(team, note, **{argument: value}))
        (name,) = [name for name in after if after[name] != before.get(name)]

        last, *_ = await team.call("get_document_history", document_id=note["id"])
        old = before.get(name, UNSET.get(name))
        assert last["changes"] == [{"name": name, "old": old, "new": after[name]}]
        (earlier,) = await team.call(
            "get_document_history", document_id=note["id"], version=last["version"] - 1
        )
        restored = await team.call("restore_document", document_id=note["id"])
        if name in PROTECTING:
            assert "restore_changes" not in earlier
            assert (held(restored), restored["not_restored"]) == (after, [name])
        else:
            assert earlier["restore_changes"] == [{"name": name, "old": after[name], "new": old}]
            assert (held(restored), restored.get("not_restored")) == (before, None)


async def test_a_filter_finds_a_note_by_each(team, given):
    note = await team.get(await team.store("Text.", **given))
    await team.store("Other.")
    for name, value in held(note).items():
        operator = "="
        if isinstance(value, dict):
            name, value = next(iter(value.items()))
        elif isinstance(value, list):
            operator, value = "CONTAINS", value[0]
        condition = f"@metadata.{name} {operator} {json.dumps(value, ensure_ascii=False)}"
        found = await team.call("list_documents", filter=condition, tenant_id=team.tenant_id)
        assert note["id"] in [each["id"] for each in found], condition
        # 0.5 is the importance of a note that has none.
        assert len(found) == 1 or value == 0.5, condition


@pytest.mark.parametrize("holder", ["winner", "loser"])
async def test_a_merge_keeps_them_from_either_note_and_its_undo_parts_them(team, given, holder):
    lifetime = {name: given[name] for name in ("ttl_days", "occurred_at") if name in given}
    notes = {
        role: await team.store(f"Text of the {role}.", **given if role == holder else lifetime)
        for role in ("winner", "loser")
    }
    before = {role: held(await team.get(note)) for role, note in notes.items()}
    sections = [key for note in notes.values() for key in await section_ids(team, note)]

    merged = held((await merge(team, notes["winner"], notes["loser"], sections))["winner"])
    ending = {"expires_at": before["winner"]["expires_at"]} if "ttl_days" in given else {}
    assert merged == before[holder] | ending

    await team.call("restore_document", document_id=notes["winner"]["id"])
    assert {role: held(await team.get(note)) for role, note in notes.items()} == before


async def test_consolidation_loses_none(instance, rng):
    team = await instance.tenant()
    given = arguments(rng)
    del given["occurred_at"]  # copies are stored at different times, and the newest stays
    for name, value in given.items():
        older = await team.store(f"# Same\n\nText on {name}.", **{name: value})
        await team.store(f"# Same\n\nText on {name}.")
        await refine(team, "consolidation")
        try:
            survivor = await team.get(older)
        except ToolError:
            (link,) = await team.call("list_edges", document_id=older["id"])
            survivor = await team.get({"id": link["source_id"]})
        assert survivor.get(name) == value, name


@pytest.mark.parametrize(("form", "name"), [("jsonl", "a.jsonl"), ("markdown", "a.zip")])
async def test_they_travel_through_export_and_import(instance, given, form, name):
    source, target = await managed_tenant(instance), await managed_tenant(instance)
    note = await source.get(await source.store("# Title\n\nText.", "a/b", **given))
    await upload(target, await export(source, format=form), name)
    assert held(await target.call("get_document", category="a", slug="b")) == held(note)


async def test_they_travel_through_sync_both_ways(instance, new_pair, rng, given):
    pair = await new_pair(await managed_tenant(instance))

    async def at(side):
        return await side.call("get_document", category="a", slug="b")

    await pair.server.store("Text.", "a/b", **given)
    await pair.sync()
    first = held(await at(pair.server))
    assert held(await at(pair.laptop)) == first

    changes = {n: v for n, v in arguments(rng, like=given).items() if v is not True}
    flags = [name for name, value in given.items() if value is True]
    changed = held(await update(pair.laptop, await at(pair.laptop), **changes, clear=flags))
    await pair.sync()
    assert held(await at(pair.server)) == changed != first
