"""The access rule comes before anything that a caller can make costly."""

from dataclasses import replace

import pytest

from memhold.catalog import OPERATIONS
from memhold.core import Target
from memhold.errors import NotFound
from memhold.storage import drafts, parts
from tests.support.instance import ToolError, subject_of


class Refusing:
    async def admit(self, tx, args) -> Target:
        raise NotFound("refused")


@pytest.mark.parametrize("name", OPERATIONS)
async def test_a_handler_never_starts_if_its_rule_refuses(world, name):
    started = []

    async def handler(call, args):
        started.append(name)

    operation = replace(OPERATIONS[name], access=Refusing(), handler=handler)
    subject = await subject_of(world.instance, world.callers["outsider"])
    with pytest.raises(NotFound, match="refused"):
        await operation.run(
            world.instance.services, subject, world.arguments(operation, name_tenant=True)
        )
    assert not started


@pytest.fixture
async def work(world, monkeypatch):
    """The names of the costly steps that were taken."""
    done = []
    embedder = type((await world.instance.services.models.active()).embedder)
    steps = [(parts, "split"), (drafts, "prepare"), (embedder, "cut"), (embedder, "embed_query")]
    for owner, name in steps:

        def noted(*args, name=name, real=getattr(owner, name), **options):  # noqa: B008
            done.append(name)
            return real(*args, **options)

        monkeypatch.setattr(owner, name, noted)
    return done


@pytest.mark.parametrize("how", [{}, {"split": True}, {"extract": True}])
async def test_a_store_into_a_foreign_tenant_parses_and_embeds_nothing(world, work, how):
    with pytest.raises(ToolError, match="not found"):
        await world.callers["outsider"].store(
            "> # h\ntext\n" * 800, tenant_id=world.values["tenant_id"], **how
        )
    assert not work


async def test_a_store_outside_a_keys_categories_parses_and_embeds_nothing(world, work):
    limited = await world.instance.key(world.callers["outsider"].tenant_id, categories=["own"])
    for how in ({}, {"split": True}):
        with pytest.raises(ToolError, match="only use these categories"):
            await limited.store("Text.", "other/note", **how)
    assert not work
    await limited.store("Text.", "own/note", split=True)
    assert {"split", "prepare", "cut"} <= set(work)


async def test_a_search_of_a_foreign_tenant_embeds_nothing(world, work):
    outsider = world.callers["outsider"]
    assert not await outsider.search("needle", tenant_id=world.values["tenant_id"])
    assert not work
