import math

import pytest

from memhold.embeddings import loading, rerank
from memhold.embeddings.rerank import Reranker
from memhold.errors import SetupError, Unavailable

pytestmark = pytest.mark.slow


@pytest.fixture
def reranker():
    return Reranker()


async def test_the_passage_that_answers_scores_highest(reranker):
    passages = [
        "The staging database is restored from a snapshot every Sunday.",
        "The staging database listens on port 6432.",
        "Lunch is at noon. " * 5000,
        "",
    ]
    related, answer, *others = await reranker.score(
        "Which port is the staging database on?", passages
    )
    assert 1 >= answer > 0.9 > related > max(others) >= 0


async def test_scores_match_the_example_on_the_model_s_card(reranker):
    [score] = await reranker.score(
        "How many people live in Berlin?", ["Berlin is well known for its museums."]
    )
    assert math.log(score / (1 - score)) == pytest.approx(-4.32, abs=0.4)


async def test_a_missing_model_is_unavailable_and_is_tried_again_only_later(reranker, monkeypatch):
    tries = []

    def locate(model, **_):
        tries.append(model)
        raise SetupError("It could not be downloaded.")

    monkeypatch.setattr(loading, "locate", locate)
    assert await reranker.score("query", []) == []
    for expected_tries, retry_seconds in [(1, -1), (2, 60), (2, 60)]:
        monkeypatch.setattr(rerank, "RETRY_SECONDS", retry_seconds)
        with pytest.raises(Unavailable, match="without reranking"):
            await reranker.score("query", ["passage"])
        assert len(tries) == expected_tries
