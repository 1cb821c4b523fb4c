async def test_the_cross_encoder_prefers_the_answer_to_an_echo(real_team):
    question = "Which city is Australia's capital?"
    await real_team.store("Which city is Australia's capital? Ask the office.", "notes/echo")
    await real_team.store("Canberra, not Sydney, is the capital city of Australia.", "notes/answer")
    plain, reranked = [
        {hit["slug"]: hit["score"] for hit in await real_team.search(question, rerank=rerank)}
        for rerank in (False, True)
    ]
    assert reranked["answer"] / reranked["echo"] > plain["answer"] / plain["echo"]
    assert all(0 <= score <= 1 for score in reranked.values())
