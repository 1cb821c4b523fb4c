"""Whether a revert restores every note exactly, how long it takes, and what a kill leaves.

An agent makes seeded changes of every kind to a tenant's notes. The server is killed during a first
revert. A second one runs to its end, and is then undone.
"""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random
from typing import Annotated, Any
from uuid import UUID

import typer

from benchmarks import BenchmarkError
from benchmarks.client import Client
from benchmarks.replicas import Cluster, cluster
from benchmarks.report import JsonOption, Table, announce, publish, run_command
from memhold.attributes import ATTRIBUTES

LONG_AGO = "2020-01-01T00:00:00Z"
_WORDS = ["port", "naïve", "日本語", "replica", "\t", "🙂", "[[n1]]", "pool  ", "\r\n", "lag"]
_WRITING = """SELECT count(*) FROM pg_stat_activity
              WHERE backend_xid IS NOT NULL AND query LIKE '%document_versions SET revert_id%'"""

app = typer.Typer(add_completion=False)


@app.command(help=__doc__)
def main(
    changes: Annotated[int, typer.Option(min=100, max=4000)] = 1000,
    notes: Annotated[int, typer.Option(min=10)] = 400,
    seed: int = 16,
    json_path: JsonOption = None,
) -> None:
    with cluster(1) as servers:
        row = measure(servers, Scribbler(seed, notes), changes)
    method = (
        f"{changes:,} calls of 12 kinds on {notes:,} notes. Notes are compared by text, path, "
        "state, title, attributes, sections, grants and links."
    )
    publish([Table(title="Reverting", rows={"revert": row}, method=method, decimals=2)], json_path)


def measure(servers: Cluster, scribbler: "Scribbler", changes: int) -> dict[str, float]:
    admin, (server,) = servers.admin, servers.replicas
    here = {"tenant_id": admin.call("create_tenant", name="reverting")["id"]}
    lead = admin.call("grant_user", **here, email="lead@example.org", role="admin")
    guest = admin.call("grant_user", **here, email="guest@example.org")
    manager, agent = (
        Client(server.url, admin.call("create_api_key", **here, **key)["key"])
        for key in ({"label": "lead", "subject_id": lead["id"]}, {"label": "agent"})
    )

    def picture() -> dict[str, Any]:
        return dict(json.loads(servers.fetch(picture_query(here["tenant_id"]))))

    def differing(expected: dict[str, Any]) -> int:
        now = picture()
        return sum(now.get(key) != expected.get(key) for key in now | expected)

    def timed(name: str, tool: str, **arguments: Any) -> Any:
        began = time.perf_counter()
        result = manager.call(tool, **arguments)
        row[f"{name}, s"] = time.perf_counter() - began
        return result

    announce("writing")
    scribbler.furnish(manager, guest["email"])
    before, row = picture(), dict[str, float]()
    scribbler.scribble(agent, changes)
    after, asked = picture(), {"actor": "agent", "since": LONG_AGO}
    timed("a page of activity", "list_activity", actor="agent")
    preview = timed("preview", "revert_changes", **asked)
    row |= {name: preview[name] for name in ("changes", "notes", "links", "left")}

    announce("killing")
    with ThreadPoolExecutor(1) as pool:
        killed = pool.submit(manager.call, "revert_changes", **asked, dry_run=False)
        while not servers.fetch(_WRITING):
            if killed.done():
                raise BenchmarkError("the revert ended before it could be killed; use more changes")
        server.kill()
    server.start()
    row["notes changed by the killed one"] = differing(after)

    announce("reverting")
    reverted = timed("revert", "revert_changes", **asked, dry_run=False)
    row["notes not restored"] = differing(before)
    timed("undo", "undo_revert", revert_id=reverted["revert_id"], dry_run=False)
    return row | {"notes not undone": differing(after)}


def picture_query(tenant_id: str) -> str:
    """As JSON by id: the notes that are not deleted, with their sections, grants and links."""
    return f"""WITH note AS MATERIALIZED (
        SELECT id, path, state, title, doc_type, content, {", ".join(ATTRIBUTES)},
               ARRAY(SELECT (heading, content)::text FROM sections s
                     WHERE (s.tenant_id, s.document_id) = (d.tenant_id, d.id)
                     ORDER BY ordinal) AS sections,
               ARRAY(SELECT (target_id, edge_type, strength, label)::text FROM edges
                     WHERE (tenant_id, source_id) = (d.tenant_id, d.id)
                       AND NOT (automatic OR in_text) ORDER BY 1) AS links
        FROM documents d WHERE tenant_id = '{UUID(tenant_id)}' AND state <> 'deleted')
        SELECT jsonb_object_agg(id, shown)::text FROM (
            SELECT *, ARRAY(SELECT t::text FROM tuples t WHERE object_type = 'document'
                            AND object_id = note.id::text ORDER BY 1) AS grants FROM note) shown"""


class Scribbler:
    """It has few spare paths, so that they are often swapped and reused."""

    def __init__(self, seed: int, notes: int) -> None:
        self.random, self.notes = Random(seed), notes
        self.paths = [f"{('ops', 'tools')[n % 2]}/n{n}" for n in range(notes * 5 // 4)]

    def furnish(self, manager: Client, guest: str) -> None:
        for path in self.paths[: self.notes]:
            self.store(manager, path)
            if self.random.random() < 0.3:
                manager.call("grant_document_access", path=path, email=guest, relation="viewer")
        self.scribble(manager, self.notes // 2)

    def scribble(self, client: Client, changes: int) -> Counter[str]:
        """Goes on until so many calls were accepted, and counts them by kind."""
        kinds = [
            *(self.store, self.append, self.correct, self.move, self.move, self.mark, self.clear),
            *(self.delete, self.restore, self.link, self.supersede, self.unlink, self.merge),
        ]
        made = Counter[str]()
        for _ in range(changes * 20):
            kind = self.random.choice(kinds)
            with suppress(BenchmarkError):
                if kind(client, self._path()):
                    made[kind.__name__] += 1
            if made.total() == changes:
                return made
        raise BenchmarkError("the server refuses nearly every change")

    def store(self, client: Client, path: str) -> Any:
        # A version of a long text holds only its difference.
        body = self._words(self.random.choice([5, 5, 500]))
        content = f"# {self.random.random()}\n{self._words(3)}\n\n## Facts\r\n{body}"
        return client.call("store_memory", path=path, content=content, **self._attributes())

    def append(self, client: Client, path: str) -> Any:
        return client.call("edit_document", path=path, append=self._words(4))

    def correct(self, client: Client, path: str) -> Any:
        text = f"## Facts {self.random.random()}"
        return client.call("edit_document", path=path, old_text="## Facts", new_text=text)

    def move(self, client: Client, path: str) -> Any:
        return client.call("edit_document", path=path, move_to=self._path())["status"] == "changed"

    def mark(self, client: Client, path: str) -> Any:
        return client.call("update_memory", path=path, **self._attributes())

    def clear(self, client: Client, path: str) -> Any:
        names = ["pinned", "ttl_days", "sensitivity", "consent", "tags"]
        return client.call("update_memory", path=path, clear=names)

    def delete(self, client: Client, path: str) -> Any:
        return client.call("delete_document", path=path)

    def restore(self, client: Client, path: str) -> Any:
        return client.call("restore_document", path=path)

    def link(self, client: Client, path: str, edge_type: str = "supports") -> Any:
        ends = {"source_id": path, "target_id": self._path(), "edge_type": edge_type}
        return client.call("link_documents", **ends, strength=self.random.random())

    def supersede(self, client: Client, path: str) -> Any:
        return self.link(client, path, "supersedes")

    def unlink(self, client: Client, path: str) -> Any:
        edges = client.call("list_edges", path=path)
        made = [edge for edge in edges if not (edge.get("in_text") or edge.get("automatic"))]
        return made and client.call("unlink_documents", edge_id=made[0]["id"])

    def merge(self, client: Client, path: str) -> Any:
        both = [client.call("get_document", path=each) for each in (path, self._path())]
        ids = {"winner_id": both[0]["id"], "loser_id": both[1]["id"]}
        kept = [note["sections"][-1]["id"] for note in both]
        return client.call("merge_documents", **ids, sections_to_keep=kept)

    def _path(self) -> str:
        return self.random.choice(self.paths)

    def _words(self, count: int) -> str:
        return " ".join(self.random.choices(_WORDS, k=count)) + f" {self.random.random()}"

    def _attributes(self) -> dict[str, Any]:
        pick = self.random.choice
        options = [
            ("tags", [pick("abc")]),
            ("project", pick(["atlas", "zeus"])),
            ("importance", self.random.random()),
            ("metadata", {pick("xyz"): self.random.random()}),
            ("title", f"Title {self.random.random()}"),
            ("occurred_at", f"2024-0{pick('123')}-01T00:00:00.000123Z"),
            ("sensitivity", [pick(["health", "legal"])]),
            ("consent", pick([True, False])),
            ("pinned", True) if self.random.random() < 0.7 else ("ttl_days", 30),
        ]
        return dict(self.random.sample(options, 2))


if __name__ == "__main__":
    run_command(app)
