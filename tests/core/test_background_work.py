"""Tenants take turns at background work, and one bad item holds up no other."""

from contextvars import ContextVar
from dataclasses import replace
from uuid import UUID

import pytest

from memhold.catalog import JOBS
from memhold.cli import doctor
from memhold.core import NoPayload, system_transaction
from memhold.core.jobs import for_each, running_jobs
from memhold.derived import worker
from memhold.derived.autolinks import link_note
from memhold.embeddings import cache
from memhold.errors import Unavailable
from memhold.storage import index_jobs
from memhold.storage.backlog import Task
from memhold.storage.index_jobs import OfTenant, embed_pending, retry_embeddings
from memhold.transfer.bulk import is_embedding
from tests.embeddings import services
from tests.llm.stand_in import Reply, stand_in
from tests.support import postgres
from tests.support.instance import running

pytestmark = pytest.mark.slow


def sections(count, word):
    return "".join(f"## s{number}\n{word} {number}\n" for number in range(count))


def refusing(word):
    def answer(request):
        if any(word in text for text in request.json["input"]):
            return Reply({"error": "refused"}, status=400)
        return services.openai(request)

    return answer


@pytest.fixture(scope="module")
def provider():
    with stand_in(services.openai) as server:
        yield server


@pytest.fixture(scope="module")
async def started(provider, postgres_url, tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("data"), await postgres.create_database(postgres_url)
    remote = {
        "embedding_provider": "openai",
        "openai_base_url": provider.url,
        "openai_api_key": "sk-fake",
        "openai_embedding_model": "m",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "cached_assets_path", lambda *_: folder)
        async with running(url, folder, embedding=remote, jobs=()) as instance:
            yield instance


@pytest.fixture
async def instance(started, provider, monkeypatch):
    """It runs no jobs by itself, and none are waiting."""
    for table in ("pgqueuer", "backlog", "pending_embeddings"):
        await started.sql(f"DELETE FROM {table}")
    provider.answer = services.openai
    monkeypatch.setattr(worker, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(worker, "stand_aside", nothing)
    return started


async def nothing():
    pass


async def set_aside(caller):
    findings = await caller.call("lint_memory", checks=["set_aside"])
    return [(each["document_path"], each["message"].split(". The next")[0]) for each in findings]


async def make_due(instance, table):
    await instance.sql(f"UPDATE {table} SET retry_at = now() WHERE retry_at IS NOT NULL")


@pytest.mark.parametrize(
    ("notes", "text"),
    [(4, sections(70, "busy")), (1, "A busy line of a long log.\n" * 4000)],
    ids=["many notes", "one long section"],
)
async def test_a_tenant_waits_for_one_turn_of_anothers_embedding(
    instance, provider, monkeypatch, notes, text
):
    monkeypatch.setattr(index_jobs, "PIECES_PER_TURN", 64)
    monkeypatch.setattr(index_jobs.vectors, "STEP_CHARS", 16_000)
    busy, quiet = await instance.tenant(), await instance.tenant()
    for _ in range(notes):
        await busy.store(text, force=True, reason="a copy")
    await quiet.store(sections(65, "quiet"))
    provider.requests.clear()
    async with running_jobs(instance.services, [embed_pending]):
        await instance.embedded()
    sent = [text for request in provider.requests for text in request.json["input"]]
    waited_for = next(at for at, text in enumerate(sent) if "quiet" in text)
    assert waited_for <= 128 < sum("busy" in text for text in sent)


async def test_a_refused_section_is_set_aside_shown_and_tried_again(instance, team, provider):
    provider.answer = refusing("okapi")
    stored = await team.store(sections(3, "fine") + "## Bad\nAn okapi.", "notes/mixed")
    assert stored["embedding"] == "pending"
    turn = instance.services, OfTenant(tenant_id=UUID(team.tenant_id))
    await embed_pending.handler(*turn)

    assert (await team.call("memory_stats"))["pending_embeddings"] == 1
    assert await set_aside(team) == [("notes/mixed", "Embedding a section failed. Tries so far: 1")]
    assert not await set_aside(await instance.tenant())
    status, message = await doctor._jobs(instance.services)
    assert (status, "Set aside after a failure: 1." in message) == ("warn", True)
    assert await team.search("okapi")
    async with system_transaction(instance.services, UUID(team.tenant_id)) as tx:
        assert not await is_embedding(tx), "an import would wait for it"

    provider.answer = services.openai
    await embed_pending.handler(*turn)
    assert await set_aside(team), "it is not due yet"
    await make_due(instance, "pending_embeddings")
    await instance.sql("DELETE FROM pgqueuer")
    await retry_embeddings.handler(instance.services, NoPayload())
    async with running_jobs(instance.services, [embed_pending]):
        await instance.embedded()


async def test_nothing_is_set_aside_when_the_provider_refuses_everything(instance, team, provider):
    await team.store(sections(65, "fine"))
    provider.answer = refusing("")
    with pytest.raises(Unavailable, match="OPENAI_BASE_URL"):
        await embed_pending.handler(instance.services, OfTenant(tenant_id=UUID(team.tenant_id)))
    assert not await set_aside(team)


async def work_through_links(instance, before):
    """Calls `before` with each note's id, ahead of the real task."""

    async def handler(call, args):
        await before(str(args.document_id))
        await link_note.handler(call, args)

    job = worker.working_through(Task.LINK, replace(link_note, handler=handler))
    await job.handler(instance.services, NoPayload())


async def test_a_tenant_that_keeps_writing_takes_turns_with_the_others(instance):
    quiet, busy, order = await instance.tenant(), await instance.tenant(), []
    waiting = {(await quiet.store(f"Quiet {number}."))["id"] for number in range(2)}
    await busy.store("Busy.")

    async def write_another(document_id):
        order.append(document_id)
        if document_id not in waiting and len(order) < 8:
            await busy.store(f"Busy {len(order)}.")

    await work_through_links(instance, write_another)
    assert waiting <= set(order[:4])


@pytest.mark.parametrize("error", [Unavailable("a lock is held."), KeyError("a bug")])
async def test_a_failed_task_is_set_aside_shown_and_tried_again(instance, team, error):
    await team.store("Good.")
    bad, tried = (await team.store("Bad.", "notes/bad"))["id"], []

    async def fail_twice(document_id):
        tried.append(document_id)
        if document_id == bad and tried.count(bad) <= 2:
            raise error

    for tries in (1, 2):
        await work_through_links(instance, fail_twice)
        message = f"The task link_notes failed. Tries so far: {tries}"
        assert await set_aside(team) == [("notes/bad", message)]
        assert len(await instance.sql("TABLE backlog")) == 1
        await make_due(instance, "backlog")
    await work_through_links(instance, fail_twice)
    assert not await instance.sql("TABLE backlog")


async def test_a_sweep_goes_on_past_an_item_that_fails():
    done = []

    async def work(number):
        done.append(6 // number)

    with pytest.raises(ZeroDivisionError):
        await for_each([1, 0, 2], work)
    assert done == [6, 3]


async def test_idle_tenants_cost_scheduled_jobs_no_transaction(instance, monkeypatch):
    async def transactions():
        counts = {}
        for job in scheduled * 2:  # the first run catches up
            taken.clear()
            await job.handler(instance.services, job.payload())
            counts[job.name] = len(taken)
        return counts

    def counting(self, *arguments, **options):
        if is_counted.get(False):  # not the server's own polling
            taken.append(True)
        return connection(self, *arguments, **options)

    scheduled, taken = [job for job in JOBS if job.every], []
    (is_counted := ContextVar("is_counted")).set(True)
    connection = type(instance.services.db).connection
    monkeypatch.setattr(type(instance.services.db), "connection", counting)
    before = await transactions()
    for _ in range(8):
        await (await instance.tenant()).store("A note.")
    after = await transactions()
    assert {name for name in after if after[name] > before[name]} == set()
