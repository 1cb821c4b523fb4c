"""Keeps the postings, and the totals that BM25 needs, in step with a document's sections."""

import asyncio
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, islice, repeat
from typing import NamedTuple
from uuid import UUID

from pydantic_core import to_json

from memhold.db.sql import Connection, Writes, opaque_param
from memhold.index import lists
from memhold.sizes import by_size
from memhold.text import passages, terms

# Two masks in a posting let a search score passages and phrases without reading any text.
# `stretches` has a bit for each of so many equal stretches of the section, set if a passage that
# starts there holds the term. `followers` has the `bit_of` each term that comes right after it.
BITS = 31
EVERYWHERE = 2**BITS - 1
# A section of this length can be extended, until it has grown by this share.
LONG_CHARS = 8000
MOST_GROWTH = 1 / 8
# A posting takes about 240 bytes. So a section after the first repeats only so many terms of the
# title, and one more for each so many bytes of the note's average section.
TITLE_TERMS = 3
BYTES_PER_TITLE_TERM = 12
# Making a section's entry takes as long as analysing so many characters.
_ENTRY_CHARS = 20


@dataclass(frozen=True)
class Terms:
    """A section's terms. The first `in_heading` of them are its heading's."""

    in_heading: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    stretches: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    followers: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))

    def add(self, found: Sequence[str], stretches: int) -> None:
        self.counts.update(found)
        for term in found:
            self.stretches[term] |= stretches
        for term, following in terms.adjacent(found):
            self.followers[term] |= bit_of(following)


class Place(NamedTuple):
    """Where a document is indexed."""

    tenant_id: UUID
    document_id: UUID
    category: str


class Names(NamedTuple):
    """What a note is also found by. The title counts in every section, the labels in the first."""

    title: str = ""
    labels: str = ""
    first_section: UUID | None = None


class Added(NamedTuple):
    """Sections of a document that enter the index."""

    place: Place
    names: Names
    sections: Mapping[UUID, Terms]
    # The average size of all its sections.
    section_bytes: int


class _Change(NamedTuple):
    documents: int = 0
    sections: int = 0
    length: int = 0


def labels(path: str, project: str | None, tags: Sequence[str], keywords: Sequence[str]) -> str:
    return " ".join([*path.split("/"), project or "", *tags, *keywords])


@lru_cache(maxsize=20_000)
def bit_of(term: str) -> int:
    return 1 << zlib.crc32(term.encode()) % BITS


def analyse(heading: str | None, content: str) -> Terms:
    """Takes CPU time, so it is done before the transaction."""
    in_heading = terms.terms(heading or "")
    found = Terms(len(set(in_heading)))
    found.add(in_heading, EVERYWHERE)
    cut, start = passages.split(content), 0
    for passage in cut:
        stretch = 1 << passage.start * BITS // max(len(content), 1)
        end = len(content) if passage is cut[-1] else passage.end
        found.add(terms.terms(content[start:end]), stretch)
        for context in (*passage.headings, *(content[a:b] for a, b in passage.leads)):
            for term in terms.terms(context):
                found.stretches[term] |= stretch
        start = end
    return found


async def update(
    conn: Connection, added: Added, *, removed: Collection[UUID], documents: int
) -> None:
    """`documents` is 1 when the document enters the index, -1 when it leaves, and else 0."""
    sections, length = await _remove(conn, added.place, removed) if removed else (0, 0)
    (added_length,) = await _insert(writes := Writes(), [added])
    change = _Change(documents, len(added.sections) - sections, added_length - length)
    _add_to_totals(writes, added.place.tenant_id, {added.place.category: change})
    await writes.send(conn)


async def add_new(writes: Writes, new: Sequence[Added]) -> None:
    """`update` for documents of one tenant that all enter the index."""
    if not new:
        return
    changes = defaultdict[str, _Change](_Change)
    for each, length in zip(new, await _insert(writes, new), strict=True):
        was = changes[each.place.category]
        changes[each.place.category] = _Change(
            was.documents + 1, was.sections + len(each.sections), was.length + length
        )
    _add_to_totals(writes, new[0].place.tenant_id, changes)


async def _insert(writes: Writes, documents: Sequence[Added]) -> list[int]:
    """Gives the length that each adds."""
    size = sum(len(each.sections) * (each.section_bytes + _ENTRY_CHARS) for each in documents)
    entries = await by_size(size, lambda: [_entries(each) for each in documents])
    given = writes.bind.table(
        """document_id uuid, section_id uuid, length integer, heading_terms smallint,
           terms text, counts text, stretches text, followers text""",
        chain.from_iterable(entries),
    )
    listed = writes.add(
        f"""INSERT INTO section_terms (tenant_id, document_id, section_id, length, heading_terms,
                                       terms, counts, stretches, followers, tokeniser)
            SELECT {writes.bind(documents[0].place.tenant_id, "uuid")}, document_id, section_id,
                   length, heading_terms, string_to_array(terms, chr(10)), counts::integer[],
                   stretches::integer[], followers::integer[], {terms.VERSION}
            FROM {given} RETURNING *"""
    )
    # In the order of the index, so that a large set visits each of its pages once.
    writes.add(
        f"""INSERT INTO postings (tenant_id, document_id, section_id, length, heading_terms,
                                  term, count, stretches, followers)
            SELECT tenant_id, document_id, section_id, length,
                   CASE WHEN at <= heading_terms THEN heading_terms ELSE 0 END,
                   term, count, t.stretches, t.followers
            FROM {listed} s, unnest(terms, counts, s.stretches, s.followers)
                 WITH ORDINALITY t (term, count, stretches, followers, at)
            ORDER BY term"""
    )
    written = [key for each in documents for key in each.sections]
    lists.note_written(writes, documents[0].place.tenant_id, written)
    return [sum(entry.length for entry in own) for own in entries]


async def extend(conn: Connection, place: Place, section_id: UUID, old: str, new: str) -> bool:
    """Indexes only the lines by which a long section has grown. False if `update` must do it all.

    Its other postings keep the length and the stretches that they were measured with. The new
    lines join the last stretch, until the section has grown enough for that to skew its scores.
    """
    more = new[len(old) :]
    if len(old) < LONG_CHARS or not (more[:1].isspace() and new.startswith(old)):
        return False
    key = (place.tenant_id, place.document_id, section_id)
    own = "(tenant_id, document_id, section_id) = ($1, $2, $3)"
    row = await conn.fetchrow(
        f"""SELECT length, terms, counts, stretches, followers FROM section_terms
            WHERE {own} AND tokeniser = {terms.VERSION}
              AND $5 <= coalesce(measured_chars, $4) * {1 + MOST_GROWTH}""",
        *(*key, len(old), len(new)),
    )
    if row is None:
        return False
    length, held, counts, stretches, followers = row
    added = await asyncio.to_thread(analyse, None, more)
    places = {term: at for at, term in enumerate(held)}
    for term, count in added.counts.items():
        if (at := places.setdefault(term, len(places))) == len(counts):
            for column in (counts, stretches, followers):
                column.append(0)
        counts[at] += count
        stretches[at] |= 1 << BITS - 1
        followers[at] |= added.followers.get(term, 0)
    await conn.execute(
        f"""WITH listed AS (
                UPDATE section_terms
                SET length = $4, terms = $5, counts = $6, stretches = $7, followers = $8,
                    measured_chars = coalesce(measured_chars, $9) WHERE {own})
            INSERT INTO postings (tenant_id, document_id, section_id, length, heading_terms,
                                  term, count, stretches, followers)
            SELECT $1, $2, $3, $4, 0, term, count, stretches, followers
            FROM unnest($5::text[], $6::integer[], $7::integer[], $8::integer[])
                 t (term, count, stretches, followers)
            WHERE term IN (SELECT unnest($10::text[]))
            ON CONFLICT (tenant_id, term, section_id) DO UPDATE
            SET length = excluded.length, count = excluded.count, stretches = excluded.stretches,
                followers = excluded.followers""",
        *(*key, length + added.counts.total(), list(places), counts, stretches, followers),
        *(len(old), list(added.counts)),
    )
    writes = Writes()
    _add_to_totals(writes, place.tenant_id, {place.category: _Change(length=added.counts.total())})
    lists.note_written(writes, place.tenant_id, [section_id])
    await writes.send(conn)
    return True


async def move(conn: Connection, place: Place, category: str) -> None:
    """Counts an indexed document in another category."""
    ((sections, length),) = await conn.fetch(
        """SELECT count(*), coalesce(sum(length), 0) FROM section_terms
           WHERE (tenant_id, document_id) = ($1, $2)""",
        *place[:2],
    )
    changes = {
        place.category: _Change(-1, -sections, -length),
        category: _Change(1, sections, length),
    }
    _add_to_totals(writes := Writes(), place.tenant_id, changes)
    await writes.send(conn)


def _add_to_totals(writes: Writes, tenant_id: UUID, changes: Mapping[str, _Change]) -> None:
    """Takes the change of each category."""
    tenant = writes.bind(tenant_id, "uuid")
    own = f"""tenant_id = {tenant}
              AND category = ANY ({opaque_param(writes.bind, list(changes), "text[]")})"""
    # Each write also folds in the deltas that no other writer holds, so few rows remain.
    folded = writes.add(
        f"""DELETE FROM term_totals WHERE {own} AND id = ANY (ARRAY(
                SELECT id FROM term_totals WHERE {own} FOR UPDATE SKIP LOCKED))
            RETURNING category, documents, sections, length"""
    )
    given = writes.bind.table(
        "category text, documents bigint, sections bigint, length bigint",
        ((category, *change) for category, change in changes.items()),
    )
    # An empty category has none, since its name may be among what was purged or erased.
    # But some row always comes or goes, which tells that a copy of the index is outdated.
    writes.add(
        f"""INSERT INTO term_totals (tenant_id, category, documents, sections, length)
            SELECT {tenant}, category, sum(documents), sum(sections), sum(length)
            FROM (SELECT * FROM {folded} old UNION ALL SELECT * FROM {given}) deltas
            GROUP BY category
            HAVING (sum(documents), sum(sections), sum(length)) <> (0, 0, 0) OR count(*) = 1"""
    )


async def outdated(conn: Connection) -> list[tuple[UUID, UUID]]:
    """The tenant and id of each document whose terms come from an earlier tokeniser."""
    text = "SELECT DISTINCT tenant_id, document_id FROM section_terms WHERE tokeniser < $1"
    return list(map(tuple, await conn.fetch(text, terms.VERSION)))


async def renew(conn: Connection, tenant_id: UUID, document_id: UUID) -> None:
    """Indexes a document's text again, if it is still live."""
    document = await conn.fetchrow(
        """SELECT category, title, octet_length(content), path, project, tags, keywords
           FROM documents
           WHERE (tenant_id, id) = ($1, $2) AND state = 'live' FOR NO KEY UPDATE""",
        tenant_id,
        document_id,
    )
    if document is None:
        return
    rows = await conn.fetch(
        """SELECT id, heading, content FROM sections
           WHERE (tenant_id, document_id) = ($1, $2) ORDER BY ordinal""",
        tenant_id,
        document_id,
    )
    fresh = await asyncio.to_thread(lambda: {key: analyse(*text) for key, *text in rows})
    category, title, size, *labelled = document
    names = Names(title, labels(*labelled), next(iter(fresh), None))
    added = Added(Place(tenant_id, document_id, category), names, fresh, size // max(1, len(fresh)))
    await update(conn, added, removed=fresh, documents=0)


async def drop_tenants(conn: Connection, tenant_ids: list[UUID]) -> None:
    """The rest of the index goes with the tenants' rows."""
    await conn.execute("DELETE FROM postings WHERE tenant_id = ANY ($1)", tenant_ids)


class _Entry(NamedTuple):
    """A row of `section_terms`. Lists are text, since arrays in an array have one size."""

    document_id: UUID
    section_id: UUID
    length: int
    heading_terms: int
    terms: str
    counts: str
    stretches: str
    followers: str


def _entries(added: Added) -> list[_Entry]:
    names, title = added.names, Terms()
    title.add(terms.terms(names.title), EVERYWHERE)
    most = TITLE_TERMS + added.section_bytes // BYTES_PER_TITLE_TERM
    opening = replace(title, counts=Counter(dict(islice(title.counts.items(), most))))
    return [
        _entry(added.place, key, own, title, names.labels)
        if key == names.first_section
        else _entry(added.place, key, own, opening, "")
        for key, own in added.sections.items()
    ]


def _entry(place: Place, section_id: UUID, own: Terms, title: Terms, labels: str) -> _Entry:
    """A term that only the labels have counts 0, which tells it from those of the text."""
    counts, stretches, followers = dict(own.counts), dict(own.stretches), dict(own.followers)
    for term, count in chain(title.counts.items(), zip(terms.terms(labels), repeat(0))):
        counts[term], stretches[term] = counts.get(term, 0) + count, EVERYWHERE
    for term, following in title.followers.items():
        followers[term] = followers.get(term, 0) | following
    return _Entry(
        place.document_id,
        section_id,
        sum(counts.values()),
        own.in_heading,
        "\n".join(counts),
        _array(counts.values()),
        _array(map(stretches.get, counts)),
        _array(map(followers.get, counts, repeat(0))),
    )


def _array(numbers: Iterable[int | None]) -> str:
    return f"{{{to_json(list(numbers)).decode()[1:-1]}}}"


async def _remove(conn: Connection, place: Place, section_ids: Collection[UUID]) -> tuple[int, int]:
    rows = await conn.fetch(
        """DELETE FROM section_terms
           WHERE (tenant_id, document_id) = ($1, $2) AND section_id = ANY ($3)
           RETURNING section_id, terms, length""",
        place.tenant_id,
        place.document_id,
        list(section_ids),
    )
    await conn.executemany(
        "DELETE FROM postings WHERE tenant_id = $1 AND term = ANY ($2) AND section_id = $3",
        [(place.tenant_id, held, section_id) for section_id, held, _ in rows],
    )
    return len(rows), sum(length for *_, length in rows)
