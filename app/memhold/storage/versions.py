"""Keeps each version of a note, at a cost in proportion to what it changed.

A version holds its whole text, or else only how it differs from the version before: the bytes that
stay at the `head` and the `tail`, and what is `inserted` between them. Its sections' times are kept
in the same way. `depth` counts the versions since the last whole one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from pydantic_core import to_json, to_jsonable_python

from memhold.authz.tuples import Tuple
from memhold.core import Tx
from memhold.db.sql import Connection, Params, Writes, by_key, fetch_all, fetch_first
from memhold.storage import actors, authorship
from memhold.storage.document import Document
from memhold.text.diff import common_ends

# A shorter text takes little more room than a change to it would.
LEAST_CHARS = 2000
# A whole version is due after so many changes, or sooner once they have paid for it at this rate.
MAX_DEPTH = 1000
CHARS_PER_CHANGE = 256
# Reading a version copies, once for each change, the part of the text that the changes span.
MAX_BYTES_COPIED = 512 * 2**20

# Of a `document_versions` row named `v`.
TEXT = "coalesce(v.content, version_text(v.tenant_id, v.document_id, v.version))"
BYTES = "coalesce(octet_length(v.content), v.head + octet_length(v.inserted) + v.tail)"

_TIMES_NOW = """ARRAY(SELECT coalesce(verified_at, created_at) FROM sections
                      WHERE (tenant_id, document_id) = ($1, $2) ORDER BY ordinal)"""
_WHOLE = {"content": "content", "section_times": _TIMES_NOW}


@dataclass(frozen=True, kw_only=True)
class Version:
    version: int
    path: str
    title: str
    content: str
    attributes: dict[str, Any]
    # When each section was last written or verified.
    section_times: list[datetime]


class Reverting(NamedTuple):
    """Marks a change to a note or link as part of a revert, which put back version `restores`."""

    revert_id: UUID
    restores: int


class Stored(NamedTuple):
    """What a version's row holds of the note's words."""

    version: int
    path: str
    title: str
    attributes: dict[str, Any]
    content: str | None
    head: int
    tail: int
    inserted: str | None


class _Step(NamedTuple):
    """One version of a chain, without its text. The first is whole."""

    head: int
    tail: int
    times_head: int
    times_tail: int
    times: list[datetime]


def readable(tx: Tx, bind: Params) -> str:
    """A condition on `v`. A move does not open to a key what was written in another category."""
    categories = bind(tx.readable.categories, "text[]")
    return f"coalesce(split_part(v.path, '/', 1) = ANY ({categories}), true)"


async def load(tx: Tx, document_id: UUID, version: int) -> Version | None:
    """Of a note of the operation's tenant."""
    times = _times(await _chain(tx, document_id, version))
    bind = Params()
    key = ", ".join(map(bind, (tx.tenant_id, document_id, version)))
    text = f"""SELECT version, path, title, {TEXT} AS content, attributes,
                      {bind(times, "timestamptz[]")} AS section_times
               FROM document_versions v
               WHERE (tenant_id, document_id, version) = ({key}) AND {readable(tx, bind)}"""
    return await fetch_first(tx.conn, Version, text, *bind)


async def last_change(tx: Tx, document: Document) -> int:
    """Its version. An erasure of secrets is none, since it leaves nothing to go back to."""
    query = """SELECT operation = 'erase_secrets' FROM document_versions
               WHERE (tenant_id, document_id, version) = ($1, $2, $3)"""
    version = document.version
    while await tx.conn.fetchval(query, *document.key, version):
        version -= 1
    return version


async def record(
    tx: Tx,
    document: Document,
    change: str,
    text: str,
    *,
    before: str,
    removed_grants: Sequence[Tuple] = (),
) -> None:
    """The note as it now is. `before` is its text in the version before."""
    if tx.live.history_enabled:
        changed = await _difference(tx, document, before, text) if before else None
        bind = Params()
        key = f"({bind(document.tenant_id)}, {bind(document.id)})"
        columns = {
            "operation": bind(change),
            "removed_grants": bind(_spelled(removed_grants)),
            "attributes": bind(to_jsonable_python(document.attributes())),
            **({name: bind(value) for name, value in changed.items()} if changed else _WHOLE),
        }
        own = f"documents d WHERE (tenant_id, id) = {key}"
        await tx.conn.execute(_insertion(tx, bind, columns, own), *bind)


def record_new(tx: Tx, writes: Writes, documents: Sequence[Document], sections: str) -> None:
    """`sections` names their rows among the writes."""
    if not tx.live.history_enabled:
        return
    bind = writes.bind
    rows = ((each.id, to_json(each.attributes()).decode()) for each in documents)
    columns = {
        "operation": "'create'",
        "attributes": "given.attributes::jsonb",
        "content": "content",
        "section_times": "times",
    }
    source = f"""{bind.table("document_id uuid, attributes text", rows)} JOIN (
            SELECT document_id, array_agg(created_at ORDER BY ordinal) AS times
            FROM {sections} written GROUP BY document_id) s USING (document_id),
        {by_key("documents", bind(tx.tenant_id, "uuid"), "document_id")} d"""
    writes.add(_insertion(tx, bind, columns, source))


def _insertion(tx: Tx, bind: Params, columns: dict[str, str], source: str) -> str:
    """`source` is what follows FROM, and has the documents as `d`."""
    columns = {**columns, **actors.of_caller(tx, bind), "text_date": authorship.TEXT_DATE}
    copied = "version, path, title, state, project, author, text_version, rewritten_at"
    return f"""INSERT INTO document_versions
                   (tenant_id, document_id, {copied}, {", ".join(columns)})
               SELECT tenant_id, id, {copied}, {", ".join(columns.values())} FROM {source}"""


async def mark(
    tx: Tx,
    document: Document,
    reverting: Reverting,
    *,
    returned_grants: Sequence[Tuple],
    removed_grants: Sequence[Tuple],
) -> None:
    """Of the version that has just been recorded."""
    await tx.conn.execute(
        """UPDATE document_versions SET revert_id = $4, restores = $5,
               returned_grants = $6, removed_grants = removed_grants || $7::text[]
           WHERE (tenant_id, document_id, version) = ($1, $2, $3)""",
        *(*document.key, document.version, *reverting),
        *(_spelled(returned_grants), _spelled(removed_grants)),
    )


async def refresh_times(tx: Tx, document: Document) -> None:
    """For a change to the sections' times that makes no version: the current one records it."""
    await tx.conn.execute(
        f"""UPDATE document_versions
            SET section_times = CASE WHEN depth = 0 THEN times
                                ELSE ARRAY(SELECT min(at) FROM unnest(times) at) END,
                inserted_times = CASE WHEN depth > 0 THEN times END, times_head = 0, times_tail = 0
            FROM (SELECT {_TIMES_NOW} AS times) now
            WHERE (tenant_id, document_id, version) = ($1, $2, $3)""",
        *(*document.key, document.version),
    )


async def forget_shares(
    conn: Connection,
    tenant_id: UUID,
    grantee_id: UUID | str | None = None,
    *,
    document_id: UUID | None = None,
) -> None:
    """Keeps a revert or its redo from giving back the grants that went with a deletion.

    Those to this user or group, and of this note, or else all.
    """
    await conn.execute(
        """UPDATE document_versions
           SET removed_grants = ARRAY (SELECT g FROM unnest(removed_grants) g WHERE g NOT LIKE $2),
               returned_grants = ARRAY (SELECT g FROM unnest(returned_grants) g WHERE g NOT LIKE $2)
           WHERE tenant_id = $1 AND document_id = coalesce($3, document_id)
             AND EXISTS (SELECT FROM unnest(removed_grants || returned_grants) g
                         WHERE g LIKE $2)""",
        tenant_id,
        f"% {grantee_id or '%'}",
        document_id,
    )


async def forget_pins(conn: Connection, tenant_id: UUID) -> None:
    await conn.execute(
        """UPDATE document_versions SET attributes = attributes || '{"pinned": false}'
           WHERE tenant_id = $1 AND attributes @> '{"pinned": true}'""",
        tenant_id,
    )


def _spelled(grants: Sequence[Tuple]) -> list[str] | None:
    return [f"{each.relation} {each.subject.type} {each.subject.id}" for each in grants] or None


async def overwrite(tx: Tx, document: Document, rows: Sequence[Stored]) -> None:
    """Only for erasing secrets. The caller keeps each difference true to the version before."""
    await tx.conn.executemany(
        """UPDATE document_versions
           SET (path, title, attributes, content, head, tail, inserted, project)
             = ($4, $5, $6, $7, $8, $9, $10, $6::jsonb ->> 'project')
           WHERE (tenant_id, document_id, version) = ($1, $2, $3)""",
        [(*document.key, *row) for row in rows],
    )


async def _difference(tx: Tx, document: Document, old: str, new: str) -> dict[str, Any] | None:
    """The columns of a version that holds only its change. None if it is to be whole."""
    if len(new) < LEAST_CHARS:
        return None
    # It is empty if history was off for the version before.
    chain = await _chain(tx, document.id, document.version - 1)
    start, end = common_ends(old, new)
    inserted = new[start : len(new) - end]
    head, tail = len(new[:start].encode()), len(new[len(new) - end :].encode())
    heads, tails = zip((head, tail), *(step[:2] for step in chain[1:]), strict=True)
    spanned = head + len(inserted) + tail - min(heads) - min(tails)
    if (
        not 0 < len(chain) <= min(MAX_DEPTH, len(new) // CHARS_PER_CHANGE)
        or len(inserted) > len(new) // 2
        or len(chain) * spanned > MAX_BYTES_COPIED
    ):
        return None
    times = await tx.conn.fetchval(f"SELECT {_TIMES_NOW}", *document.key)
    times_head, times_tail = common_ends(_times(chain), times)
    return {
        "depth": len(chain),
        "head": head,
        "tail": tail,
        "inserted": inserted,
        "times_head": times_head,
        "times_tail": times_tail,
        "inserted_times": times[times_head : len(times) - times_tail],
        "section_times": [min(times)],
    }


async def _chain(tx: Tx, document_id: UUID, version: int) -> list[_Step]:
    """From the last whole version up to this one."""
    own = "FROM document_versions WHERE (tenant_id, document_id) = ($1, $2)"
    text = f"""SELECT head, tail, times_head, times_tail,
                      coalesce(inserted_times, section_times) AS times
               {own} AND version BETWEEN (SELECT version - depth {own} AND version = $3) AND $3
               ORDER BY version"""
    return await fetch_all(tx.conn, _Step, text, tx.tenant_id, document_id, version)


def _times(chain: Sequence[_Step]) -> list[datetime]:
    times: list[datetime] = []
    for step in chain:
        times[step.times_head : len(times) - step.times_tail] = step.times
    return times
