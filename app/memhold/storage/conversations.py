"""Sessions: where one keeps its messages, and which one a turn joins that names none."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple
from uuid import UUID

from memhold.core import Tx
from memhold.db.sql import Params
from memhold.index.corpus import Corpus
from memhold.storage.paths import Path
from memhold.text import secrets
from memhold.text.messages import Message

IDLE = timedelta(minutes=30)
FRESH = timedelta(minutes=10)
# No text of a journal is ever withheld as stale, so a transcript has no holes.
CATEGORY = "journal"
MAX_POSITION = 999_999
PAGE_BYTES = 8 * 2**20
_MOST_ALIKE = 10


async def with_session(tx: Tx, columns: dict[str, Any]) -> dict[str, Any]:
    """A turn that names no session joins the caller's open one, or else starts one."""
    if "role" not in columns or "session_id" in columns:
        return columns
    session_id = await tx.conn.fetchval(
        """INSERT INTO open_sessions AS s (tenant_id, subject_id) VALUES ($1, $2)
           ON CONFLICT (tenant_id, subject_id) DO UPDATE SET active_at = now(), session_id =
               CASE WHEN now() - s.active_at < $3::interval THEN s.session_id
                    ELSE excluded.session_id END
           RETURNING session_id""",
        *(tx.tenant_id, tx.subject.id, IDLE),
    )
    return columns | {"session_id": str(session_id)}


async def prune(tx: Tx) -> None:
    await tx.conn.execute("DELETE FROM open_sessions WHERE active_at < now() - $1::interval", IDLE)


class Held(NamedTuple):
    """A message of a session, and its note."""

    position: int
    id: UUID
    path: str
    at: datetime
    message: Message
    # The caller added it just now.
    is_fresh: bool
    # Its note's text is no longer what was sent.
    is_edited: bool


@dataclass(frozen=True)
class Session:
    """Its messages are the notes at `journal/<hash of its id>/<position>`.

    So their order needs no table, and travels wherever the notes do.
    """

    id: str

    @cached_property
    def folder(self) -> str:
        return blake2b(self.id.encode(), digest_size=10).hexdigest()

    def path(self, position: int) -> Path:
        return Path(CATEGORY, self.folder, f"{position:06}")

    def key(self, *parts: object) -> bytes:
        """For `documents.message_key`, by which a repeated call finds its first message."""
        return blake2b(json.dumps([self.id, *parts]).encode(), digest_size=16).digest()

    async def lock(self, tx: Tx) -> None:
        key = f"session:{tx.tenant_id}:{self.folder}"
        await tx.conn.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", key)

    async def end(self, tx: Tx) -> tuple[int, datetime | None]:
        """The next message's position, and the last one's time."""
        bind = Params()
        row = await tx.conn.fetchrow(
            f"""SELECT d.slug::integer + 1, d.occurred_at FROM documents d
                WHERE {self._readable(tx, bind)} ORDER BY d.path DESC LIMIT 1""",
            *bind,
        )
        return (row[0], row[1]) if row else (0, None)

    async def taken(self, tx: Tx, start: int, *, limit: int) -> list[Path]:
        """Past the end, these are the paths of expired messages that are not yet erased."""
        bind = Params()
        rows = await tx.conn.fetch(
            f"""SELECT d.slug::integer FROM documents d WHERE {self._within(tx, bind, start)}
                ORDER BY d.path LIMIT {bind(limit)}""",
            *bind,
        )
        return [self.path(position) for (position,) in rows]

    async def last(self, tx: Tx, count: int) -> list[tuple[int, UUID]]:
        """The positions and ids of the last messages, the newest first."""
        bind = Params()
        rows = await tx.conn.fetch(
            f"""SELECT d.slug::integer, d.id FROM documents d WHERE {self._readable(tx, bind)}
                ORDER BY d.path DESC LIMIT {bind(count)}""",
            *bind,
        )
        return list(map(tuple, rows))

    async def with_key(self, tx: Tx, key: bytes, *, message: str | None = None) -> list[int]:
        bind = Params()
        sent = f"AND d.message = {bind(message)}" if message else ""
        # By the key alone, or the planner might read the whole session.
        rows = await tx.conn.fetch(
            f"""SELECT d.slug::integer FROM (
                    SELECT * FROM documents
                    WHERE (message_key, tenant_id) = ({bind(key)}, {bind(tx.tenant_id)}) OFFSET 0) d
                WHERE {self._readable(tx, bind)} {sent} ORDER BY d.path DESC LIMIT {_MOST_ALIKE}""",
            *bind,
        )
        return [position for (position,) in rows]

    async def page(self, tx: Tx, start: int, *, limit: int) -> list[Held]:
        """Fewer than `limit` if they are large, but never none while one is left."""
        bind = Params()
        rows = await tx.conn.fetch(
            f"""SELECT slug::integer, id, path, occurred_at, message, role, metadata -> 'speaker',
                       CASE WHEN message IS NULL THEN content END,
                       coalesce(sole_author = {bind(tx.subject.id)}, false)
                           AND created_at > now() - {bind(FRESH, "interval")},
                       text_version > 1 OR version > 1 AND strpos(
                           coalesce(message, content), {bind(secrets.MASK)}) > 0
                FROM (SELECT *, sum(size) OVER (ORDER BY path) - size AS before FROM (
                          SELECT d.*, coalesce(octet_length(message), octet_length(content)) AS size
                          FROM documents d WHERE {self._readable(tx, bind, start)}
                          ORDER BY d.path LIMIT {bind(limit)}) d) d
                WHERE before < {PAGE_BYTES} ORDER BY path""",
            *bind,
        )
        return [
            Held(position, key, path, at, json.loads(sent) if sent else plain(*said), fresh, edited)
            for position, key, path, at, sent, *said, fresh, edited in rows
        ]

    def _readable(self, tx: Tx, bind: Params, start: int = 0) -> str:
        return f"{self._within(tx, bind, start)} AND {Corpus(tx.readable).documents(bind)}"

    def _within(self, tx: Tx, bind: Params, start: int = 0) -> str:
        first, last = (bind(str(self.path(at))) for at in (start, MAX_POSITION))
        return f"""d.tenant_id = {bind(tx.tenant_id)} AND d.state = 'live'
                   AND d.path BETWEEN {first} AND {last} AND d.slug ~ '^[0-9]{{6}}$'"""


def plain(role: str | None, speaker: object, text: str) -> Message:
    """The message that a note stands for, unless `documents.message` has it as it was sent."""
    return {"role": role or "user", "content": text} | ({"name": speaker} if speaker else {})
