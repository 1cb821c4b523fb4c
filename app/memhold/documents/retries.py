"""Recognises a store that is sent again, so that it makes no second note."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from memhold.attributes import UNSET
from memhold.core import Tx
from memhold.db.sql import Params, by_key
from memhold.index.corpus import Corpus
from memhold.index.spaces import Space
from memhold.storage import queries
from memhold.storage.document import Document
from memhold.storage.drafts import Draft
from memhold.storage.paths import Path

WINDOW = timedelta(minutes=10)
# Of a slug that the server chose.
_RANDOM_END = re.compile(r"-[0-9a-f]{10}\Z")


class Ready(NamedTuple):
    """A note as a store would write it."""

    path: Path
    draft: Draft
    title: str | None


async def earlier(
    tx: Tx, notes: Sequence[Ready], columns: Mapping[str, Any], *, forced: bool
) -> list[Document] | None:
    """What the same store has just made, one for each note. Their paths end at random.

    The same store waits here until this transaction ends.
    """
    digests = [_telling_digest(note.draft) for note in notes]
    await _take_turns(tx, digests[:1])
    project = tx.subject.project_for(columns.get("project"))
    # The notes of one store were created at one instant.
    by_store: defaultdict[datetime, list[tuple[Document, bytes]]] = defaultdict(list)
    for document, digest in await _recent(tx, digests, forced=forced):
        if _has_attributes(document, {**columns, "project": project}):
            by_store[document.created_at].append((document, digest))
    for made in by_store.values():
        if matched := await _match(tx, list(zip(notes, digests, strict=True)), made):
            return matched
    return None


async def surely_new(tx: Tx, drafts: Sequence[Draft]) -> list[bool]:
    """For each of several stores, whether `earlier` is sure to find nothing. They wait as there."""
    digests = [_telling_digest(draft) for draft in drafts]
    if not digests:
        return []
    await _take_turns(tx, digests)
    seen = {digest for _, digest in await _recent(tx, digests, forced=False)}
    return [digest not in seen and digest not in digests[:at] for at, digest in enumerate(digests)]


async def are_pending(tx: Tx, space: Space, documents: Sequence[Document]) -> bool:
    """Whether any of their sections still lacks its vectors."""
    text = """SELECT true FROM sections s, LATERAL (
                  SELECT FROM pending_embeddings
                  WHERE (tenant_id, section_id, space_id) = ($1, s.id, $2) OFFSET 0) p
              WHERE s.tenant_id = $1 AND s.document_id = ANY ($3) LIMIT 1"""
    return bool(await tx.conn.fetchval(text, tx.tenant_id, space.id, [d.id for d in documents]))


async def _take_turns(tx: Tx, digests: Sequence[bytes]) -> None:
    """In one order, so that two batches cannot deadlock."""
    keys = sorted(f"retry:{tx.tenant_id}:{digest.hex()}" for digest in digests)
    await tx.conn.execute(
        "SELECT pg_advisory_xact_lock(hashtextextended(key, 0)) FROM unnest($1::text[]) key", keys
    )


def _telling_digest(draft: Draft) -> bytes:
    """Of the longest section, which the fewest other notes have."""
    return max(draft.sections, key=lambda section: len(section.content)).digest


async def _recent(tx: Tx, digests: list[bytes], *, forced: bool) -> list[tuple[Document, bytes]]:
    """The caller's own new notes with such a section, which nobody has changed since."""
    bind = Params()
    tenant, since = bind(tx.tenant_id, "uuid"), f"now() - {bind(WINDOW, 'interval')}"
    conditions = [
        Corpus(tx.readable).within(tx.tenant_id).documents(bind),
        f"d.created_at > {since} AND d.version = 1 AND d.derived_by IS NULL",
        f"d.sole_author = {bind(tx.subject.id)}",
    ]
    if forced:  # To force a store after a plain one asks for a second copy.
        conditions.append(
            f"""'document:' || d.id IN (
                    SELECT target FROM audit_log
                    WHERE (tenant_id, action) = ({tenant}, 'force_store') AND at > {since})"""
        )
    rows = await tx.conn.fetch(
        f"""SELECT {queries.COLUMNS}, s.digest
            FROM unnest((SELECT {bind(list(set(digests)), "bytea[]")})) wanted, LATERAL (
                     SELECT DISTINCT document_id, digest, tenant_id FROM sections
                     WHERE (digest, tenant_id) = (wanted, {tenant}) AND created_at > {since}) s,
                 {by_key("documents", "s.tenant_id", "s.document_id")} d, tenant_labels t
            WHERE t.id = {tenant} AND {" AND ".join(conditions)}
            ORDER BY d.created_at, d.id""",
        *bind,
    )
    return [(Document(**row), row["digest"]) for row in rows]


def _has_attributes(document: Document, columns: Mapping[str, Any]) -> bool:
    wanted = {**UNSET, "occurred_at": document.created_at, **columns}
    has = document.attributes()
    ours, theirs = wanted["expires_at"], has.pop("expires_at")
    same_lifetime = _lasts_as_long(document, ours) if ours and theirs else ours == theirs
    return same_lifetime and all(wanted[name] == value for name, value in has.items())


def _lasts_as_long(document: Document, expires_at: datetime) -> bool:
    """A lifetime counts from each call, so two ends are never quite the same."""
    assert document.expires_at
    had, asked = document.expires_at - document.created_at, expires_at - datetime.now(UTC)
    return abs(had - asked) < min(timedelta(hours=1), asked / 24 + timedelta(seconds=10))


async def _match(
    tx: Tx, notes: Sequence[tuple[Ready, bytes]], made: list[tuple[Document, bytes]]
) -> list[Document] | None:
    matched: dict[UUID, Document] = {}
    for note, digest in notes:
        for document, its_digest in made:
            if (
                its_digest == digest
                and document.id not in matched
                and await _is(tx, note, document)
            ):
                matched[document.id] = document
                break
        else:
            return None
    return list(matched.values())


async def _is(tx: Tx, note: Ready, document: Document) -> bool:
    title = note.title or note.draft.title or document.slug
    return (
        _RANDOM_END.sub("/", document.path) == _RANDOM_END.sub("/", str(note.path))
        and document.title == title
        and await queries.content_of(tx, document) == note.draft.content
    )
