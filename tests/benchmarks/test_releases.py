from pathlib import Path

import pytest
from typer.testing import CliRunner

from benchmarks import BenchmarkError, releases, sets
from benchmarks.client import Client
from benchmarks.server import local_server


def test_each_tool_is_timed_against_the_other_search(benchmark_server, monkeypatch):
    blocks, asked = Client.blocks, []

    def record(client, tool, **arguments):
        if "query" in arguments:
            asked.append(tool)
        return blocks(client, tool, **arguments)

    monkeypatch.setattr(Client, "blocks", record)
    notes = [{"slug": "port", "content": "The port is 80."}]
    collection = sets.Collection(notes, [sets.Question("Which port?", [], [], None)])

    rows = releases.measure(benchmark_server, benchmark_server, [collection], rounds=6)

    assert list(rows) == [releases.BASELINE, "search_memory", "recall"]
    assert rows["recall"]["ratio"] == pytest.approx(
        rows["recall"]["p50, ms"] / rows[releases.BASELINE]["p50, ms"]
    )
    timed = asked[3:]
    assert [timed[turn::3].count("recall") for turn in range(3)] == [2, 2, 2]


def test_a_folder_that_is_no_checkout_is_refused(tmp_path):
    with pytest.raises(BenchmarkError, match="is not a checkout of memhold"):
        CliRunner().invoke(releases.app, [str(tmp_path)], catch_exceptions=False)


def test_a_server_runs_the_code_on_a_relative_python_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", "app")
    Path("app/memhold").mkdir(parents=True)
    Path("app/memhold/__init__.py").write_text("raise SystemExit('the other code')")
    with pytest.raises(BenchmarkError, match="the other code"), local_server():
        pass
