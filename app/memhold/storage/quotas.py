"""A tenant's quota of notes and bytes, which its end users' notes count against too.

Deleted and derived notes do not count, nor does history.

Only growth is counted, so the count may be too high, and is made exact before a write is refused.
That keeps deletions and expiry free of it, and costs a tenant without a quota nothing.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from memhold.core import Tx
from memhold.db.sql import fetch_one
from memhold.errors import OverQuota


class Usage(NamedTuple):
    notes: int
    bytes: int


async def usage(tx: Tx) -> Usage:
    text = """SELECT count(*) AS notes, coalesce(sum(octet_length(content)), 0)
                                        + coalesce(sum(octet_length(message)), 0) AS bytes
              FROM documents WHERE tenant_id = ANY ($1)
                AND state <> 'deleted' AND derived_by IS NULL
                AND coalesce(expires_at > now(), true)"""
    with_end_users = "SELECT array_agg(id) FROM tenants WHERE $1 IN (id, application_id)"
    tenant_ids = await tx.conn.fetchval(with_end_users, (await tx.settings()).id)
    async with tx.unfenced():
        return await fetch_one(tx.conn, Usage, text, tenant_ids)


async def charge(tx: Tx, text: str, *, before: str | None) -> None:
    """For a note whose row has just been written. `before` is its text if it counted till now."""
    limits = await tx.settings()
    if not (limits.max_notes or limits.max_bytes):
        return
    await _grow(
        tx, Usage(before is None, max(0, len(text.encode()) - len((before or "").encode())))
    )


async def charge_new(tx: Tx, texts: Sequence[str]) -> None:
    """For notes whose rows have just been inserted."""
    limits = await tx.settings()
    if limits.max_notes or limits.max_bytes:
        await _grow(tx, Usage(len(texts), sum(len(text.encode()) for text in texts)))


async def _grow(tx: Tx, growth: Usage) -> None:
    limits = await tx.settings()
    if not any(growth):
        return

    def exceeded(count: Usage) -> str | None:
        if growth.notes and limits.max_notes and count.notes > limits.max_notes:
            return f"{limits.max_notes:,} notes"
        if limits.max_bytes and count.bytes > limits.max_bytes:
            return f"{limits.max_bytes:,} bytes of text"
        return None

    # The row's lock makes the tenant's writers take turns, so none can slip past with another.
    # A new row is all zeros, and is counted below.
    async with tx.unfenced():
        counted = await fetch_one(
            tx.conn,
            Usage,
            """INSERT INTO quota_counts AS q VALUES ($1, 0, 0) ON CONFLICT (tenant_id) DO UPDATE
               SET notes = q.notes + $2, bytes = q.bytes + $3 RETURNING notes, bytes""",
            *(limits.id, int(growth.notes), growth.bytes),
        )
    if any(counted) and not exceeded(counted):
        return
    exact = await usage(tx)
    if limit := exceeded(exact):
        # With the figure, a few tries would tell how much the tenant holds that is hidden.
        sees_all = limits.id in tx.readable.tenants and tx.readable.categories is None
        sees_all = sees_all and not tx.subject.end_user
        raise OverQuota(
            f"this would take the tenant past its quota{f' of {limit}' if sees_all else ''}. "
            "Delete or shorten some notes, or ask a system admin to raise the quota."
        )
    statement = "UPDATE quota_counts SET notes = $2, bytes = $3 WHERE tenant_id = $1"
    async with tx.unfenced():
        await tx.conn.execute(statement, limits.id, *exact)


@asynccontextmanager
async def charged_as_one(tx: Tx) -> AsyncIterator[None]:
    """For writes that stand or fall together, of which only the net growth counts."""
    limits = await tx.settings()
    if not (limits.max_notes or limits.max_bytes):
        yield
        return
    before, tx.held_tenant = await usage(tx), limits._replace(max_notes=None, max_bytes=None)
    yield
    tx.held_tenant, after = limits, await usage(tx)
    await _grow(tx, Usage(max(0, after.notes - before.notes), max(0, after.bytes - before.bytes)))


async def restart(tx: Tx) -> None:
    """For a change of the quota: nothing was counted while there was none."""
    await tx.conn.execute("SELECT FROM tenants WHERE id = $1 FOR UPDATE", tx.tenant_id)
    await tx.conn.execute("DELETE FROM quota_counts WHERE tenant_id = $1", tx.tenant_id)
