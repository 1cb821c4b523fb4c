import json

import pytest
from typer.testing import CliRunner

from benchmarks import notes, steps

pytestmark = pytest.mark.slow

NOTES = {
    "notes": [{"path": "notes/oboe", "content": "Reeds for the oboe."}],
    "questions": [{"kind": "paraphrase", "question": "oboe", "path": "notes/oboe"}],
}


def test_a_step_that_is_switched_off_loses_what_only_it_finds(tmp_path, monkeypatch):
    monkeypatch.setenv("EMBEDDING_PROVIDER", "none")
    monkeypatch.setattr(notes, "read", NOTES.get)
    turns = [
        {"speaker": "Host", "dia_id": "D1:1", "text": "Which pet did you adopt?"},
        {"speaker": "Guest", "dia_id": "D1:2", "text": "A greyhound."},
    ]
    record = {
        "conversation": {"session_1_date_time": "1:56 pm on 1 May, 2023", "session_1": turns},
        "qa": [{"question": "adopted pet", "category": 4, "evidence": ["D1:2"]}],
    }
    data, report = tmp_path / "data.json", tmp_path / "out.json"
    data.write_text(json.dumps([record]))

    CliRunner().invoke(steps.app, [str(data), "--json", str(report)], catch_exceptions=False)

    rows = json.loads(report.read_text())["tables"][0]["rows"]
    assert rows["all steps"] == {"R@10": 100, "any@5": 100, "all@5": 100, "paraphrase top-1": 100}
    assert rows["without neighbours"]["R@10"] == 0
