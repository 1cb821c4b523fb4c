"""Keeps a document's section rows, and their entries in the index, in step with its text."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import repeat
from typing import NamedTuple
from uuid import UUID, uuid4

from sqlalchemy import func, update

from memhold.core import Tx
from memhold.db import orm
from memhold.db.models.notes import Section
from memhold.db.sql import Writes, fetch_all, fetch_one
from memhold.index import keywords, spaces, vectors
from memhold.index.spaces import Space
from memhold.sizes import by_bulk
from memhold.storage import drafts
from memhold.storage.document import Document
from memhold.storage.drafts import Draft, DraftSection
from memhold.storage.index_jobs import queue_embedding
from memhold.text.diff import common_ends, splice


class Unembedded(NamedTuple):
    """Sections that are written, and still lack their vectors in the spaces `in_use`."""

    place: keywords.Place
    in_use: list[Space]
    digests: dict[UUID, bytes]


class NewSections(NamedTuple):
    # The name of their rows among the `Writes`.
    rows: str
    # For each document, once those are sent.
    unembedded: Callable[[], list[Unembedded]]


class InPlace(NamedTuple):
    """An edit after which the changed section keeps its id, and what it can of its index."""

    # Its new ordinal, and its id. By default the first that changed, if its heading did not.
    section: tuple[int, UUID] | None = None
    # Else its text counts as checked now.
    keeps_age: bool = False


class _Edited(NamedTuple):
    """The section that an edit changes in place: its new ordinal, and the rest as it was."""

    ordinal: int
    id: UUID
    heading: str | None
    content: str
    checked_at: datetime


class Stored(NamedTuple):
    id: UUID
    ordinal: int
    digest: bytes


async def stored_sections(tx: Tx, document: Document) -> list[Stored]:
    text = """SELECT id, ordinal, digest FROM sections
              WHERE (tenant_id, document_id) = ($1, $2) ORDER BY ordinal"""
    return await fetch_all(tx.conn, Stored, text, *document.key)


async def embedded_digests(tx: Tx, document: Document | None) -> set[bytes]:
    """Of the sections that a new text of the note need not embed again."""
    if document is None or document.state != "live":
        return set()
    return {section.digest for section in await stored_sections(tx, document)}


async def write_sections(
    tx: Tx,
    document: Document,
    draft: Draft,
    *,
    before: Document,
    in_place: InPlace | None = None,
) -> Unembedded:
    """Makes the rows and the keywords match the draft. `write_vectors` follows.

    `before` is the document before the change. Unchanged sections keep their ids.
    """
    old = await stored_sections(tx, document)
    edited = await _edited(tx, draft, old, in_place.section) if in_place else None
    ids = await by_bulk(draft.sections, lambda: _assign_ids(draft.sections, old, edited))
    new = dict(zip(ids, draft.sections, strict=True))
    same = {row.id for row in old if row.id in new and new[row.id].digest == row.digest}

    indexed = {row.id for row in old} if before.state == "live" else set()
    to_index = new if document.state == "live" else {}
    vectors_kept = same & indexed & set(to_index)
    names = _names(document, ids[0])
    names_before = _names(before, old[0].id) if old else names
    terms_kept = vectors_kept if names.title == names_before.title else set()
    if names != names_before:
        terms_kept = terms_kept - {names.first_section, names_before.first_section}

    times = draft.section_times
    if edited and in_place and in_place.keeps_age:
        times = [edited.checked_at if key == edited.id else document.updated_at for key in ids]
    await _write_rows(tx, document, new, times, same=same, old=old)
    if same and draft.section_times:
        await take_later_checks(tx, document, draft.section_times)

    place, in_use = _place(document), await spaces.in_use(tx.conn)
    if indexed and before.category != document.category:
        await keywords.move(tx.conn, _place(before), document.category)
    partly_kept = set()
    section = to_index.get(edited.id) if edited and edited.id in indexed - same else None
    if edited and section and section.heading == edited.heading:
        texts = edited.content, section.content
        if names == names_before and await keywords.extend(tx.conn, place, edited.id, *texts):
            terms_kept = terms_kept | {edited.id}
        if section.digest not in draft.embedded:
            await vectors.keep_unchanged(tx.conn, in_use, place, edited.id, splice(*texts))
            partly_kept = {edited.id}

    unindexed = {key: section for key, section in to_index.items() if key not in terms_kept}
    await drafts.analyse(unindexed.values())
    terms = {key: section.terms for key, section in unindexed.items()}
    if indexed or to_index:
        await keywords.update(
            tx.conn,
            keywords.Added(place, names, terms, draft.section_bytes),
            removed=indexed - terms_kept,
            documents=bool(to_index) - bool(indexed),
        )
    await vectors.remove(tx.conn, in_use, document.tenant_id, indexed - vectors_kept - partly_kept)
    if gone := [row.id for row in old if row.id not in new]:
        await tx.conn.execute(
            "DELETE FROM sections WHERE tenant_id = $1 AND id = ANY ($2)",
            document.tenant_id,
            gone,
        )
    added = {key: s.digest for key, s in to_index.items() if key not in vectors_kept}
    return Unembedded(place, in_use, added)


async def add_new(writes: Writes, notes: Sequence[tuple[Document, Draft]]) -> NewSections:
    """`write_sections` for any number of new documents of one tenant."""
    rows, added, digests = [], [], []
    for document, draft in notes:
        ids = await by_bulk(draft.sections, partial(_assign_ids, draft.sections, (), None))
        new = dict(zip(ids, draft.sections, strict=True))
        rows += _rows(document, new, draft.section_times, same=())
        to_index = new if document.state == "live" else {}
        digests.append((_place(document), {key: each.digest for key, each in to_index.items()}))
        if to_index:
            await drafts.analyse(draft.sections)
            terms = {key: section.terms for key, section in new.items()}
            names = _names(document, next(iter(new)))
            added.append(keywords.Added(_place(document), names, terms, draft.section_bytes))
    name = _put_rows(writes, notes[0][0].tenant_id, rows)
    await keywords.add_new(writes, added)
    held = writes.ask(spaces.HELD)

    def unembedded() -> list[Unembedded]:
        in_use = spaces.with_vectors(held())
        return [Unembedded(place, in_use, own) for place, own in digests]

    return NewSections(name, unembedded)


async def write_vectors(tx: Tx, sections: Unembedded, draft: Draft) -> list[UUID]:
    """Returns the sections that are left to the job."""
    return (await write_all_vectors(tx, [sections], [draft]))[0]


async def write_all_vectors(
    tx: Tx, written: Sequence[Unembedded], texts: Sequence[Draft]
) -> list[list[UUID]]:
    """`write_vectors` for several documents of one tenant."""
    finished = [await draft.finished() for draft in texts]
    made = [
        vectors.Made(sections.place.document_id, key, draft.space, draft.embedded.get(digest))
        for sections, draft in zip(written, finished, strict=True)
        for key, digest in sections.digests.items()
    ]
    tenant_id = written[0].place.tenant_id
    if pending := set(await vectors.add(tx.conn, written[0].in_use, tenant_id, made)):
        await queue_embedding(tx, tenant_id)
    return [[key for key in sections.digests if key in pending] for sections in written]


async def unindex(tx: Tx, document: Document) -> None:
    """Takes a live document out of the index. Its section rows stay, for a later restore."""
    ids = [row.id for row in await stored_sections(tx, document)]
    nothing = keywords.Added(_place(document), keywords.Names(), {}, 0)
    await keywords.update(tx.conn, nothing, removed=ids, documents=-1)
    await vectors.remove(tx.conn, await spaces.in_use(tx.conn), document.tenant_id, ids)


async def verify(tx: Tx, section_id: UUID) -> Section | None:
    """Restarts the age of a section of the operation's tenant."""
    section = update(Section).filter_by(tenant_id=tx.tenant_id, id=section_id)
    return await orm.fetch_first(tx.conn, section.values(verified_at=func.now()).returning(Section))


async def credit_as(tx: Tx, document: Document, old: Sequence[Section]) -> None:
    """Gives its sections the authors and times of those that they replaced, if they pair up."""
    await tx.conn.executemany(
        """UPDATE sections s
           SET (author, text_version, created_at, updated_at, verified_at) = ($5, $6, $7, $8, $9)
           FROM documents d WHERE (d.tenant_id, d.id, d.section_count) = ($1, $2, $3)
             AND (s.tenant_id, s.document_id, s.ordinal) = ($1, $2, $4)""",
        [
            (
                *document.key,
                len(old),
                s.ordinal,
                s.author,
                s.text_version,
                s.created_at,
                s.updated_at,
                s.verified_at,
            )
            for s in old
        ],
    )


async def take_later_checks(tx: Tx, document: Document, times: Sequence[datetime]) -> None:
    """Given a time for each section, verifies those that were checked more recently elsewhere."""
    await tx.conn.execute(
        """UPDATE sections s SET verified_at = given.at
           FROM documents d, unnest($3::timestamptz[]) WITH ORDINALITY given (at, number)
           WHERE (d.tenant_id, d.id, d.section_count) = ($1, $2, cardinality($3))
             AND (s.tenant_id, s.document_id, s.ordinal) = ($1, $2, given.number - 1)
             AND given.at > coalesce(s.verified_at, s.created_at) AND given.at <= now()""",
        *(*document.key, times),
    )


def _place(document: Document) -> keywords.Place:
    return keywords.Place(*document.key, document.category)


def _names(document: Document, first_section: UUID) -> keywords.Names:
    labels = keywords.labels(document.path, document.project, document.tags, document.keywords)
    return keywords.Names(document.title, labels, first_section)


async def _edited(
    tx: Tx, draft: Draft, old: Sequence[Stored], named: tuple[int, UUID] | None
) -> _Edited | None:
    head, tail = common_ends([row.digest for row in old], [s.digest for s in draft.sections])
    if not named and head + tail == min(len(old), len(draft.sections)):
        return None  # sections only came or went
    ordinal, section_id = named or (head, old[head].id)
    text = """SELECT $3::integer AS ordinal, id, heading, content,
                     coalesce(verified_at, created_at) AS checked_at
              FROM sections WHERE (tenant_id, id) = ($1, $2)"""
    found = await fetch_one(tx.conn, _Edited, text, tx.tenant_id, section_id, ordinal)
    return found if named or found.heading == draft.sections[ordinal].heading else None


def _assign_ids(
    sections: Sequence[DraftSection], old: Sequence[Stored], edited: _Edited | None
) -> list[UUID]:
    edited_ordinal, edited_id = (edited.ordinal, edited.id) if edited else (None, None)
    free: defaultdict[bytes, deque[UUID]] = defaultdict(deque)
    for row in old:
        if row.id != edited_id:
            free[row.digest].append(row.id)

    def choose(ordinal: int, digest: bytes) -> UUID:
        if edited_id and ordinal == edited_ordinal:
            return edited_id
        return free[digest].popleft() if free[digest] else uuid4()

    return [choose(ordinal, section.digest) for ordinal, section in enumerate(sections)]


async def _write_rows(
    tx: Tx,
    document: Document,
    new: Mapping[UUID, DraftSection],
    times: Sequence[datetime],
    *,
    same: Collection[UUID],
    old: Sequence[Stored],
) -> None:
    tenant_id = document.tenant_id
    ordinals = {section_id: ordinal for ordinal, section_id in enumerate(new)}
    if moved := [row for row in old if row.id in same and ordinals[row.id] != row.ordinal]:
        await tx.conn.executemany(
            "UPDATE sections SET ordinal = $3 WHERE (tenant_id, id) = ($1, $2)",
            [(tenant_id, row.id, ordinals[row.id]) for row in moved],
        )
    if rows := _rows(document, new, times, same=same):
        _put_rows(writes := Writes(), tenant_id, rows)
        await writes.send(tx.conn)


def _rows(
    document: Document,
    new: Mapping[UUID, DraftSection],
    times: Sequence[datetime],
    *,
    same: Collection[UUID],
) -> list[tuple[object, ...]]:
    now = document.updated_at
    return [
        (key, document.id, ordinal, s.heading, s.content, s.digest, at, now)
        for ordinal, ((key, s), at) in enumerate(
            zip(new.items(), times or repeat(now), strict=False)
        )
        if key not in same
    ]


def _put_rows(writes: Writes, tenant_id: UUID, rows: Sequence[tuple[object, ...]]) -> str:
    given = writes.bind.table(
        """id uuid, document_id uuid, ordinal integer, heading text, content text, digest bytea,
           checked_at timestamptz, updated_at timestamptz""",
        rows,
    )
    # New words count as verified; a new heading over old words does not.
    # A time in the future counts as now, or the text would never go stale.
    return writes.add(
        f"""INSERT INTO sections AS s (tenant_id, id, document_id, ordinal, heading, content,
                                       digest, created_at, updated_at)
            SELECT {writes.bind(tenant_id, "uuid")}, id, document_id, ordinal, heading, content,
                   digest, least(checked_at, now()), updated_at
            FROM {given}
            ON CONFLICT (tenant_id, id) DO UPDATE
            SET ordinal = excluded.ordinal, heading = excluded.heading, content = excluded.content,
                digest = excluded.digest, updated_at = excluded.updated_at,
                verified_at = CASE WHEN s.content = excluded.content THEN s.verified_at
                                   ELSE excluded.created_at END
            RETURNING document_id, ordinal, created_at"""
    )
