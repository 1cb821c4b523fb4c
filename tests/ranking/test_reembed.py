import asyncio
import gc
import signal
import weakref
from contextlib import asynccontextmanager
from itertools import count, takewhile

import pytest

from memhold.core import open_services
from memhold.embeddings.base import Identity
from memhold.embeddings.settings import EmbeddingSettings
from memhold.errors import Conflict, SetupError
from memhold.index import models
from memhold.ranking import reembed as run
from memhold.storage.index_jobs import embed_lot
from tests.support.instance import eventually
from tests.support.process import COMMAND

FAKE_768 = {"embedding_provider": "fake", "embedding_dimensions": 768}
E5 = {"embedding_provider": "local", "local_embedding_model": "intfloat/e5-small-v2"}


@pytest.fixture(autouse=True)
def servers_follow_closely(monkeypatch):
    monkeypatch.setattr("memhold.core.services.FOLLOW_SECONDS", 0.2)


async def spaces(instance):
    rows = await instance.sql("SELECT dimension, state FROM embedding_spaces ORDER BY id")
    return list(map(tuple, rows))


async def vectors_in(instance, table):
    """How many sections have one; 0 if there is no such table."""
    if not (await instance.sql("SELECT to_regclass($1)", table))[0][0]:
        return 0
    return (await instance.sql(f"SELECT count(DISTINCT section_id) FROM {table}"))[0][0]


async def reembed(instance, embedding, report=lambda _: None):
    async with open_services(instance.services.settings, EmbeddingSettings(**embedding)) as other:
        return await run.switch_model(other, report)


@asynccontextmanager
async def steady_traffic(team):
    """Any request that fails, or search that misses a note just stored, fails the test."""
    going = True

    async def work():
        for number in takewhile(lambda number: going or number < 5, count()):
            stored = await team.store(f"Parcel {number} is on the blue shelf.", f"t/{number % 9}")
            found = await team.call("search_memory", query=f"parcel {number} blue shelf")
            assert not found.get("degraded")
            assert stored["id"] in [hit["document_id"] for hit in found["results"]]
            if number % 3 == 0:
                await team.call("delete_document", document_id=stored["id"])
            await asyncio.sleep(0.1)

    task = asyncio.create_task(work())
    yield
    going = False
    await task


async def assert_all_is_found_by_the_new_model(instance, team, key):
    await instance.embedded()
    (live,) = await instance.sql(
        """SELECT count(*), count(*) - count(v.section_id)
           FROM sections s JOIN documents d ON (d.tenant_id, d.id) = (s.tenant_id, s.document_id)
           LEFT JOIN vectors_2 v ON (v.tenant_id, v.section_id, v.piece) = (s.tenant_id, s.id, 0)
           WHERE d.state = 'live'"""
    )
    assert tuple(live) == (await vectors_in(instance, "vectors_2"), 0)
    (best, *_) = await team.search("where is the spare key", semantic_weight=1)
    assert best["document_id"] == key["id"]


async def filled(instance, sections):
    """A member of a tenant with that many sections, and one more note to look for."""
    team = await instance.tenant()
    for note in range(sections // 50):
        await team.store("\n".join(f"## Bin {n}\nHolds lot {note}-{n}." for n in range(50)))
    return team, await team.store("The spare key is under the flower pot.")


async def test_a_killed_run_resumes_and_the_server_never_fails(new_instance, new_memhold):
    instance, sections = await new_instance(), 5000
    team, key = await filled(instance, sections)
    memhold = new_memhold(DATABASE_URL=instance.database_url, EMBEDDING_DIMENSIONS="768")

    async def begun():
        assert first.returncode is None
        return await vectors_in(instance, "vectors_2")

    async with steady_traffic(team):
        first = await asyncio.create_subprocess_exec(*COMMAND, "reembed", env=memhold.env)
        try:
            await eventually(begun, seconds=200)
        finally:
            first.send_signal(signal.SIGKILL)
        await first.wait()
        assert [state for _, state in await spaces(instance)] == ["active", "building"]
        assert await vectors_in(instance, "vectors_2") < sections
        assert "Switched to" in await asyncio.to_thread(memhold.output, "reembed")
        assert (await instance.services.models.active()).space.table == "vectors_2"
    await assert_all_is_found_by_the_new_model(instance, team, key)


async def test_one_real_model_replaces_another_and_the_server_never_fails(new_instance):
    instance = await new_instance(embedding={"embedding_provider": "local"})
    team, key = await filled(instance, 100)
    await instance.services.models.refresh()  # so that the run knows of this server
    async with steady_traffic(team):
        await reembed(instance, E5)
        assert (await instance.services.models.active()).space.table == "vectors_2"
    await assert_all_is_found_by_the_new_model(instance, team, key)


async def test_the_old_model_and_vectors_go_later_and_old_settings_still_boot(
    new_instance, monkeypatch
):
    instance = await new_instance()
    await (await instance.tenant()).store("A note.")
    old_embedder = weakref.ref((await instance.services.models.active()).embedder)

    assert await reembed(instance, FAKE_768) == (Identity("fake", "hashed-words", 768), True)

    await run.drop_old_vectors(instance.services)
    assert await vectors_in(instance, "vectors_1") == 1
    monkeypatch.setattr(models, "LINGER_SECONDS", 0)
    await instance.services.models.refresh()
    gc.collect()
    assert old_embedder() is None
    await instance.sql("UPDATE embedding_spaces SET drop_vectors_at = now() WHERE id = 1")
    await run.drop_old_vectors(instance.services)
    assert await vectors_in(instance, "vectors_1") == 0
    async with open_services(
        instance.services.settings, EmbeddingSettings(embedding_provider="fake")
    ) as restarted:
        assert (await restarted.models.active()).space.identity.dimension == 768
    assert not (await reembed(instance, FAKE_768))[1]


async def test_nothing_switches_while_a_server_cannot_use_the_new_model(new_instance, monkeypatch):
    instance = await new_instance()
    team = await instance.tenant()
    await team.store("A note.")
    await instance.sql(
        """INSERT INTO servers (id, name, space_id, next_model, problem, seen_at)
           VALUES (gen_random_uuid(), 'web-2', 1, $1, 'It needs a key.', now() + '1 hour')""",
        str(Identity("fake", "hashed-words", 768)),
    )
    monkeypatch.setattr(run, "GRACE_SECONDS", 0)

    with pytest.raises(SetupError, match=r"web-2 cannot embed.*It needs a key"):
        await reembed(instance, FAKE_768)

    assert await spaces(instance) == [(384, "active"), (768, "building")]
    assert "embedding" not in await team.store("Another.")
    await run.abandon(instance.services)
    assert await spaces(instance) == [(384, "active")]


async def test_a_run_that_is_cancelled_says_so_and_never_shows_as_complete(
    new_instance, monkeypatch
):
    instance, shown = await new_instance(), []
    await filled(instance, 0)

    async def cancelled_meanwhile(*arguments):
        await run.abandon(instance.services)
        return await embed_lot(*arguments)

    monkeypatch.setattr(run, "embed_lot", cancelled_meanwhile)
    with pytest.raises(Conflict, match="cancelled"):
        await reembed(instance, FAKE_768, shown.append)
    assert shown == [run.Progress(done=0, total=1)]
    assert await spaces(instance) == [(384, "active")]


async def test_a_server_reports_why_it_cannot_load_the_next_model(new_instance, tmp_path):
    instance = await new_instance()
    await run.start(instance.services, Identity("local", str(tmp_path), 384))

    async def complaints():
        return await instance.sql("SELECT problem FROM servers WHERE problem IS NOT NULL")

    assert str(tmp_path) in (await eventually(complaints))[0]["problem"]


async def test_other_dimensions_stop_boot_and_3072_work(new_instance):
    instance = await new_instance(embedding={"embedding_dimensions": 3072})
    team = await instance.tenant(duplicate_guard=True)
    stored = await team.store("The spare key is under the flower pot.")
    assert (await team.search("spare key", semantic_weight=1))[0]["document_id"] == stored["id"]

    for other in (
        {"embedding_provider": "fake", "embedding_dimensions": 1024},
        {"embedding_provider": "local", "embedding_dimensions": 3072},
    ):
        async with open_services(instance.services.settings, EmbeddingSettings(**other)) as booting:
            named = f"3072 dimensions.*{other['embedding_provider']}/.*memhold reembed"
            with pytest.raises(SetupError, match=named):
                await booting.models.active()
    assert await spaces(instance) == [(3072, "active")]


async def test_a_memory_of_keywords_only_gains_vectors(new_instance):
    instance = await new_instance(embedding={"embedding_provider": "none"})
    team = await instance.tenant()
    await team.store("The spare key is under the flower pot.")
    await instance.services.models.refresh()

    await reembed(instance, FAKE_768)

    assert (await team.search("spare key"))[0]["similarity"] > 0
