"""Any series of writes leaves what a plain in-memory model says, and an index to match."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from uuid import UUID

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.curation import section_ids
from tests.support.instance import ToolError

pytestmark = pytest.mark.slow

WORDS = ["apple", "birch", "cedar", "delta", "ember"]
PATHS = ["a/one", "a/two", "b/one", "b/two"]
words = st.sampled_from(WORDS)
bodies = st.lists(words, min_size=1, max_size=3)
paths = st.sampled_from(PATHS)
picks = st.integers(0, 11)


@dataclass
class Note:
    path: str
    # The sections of each version, oldest first. A section is one word.
    versions: list[list[str]]
    state: str = "live"
    # Of its latest merge: its own version after that or its undo, the loser, the loser's version,
    # and whether it is undone.
    merge: tuple = (0, None, 0, False)

    @property
    def sections(self):
        return self.versions[-1]

    def change(self, sections, state="live"):
        if (sections, state) != (self.sections, self.state):
            self.add_version(sections, state)

    def add_version(self, sections, state="live"):
        self.versions.append(list(sections))
        self.state = state


def markdown(sections):
    return "\n\n".join(f"## Part\n\n{word}" for word in sections) + "\n"


def refused(error):
    return pytest.raises(ToolError, match=f"^{error}")


class Memory(RuleBasedStateMachine):
    def __init__(self, instance, loop, succeeded):
        super().__init__()
        self.instance, self.loop, self.succeeded = instance, loop, succeeded
        self.owner = self.wait(instance.person())
        self.notes = {}
        self.supersedes = {}

    def wait(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def call(self, tool, **arguments):
        result = self.wait(self.owner.call(tool, **arguments))
        self.succeeded[tool] += 1
        return result

    def rows(self, statement):
        rows = self.wait(self.instance.sql(statement, UUID(self.owner.tenant_id)))
        return [[str(v) if isinstance(v, UUID) else v for v in row] for row in rows]

    def section_ids(self, key):
        return self.wait(section_ids(self.owner, {"id": key}))

    def ids(self, *states):
        return [key for key, note in self.notes.items() if note.state in states]

    def pick(self, number, *states):
        ids = self.ids(*states)
        return ids[number % len(ids)]

    def occupant(self, path):
        return next((key for key in self.ids("live") if self.notes[key].path == path), None)

    def replaces(self, newer, older):
        return newer == older or any(
            self.replaces(target, older) for source, target in self.supersedes if source == newer
        )

    def revive(self, key, sections):
        self.notes[key].add_version(sections)
        self.supersedes = {ends: e for ends, e in self.supersedes.items() if ends[1] != key}

    @initialize(texts=st.lists(bodies, min_size=len(PATHS), max_size=len(PATHS)), newer=picks)
    def start(self, texts, newer):
        for path, body in zip(PATHS, texts, strict=True):
            self.store(path=path, body=body)
        self.supersede(first=newer, step=1)

    @rule(path=paths, body=bodies)
    def store(self, path, body):
        stored = self.wait(self.owner.store(markdown(body), path))
        if key := self.occupant(path):
            assert stored["id"] == key
            self.notes[key].change(body)
        else:
            self.notes[stored["id"]] = Note(path, [body])

    @precondition(lambda self: self.ids("live"))
    @rule(note=picks, section=picks, word=words)
    def update(self, note, section, word):
        key = self.pick(note, "live")
        sections = list(self.notes[key].sections)
        section %= len(sections)
        self.call("update_section", section_id=self.section_ids(key)[section], content=word)
        sections[section] = word
        self.notes[key].change(sections)

    @precondition(lambda self: len(self.ids("live")) > 1)
    @rule(first=picks, keep=st.lists(picks, min_size=1, max_size=4))
    def merge(self, first, keep):
        winner, loser = self.pick(first, "live"), self.pick(first + 1, "live")
        ids = self.section_ids(winner) + self.section_ids(loser)
        texts = self.notes[winner].sections + self.notes[loser].sections
        kept = {ids[number % len(ids)]: texts[number % len(ids)] for number in keep}
        self.call("merge_documents", winner_id=winner, loser_id=loser, sections_to_keep=list(kept))
        self.notes[winner].add_version(kept.values())
        self.notes[loser].change(self.notes[loser].sections, "deleted")
        self.record_merge(winner, loser)

    def record_merge(self, winner, loser):
        own, others = (len(self.notes[key].versions) for key in (winner, loser))
        self.notes[winner].merge = (own, loser, others, False)

    @precondition(lambda self: len(self.ids("live", "archived")) > 1)
    @rule(first=picks, step=st.integers(1, 3))
    def supersede(self, first, step):
        source, target = (self.pick(n, "live", "archived") for n in (first, first + step))
        edge = {"source_id": source, "target_id": target, "edge_type": "supersedes"}
        if self.replaces(target, source):
            with refused("invalid input"):
                self.call("link_documents", **edge)
        else:
            self.supersedes[source, target] = self.call("link_documents", **edge)["id"]
            self.notes[target].change(self.notes[target].sections, "archived")

    @precondition(lambda self: self.supersedes)
    @rule(number=picks)
    def unlink(self, number):
        (source, target), edge = list(self.supersedes.items())[number % len(self.supersedes)]
        if {source, target} & set(self.ids("deleted")):
            with refused("not found"):
                self.call("unlink_documents", edge_id=edge)
            return
        self.call("unlink_documents", edge_id=edge)
        del self.supersedes[source, target]
        others = {newer for newer, older in self.supersedes if older == target}
        if not others - set(self.ids("deleted")) and not self.occupant(self.notes[target].path):
            self.revive(target, self.notes[target].sections)

    @precondition(lambda self: self.ids("live", "archived"))
    @rule(note=picks)
    def delete(self, note):
        key = self.pick(note, "live", "archived")
        self.call("delete_document", document_id=key)
        self.notes[key].change(self.notes[key].sections, "deleted")

    @precondition(lambda self: self.notes)
    @rule(note=picks, version=st.none() | picks)
    def restore(self, note, version):
        key = self.pick(note, "live", "archived", "deleted")
        note = self.notes[key]
        if version is not None:
            version = 1 + version % len(note.versions)
        number = version or len(note.versions) - (note.state == "live")
        merged_at, loser_key, lost_at, undone = note.merge
        of_merge = merged_at == len(note.versions) == number + 1
        loser = self.notes.get(loser_key)
        returns = of_merge and loser and len(loser.versions) == lost_at
        unchanged = loser and (loser.state, loser.sections) == ("live", loser.versions[lost_at - 1])
        if (
            not number
            or self.occupant(note.path) not in (None, key)
            or (returns and self.occupant(loser.path))
            or (of_merge and undone and not unchanged)
        ):
            with refused("conflict" if number else "invalid input"):
                self.call("restore_document", document_id=key, version=version)
        else:
            self.call("restore_document", document_id=key, version=version)
            self.revive(key, note.versions[number - 1])
            if returns:
                self.revive(loser_key, loser.sections)
            if of_merge and undone:
                loser.change(loser.sections, "deleted")
                self.record_merge(key, loser_key)
            elif of_merge:
                note.merge = (len(note.versions), loser_key, lost_at, True)

    @precondition(lambda self: self.notes)
    @rule(note=picks)
    def purge(self, note):
        key = self.pick(note, "live", "archived", "deleted")
        self.call("delete_document", document_id=key, purge=True)
        del self.notes[key]
        self.supersedes = {ends: e for ends, e in self.supersedes.items() if key not in ends}

    @invariant()
    def documents_and_their_history_agree(self):
        rows = self.rows(
            """SELECT id, path, state, version, content, ARRAY(
                   SELECT content FROM document_versions
                   WHERE (tenant_id, document_id) = ($1, d.id) ORDER BY version)
               FROM documents d WHERE tenant_id = $1"""
        )
        assert {key: rest for key, *rest in rows} == {
            key: [
                note.path,
                note.state,
                len(note.versions),
                markdown(note.sections),
                [markdown(version) for version in note.versions],
            ]
            for key, note in self.notes.items()
        }

    @invariant()
    def the_index_holds_just_the_live_sections(self):
        live = Counter((key, w) for key in self.ids("live") for w in self.notes[key].sections)
        table = self.wait(self.instance.services.models.active()).space.table
        vectors = self.rows(
            f"""SELECT s.document_id, content FROM (
                    SELECT section_id FROM {table} WHERE tenant_id = $1 UNION ALL
                    SELECT section_id FROM pending_embeddings WHERE tenant_id = $1) v
                JOIN sections s ON (s.tenant_id, s.id) = ($1, v.section_id)"""
        )
        assert Counter(map(tuple, vectors)) == live
        totals = "SELECT sum(documents), sum(sections) FROM term_totals WHERE tenant_id = $1"
        assert [n or 0 for n in self.rows(totals)[0]] == [len(self.ids("live")), live.total()]
        postings = self.rows(
            "SELECT DISTINCT document_id, section_id FROM postings WHERE tenant_id = $1"
        )
        assert Counter(key for key, _ in postings) == Counter(key for key, _ in live.elements())
        hits = self.wait(
            self.owner.search(
                " ".join(WORDS), tenant_id=self.owner.tenant_id, semantic_weight=0, limit=100
            )
        )
        assert Counter((hit["document_id"], hit["content"]) for hit in hits) == live


async def test_any_series_of_writes_agrees_with_the_model(instance):
    loop, succeeded = asyncio.get_running_loop(), Counter()
    await asyncio.to_thread(
        run_state_machine_as_test,
        lambda: Memory(instance, loop, succeeded),
        settings=settings(max_examples=12, stateful_step_count=12),
    )
    assert len(succeeded) == 6, f"some kind of write never succeeded: {succeeded}"
