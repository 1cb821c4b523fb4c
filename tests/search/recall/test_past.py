"""The memory as it stood, and who may see that."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from unittest import mock
from uuid import UUID

import pytest

from memhold.core import begin
from memhold.db.sql import Params
from memhold.search.recall import past
from memhold.storage.masking import Cut
from memhold.storage.selectors import Selectors
from tests.support.curation import age, guest, link, merge
from tests.support.instance import subject_of

MARCH, APRIL, MAY = (datetime(2025, month, 1, tzinfo=UTC) for month in (3, 4, 5))
DEFAULTS = {"as_of": None, "history": False, "words": [], "likely": [], "span": None, "limit": 50}


class Reader:
    def __init__(self, instance, caller, **selectors):
        self.instance, self.caller, self.selectors = instance, caller, Selectors(**selectors)

    @asynccontextmanager
    async def reading(self):
        subject = await subject_of(self.instance, self.caller)
        async with begin(self.instance.services, subject, tenant_id=None, writes=False) as tx:
            # Other tests write to the common pool, which everyone reads.
            yield tx, self.selectors.corpus(tx).narrowed(lambda _: ["d.subcategory = 'past'"])

    async def texts(self, **arguments):
        async with self.reading() as (tx, corpus):
            return await past.texts(tx, corpus, **DEFAULTS | arguments)

    async def contents(self, **arguments):
        return [text.content for text in await self.texts(**arguments)]

    async def history(self, **arguments):
        return {text.content: text.status for text in await self.texts(history=True, **arguments)}

    async def at(self, as_of):
        """All that stood then: what the index would search, and the rest."""
        async with self.reading() as (tx, corpus):
            bind = Params()
            standing = past.standing_at(corpus, as_of).documents(bind)
            rows = await tx.conn.fetch(f"SELECT content FROM documents d WHERE {standing}", *bind)
        rest = await self.texts(as_of=as_of)
        assert all(text.status is None and text.newer is None for text in rest)
        return sorted([*(content for (content,) in rows), *(text.content for text in rest)])


@pytest.fixture
def member(instance, team):
    return Reader(instance, team)


def now():
    return datetime.now(UTC)


async def write(caller, slug, *contents, category="ops", occurred_at=MARCH, **attributes):
    """Stores each content in turn at one path."""
    for content in contents:
        path = f"{category}/past/{slug}"
        note = await caller.store(content, path, occurred_at=occurred_at.isoformat(), **attributes)
    return note


async def test_each_text_stands_from_its_time_until_the_next(instance, team, member):
    ada = await instance.person(team.tenant_id)
    note = await write(ada, "db", "# Port\n5433")
    await team.call("update_memory", document_id=note["id"], tags=["db"])
    first = now()
    await write(team, "db", "# Port\n5434")
    second = now()
    await write(team, "db", "# Port\n5435")

    assert await member.at(MARCH - timedelta(seconds=1)) == []
    assert await member.at(MARCH) == await member.at(first) == ["# Port\n5433"]
    assert await member.at(second) == ["# Port\n5434"]
    assert await member.at(now()) == ["# Port\n5435"]
    assert await member.texts() == []

    later, earlier = await member.texts(as_of=second, history=True)
    assert earlier == past.PastText(
        tenant_id=UUID(team.tenant_id),
        tenant_name=(await team.get(note))["tenant_name"],
        document_id=UUID(note["id"]),
        path="ops/past/db",
        title="Port",
        cut=Cut("# Port\n5433", 0, past.MAX_CHARS, masks=True),
        date=MARCH,
        by=f"{ada.email} (test)",
        version=1,
        status="earlier_version",
        newer=None,
    )
    assert (later.version, later.by, later.status) == (3, "test", None)
    assert first < later.date < second


async def test_a_first_text_counts_from_its_corrected_time(team, member):
    note = await write(team, "db", "5433")
    await team.call("update_memory", document_id=note["id"], occurred_at=MAY.isoformat())
    assert (await member.at(APRIL), await member.at(MAY)) == ([], ["5433"])
    await team.store("5434", "ops/past/db")
    assert (await member.at(APRIL), await member.at(MAY)) == ([], ["5433"])
    assert await member.history(as_of=APRIL) == {}


async def test_history_has_each_other_text_once(team, member):
    await write(team, "db", "A", "B", "A", "B")
    then = now()
    await write(team, "db", "C", "A")
    assert await member.contents(history=True) == ["C", "B"]
    assert await member.history(as_of=then) == {"B": None, "A": "earlier_version"}


async def test_a_superseded_note_stood_until_it_was_linked(instance, team, member):
    old = await write(team, "old", "draft", "5433")
    new = await write(team, "new", "5434", category="net", occurred_at=MAY)
    before = now()
    await link(team, new, "supersedes", old)

    assert (await member.at(APRIL), await member.at(before)) == (["draft"], ["5433", "5434"])
    assert await member.at(now()) == ["5434"]
    assert await member.history() == {"5433": "superseded", "draft": "earlier_version"}
    assert await member.history(as_of=before) == {"5433": None, "draft": "earlier_version"}
    selected = await Reader(instance, team, category="ops").texts(history=True)
    assert [text.newer for text in selected] == ["net/past/new"] * 2

    limited = Reader(instance, await instance.key(team.tenant_id, categories=["ops"]))
    hidden = await limited.texts(history=True, limit=1)
    await team.call("delete_document", document_id=new["id"])
    for (text,) in (hidden, await member.texts(history=True, limit=1)):
        assert (text.status, text.newer) == ("archived", None)


async def test_a_restored_note_did_not_stand_while_it_was_retired(instance, team, member):
    old, new, gone = [await write(team, name, name) for name in ("old", "new", "gone")]
    before = now()
    await link(team, new, "supersedes", old)
    await team.call("delete_document", document_id=gone["id"])
    meanwhile = now()
    for note in (old, gone):
        await team.call("restore_document", document_id=note["id"])

    assert await member.at(before) == await member.at(now()) == ["gone", "new", "old"]
    assert await member.at(meanwhile) == ["new"]
    assert await member.history(as_of=meanwhile) == {"old": "archived"}
    assert await member.history() == await member.history(as_of=before) == {}


@pytest.mark.parametrize("role", ["viewer", "editor", "tenant viewer", "stranger"])
async def test_only_members_see_the_past(instance, team, role):
    edited, kept = await write(team, "edited", "secret", "public"), await write(team, "k", "kept")
    old = await write(team, "old", "archived")
    await link(team, kept, "supersedes", old)
    shared = [(note, role) for note in (edited, kept, old) if role in ("viewer", "editor")]
    outsider = await guest(instance, *shared)
    if role == "tenant viewer":
        grant = "INSERT INTO tuples VALUES ('tenant', $1, 'viewer', 'user', $2)"
        await instance.sql(grant, team.tenant_id, outsider.subject_id)

    reader = Reader(instance, outsider)
    assert await reader.at(APRIL) == ([] if role == "stranger" else ["kept"])
    assert await reader.history(likely=[UUID(edited["id"])], words=["secret"]) == {}
    assert await reader.history(as_of=APRIL) == {}


async def test_limits_of_keys_and_selectors_hold(instance, team):
    await write(team, "a", "ops 1", "ops 2", tags=["db"])
    await write(team, "b", "hr 1", "hr 2", category="hr")
    limited = await instance.key(team.tenant_id, categories=["ops"], read_only=True)
    for reader in (Reader(instance, limited), Reader(instance, team, tags=["db"])):
        assert await reader.at(APRIL) == await reader.contents(history=True) == ["ops 1"]


@pytest.mark.parametrize("how", ["deleted", "purged", "forgotten", "expired"])
async def test_what_is_gone_never_shows(instance, team, member, how):
    note = await write(team, "db", "5433", "5434")
    admin = await instance.person(team.tenant_id, "admin")
    then = now()
    if how == "expired":
        expire = "UPDATE documents SET expires_at = now() WHERE id = $1"
        await instance.sql(expire, UUID(note["id"]))
    elif how == "forgotten":
        await admin.call("forget", ids=[note["id"]], dry_run=False)
    else:
        await admin.call("delete_document", document_id=note["id"], purge=how == "purged")
    assert await member.at(APRIL) == await member.at(then) == []
    assert await member.history() == await member.history(as_of=then) == {}


async def test_merges_bring_back_nothing_of_the_other_note(team, member):
    winner, loser = await write(team, "w", "ours"), await write(team, "l", "theirs")
    await merge(team, winner, loser)
    merged = now()
    assert await member.at(APRIL) == ["ours"]

    for _ in ("undo", "redo", "undo"):
        await team.call("restore_document", document_id=winner["id"])
    await team.call("delete_document", document_id=loser["id"])
    assert await member.at(merged) == await member.contents(history=True) == []


async def test_a_derived_note_counts_from_when_it_was_made(instance, team, member):
    note = await write(team, "summary", "in short")
    await instance.sql("UPDATE documents SET derived_by = 'x' WHERE id = $1", UUID(note["id"]))
    assert (await member.at(APRIL), await member.at(now())) == ([], ["in short"])


async def test_a_sensitive_note_is_found_as_in_a_search(team, member):
    await write(team, "health", "ill", "well", sensitivity=["health"])
    assert await member.at(APRIL) == ["ill"]


@pytest.mark.parametrize("mode", ["hard", "advisory"])
async def test_text_is_withheld_as_in_the_history(instance, mode):
    team = await instance.tenant(staleness_mode=mode)
    stale_then = await write(team, "a", "stale then")
    await age(instance, stale_then, 400)
    await write(team, "a", "fresh")
    stale_now = await write(team, "b", "stale now", "also stale")
    await instance.sql(
        "UPDATE sections SET created_at = '2020-01-01' WHERE document_id = $1",
        UUID(stale_now["id"]),
    )
    archived, fresh = await write(team, "c", "archived"), await write(team, "d", "recent", "new")
    await link(team, fresh, "supersedes", archived)
    await age(instance, archived, 400)

    shown = set()
    for note in (stale_then, stale_now, archived, fresh):
        (first,) = await team.call("get_document_history", document_id=note["id"], version=1)
        shown.add(first.get("content"))
    assert (shown == {None, "recent"}) == (mode == "hard")
    reader = Reader(instance, team)
    assert set(await reader.history()) == set(await reader.contents(as_of=APRIL)) == shown - {None}


async def test_a_time_whose_version_was_not_kept_has_no_text(new_instance):
    instance = await new_instance()
    team = await instance.tenant()
    member, times = Reader(instance, team), []
    for text, kept in (("A", True), ("B", False), ("C", True), ("D", False)):
        await instance.configure(history_enabled=kept)
        await write(team, "db", text)
        times.append(now())
    # When B replaced A is not known either.
    assert [await member.at(time) for time in times] == [[], [], ["C"], ["D"]]
    assert await member.contents(history=True) == ["C", "A"]


async def test_the_most_promising_come_first(team, member):
    contents = ["Report the backups.", "The port is 1.", "A port again.", "Quokka", "Port: quokkas"]
    notes = [
        await write(team, f"n{day}", content, occurred_at=MAY - timedelta(days=day))
        for day, content in enumerate(contents)
    ]
    for day in range(len(notes)):
        await write(team, f"n{day}", "replaced")

    async def order(**arguments):
        return [contents.index(text) for text in await member.contents(as_of=MAY, **arguments)]

    assert await order(limit=3) == [0, 1, 2]
    assert await order(words=["port", "quokk"]) == [4, 3, 1, 2, 0]
    assert await order(words=["port", "quokk"], likely=[UUID(notes[0]["id"])], limit=4) == [
        4,
        3,
        0,
        1,
    ]
    assert await order(words=["n3"], limit=1) == [3], "by its title"
    assert await order(span=(MAY - timedelta(days=3), MAY - timedelta(days=2))) == [2, 3]


@pytest.mark.parametrize("word", ["c++", "(a|b", "\\d", "100%", "***=", "école", "迁移"])
async def test_words_are_taken_literally(team, member, word):
    text = f"周五{word}" if word == "迁移" else f"See {word.upper()}."
    await write(team, "db", text, "Another 1.", "Now.")
    assert await member.contents(history=True, words=["", word], limit=1) == [text]


async def test_one_notes_versions_leave_room_for_another(team, member):
    await write(team, "rare", "port 1", "none")
    busy = await write(team, "busy", *(f"port {number}" for number in range(10, 16)))
    found = await member.contents(history=True, words=["port"], likely=[UUID(busy["id"])], limit=2)
    assert found == ["port 14", "port 1"]


async def test_a_long_text_is_cut_to_whole_lines_around_its_match(team, member):
    lines = [f"Línea {number} of the log.\n" for number in range(20_000)]
    lines[12_000] = "The quokka escaped.\n"
    await write(team, "log", "".join(lines), "Cleared.")

    (part,) = await member.contents(as_of=APRIL, words=["quokka"])
    assert "quokka" in part
    assert past.MAX_CHARS - 100 < len(part) <= past.MAX_CHARS
    assert set(part.splitlines(keepends=True)) <= set(lines)
    (opening,) = await member.contents(as_of=APRIL)
    assert opening.startswith(lines[0])


async def test_likely_notes_are_looked_at_first_within_the_bounds(team, member, monkeypatch):
    likely = [UUID((await write(team, "a", "a1", "a2", "a3", "a4"))["id"])]
    await write(team, "b", "b1", "b2", "b3")
    for bound, value, expected in [
        ("MAX_NOTES", 1, {"a1", "a2", "a3"}),
        ("MAX_TEXTS", 2, {"a1", "a2", "a3", "b2"}),
        ("MAX_TEXTS_PER_NOTE", 1, {"a3", "b2"}),
        ("MAX_VERSIONS", 2, {"a3", "b2"}),
        ("MAX_BYTES_READ", 5, {"a3", "b2", "a2"}),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(past, bound, value)
            assert set(await member.history(likely=likely)) == expected, bound


async def test_with_nothing_changed_since_it_takes_one_statement(team, member):
    await write(team, "db", "5433", "5434")
    with mock.patch.object(past, "ByShard", wraps=past.ByShard) as fetches:
        assert await member.texts(as_of=now()) == []
    assert fetches.call_count == 1
