"""What 0.1.0 left out, its data gains on upgrade: empty sections, attributes, and authors."""

import json
import shutil

import asyncpg
import pytest
from pydantic_core import to_jsonable_python

from memhold.assets import MIGRATIONS
from memhold.core import NoPayload
from memhold.db import revisions
from memhold.db.address import connect_arguments
from memhold.index import keywords
from memhold.storage.authorship import DATE
from memhold.storage.index_jobs import renew_terms
from tests.promises.release import EMBEDDING, RELEASES, RESTORES, TURN
from tests.promises.test_releases import imported, load_backup, load_dump

RELEASE = RELEASES / "0.1.0-e35d051"
DRILLS = json.loads((RELEASE / "expected.json").read_text())["drills"]
SECTIONS = [
    ("Never restore on the primary", ""),
    ("Steps", "Stop the pooler."),
    ("Ask the quokka", ""),
    ("Checks", "Count the rows."),
    ("Tell the wombat", ""),
]
RECORDED = ["occurred_at", "role", "session_id", "expires_at", "pinned", "sensitivity", "consent"]
# Everything but what the migration is meant to change.
UNCHANGED = [
    "SELECT to_jsonb(d) - 'section_count' FROM documents d",
    "SELECT to_jsonb(s) - 'ordinal' FROM sections s WHERE content <> ''",
    "SELECT to_jsonb(v) - 'attributes' - 'section_times' FROM document_versions v",
    """SELECT to_jsonb(v) FROM document_versions v JOIN documents d
       ON d.id = v.document_id AND d.version > v.version""",
    "SELECT xmin::text, id FROM documents WHERE content NOT LIKE '%quokka%'",
    *(f"SELECT to_jsonb(t) FROM {table} t" for table in ("annotations", "edges", "audit_log")),
    *(f"SELECT to_jsonb(t) FROM {table} t" for table in ("backlog", "feeds", "vectors_1")),
]
INDEX = [
    "SELECT to_jsonb(t) FROM section_terms t",
    "SELECT to_jsonb(t) FROM postings t",
    """SELECT tenant_id, category, sum(documents), sum(sections), sum(length) FROM term_totals
       GROUP BY 1, 2""",
]
# Pairs of statements that give the same rows while the index is whole, whatever its tokeniser.
WHOLE = {
    "SELECT section_id FROM section_terms": """
        SELECT s.id FROM sections s JOIN documents d ON d.id = s.document_id
        WHERE d.state = 'live'""",
    "SELECT section_id, term, count, length FROM postings": """
        SELECT section_id, unnest(terms), unnest(counts), length FROM section_terms""",
    INDEX[2]: """
        SELECT d.tenant_id, category, count(DISTINCT d.id), count(*), sum(length)
        FROM section_terms t JOIN documents d ON d.id = t.document_id GROUP BY 1, 2""",
}
# The terms of the sections that the migration adds, less those that only their note's labels have.
ADDED = """SELECT section_id, term, count, length, heading_terms FROM postings
           WHERE count > 0 AND section_id IN (SELECT id FROM sections WHERE content = '')"""


def texts(note):
    return [(section["heading"], section["content"]) for section in note["sections"]]


async def snapshot(conn, statements):
    return [sorted(map(tuple, await conn.fetch(statement))) for statement in statements]


@pytest.fixture
async def conn(empty_database_url):
    """To the release's database, which is not migrated yet."""
    await load_dump(empty_database_url, RELEASE)
    conn = await asyncpg.connect(**connect_arguments(empty_database_url))
    await conn.execute("SET memhold.operator = 'on'")
    yield conn
    await conn.close()


@pytest.fixture
def migrate(empty_database_url):
    return lambda: revisions.upgrade(connect_arguments(empty_database_url), "0010")


async def test_the_migration_changes_nothing_else(conn, migrate):
    await conn.execute(
        """INSERT INTO annotations
           SELECT tenant_id, id, 'a model', 'a summary', NULL, '{}', '{}', '{}' FROM documents"""
    )
    before = await snapshot(conn, UNCHANGED)
    await migrate()
    assert await snapshot(conn, UNCHANGED) == before

    await conn.execute("UPDATE documents SET state = 'archived'")
    assert not await conn.fetch("TABLE annotations"), "the trigger is on again"


@pytest.mark.parametrize("batch", ["", "BATCH_NOTES = 2", "BATCH_BYTES = 1"])
async def test_notes_in_every_state_are_split_again(conn, migrate, batch, tmp_path, monkeypatch):
    scripts = shutil.copytree(MIGRATIONS, tmp_path / "alembic")
    (script,) = scripts.glob("versions/0010_*.py")
    script.write_text(script.read_text() + batch)
    monkeypatch.setattr(revisions, "MIGRATIONS", scripts)
    await migrate()

    notes = await conn.fetch(
        """SELECT id, state, section_count, section_times FROM documents d JOIN document_versions v
           ON (v.document_id, v.version) = (d.id, d.version) WHERE d.content = $1""",
        RESTORES,
    )
    assert sorted(note["state"] for note in notes) == ["archived", "deleted", "live", "live"]
    for note_id, state, count, times in notes:
        rows = await conn.fetch(
            """SELECT ordinal, heading, content, coalesce(verified_at, created_at),
                      EXISTS (SELECT FROM pending_embeddings WHERE section_id = s.id),
                      EXISTS (SELECT FROM postings WHERE section_id = s.id)
               FROM sections s WHERE document_id = $1 ORDER BY ordinal""",
            note_id,
        )
        ordinals, headings, contents, ages, pending, indexed = map(list, zip(*rows, strict=True))
        assert (count, ordinals) == (5, [0, 1, 2, 3, 4])
        assert list(zip(headings, contents, strict=True)) == SECTIONS
        assert times == ages
        assert ages[0] == ages[2] == ages[4] == min(ages[1], ages[3])
        assert pending == [state == "live" and not content for content in contents]
        assert indexed == [state == "live"] * 5


async def check_the_index(conn, empty_database_url):
    """It is whole once migrated, and as if written anew once its outdated notes are renewed."""
    await revisions.upgrade(connect_arguments(empty_database_url))
    assert await snapshot(conn, WHOLE) == await snapshot(conn, WHOLE.values())
    added = await snapshot(conn, [ADDED])
    assert added[0]

    for key in await keywords.outdated(conn):
        await keywords.renew(conn, *key)
    renewed = await snapshot(conn, INDEX)
    assert await snapshot(conn, [ADDED]) == added
    assert await snapshot(conn, WHOLE) == await snapshot(conn, WHOLE.values())

    for key in await conn.fetch("SELECT tenant_id, id FROM documents"):
        await keywords.renew(conn, *key)
    assert await snapshot(conn, INDEX) == renewed


async def test_the_keyword_index_becomes_as_if_written_anew(conn, empty_database_url):
    await check_the_index(conn, empty_database_url)


@pytest.mark.parametrize("load", [load_dump, load_backup])
@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)
async def test_recall_finds_old_notes_at_once_and_by_tag_once_renewed(
    release, load, empty_database_url, new_instance
):
    await load(empty_database_url, release)
    instance = await new_instance(empty_database_url, embedding=EMBEDDING, bootstrapped=False)
    lead = instance.caller(json.loads((release / "expected.json").read_text())["key"])
    # Its own tag, db, is in its path too.
    await instance.sql("UPDATE documents SET tags = tags || '{pangolin}' WHERE slug = 'runbook'")

    before = await lead.call("recall", query="PAY-4821")
    note = before["notes"][0]
    assert (before["verdict"], note["path"]) == ("found", "ops/db/runbook")
    assert "See PAY-4821." in note["text"]
    assert note["by"].endswith("@example.org")
    assert await lead.search("pangolin", semantic_weight=0) == [], "not renewed yet"

    await renew_terms.handler(instance.services, NoPayload())
    assert (await lead.call("recall", query="PAY-4821"))["notes"][0] == note
    for tag in ("db", "pangolin"):
        assert (await lead.search(tag, semantic_weight=0))[0]["path"] == "ops/db/runbook"
    by_tag = await lead.call("recall", query="pangolin")
    assert (by_tag["verdict"], by_tag["notes"][0]["path"]) == ("found", "ops/db/runbook")


@pytest.mark.parametrize("headings", [["Only"], ["One", "Two"]])
async def test_a_note_of_headings_alone_trades_its_one_section_for_theirs(
    conn, migrate, empty_database_url, headings
):
    text = "# Plan\n" + "\n".join(f"## {heading}" for heading in headings)
    note_id, age = await conn.fetchrow(
        """WITH d AS (UPDATE documents SET content = $1 WHERE id = (
                          SELECT id FROM documents WHERE state = 'live' AND section_count = 1
                          ORDER BY path LIMIT 1) RETURNING id)
           UPDATE sections SET heading = NULL, content = $1, verified_at = '2020-01-01Z'
           WHERE document_id = (TABLE d) RETURNING document_id, verified_at""",
        text,
    )
    await migrate()

    query = "SELECT heading, content, created_at FROM sections WHERE document_id = $1"
    rows = await conn.fetch(f"{query} ORDER BY ordinal", note_id)
    assert list(map(tuple, rows)) == [(heading, "", age) for heading in headings]
    await check_the_index(conn, empty_database_url)
    orphans = "SELECT FROM postings WHERE section_id NOT IN (SELECT id FROM sections)"
    assert await conn.fetch(orphans) == []


async def test_current_versions_record_attributes_as_the_writer_does(conn, migrate):
    await conn.execute(
        "UPDATE documents SET occurred_at = '1000-01-02 0:0:0.12Z' WHERE slug = 'old'"
    )
    await migrate()
    notes = await conn.fetch(
        """SELECT d.*, v.attributes FROM documents d JOIN document_versions v
           ON (v.document_id, v.version) = (d.id, d.version)"""
    )
    assert len(notes) == 9
    for note in notes:
        recorded = json.loads(note["attributes"])
        assert recorded["tags"] == note["tags"]
        for name in RECORDED:
            assert recorded[name] == to_jsonable_python(note[name])


@pytest.mark.parametrize("load", [load_dump, load_backup])
async def test_an_upgraded_note_is_found_edited_and_undone(load, empty_database_url, new_instance):
    await load(empty_database_url, RELEASE)
    instance = await new_instance(empty_database_url, embedding=EMBEDDING, bootstrapped=False)
    lead = instance.caller(DRILLS["key"])
    note = await lead.call("get_document", category="drills", slug="live")
    assert texts(note) == SECTIONS
    assert [bool(section.get("verified_at")) for section in note["sections"]] == [0, 0, 0, 1, 0]

    assert (await lead.search("quokka", semantic_weight=0))[0]["heading"] == "Ask the quokka"
    await instance.embedded()
    hit = (await lead.search("Restores: Tell the wombat", semantic_weight=1))[0]
    assert (hit["heading"], hit["similarity"] > 0.9) == ("Tell the wombat", True)

    later = {"occurred_at": "2026-01-01T00:00:00Z", "role": "assistant", "session_id": "s2"}
    await lead.call("update_memory", document_id=note["id"], **later)
    undone = await lead.call("restore_document", document_id=note["id"])
    assert {name: undone[name] for name in TURN} == TURN

    await lead.call("update_section", section_id=note["sections"][3]["id"], content="Sum them.")
    edited = await lead.get(note, format="markdown")
    assert edited["content"] == RESTORES.replace("Count the rows.", "Sum them.")

    (deleted,) = await lead.call("list_documents", state="deleted")
    assert texts(await lead.call("restore_document", document_id=deleted["id"])) == SECTIONS


@pytest.mark.parametrize("name", ["drills-export.jsonl", "drills-export.zip"])
async def test_an_export_gains_its_empty_sections(name, instance, team):
    await imported(instance, team, RELEASE / name)
    assert texts(await team.call("get_document", category="drills", slug="live")) == SECTIONS
    assert (await team.search("quokka", semantic_weight=0))[0]["heading"] == "Ask the quokka"


async def credited(conn, path):
    """The `by` and `date` of each of the note's sections that has a body."""
    rows = await conn.fetch(
        f"""SELECT s.author, {DATE} FROM documents d JOIN sections s ON s.document_id = d.id
            WHERE d.path = $1 AND s.content <> '' ORDER BY s.ordinal""",
        path,
    )
    return list(map(tuple, rows))


async def versions_of(conn, path):
    return await conn.fetch(
        """SELECT v.*, d.occurred_at FROM documents d JOIN document_versions v
           ON v.document_id = d.id WHERE d.path = $1 ORDER BY v.version""",
        path,
    )


async def test_old_notes_gain_their_authors_and_dates(conn, empty_database_url):
    service = "SELECT subject_id FROM credentials WHERE label = 'bootstrap'"
    await conn.execute(
        f"""UPDATE documents SET occurred_at = created_at WHERE path = 'drills/live';
            UPDATE document_versions v SET actor = CASE d.path
                WHEN 'drills/live' THEN ({service}) ELSE 'service-whose-key-is-purged' END
            FROM documents d WHERE d.id = v.document_id
            AND (d.path, v.version) IN (('drills/live', 2), ('ops/old', 2), ('ops/new', 1));
            INSERT INTO annotations
            SELECT tenant_id, id, 'model', 'summary', NULL, '{{}}', '{{}}', '{{}}' FROM documents"""
    )
    kept = ["TABLE annotations", "SELECT id, version, updated_at, content FROM documents"]
    before = await snapshot(conn, kept)
    await revisions.upgrade(connect_arguments(empty_database_url))
    assert await snapshot(conn, kept) == before

    first, second = await versions_of(conn, "drills/live")
    assert await credited(conn, "drills/live") == [
        ("bootstrap", second["created_at"]),
        (first["actor"], first["occurred_at"]),
    ]
    assert [(v["author"], v["rewritten_at"], v["text_date"]) for v in (first, second)] == [
        (first["actor"], None, first["occurred_at"]),
        ("bootstrap", second["created_at"], second["created_at"]),
    ]
    stored, archived = await versions_of(conn, "ops/old")
    assert await credited(conn, "ops/old") == [(stored["actor"], stored["occurred_at"])]
    assert (archived["author"], archived["text_version"]) == (stored["actor"], 1)
    assert (await credited(conn, "ops/new"))[0][0] == "unknown"


async def test_old_notes_without_history_name_their_sole_author(conn, empty_database_url):
    first, second = await versions_of(conn, "ops/db/runbook")
    await conn.execute(
        """DELETE FROM document_versions;
           UPDATE documents SET sole_author = NULL WHERE path = 'ops/old'"""
    )
    await revisions.upgrade(connect_arguments(empty_database_url))
    assert await credited(conn, "ops/db/runbook") == [(first["actor"], second["created_at"])] * 2
    assert (await credited(conn, "ops/old"))[0][0] == "unknown"
    rewritten = await conn.fetch("SELECT path FROM documents WHERE rewritten_at IS NOT NULL")
    assert sorted(path for (path,) in rewritten) == ["drills/live", "ops/db/runbook"]


@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)
async def test_a_restored_backup_gains_its_authors(release, empty_database_url):
    await load_backup(empty_database_url, release)
    conn = await asyncpg.connect(**connect_arguments(empty_database_url))
    await conn.execute("SET memhold.operator = 'on'")
    authors = await conn.fetch(
        """SELECT author FROM documents UNION SELECT author FROM sections
           UNION SELECT author FROM document_versions"""
    )
    await conn.close()
    assert {author.partition("@")[2] for (author,) in authors} == {"example.org"}
