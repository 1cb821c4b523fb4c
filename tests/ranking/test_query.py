import pytest

from memhold.ranking import candidates
from tests.support.instance import ToolError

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


async def test_a_word_found_everywhere_is_left_out_whatever_was_guessed(team, embedded):
    await team.store(CROWD)
    first, second = [await team.search("acme item7") for _ in range(2)]
    assert embedded == ["acme item7", "item7", "item7"]
    assert first == second


async def test_one_credential_s_guess_owes_nothing_to_another_s(instance, team, embedded):
    stranger = await instance.tenant()
    await team.store(CROWD)
    await team.search("acme item7")
    await stranger.search("acme invoices")
    assert [text for text in embedded if "invoices" in text] == ["acme invoices"]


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
