"""Counts how often each subject uses a note. Counting only appends, after the reply."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from uuid import UUID

from memhold.core import Call, Tx
from memhold.db.sql import Connection, Params, by_key
from memhold.storage.document import Document

# For this long, uses are kept by the day. Older ones become a single count.
DAILY_DAYS = 90

# A tenant's id and a document's.
Key = tuple[UUID, UUID]


def record(call: Call | Tx, documents: Collection[Key]) -> None:
    """One use of each, which the caller has just been shown."""
    if not call.subject.browsing:
        for key in documents:
            call.services.deferred.add(_write, (*key, call.subject.id))


async def _write(conn: Connection, uses: list[tuple[UUID, UUID, str]]) -> None:
    """Less those of a note that has been erased since."""
    by_tenant = defaultdict(list)
    for (tenant_id, *use), times in Counter(uses).items():
        by_tenant[tenant_id].append((*use, times))
    for tenant_id, rows in by_tenant.items():
        bind = Params()
        await conn.execute(
            f"""INSERT INTO document_uses (tenant_id, document_id, subject_id, uses)
                SELECT tenant_id, id, subject_id, uses
                FROM {bind.table("document_id uuid, subject_id text, uses bigint", rows)},
                     {by_key("documents", bind(tenant_id, "uuid"), "document_id")} d""",
            *bind,
        )


async def credit(
    tx: Tx, document: Document, *, uses: int, last_used_at: datetime | None = None
) -> None:
    """Raises the caller's count to `uses`, for use made elsewhere. Repeating it adds nothing."""
    await tx.conn.execute(
        """INSERT INTO document_uses (tenant_id, document_id, subject_id, uses, used_at)
           SELECT $1, $2, $3, $4::bigint - coalesce(sum(uses), 0), least($5, now())
           FROM document_uses WHERE (tenant_id, document_id, subject_id) = ($1, $2, $3)
           HAVING $4::bigint > coalesce(sum(uses), 0)""",
        *(*document.key, tx.subject.id, min(uses, 10**9), last_used_at),
    )


async def forget(tx: Tx, subject_id: str) -> bool:
    """Whether the subject had used any note of the operation's tenant."""
    text = "DELETE FROM document_uses WHERE (tenant_id, subject_id) = ($1, $2) RETURNING true"
    return bool(await tx.conn.fetchval(text, tx.tenant_id, subject_id))


def used_within(bind: Params, period: timedelta) -> str:
    """A condition on `d`: somebody, whoever it was, has used it that recently."""
    return f"""EXISTS (SELECT FROM document_uses u
        WHERE (u.tenant_id, u.document_id) = (d.tenant_id, d.id)
          AND u.used_at > now() - {bind(period, "interval")})"""


async def fold(conn: Connection) -> None:
    """Adds up rows, and drops those of a note that was erased while it was being read."""
    day = f"greatest((used_at AT TIME ZONE 'UTC')::date, current_date - {DAILY_DAYS + 1})"
    await conn.execute(f"""
        WITH taken AS (
            DELETE FROM document_uses u USING (
                SELECT tenant_id, document_id, subject_id, id,
                       count(*) OVER (PARTITION BY tenant_id, document_id, subject_id, {day})
                FROM document_uses
            ) alike
            WHERE (u.tenant_id, u.document_id, u.subject_id, u.id)
                = (alike.tenant_id, alike.document_id, alike.subject_id, alike.id)
              AND (alike.count > 1 OR NOT EXISTS (
                SELECT FROM documents d WHERE (d.tenant_id, d.id) = (u.tenant_id, u.document_id)))
            RETURNING u.*
        )
        INSERT INTO document_uses (tenant_id, document_id, subject_id, uses, used_at)
        SELECT taken.tenant_id, document_id, subject_id, sum(uses), max(used_at)
        FROM taken JOIN documents d ON (d.tenant_id, d.id) = (taken.tenant_id, document_id)
        GROUP BY 1, 2, 3, {day} RETURNING true""")
