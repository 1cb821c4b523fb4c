"""Gives headings without a body their sections, and the current versions all their attributes.

Of the live code it uses only the splitter and the tokeniser, which the rows must agree with.
"""

import hashlib
from collections import Counter
from datetime import datetime
from uuid import UUID, uuid4

from asyncpg import Connection, Record

from memhold.db.revisions import execute, run
from memhold.text import terms
from memhold.text.sections import SectionSpan, split

revision = "0010"
down_revision = "0009"

BATCH_NOTES = 200
# A batch ends with the note that passes this size.
BATCH_BYTES = 2**21
# The rows written here lack what later versions index, so they must count as outdated.
TOKENISER = 1


def upgrade() -> None:
    # The trigger takes any update of a retired or sensitive note for a reason to drop annotations.
    execute("ALTER TABLE documents DISABLE TRIGGER discard_inferences")
    run(_split_again)
    execute("ALTER TABLE documents ENABLE TRIGGER discard_inferences")
    execute(f"""
UPDATE document_versions v SET attributes = jsonb_build_object(
    'occurred_at', {_json_time("d.occurred_at")}, 'expires_at', {_json_time("d.expires_at")},
    'role', d.role, 'session_id', d.session_id, 'pinned', d.pinned,
    'sensitivity', d.sensitivity, 'consent', d.consent) || v.attributes
FROM documents d WHERE (v.tenant_id, v.document_id, v.version) = (d.tenant_id, d.id, d.version)
""")


def _json_time(column: str) -> str:
    """As pydantic writes it, since history compares versions in their JSON form."""
    text = f"""to_char({column} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')"""
    return f"replace({text}, '.000000', '')"


async def _split_again(conn: Connection) -> None:
    after = UUID(int=0), UUID(int=0)
    # What the index gains, by tenant and category.
    gained, length = Counter[tuple[UUID, str]](), Counter[tuple[UUID, str]]()
    while notes := await conn.fetch(_NEXT_NOTES, *after, BATCH_NOTES, BATCH_BYTES):
        for note in notes:
            sections = split(note["content"]).sections
            headings_alone = all(section.heading and not section.content for section in sections)
            if len(sections) == note["section_count"] and not headings_alone:
                continue
            key, place = (note["tenant_id"], note["id"]), (note["tenant_id"], note["category"])
            stored = await conn.fetch(_STORED, *key)
            # As everywhere else, a text is as old as its oldest section.
            age = min(row["checked_at"] for row in stored)
            if headings_alone:  # it was one section that held the whole text
                for (terms_lost,) in await conn.fetch(_REMOVE, *key):
                    gained[place] -= 1
                    length[place] -= terms_lost
                stored = []
            added = await _add_sections(conn, key, sections, stored, age)
            if added and note["state"] == "live":
                gained[place] += len(added)
                length[place] += await _index(conn, note, added)
        after = notes[-1]["tenant_id"], notes[-1]["id"]
    await conn.executemany(_ADD_TOTALS, [(*at, gained[at], length[at]) for at in gained])
    await conn.execute(_QUEUE_EMBEDDING, list({tenant_id for tenant_id, _ in gained}))


async def _add_sections(
    conn: Connection,
    key: tuple[UUID, UUID],
    sections: list[SectionSpan],
    stored: list[Record],
    age: datetime,
) -> dict[UUID, SectionSpan]:
    added, rows, moved = {}, [], []
    for ordinal, section in enumerate(sections):
        text = f"{section.heading or ''}\0{section.content}"
        digest = hashlib.blake2b(text.encode(), digest_size=16).digest()
        if len(moved) < len(stored) and stored[len(moved)]["digest"] == digest:
            moved.append((key[0], stored[len(moved)]["id"], ordinal))
        else:
            added[section_id := uuid4()] = section
            rows.append((*key, section_id, ordinal, section.heading, section.content, digest, age))
    if len(moved) < len(stored):
        return {}  # a later splitter differs in more than this, and has its own migration
    await conn.executemany(_MOVE, moved)
    await conn.executemany(_INSERT, rows)
    await conn.execute(_RECOUNT, *key, len(sections))
    return added


async def _index(conn: Connection, note: Record, added: dict[UUID, SectionSpan]) -> int:
    """Writes their keywords, leaves their vectors pending, and returns how many terms they have."""
    key, entries = (note["tenant_id"], note["id"]), []
    title = terms.terms(note["title"])
    for section_id, section in added.items():
        counts = Counter(terms.terms(section.heading or ""))
        in_heading = len(counts)
        counts.update(terms.terms(section.content) + title)
        entry = counts.total(), list(counts), list(counts.values()), in_heading, TOKENISER
        entries.append((*key, section_id, *entry))
    await conn.executemany(_INDEX, entries)
    return sum(entry[3] for entry in entries)


_NEXT_NOTES = """
SELECT * FROM (
    SELECT *, sum(octet_length(content)) OVER (ORDER BY tenant_id, id)
                  - octet_length(content) AS before
    FROM (SELECT tenant_id, id, state, category, title, content, section_count FROM documents
          WHERE (tenant_id, id) > ($1, $2) AND content LIKE '%##%'
          ORDER BY tenant_id, id LIMIT $3) page
) sized WHERE before < $4 ORDER BY tenant_id, id
"""
_STORED = """
SELECT id, digest, coalesce(verified_at, created_at) AS checked_at FROM sections
WHERE (tenant_id, document_id) = ($1, $2) ORDER BY ordinal
"""
_REMOVE = """
WITH removed AS (DELETE FROM sections WHERE (tenant_id, document_id) = ($1, $2)),
     unlisted AS (DELETE FROM postings p USING section_terms t
                  WHERE (t.tenant_id, t.document_id) = ($1, $2) AND p.tenant_id = $1
                    AND p.term = ANY (t.terms) AND p.section_id = t.section_id)
SELECT length FROM section_terms WHERE (tenant_id, document_id) = ($1, $2)
"""
_MOVE = "UPDATE sections SET ordinal = $3 WHERE (tenant_id, id) = ($1, $2) AND ordinal <> $3"
_INSERT = """
INSERT INTO sections
    (tenant_id, document_id, id, ordinal, heading, content, digest, created_at, updated_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8)
"""
_RECOUNT = """
WITH d AS (UPDATE documents SET section_count = $3 WHERE (tenant_id, id) = ($1, $2)
           RETURNING version)
UPDATE document_versions SET section_times = ARRAY(
    SELECT coalesce(verified_at, created_at) FROM sections
    WHERE (tenant_id, document_id) = ($1, $2) ORDER BY ordinal)
WHERE (tenant_id, document_id, version) = ($1, $2, (TABLE d))
"""
_INDEX = """
WITH listed AS (INSERT INTO section_terms VALUES ($1, $2, $3, $4, $5, $6, $7, $8)),
     pending AS (INSERT INTO pending_embeddings SELECT $1, id, $3, $2 FROM embedding_spaces
                 WHERE state <> 'retired' AND dimension > 0)
INSERT INTO postings (tenant_id, document_id, section_id, length, term, count, heading_terms)
SELECT $1, $2, $3, $4, term, count, CASE WHEN at <= $7::smallint THEN $7 ELSE 0 END
FROM unnest($5::text[], $6::integer[]) WITH ORDINALITY t (term, count, at)
"""
_ADD_TOTALS = """
INSERT INTO term_totals (tenant_id, category, documents, sections, length)
VALUES ($1, $2, 0, $3, $4)
"""
_QUEUE_EMBEDDING = """
INSERT INTO pgqueuer (priority, status, entrypoint, payload)
SELECT 0, 'queued', 'embed_pending', convert_to(json_build_object('tenant_id', t)::text, 'UTF8')
FROM unnest($1::uuid[]) t
WHERE EXISTS (SELECT FROM embedding_spaces WHERE state = 'active' AND dimension > 0)
"""
