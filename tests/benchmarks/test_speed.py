from dataclasses import replace

from benchmarks import speed


def test_every_timed_query_is_asked_once(benchmark_server):
    full, asked, recalled = speed.notes_workload(), [], []
    workload = replace(
        full,
        memories=full.memories[:3],
        questions=dict(list(full.questions.items())[:3]),
        other_queries=full.other_queries[:50],
    )

    def search(client, query):
        asked.append(query)
        return speed.MEMHOLD.search(client, query)

    def ask(client, query):
        recalled.append(query)
        return speed.MEMHOLD.ask(client, query)

    who = replace(speed.MEMHOLD, search=search, ask=ask)
    with benchmark_server.temporary_tenant() as tenant:
        figures = speed.measure({who: tenant.client}, workload, pause=0, settle=lambda: None)

    timed = [*asked[: -len(workload.questions)], *recalled[1:]]
    assert sorted(timed) == sorted({*workload.questions, *workload.other_queries})
    assert figures[who]["answers in the top 10, %"] == 100


def test_the_notes_give_enough_distinct_queries():
    workload = speed.notes_workload()
    others = set(workload.other_queries) - set(workload.questions)
    assert len(others) == len(workload.other_queries) >= speed.WARM_UP_QUERIES + speed.CROWD_QUERIES


def test_ratios_are_taken_within_each_run():
    ours, theirs = [{"ms": 1}, {"ms": 6}, {"ms": 9}], [{"ms": 10}, {"ms": 60}, {"ms": 10}]
    assert speed.compare(ours, theirs) == {
        "ms": {"memhold": 6, "mcp-memory-service": 10, "ratio": 0.1}
    }
