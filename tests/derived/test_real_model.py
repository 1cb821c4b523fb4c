"""Every use of the language model, against a real one. It is tiny, and seldom makes sense."""

import pytest

from tests.llm.ollama import CHAT_MODEL
from tests.support import postgres
from tests.support.refinement import (
    ALIKE,
    NEAR_COPIES,
    derived_notes,
    refine,
    running_with_llm,
    settled,
)


@pytest.fixture(scope="module")
async def thinking(real_llm_settings, postgres_url, tmp_path_factory):
    url = await postgres.create_database(postgres_url)
    async with running_with_llm(url, tmp_path_factory.mktemp("data"), real_llm_settings) as made:
        made.http.timeout = 280  # on a busy machine, a reply takes minutes
        yield made


async def opted_in(instance, texts):
    """A tenant that opts in after its notes are stored, so that no time goes on annotating."""
    team = await instance.tenant()
    notes = [await team.store(text) for text in texts]
    await settled(instance, team)
    await instance.admin.call("update_tenant", tenant_id=team.tenant_id, llm_enabled=True)
    return team, [(await team.get(note))["sections"][0]["id"] for note in notes]


def cited(prose):
    assert prose["derived_by"] == CHAT_MODEL
    return {key for statement in prose["statements"] for key in statement["section_ids"]}


async def test_contradictions_are_looked_for(thinking):
    team, sections = await opted_in(thinking, NEAR_COPIES)
    refined = await refine(team, "consolidation")
    queued, *suggested = refined["actions"]
    assert (queued["action"], refined.get("warnings")) == ("queue_merge", None)
    assert all(set(each["section_ids"]) == set(sections) for each in suggested)
    usage = await thinking.sql("SELECT calls FROM llm_usage WHERE tenant_id = $1", team.tenant_id)
    assert usage[0]["calls"] == 1


async def test_a_reflection_has_prose(thinking):
    team, _ = await opted_in(thinking, ALIKE)
    refined = await refine(team, "reflection")
    assert refined["actions"][0]["derived_by"] == CHAT_MODEL, refined


async def test_a_summary_has_cited_prose(thinking):
    team, sections = await opted_in(thinking, ALIKE[:1])
    assert cited((await team.call("summarize_memory"))["prose"]) == set(sections)


async def test_an_expanded_search_has_a_cited_answer(thinking):
    team, sections = await opted_in(thinking, ALIKE[:1])
    question = "When are failed card payments retried?"
    found = await team.call("search_memory", query=question, response="answer", expand=True)
    assert "warnings" not in found
    assert cited(found["answer"]["prose"]) == set(sections)


async def test_a_note_gains_an_annotation_and_facts(thinking):
    team, _ = await opted_in(thinking, [])
    note = await team.store(ALIKE[0], extract=True)
    await settled(thinking, team)
    read = await team.get(note)
    (section,) = read["sections"]
    assert (section["content"], read["annotation"]["derived_by"]) == (ALIKE[0], CHAT_MODEL)
    fact, *_ = await derived_notes(thinking, team)
    assert fact["derived_by"] == CHAT_MODEL
    assert fact["metadata"]["source_sections"] == [section["id"]]
