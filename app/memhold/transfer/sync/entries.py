"""The feed's index: every document and link, with the position at which it last changed.

Writes do not update it. Whoever reads the feed compares it with the committed rows and numbers what
differs, under a lock. So a transaction that commits late gets a late position, and is not skipped.
"""

from uuid import UUID, uuid4

from memhold.core import Tx
from memhold.db.models.transfer import Feed, FeedEntry
from memhold.db.sql import fetch_all, fetch_one
from memhold.transfer import first_paths
from memhold.transfer.sync.changes import Kind


def _origin(row: str) -> str:
    return f"{first_paths.of(row)} || ' ' || extract(epoch FROM {row}.created_at)"


def present(row: str) -> str:
    """True of a document that is synced. Each side makes its own derived notes."""
    return f"""({row}.state <> 'deleted' AND {row}.derived_by IS NULL
                AND coalesce({row}.expires_at > now(), true))"""


LINKS = """edges e JOIN documents s ON (s.tenant_id, s.id) = (e.tenant_id, e.source_id)
    JOIN documents t ON (t.tenant_id, t.id) = (e.tenant_id, e.target_id)"""
LINK_PRESENT = f"(NOT (e.automatic OR e.in_text) AND {present('s')} AND {present('t')})"
RESTART_FEEDS = "UPDATE feeds SET epoch = $1"

_DOCUMENT_NAME = _origin("d")
_LINK_NAME = f"{_origin('s')} || ' ' || {_origin('t')} || ' ' || e.edge_type"
_NAME = {
    "document": f"SELECT {_DOCUMENT_NAME} FROM documents d WHERE (d.tenant_id, d.id) = ($1, $2)",
    "link": f"SELECT {_LINK_NAME} FROM {LINKS} WHERE (e.tenant_id, e.id) = ($1, $2)",
}

# A note's stamp holds its expiry, which a renewal moves without a version.
# A link's stamp holds the versions of its ends, so that it always follows them in the feed.
_RENUMBER = f"""
WITH stored AS (
    SELECT d.id, 'document' AS kind,
           concat_ws(' ', d.version, extract(epoch FROM d.expires_at)) AS stamp,
           d.state = 'live' AS holds_path, {_DOCUMENT_NAME} AS name
    FROM documents d WHERE d.tenant_id = $1 AND {present("d")}
    UNION ALL
    SELECT e.id, 'link', concat_ws(' ', e.xmin, s.version, t.version), false, {_LINK_NAME}
    FROM {LINKS} WHERE e.tenant_id = $1 AND {LINK_PRESENT}
), differing AS (
    SELECT coalesce(s.id, f.row_id) AS row_id, coalesce(s.kind, f.kind) AS kind, s.stamp,
           coalesce(f.key, sync_key(s.name)) AS key, coalesce(s.holds_path, false) AS holds_path
    FROM stored s FULL JOIN (SELECT * FROM feed_entries WHERE tenant_id = $1) f ON f.row_id = s.id
    WHERE s.stamp IS DISTINCT FROM f.stamp OR f.position IS NULL
), numbered AS (
    INSERT INTO feed_entries (tenant_id, row_id, kind, key, stamp, position)
    SELECT $1, row_id, kind, key, stamp,
           $2 + row_number() OVER (ORDER BY kind, holds_path, row_id)
    FROM differing
    ON CONFLICT (tenant_id, row_id) DO UPDATE
    SET stamp = excluded.stamp, position = excluded.position
    RETURNING position
)
UPDATE feeds SET head = last FROM (SELECT max(position) AS last FROM numbered) n
WHERE tenant_id = $1 AND last IS NOT NULL
"""


async def lock(tx: Tx) -> Feed:
    """Locks the tenant's feed, as every reader and writer of its entries must."""
    await tx.conn.execute("INSERT INTO feeds VALUES ($1) ON CONFLICT DO NOTHING", tx.tenant_id)
    query = "SELECT * FROM feeds WHERE tenant_id = $1 FOR NO KEY UPDATE"
    return await fetch_one(tx.conn, Feed, query, tx.tenant_id)


async def renumber(tx: Tx, head: int) -> None:
    """Give new positions to all that changed: freed paths, then taken ones, then links."""
    # Every row is read, so hash joins are right, however few rows the planner expects.
    await tx.conn.execute("SET LOCAL enable_nestloop = off; SET LOCAL jit = off")
    await tx.conn.execute(_RENUMBER, tx.tenant_id, head)
    await tx.conn.execute("SET LOCAL enable_nestloop TO DEFAULT")


async def after(tx: Tx, position: int, *, limit: int) -> list[FeedEntry]:
    query = """SELECT * FROM feed_entries WHERE tenant_id = $1 AND position > $2
               ORDER BY position LIMIT $3"""
    return await fetch_all(tx.conn, FeedEntry, query, tx.tenant_id, position, limit)


async def register(tx: Tx, kind: Kind, row_id: UUID) -> UUID:
    """Make a row findable by its key at once, and have it announced anew. Returns the key."""
    query = f"""INSERT INTO feed_entries (tenant_id, row_id, kind, key)
                SELECT $1, $2, $3, sync_key(name) FROM ({_NAME[kind]}) named (name)
                ON CONFLICT (tenant_id, row_id) DO UPDATE SET position = NULL RETURNING key"""
    key: UUID = await tx.conn.fetchval(query, tx.tenant_id, row_id, kind)
    return key


async def rekey_moved(tx: Tx) -> None:
    """Makes each move a deletion and a new note, with new links, for a server that knows none."""
    if moved := await first_paths.forget(tx):
        await rekey(tx, moved)


async def rekey(tx: Tx, document_ids: list[UUID]) -> None:
    """For notes with a new first path. Their old keys have no row, so are announced as gone."""
    query = """UPDATE feed_entries SET position = NULL,
                   row_id = left(encode(sha256(uuid_send(row_id) || $3), 'hex'), 32)::uuid
               WHERE tenant_id = $1 AND row_id IN (
                   SELECT unnest($2::uuid[]) UNION SELECT id FROM edges
                   WHERE tenant_id = $1 AND (source_id = ANY ($2) OR target_id = ANY ($2)))"""
    await tx.conn.execute(query, tx.tenant_id, document_ids, uuid4().bytes)


async def unmoved_at(tx: Tx, path: str) -> UUID | None:
    """The key of the live note that began at this path and is still there."""
    query = f"""SELECT f.key FROM documents d
                JOIN feed_entries f ON (f.tenant_id, f.row_id) = (d.tenant_id, d.id)
                WHERE (d.tenant_id, d.path, d.state) = ($1, $2, 'live')
                  AND {first_paths.of("d")} = d.path"""
    key: UUID | None = await tx.conn.fetchval(query, tx.tenant_id, path)
    return key


async def joins_moved(tx: Tx, edge_id: UUID | None) -> bool:
    query = """SELECT true FROM edges e JOIN first_paths p
               ON p.tenant_id = e.tenant_id AND p.document_id IN (e.source_id, e.target_id)
               WHERE (e.tenant_id, e.id) = ($1, $2) LIMIT 1"""
    return bool(await tx.conn.fetchval(query, tx.tenant_id, edge_id))


async def announce(tx: Tx, key: UUID) -> None:
    query = "UPDATE feed_entries SET position = NULL WHERE (tenant_id, key) = ($1, $2)"
    await tx.conn.execute(query, tx.tenant_id, key)


async def announce_row(tx: Tx, row_id: UUID) -> None:
    """For a change that made no version."""
    query = "UPDATE feed_entries SET position = NULL WHERE (tenant_id, row_id) = ($1, $2)"
    await tx.conn.execute(query, tx.tenant_id, row_id)
