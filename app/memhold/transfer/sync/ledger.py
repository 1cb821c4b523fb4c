"""What the client remembers of each key."""

from dataclasses import dataclass
from uuid import UUID

from memhold.core.tx import Tx
from memhold.db.sql import Params, Row
from memhold.transfer.sync.changes import Change


@dataclass(frozen=True)
class Entry:
    agreed: str = "gone"
    sent: str | None = None


async def get(tx: Tx, key: UUID) -> Entry:
    query = "SELECT agreed, sent FROM sync_entries WHERE (tenant_id, key) = ($1, $2)"
    row = await tx.conn.fetchrow(query, tx.tenant_id, key)
    return Entry(**row) if row else Entry()


async def put(tx: Tx, change: Change, **digests: str | None) -> None:
    """Sets any of `agreed`, `here` and `sent`."""
    bind = Params()
    row = bind.row({"tenant_id": tx.tenant_id, "key": change.key, "kind": change.kind, **digests})
    await tx.conn.execute(
        f"""INSERT INTO sync_entries {row}
            ON CONFLICT (tenant_id, key) DO UPDATE SET {bind.assignments(digests)}""",
        *bind,
    )


async def pending(tx: Tx) -> list[Row]:
    """Kinds and keys in the order to send them: freed paths, then taken ones, then links."""
    return await tx.conn.fetch(
        """SELECT kind, key FROM sync_entries WHERE tenant_id = $1 AND here <> agreed
           ORDER BY kind, here LIKE 'live%', key""",
        tx.tenant_id,
    )
