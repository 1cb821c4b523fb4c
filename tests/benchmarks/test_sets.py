import gzip
import json

import pytest
from typer.testing import CliRunner

from benchmarks import BenchmarkError, quality, sets
from benchmarks.server import Reply, Tenant

PETS = {
    "notes": [
        {
            "slug": "dog",
            "content": "## Food\n\nKibble.\n\n## Walks\n\nThe greyhound\nruns at dawn.",
        },
        {"slug": "tax", "content": "Invoices are kept for ten years."},
    ],
    "questions": [
        {"query": "When does the greyhound run?", "evidence": [["dog", 1]], "answer": "At dawn"},
        {"query": "Who painted the chapel?", "evidence": []},
    ],
}
PORTS = {
    "notes": [
        {"slug": "old", "content": "The proxy port is 80.", "occurred_at": "2025-01-06T09:00Z"},
        {"slug": "new", "content": "The proxy port moved to 8080."},
    ],
    "questions": [
        {"query": "proxy port 8080", "evidence": [["new", None]], "outdated": [["old", None]]}
    ],
}


def written(path, tenants):
    data = json.dumps(tenants).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def test_each_set_is_a_row_with_the_figures_that_it_allows(benchmark_server, tmp_path):
    paths = written(tmp_path / "both.json.gz", [PETS, PORTS]), written(tmp_path / "a.json", [PORTS])
    admin, report = benchmark_server.admin, tmp_path / "out.json"
    options = ["--url", admin.url, "--token", admin.token, "--json", str(report)]

    ran = CliRunner().invoke(quality.app, ["sets", *map(str, paths), *options])

    assert "unanswerable" in ran.output
    rows = json.loads(report.read_text())["tables"][0]["rows"]
    assert rows["both"].pop("reply chars") > 0
    expected = dict.fromkeys(set(sets.COLUMNS) - {"reply chars"}, 100)
    assert rows["both"] == expected | {"questions": 3, "doubts answerable": 0}
    assert not rows["a"].keys() & {"doubts foreign", "doubts unanswerable", "answer read"}


def test_ranks_come_from_search_and_the_rest_from_recall(benchmark_server, tmp_path, monkeypatch):
    ask = Tenant.ask

    def ask_badly(tenant, tool, query, **arguments):
        if tool != "recall":
            return ask(tenant, tool, query, **arguments)
        fields = {"verdict": "weak", "notes": [{"path": "set/old"}, {"path": "set/new"}]}
        return Reply("." * sets.READ_CHARS + " at dawn", fields, "")

    monkeypatch.setattr(Tenant, "ask", ask_badly)
    monkeypatch.setattr(sets, "_answering_tool", lambda tenant: "recall")
    collections = sets.read(written(tmp_path / "set.json", [PETS, PORTS]))

    row = sets.measure(benchmark_server, {"set": collections}).rows["set"]

    assert (row["MRR"], row["newest first"], row["answer read"]) == (100, 0, 0)
    assert (row["doubts answerable"], row["reply chars"]) == (100, sets.READ_CHARS + 8)


def test_an_answer_counts_only_if_its_note_has_the_words(tmp_path):
    question = {"query": "When?", "evidence": [["dog", None]]}
    questions = [question | {"answer": answer} for answer in ("Greyhound runs!", "hound runs")]
    (collection,) = sets.read(written(tmp_path / "set.json", [PETS | {"questions": questions}]))
    assert [each.answer for each in collection.questions] == ["Greyhound runs!", None]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"notes": PETS["notes"] * 2}, "the same slug"),
        ({"notes": PORTS["notes"]}, "no note has the slug dog"),
        ({"questions": [{"query": "When?"}]}, "evidence"),
    ],
)
def test_a_faulty_set_is_refused(tmp_path, change, problem):
    with pytest.raises(BenchmarkError, match=problem):
        sets.read(written(tmp_path / "set.json.gz", [PETS | change]))


def test_a_section_that_is_not_there_is_refused(benchmark_server, tmp_path):
    questions = [{"query": "When?", "evidence": [["dog", 7]]}]
    named = sets.read_all([written(tmp_path / "set.json", [PETS | {"questions": questions}])])
    with pytest.raises(BenchmarkError, match="dog has no section 7"):
        sets.measure(benchmark_server, named)
