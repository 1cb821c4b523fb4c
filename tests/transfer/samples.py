"""Small files in every format, and helpers that read them."""

import gzip
import io
import json
import zipfile

from memhold.transfer.reading import items, sources
from memhold.transfer.records import Link, Note, Problem

LIMITS = sources.Limits(files=50, unpacked_bytes=30 << 20)


def lines(*records):
    return "\n".join(json.dumps(record, ensure_ascii=False) for record in records)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


class Read:
    def __init__(self, source, options):
        found = list(items.read(source, items.ImportOptions(**options)))
        self.notes = [item for item in found if isinstance(item, Note)]
        self.links = [item for item in found if isinstance(item, Link)]
        self.texts = {note.path: note.content for note in self.notes}
        problems = [item for item in found if isinstance(item, Problem)]
        self.failed, self.skipped, self.warnings = (
            {problem.location: problem.reason for problem in problems if problem.outcome == outcome}
            for outcome in ("failed", "skipped", "warning")
        )
        self.total = len(found) - sum(problem.outcome == "warning" for problem in problems)


def read(data, name="export.json", **options):
    if not isinstance(data, str | bytes):
        data = json.dumps(data)
    data = data.encode() if isinstance(data, str) else data
    with sources.open_bytes(data, name=name, limits=LIMITS) as source:
        return Read(source, options)


def read_path(path, **options):
    with sources.open_path(path) as source:
        return Read(source, options)


def engram(kind, **data):
    return {"_type": kind, "_version": 1, "data": data}


def entity(name, *observations):
    return {"type": "entity", "name": name, "entityType": "service", "observations": observations}


def relation(source, target, label="writes to"):
    return {"type": "relation", "from": source, "to": target, "relationType": label}


VAULT = {
    "ops/Release Checklist.md": (
        "---\ntitle: Release Checklist\ntype: note\npermalink: ops/release-checklist\n"
        "tags: [ops, release]\ncreated: 2026-03-04\n---\n"
        "- [rule] Tag before building #ci (since March)\n- depends_on [[Build Pipeline]]\n"
    ),
    "ops/ci/deep/Build Pipeline.md": "Runs before [[ops/release-checklist|a release]], [[Gone]].",
    "blank.md": " \n",
    "broken.md": "exit\0code",
}

MEM0 = {
    "results": [
        {
            "id": "3f0c1d52",
            "memory": "Prefers tabs at the café",
            "hash": "abc",
            "user_id": "u1",
            "categories": ["style"],
            "metadata": {"app": "cli", "nested": {"a": 1}},
            "created_at": "2026-03-04T09:00:00-08:00",
            "updated_at": None,
        },
        {"id": "old", "memory": "On call", "user_id": "u1", "expiration_date": "2020-01-01"},
        {"id": "broken", "memory": None},
    ]
}

OPENMEMORY = [
    {"id": state, "content": f"A {state} one", "state": state, "categories": ["work"], "app": "ide"}
    for state in ("active", "paused", "archived", "deleted")
]

GRAPH = [
    entity("Billing API", "Runs on port 8443", "Owned by the café team"),
    entity("Ledger"),
    relation("Billing API", "Ledger"),
    relation("Billing API", "Nowhere"),
    relation("Ledger", "Ledger"),
]

SERVICE = {
    "export_metadata": {"total_memories": 2},
    "memories": [
        {
            "content": "Use UTC in logs",
            "content_hash": "a" * 64,
            "tags": ["agent:reviewer"],
            "memory_type": "decision",
            "metadata": {"by": "ops"},
            "created_at": 1772614800.5,
            "embedding": [0.1, 0.2],
        },
        {"content": "No type", "content_hash": "b" * 64, "created_at_iso": "2026-01-02T00:00:00Z"},
    ],
}

ENGRAM = [
    engram("header", exported_at="2026-04-01T00:00:00Z"),
    engram("link", source_id="n1", target_id="n2", relation="explains", strength=0.4),
    engram(
        "note",
        note_id="n1",
        tenant_id="theirs",
        session_id="s1",
        role="user",
        content="Ship on Tuesdays.",
        summary="Release day",
        keywords=["ship"],
        importance=0.7,
        created_at="2026-03-01T09:00:00Z",
    ),
    engram("note", note_id="n2", content="Fridays are frozen."),
    engram("session", session_id="s1", project="atlas"),
    engram("mystery"),
]

IDEADESIGN = [
    {
        "id": "a1",
        "type": "preference",
        "subject": "editor theme",
        "content": "Solarized light",
        "ownerId": "u1",
        "useCount": 4,
        "pinned": True,
        "expiresAt": "2999-01-01T00:00:00Z",
        "sensitivity": ["pii"],
    },
    {"id": "a2", "type": "fact", "subject": "cut", "content": "x" * 279 + "…"},
    {"id": "a3", "type": "fact", "subject": "past", "content": "y", "expiresAt": "2020-01-01"},
]

GREGPRIDAY = {
    "results": [
        {
            "id": "mem_1",
            "content": {"text": "Invoices go out monthly.", "timestamp": "2025-11-02T10:00:00Z"},
            "metadata": {
                "importance": "high",
                "memoryType": "semantic",
                "emotion": {"intensity": 0.4},
                "dynamics": {"accessCount": 3, "stability": "canonical"},
                "relationships": [{"targetId": "mem_3", "type": "supports", "weight": 0.5}],
            },
        },
        {
            "id": "mem_2",
            "content": {"text": "Invoices go out weekly."},
            "metadata": {"supersededById": "mem_1"},
        },
        {"id": "mem_3", "content": {"text": "Finance closes the books monthly."}},
    ],
    "index": "work",
}

DENYER = [
    {
        "id": 7,
        "content": "Lint with ruff.",
        "memory_type": "project",
        "tags": ["ci"],
        "is_hot": True,
        "access_count": 2,
        "trust_score": 0.9,
        "project_id": "atlas",
        "created_at": "2026-01-20T08:00:00",
    }
]

NATIVE = [
    {"type": "header", "format": "memhold", "version": 1},
    {"type": "document", "path": "a/new", "markdown": "# New\r\n", "attributes": {"tags": ["x"]}},
    {"type": "document", "path": "a/b/old", "markdown": "Old", "archived": True},
    {"type": "document", "path": "../up", "markdown": "No"},
    {"type": "link", "source": {"path": "a/new"}, "target": {"path": "a/b/old"}},
]

# For each format: a file's name, its bytes, and how many records it holds.
EXPORTS = {
    "markdown": ("vault.zip", zipped(VAULT), 4),
    "memhold": ("export.jsonl", lines(*NATIVE).encode(), 4),
    "mem0": ("mem0.json", json.dumps(MEM0).encode(), 3),
    "openmemory": (
        "memories_export.zip",
        zipped(
            {
                "memories.jsonl.gz": gzip.compress(lines(*OPENMEMORY).encode()),
                "memories.json": json.dumps({"memories": OPENMEMORY}),
            }
        ),
        4,
    ),
    "mcp-memory": ("memory.json", lines(*GRAPH).encode(), 5),
    "mcp-memory-service": ("service.json", json.dumps(SERVICE).encode(), 2),
    "engram": ("engram.jsonl", lines(*ENGRAM).encode(), 5),
    "ideadesignmedia": ("items.json", json.dumps({"items": IDEADESIGN}).encode(), 3),
    "gregpriday": ("scan.json", json.dumps(GREGPRIDAY).encode(), 3),
    "michael-denyer": ("list.json", json.dumps(DENYER).encode(), 1),
}
