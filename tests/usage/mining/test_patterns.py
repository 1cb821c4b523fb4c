import pytest

from benchmarks.mining import HOSTILE, log_of, mine
from memhold.usage.mining import patterns
from memhold.usage.mining.logs import MAX_CHARS
from memhold.usage.mining.redaction import redact


@pytest.mark.parametrize(
    ("line", "kind", "text"),
    [
        ("  import   numpy as np", "import", "import numpy as np"),
        ("from a.b import c, d", "import", None),
        ("import { useState } from 'react';", "import", None),
        ("use std::io::{Read, Write};", "import", None),
        ("- Done. This project uses Ruff 0.9. Bye.", "fact", "This project uses Ruff 0.9."),
        ("We use tabs", "fact", None),
        ("$ git push --force-with-lease", "command", "git push --force-with-lease"),
        ("Open `a.py`, then run `uv run pytest`.", "command", "uv run pytest"),
        ("async def load(a: int) -> Row:", "code", "async def load(a: int) -> Row"),
        ("class Cart(Base):", "code", "class Cart(Base)"),
        ("export function total(items) {", "code", "export function total(items)"),
        ("func (s *Server) Start() error {", "code", "func (s *Server) Start() error"),
    ],
)
def test_each_rule_finds_its_kind_once(line, kind, text):
    assert patterns.find(f"{line}\r\n{line}") == [patterns.Pattern(kind, text or line)]


@pytest.mark.parametrize(
    "line",
    [
        "import os",
        "import duties are rising",
        "from a import (",
        "def _private(a):",
        "func helper() {",
        "class Action suits are costly",
        "`make` or `github.com`",
        "$ rm -rf build",
        "Should we use tabs?",
        "We use " + "x" * 200,
    ],
)
def test_look_alikes_are_left(line):
    assert patterns.find(line) == []


SECRET = "Zq9" * 8


@pytest.mark.parametrize(
    "form",
    [
        "API_KEY={}",
        "export AWS_SECRET_ACCESS_KEY = {}",
        '{{"password": "two {}"}}',
        "postgres://app:{}@db/x",
        "redis://:p@{}@db",
        "https://{}@git.example/x",
        "Authorization: Basic {}",
        "-H 'X: Bearer {}'",
        "docker login -u me -p {}",
        "curl -u me:{} x",
        "helm --api-token {}",
        "the password is {}",
        "ghp_{}",
        "sk-proj-{}",
        "mmcp_{}",
        "eyJ{0}.{0}.{0}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
        "-----BEGIN PRIVATE KEY-----\n{}",
    ],
)
def test_secrets_are_stripped_and_never_mined(form):
    log = redact(f"$ make {form.format(SECRET)}")
    assert "Zq9" not in log
    assert patterns.find(log) == []


def test_ordinary_output_is_not_redacted():
    log = "$ docker run -p 80:80 -u 1000:1000 app\nSee http://localhost:8080/a and git@host:x.git"
    assert redact(log) == log


@pytest.mark.parametrize("shape", HOSTILE)
def test_a_hostile_log_yields_nothing(shape):
    assert mine(log_of(HOSTILE[shape], MAX_CHARS)) == []
