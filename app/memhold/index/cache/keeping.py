"""Decides which tenants' indexes a process keeps in memory, and keeps them current.

A search never trusts a copy. It reads the tenant's version in its own snapshot, under row-level
security, and the copy is brought to that version first.
"""

import time
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from cachetools import TTLCache

from memhold.db.sql import Connection, fetch_all
from memhold.index import packed
from memhold.index.cache import copies
from memhold.index.cache.copies import POSTING_BYTES, Copy, TooLarge
from memhold.index.cache.reader import Cached, Totals
from memhold.index.corpus import Corpus
from memhold.index.readers import Reader, Tables
from memhold.index.spaces import Space

# A tenant is copied at its second search within this time. A copy that is not used for as long is
# dropped, and with it what it knows of notes that were erased since.
ACTIVE_SECONDS = 900
MOST_ACTIVE = 50_000
# A copy that was used so lately keeps its room. Else many tenants would push each other out.
KEPT_SECONDS = 60
# One search may need this part of all the room.
LARGEST_SHARE = 1 / 4

# Every write replaces a row of `term_totals`, and each row has a new id. A job that adds vectors
# does not, but leaves fewer pending.
_STATES = """
SELECT tenant_id, sum(documents)::bigint AS documents, sum(sections)::bigint AS sections,
       sum(length)::bigint AS length,
       string_agg(uuid_send(id), '' ORDER BY id) || int8send(
           CASE WHEN sum(sections) > $2 THEN 0 ELSE (
               SELECT count(*) FROM pending_embeddings p
               WHERE (p.tenant_id, p.space_id) = (t.tenant_id, $3)) END
       ) AS version,
       (SELECT string_agg(uuid_send(id), '') FROM documents d
        WHERE d.tenant_id = t.tenant_id AND expires_at <= now() AND state = 'live') AS expired
FROM term_totals t WHERE tenant_id = ANY ((SELECT $1::uuid[])::uuid[]) GROUP BY tenant_id
HAVING sum(sections) > 0"""


class _State(NamedTuple):
    """Of a tenant that has notes."""

    tenant_id: UUID
    documents: int
    sections: int
    length: int
    version: bytes
    expired: bytes | None

    def size(self, space: Space) -> int:
        """About that of its copy."""
        return POSTING_BYTES * self.length + 4 * space.identity.dimension * self.sections


@dataclass
class _Entry:
    # When a search last found it current, or made it so.
    used_at: float = 0.0
    copy: Copy | None = None
    version: bytes = b""
    # The bytes that the copy takes, or will take once it is loaded.
    size: int = 0
    # Other searches of the tenant do not wait for that, and read the tables.
    is_loading: bool = False
    is_too_large: bool = False


class IndexCache:
    def __init__(self, most_bytes: int) -> None:
        self._free = most_bytes
        self._most_for_one = int(LARGEST_SHARE * most_bytes)
        self._searched = TTLCache[UUID, bool](MOST_ACTIVE, ACTIVE_SECONDS)
        # The most recently used is last.
        self._entries: dict[UUID, _Entry] = {}

    async def reader(self, conn: Connection, corpus: Corpus, space: Space) -> Reader:
        """For a transaction that sees one snapshot. It reads copies only if all are at hand."""
        tables, readable = Tables(conn, corpus), corpus.readable
        # A copy is of a whole tenant, and only one who may read all of it can load it.
        if readable.shared or readable.categories is not None or not self._most_for_one:
            return tables
        are_active = all(tenant_id in self._searched for tenant_id in readable.tenants)
        self._searched.update(dict.fromkeys(readable.tenants, True))
        if not are_active:
            return tables
        most_sections = self._most_for_one // POSTING_BYTES
        states = await fetch_all(conn, _State, _STATES, corpus.tenants, most_sections, space.id)
        tables = Tables(conn, corpus.of_tenants(state.tenant_id for state in states))
        if sum(state.size(space) for state in states) > self._most_for_one:
            return tables
        current = []
        for state in states:
            if not (copy := await self._current(conn, state, space)):
                return tables
            current.append(copy)
        totals = Totals(*(sum(getattr(each, name) for each in states) for name in Totals._fields))
        expired = packed.ids_from(b"".join(state.expired or b"" for state in states))
        return Cached(conn, corpus, current, totals, packed.keys(expired))

    def forget_idle(self) -> None:
        while self._entries:
            tenant_id, oldest = next(iter(self._entries.items()))
            if time.monotonic() - oldest.used_at < ACTIVE_SECONDS:
                return
            self._keep(self._entries.pop(tenant_id), None)

    async def _current(self, conn: Connection, state: _State, space: Space) -> Copy | None:
        entry = self._entries.get(state.tenant_id) or _Entry()
        old = entry.copy if entry.copy and entry.copy.space == space else None
        is_current = old and entry.version == state.version
        if not is_current and (
            entry.is_loading or entry.is_too_large or not self._reserve(entry, state.size(space))
        ):
            return None
        self._entries.pop(state.tenant_id, None)
        self._entries[state.tenant_id], entry.used_at = entry, time.monotonic()
        if is_current:
            return old
        entry.is_loading = True
        try:
            old = await copies.refreshed(
                conn, old or Copy.empty(space), state.tenant_id, most_bytes=self._most_for_one
            )
            entry.version = state.version
        except TooLarge:
            old, entry.is_too_large = None, True
        finally:
            entry.is_loading = False
            self._keep(entry, old)
        return old

    def _reserve(self, entry: _Entry, size: int) -> bool:
        """Makes room by dropping the copies that were used least lately."""
        more = max(size - entry.size, 0)
        for other in self._entries.values():
            if self._free >= more or time.monotonic() - other.used_at < KEPT_SECONDS:
                break
            if other is not entry:
                self._keep(other, None)
        if has_room := self._free >= more:
            self._free -= more
            entry.size += more
        return has_room

    def _keep(self, entry: _Entry, copy: Copy | None) -> None:
        size = copy.size if copy else 0
        self._free += entry.size - size
        entry.copy, entry.size = copy, size
