import json

import pytest
from typer.testing import CliRunner

from benchmarks import BenchmarkError, locomo, notes, quality
from benchmarks.client import Client

FILLER = [f"Chapter {number} of the novel is about a lighthouse." for number in range(30)]


@pytest.fixture
def run(benchmark_server, tmp_path):
    def run_on(command, records, *more):
        data, report, admin = tmp_path / "data.json", tmp_path / "out.json", benchmark_server.admin
        data.write_text(json.dumps(records))
        options = ["--url", admin.url, "--token", admin.token, "--json", str(report), *more]
        CliRunner().invoke(quality.app, [command, str(data), *options], catch_exceptions=False)
        return json.loads(report.read_text())["tables"][0]["rows"]

    return run_on


def conversation(sessions, questions):
    fields = {}
    for number, texts in enumerate(sessions, 1):
        fields[f"session_{number}_date_time"] = f"1:56 pm on {number} May, 2023"
        fields[f"session_{number}"] = [
            {"speaker": "Host", "dia_id": f"D{number}:{place}", "text": text}
            for place, text in enumerate(texts, 1)
        ]
    qa = [{"question": q, "category": kind, "evidence": ids} for q, kind, ids in questions]
    return {"conversation": fields, "qa": qa}


def test_locomo_scores_turns_and_sessions_and_leaves_no_tenant(run, benchmark_server):
    sessions = [["Hello.", "I adopted a greyhound.\n\n## Really"], FILLER, FILLER]
    questions = [
        ("Who adopted a greyhound?", 4, ["D1:2"]),
        ("What is the novel with the lighthouse about?", 1, ["D1:1"]),
        ("Adversarial, so left out", 5, ["D1:2"]),
        ("No known evidence, so left out", 2, ["D9:9"]),
    ]
    before = benchmark_server.admin.call("list_tenants")

    rows = run("locomo", [conversation(sessions, questions)])

    assert rows["category 4"] == {"questions": 1, "R@10": 100, "any@5": 100, "all@5": 100}
    assert rows["category 1"] == {"questions": 1, "R@10": 0, "any@5": 0, "all@5": 0}
    assert rows["all"] == {"questions": 2, "R@10": 50, "any@5": 50, "all@5": 50}
    assert benchmark_server.admin.call("list_tenants") == before


def test_locomo_keeps_the_tuning_conversations_apart(run):
    rows = run("locomo", [conversation([["I play the oboe."]], [("oboe", 4, ["D1:1"])])] * 6)
    parts = {name: row["questions"] for name, row in rows.items() if "conversations" in name}
    assert parts == {"conversations 1-5": 5, "conversations 6-6": 1}


def test_locomo_can_score_each_side_alone(run):
    talk = conversation([["Dogs and cats are welcome."], FILLER], [("Any puppy?", 4, ["D1:1"])])
    row = run("locomo", [talk], "--sides")["all"]
    assert (row["meaning R@10"], row["keywords R@10"]) == (100, 0)


def test_longmemeval_scores_sessions_by_question_type(run):
    texts = ["My bicycle is a green Brompton.", "Boil the pasta.\n```\nunclosed", "It may rain."]
    history = {
        "question": "What colour is my bicycle?",
        "haystack_session_ids": ["answer_1", "other_1", "other_2"],
        "haystack_dates": ["2023/05/20 (Sat) 02:21"] * 3,
        "haystack_sessions": [[{"role": "user", "content": text}] for text in texts],
    }
    cases = [
        ("one", "single-session-user", ["answer_1"]),
        ("two", "multi-session", ["answer_1", "not_in_the_history"]),
        ("three_abs", "multi-session", ["answer_1"]),
    ]
    keys = ("question_id", "question_type", "answer_session_ids")

    rows = run("longmemeval", [history | dict(zip(keys, case, strict=True)) for case in cases])

    assert rows["single-session-user"]["all@5"] == 100
    assert rows["multi-session"] == {"questions": 1, "MRR": 100} | {
        f"{name}@{k}": score
        for k in (5, 10)
        for name, score in (("any", 100), ("frac", 50), ("all", 0))
    }


def test_the_notes_run_tells_meaning_from_keywords(benchmark_server):
    stored = [
        {"path": "notes/pets", "content": "Dogs and cats are welcome at work."},
        {"path": "notes/ops/sheet", "content": "The kitten spreadsheet macro is deprecated."},
        {"path": "notes/tax", "content": "Invoices are kept for ten years."},
    ]
    question = {"kind": "paraphrase", "question": "May I bring a puppy?", "path": "notes/pets"}
    row = notes.measure(benchmark_server, stored, [question]).rows["paraphrase"]
    assert (row["meaning top-1"], row["keywords top-1"]) == (100, 0)


def test_storing_a_long_document_waits_for_its_vectors(benchmark_server):
    chapters = "\n\n".join(f"## Chapter {number}\n\nA lighthouse." for number in range(80))
    with benchmark_server.temporary_tenant() as tenant:
        tenant.store("books/long", chapters)
        assert tenant.client.call("memory_stats")["pending_embeddings"] == 0


def test_a_file_of_another_format_is_named(tmp_path):
    path = tmp_path / "other.json"
    path.write_text('[{"question_id": "1"}]')
    with pytest.raises(BenchmarkError, match=r"other\.json is not in the format of LoCoMo"):
        locomo.read(path)


def test_a_refusal_is_never_taken_for_a_result(benchmark_server):
    with pytest.raises(BenchmarkError, match="invalid input"):
        benchmark_server.admin.call("search_memory", query="")
    wrong_key = Client(benchmark_server.admin.url, "wrong")
    with wrong_key, pytest.raises(BenchmarkError, match="answered 401"):
        wrong_key.call("list_documents")
