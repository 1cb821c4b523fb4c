"""What search_memory adds to plain ranking."""

import pytest

from memhold.errors import Unavailable
from memhold.search import searching
from tests.support.attention import uses_of


async def test_confidence_follows_the_closest_hit(real_team):
    await real_team.store("Invoices go out on the first day of each month.")
    for query, confidence in {
        "when are invoices sent": "high",
        "which day of the month do we bill": "medium",
        "penguin habitats": "low",
    }.items():
        found = await real_team.call("search_memory", query=query, tenant_id=real_team.tenant_id)
        assert (found["confidence"], found["gated_count"]) == (confidence, 0), found


async def test_weak_hits_are_gated_and_counted(real_team):
    await real_team.store("Invoices go out monthly.", "notes/invoices")
    await real_team.store("The cat sleeps on the router.")
    options = {"min_similarity": 0.5, "tenant_id": real_team.tenant_id}
    found = await real_team.call("search_memory", query="monthly invoices", **options)
    assert ([hit["slug"] for hit in found["results"]], found["gated_count"]) == (["invoices"], 1)
    nothing = await real_team.call("search_memory", query="penguins", **options)
    assert nothing == {"recall_id": None, "results": [], "confidence": "low", "gated_count": 2}


async def test_priority_lifts_a_note_that_matters_over_a_slightly_better_match(team):
    text = "Deploy checklist: tag, build, push, migrate, restart, watch the graphs"
    await team.store(text, "notes/old", importance=0, occurred_at="2020-01-01")
    await team.store(f"{text} closely", "notes/new", importance=1)
    assert (await team.search("deploy checklist", limit=1))[0]["slug"] == "old"
    assert (await team.search("deploy checklist", limit=1, rank="priority"))[0]["slug"] == "new"

    new, old, *_ = await team.search("deploy checklist", rank="priority", explain=True)
    relevance = new["explanation"]["fused_score"] / old["explanation"]["fused_score"]
    expected = 0.7 * relevance + 0.3 * new["explanation"]["priority"]
    assert new["score"] == pytest.approx(expected, abs=1e-3)


async def test_explain_gives_each_arms_rank(real_team):
    await real_team.store("Invoices go out monthly.")
    for query, keyword_rank in {"invoices": 1, "billing cadence": None}.items():
        (hit,) = await real_team.search(query, explain=True, tenant_id=real_team.tenant_id)
        ranks = hit["explanation"]
        assert (ranks["keyword_rank"], ranks["semantic_rank"]) == (keyword_rank, 1)
    assert "explanation" not in (await real_team.search("invoices"))[0]


async def test_rerank_looks_past_the_limit_and_counts_only_what_it_serves(real_instance, real_team):
    echo = await real_team.store("Someone asked how many people live in Berlin, and who knows.")
    answer = await real_team.store("Berlin has a population of 3.6 million inhabitants.")
    query = "how many people live in Berlin"
    plain = await real_team.search(query, explain=True, tenant_id=real_team.tenant_id)
    reranked = await real_team.search(query, rerank=True, explain=True)
    scores = [{hit["document_id"]: hit["score"] for hit in hits} for hits in (plain, reranked)]
    assert scores[1][answer["id"]] > scores[0][answer["id"]]
    assert len(await real_team.search(query, rerank=True, limit=1)) == 1
    assert await uses_of(real_instance, echo) + await uses_of(real_instance, answer) == 1


async def test_a_search_goes_on_without_the_reranker(instance, team, monkeypatch):
    async def away(query, passages):
        raise Unavailable("the model is missing.")

    monkeypatch.setattr(instance.services.models.reranker, "score", away)
    await team.store("Still found.")
    found = await team.call("search_memory", query="found", rerank=True)
    assert found["results"][0]["content"] == "Still found."
    assert found["warnings"] == ["rerank was skipped: the model is missing."]


async def test_a_note_deleted_while_reranking_is_not_served(instance, team, monkeypatch):
    note = await team.store("Going.")

    async def meanwhile(query, passages):
        await team.call("delete_document", document_id=note["id"])
        return [1.0] * len(passages)

    monkeypatch.setattr(instance.services.models.reranker, "score", meanwhile)
    assert await team.search("going", rerank=True, tenant_id=team.tenant_id) == []


async def test_an_answer_quotes_and_cites_with_or_without_the_hits(team):
    note = await team.store("Lunch is at noon. The VPN port is 1194. Bring a coat.", "notes/vpn")
    for response, hits in {"answer": 0, "both": 1}.items():
        found = await team.call(
            "search_memory", query="vpn port", response=response, tenant_id=team.tenant_id
        )
        quote = found["answer"]["quotes"][0]
        assert (quote["text"], quote["document_id"]) == ("The VPN port is 1194.", note["id"])
        assert len(found["results"]) == hits


async def test_rephrasings_add_their_hits_and_are_ignored_without_an_llm(team, monkeypatch):
    await team.store("Invoices go out monthly.")
    assert await team.search("billing", expand=True) == await team.search("billing")

    async def rephrase(call, args):
        return ["monthly invoices", "invoices"], []

    monkeypatch.setattr(searching, "_rephrase", rephrase)
    (hit,) = await team.search("billing", expand=True, tenant_id=team.tenant_id)
    assert hit["relevance"] == "high"
