import pytest

from memhold.db.database import Database
from memhold.documents.deleting import forget
from memhold.index import candidates
from memhold.search import chatgpt
from memhold.search.related import get_related
from memhold.search.searching import search_memory
from tests.support.instance import ToolError, subject_of

CROWD = "".join(f"## Note\nacme item{n}\n" for n in range(40))


@pytest.fixture
async def embedder(instance):
    return (await instance.services.models.active()).embedder


@pytest.fixture
def embedded(embedder, monkeypatch):
    """The texts that the model was given."""
    texts, embed = [], embedder.embed_query

    async def noting(text):
        texts.append(text)
        return await embed(text)

    monkeypatch.setattr(embedder, "embed_query", noting)
    return texts


@pytest.fixture
def transactions(monkeypatch):
    """The tenants for which a transaction was begun. Jobs count too, under their own."""
    begun, transaction = [], Database.transaction

    def noting(db, **options):
        begun.append(str(options.get("tenant_id")))
        return transaction(db, **options)

    monkeypatch.setattr(Database, "transaction", noting)
    return begun


async def test_a_common_term_is_left_out_of_the_embedded_query(team, embedded):
    await team.store(CROWD)
    first, second = [await team.search("acme item7") for _ in range(2)]
    await team.search("acme")
    assert embedded == ["item7", "item7", "acme"]
    assert first == second


async def test_a_wrong_guess_at_the_common_terms_changes_no_result(instance, team, embedded):
    guessing, fresh = team, await instance.tenant()
    await guessing.store("lunch")
    await guessing.search("acme item7")
    await fresh.store("lunch")
    for caller in (guessing, fresh):
        await caller.store(CROWD, "notes/crowd")
    ours, theirs = [await caller.search("acme item7", limit=1) for caller in (guessing, fresh)]
    assert embedded == ["acme item7", "acme item7", "item7", "item7"]
    assert ours[0]["similarity"] == theirs[0]["similarity"]


async def test_one_tenant_s_common_terms_are_not_another_s(instance, team, embedded):
    stranger = await instance.tenant()
    await stranger.store("acme sends invoices")
    await team.store(CROWD)
    await team.search("acme item7")
    await stranger.search("acme invoices")
    assert [text for text in embedded if "invoices" in text] == ["acme invoices"]


@pytest.mark.parametrize("at_once", [True, False])
async def test_an_empty_corpus_costs_no_model(
    instance, team, embedder, embedded, transactions, monkeypatch, at_once
):
    stranger = await instance.tenant()
    await team.store("the deploy window")
    monkeypatch.setattr(embedder, "answers_at_once", at_once)
    monkeypatch.setattr(instance.services.models, "reranker", None)
    for named in (None, team.tenant_id):
        asked = {"query": "deploy", "rerank": True, "min_similarity": 0.1, "tenant_id": named}
        found = await stranger.call("search_memory", **asked)
        assert bool(found.pop("warnings", None)) == bool(named)
        assert found == {"recall_id": None, "results": [], "confidence": "low", "gated_count": 0}
        assert not await stranger.call("get_related", mode="associate", text="a", tenant_id=named)
    assert embedded == []
    assert transactions.count(stranger.tenant_id) == 4


async def test_each_way_to_find_notes_takes_one_transaction(instance, team, transactions):
    note = (await team.store("the deploy window"))["id"]
    subject = await subject_of(instance, team)
    for operation, arguments in [
        (search_memory, {"query": "deploy"}),
        (search_memory, {"query": "deploy", "expand": True}),
        (chatgpt.search, {"query": "deploy"}),
        (chatgpt.fetch, {"id": note}),
        (get_related, {"document_id": note}),
        (get_related, {"document_id": note, "mode": "links"}),
        (get_related, {"text": "deploy", "mode": "associate"}),
        (forget, {"query": "deploy"}),
        (forget, {"ids": [note]}),
    ]:
        transactions.clear()
        await operation.run(instance.services, subject, arguments)
        assert transactions.count(team.tenant_id) == 1, (operation.name, arguments)


async def test_no_connection_waits_for_a_slow_embedder(new_instance, monkeypatch):
    instance = await new_instance(jobs=())
    team, embedder = await instance.tenant(), (await instance.services.models.active()).embedder
    await team.store(CROWD)
    seen, embed = [], embedder.embed_query

    async def slow(text):
        waiting = await instance.sql(
            """SELECT FROM pg_stat_activity WHERE datname = current_database()
               AND state = 'idle in transaction' AND query LIKE '%term_totals%'"""
        )
        seen.append((text, len(waiting)))
        return await embed(text)

    at_once = await team.search("acme item7")
    monkeypatch.setattr(embedder, "answers_at_once", False)
    monkeypatch.setattr(embedder, "embed_query", slow)
    assert await team.search("acme item7") == at_once
    assert seen == [("item7", 0)]


async def test_access_is_checked_after_a_provider_has_answered(instance, embedder, monkeypatch):
    team = await instance.tenant()
    stored, embed = await team.store("the deploy window"), embedder.embed_query

    async def slow(text):
        await team.call("delete_document", document_id=stored["id"])
        return await embed(text)

    monkeypatch.setattr(embedder, "answers_at_once", False)
    monkeypatch.setattr(embedder, "embed_query", slow)
    assert await team.search("deploy") == []


async def test_a_write_whose_model_fails_midway_leaves_nothing(team, embedder, monkeypatch):
    async def failing(texts, bulk):
        raise RuntimeError("out of memory")

    monkeypatch.setattr(embedder, "embed_passages", failing)
    with pytest.raises(ToolError, match="internal error"):
        await team.store("the deploy window")
    assert await team.call("list_documents") == []


async def test_a_note_overwritten_during_a_writer_s_search_is_passed_over(team, monkeypatch):
    for slug in "abc":
        await team.store(f"the deploy window {slug}", f"notes/{slug}")
    around = candidates.around

    async def overtaken(*arguments):
        await team.store("lunch", "notes/a")
        return await around(*arguments)

    monkeypatch.setattr(candidates, "around", overtaken)
    preview = await team.call("forget", query="deploy window")
    assert sorted(note["path"] for note in preview["notes"]) == ["notes/b", "notes/c"]
