from benchmarks import dated
from benchmarks.server import Reply, Tenant


def question(kind, text, *right, half="tune"):
    return {"kind": kind, "half": half, "question": text, "right": list(right)}


def test_each_kind_of_question_has_its_figure(benchmark_server, monkeypatch):
    def reply_with_the_query(tenant, tool, query, *, as_of):
        verdict, *paths = query.split()
        return Reply("x" * 10, {"verdict": verdict, "notes": [{"path": p} for p in paths]}, "")

    monkeypatch.setattr(Tenant, "ask", reply_with_the_query)
    questions = [
        question("changed", "found new old", "new"),
        question("changed", "found old new", "new"),
        question("standing", "weak rule", "rule"),
        question("past", "nothing", "old"),
        question("time", "found a b c", "c", "d"),
        question("time", "found a b c d", "d", half="test"),
        question("absent", "nothing"),
        question("absent", "weak a"),
    ]

    rows = dated.measure(benchmark_server, [], questions).rows

    expected = [7, 50, 100, 0, 100, 100, 50, 40, 10]
    assert rows["tune"] == dict(zip(dated.COLUMNS, expected, strict=True))
    assert rows["test"]["time top-3"] == 0


def test_recall_is_asked_as_of_the_set_s_moment(benchmark_server):
    days = {"releases/may": "05-02", "releases/june": "06-17", "releases/later": "07-01"}
    notes = [
        {"path": path, "content": f"We deployed build {n}.", "occurred_at": f"2025-{day}T09:00Z"}
        for n, (path, day) in enumerate(days.items())
    ]
    questions = [
        question("changed", "What did we deploy yesterday?", "releases/june"),
        question("absent", "Who painted the chapel?"),
    ]
    row = dated.measure(benchmark_server, notes, questions).rows["tune"]
    assert (row["current first"], row["absent not found"]) == (100, 100)
