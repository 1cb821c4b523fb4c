"""Making, changing and removing tenants. Callers have checked access."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from uuid import UUID

import asyncpg

from memhold.accounts.tenants.schemas import Tenant, TenantType
from memhold.authz import tuples
from memhold.core.tx import INSTANCE, Tx
from memhold.db.sql import Params, Row, fetch_one
from memhold.errors import Conflict
from memhold.index import keywords


def show(tx: Tx, row: Row) -> Tenant:
    policy = row["self_service_policy"] or tx.live.self_service_policy
    return Tenant(**row, effective_self_service_policy=policy)


async def get(tx: Tx, tenant_id: UUID) -> Tenant:
    return show(tx, await fetch_one(tx.conn, "SELECT * FROM tenants WHERE id = $1", tenant_id))


async def create(tx: Tx, *, name: str, email: str | None, tenant_type: TenantType) -> Tenant:
    defaults, bind = tx.live.default_opts, Params()
    columns = {
        "name": name,
        "email": email,
        "type": tenant_type,
        "staleness_mode": defaults.staleness,
        "duplicate_guard": defaults.duplicate_guard,
        "cleanup_scan_enabled": defaults.cleanup_scan_enabled,
    }
    with _unique_name():
        row = await fetch_one(
            tx.conn, f"INSERT INTO tenants {bind.row(columns)} RETURNING *", *bind
        )
    await tuples.write(tx.conn, tuples.Tuple(tuples.tenant(row["id"]), "system", tuples.SYSTEM))
    await tx.audit("create_tenant", f"tenant:{row['id']}", tenant_id=row["id"])
    return show(tx, row)


async def update(tx: Tx, tenant_id: UUID, changes: Mapping[str, Any]) -> Tenant:
    """With no changes, only reads."""
    if not changes:
        return await get(tx, tenant_id)
    bind = Params()
    with _unique_name():
        row = await fetch_one(
            tx.conn,
            f"""UPDATE tenants SET {bind.assignments(changes)}, updated_at = now()
                WHERE id = {bind(tenant_id)} RETURNING *""",
            *bind,
        )
    if changes.get("type") == "personal":
        await require_private(tx, tenant_id)
    await tx.audit("update_tenant", f"tenant:{tenant_id} {_summary(changes)}", tenant_id=tenant_id)
    return show(tx, row)


async def delete(tx: Tx, tenant_id: UUID) -> None:
    """Its documents, users and keys go too, and every tuple that names any of them."""
    name = await tx.conn.fetchval("SELECT name FROM tenants WHERE id = $1 FOR UPDATE", tenant_id)
    await tx.conn.execute("SELECT FROM users WHERE tenant_id = $1 FOR UPDATE", tenant_id)
    # A service belongs to the one tenant that it is a member of, wherever its keys are.
    named = await tx.conn.fetch(
        """SELECT 'document', id::text FROM documents WHERE tenant_id = $1
           UNION SELECT 'user', id::text FROM users WHERE tenant_id = $1
           UNION SELECT 'user', subject_id FROM tuples
                 WHERE (object_type, object_id, relation, subject_type)
                     = ('tenant', $1::text, 'member', 'user')
                   AND subject_id NOT IN (SELECT id::text FROM users)""",
        tenant_id,
    )
    await tuples.forget(tx.conn, tuples.tenant(tenant_id), *(tuples.Ref(*row) for row in named))
    await tx.conn.execute(
        "DELETE FROM credentials WHERE subject_id = ANY ($1)",
        [subject_id for kind, subject_id in named if kind == "user"],
    )
    await keywords.drop_tenant(tx.conn, tenant_id)
    await tx.conn.execute("DELETE FROM tenants WHERE id = $1", tenant_id)
    await tx.audit("delete_tenant", f"tenant:{tenant_id} {name}", tenant_id=INSTANCE)


async def require_private(tx: Tx, tenant_id: UUID) -> None:
    """What a personal tenant promises: one user at most, and nobody else let in."""
    if await tx.conn.fetchval(
        """SELECT (SELECT count(*) FROM users WHERE tenant_id = $1) > 1 OR EXISTS (
               SELECT FROM tuples t WHERE (object_type, object_id) = ('tenant', $1::text)
               AND (subject_type = 'group' OR subject_id = '*' OR EXISTS (
                   SELECT FROM users u WHERE u.id::text = t.subject_id AND u.tenant_id <> $1)))""",
        tenant_id,
    ):
        raise Conflict(
            "a personal tenant has one user and no grants. Remove the others, or use a shared one."
        )


@contextmanager
def _unique_name() -> Iterator[None]:
    try:
        yield
    except asyncpg.UniqueViolationError:
        raise Conflict("a tenant of that name exists. Choose another name.") from None


def _summary(changes: Mapping[str, Any]) -> str:
    return " ".join(name if name == "guidance" else f"{name}={changes[name]}" for name in changes)
