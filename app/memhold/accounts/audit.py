"""Reading the audit log."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from pydantic import Field

from memhold.core.operation import Effect, operation
from memhold.core.rules import OnTenant, SystemAdmin, tenant_exists
from memhold.core.tx import INSTANCE, Tx
from memhold.errors import InvalidInput, NotFound
from memhold.schemas import Arguments, Limit, Maybe, Offset, Result


class Paging(Arguments):
    limit: Limit = 50
    offset: Offset = 0


class GetAuditLog(Paging):
    tenant_id: UUID


class GetInstanceAuditLog(Paging):
    deleted_tenant_id: UUID | None = Field(None, description="Read that tenant's log instead")


class AuditEntry(Result):
    at: datetime
    actor: str
    credential: str
    action: str
    target: str
    reason: Maybe[str] = None


@operation(access=OnTenant("manager"), effect=Effect.READ, toolset="sharing", governs=True)
async def get_audit_log(tx: Tx, args: GetAuditLog) -> Sequence[AuditEntry]:
    """List who shared, deleted, forced or changed what in a tenant, newest first."""
    return await _entries(tx, tx.tenant_id, args)


@operation(access=SystemAdmin(), effect=Effect.READ, toolset="admin")
async def get_instance_audit_log(tx: Tx, args: GetInstanceAuditLog) -> Sequence[AuditEntry]:
    """List changes to groups and live settings, and deleted tenants, newest first."""
    if args.deleted_tenant_id:
        await _require_deleted(tx, args.deleted_tenant_id)
    return await _entries(tx, args.deleted_tenant_id or INSTANCE, args)


async def _require_deleted(tx: Tx, tenant_id: UUID) -> None:
    if await tenant_exists(tx, tenant_id):
        raise InvalidInput("that tenant still exists. Read its log with get_audit_log.")
    if not await tx.conn.fetchval(
        "SELECT true FROM audit_log WHERE tenant_id = $1 LIMIT 1", tenant_id
    ):
        raise NotFound("no tenant had that id. Leave it out, and look for delete_tenant entries.")


async def _entries(tx: Tx, tenant_id: UUID, page: Paging) -> list[AuditEntry]:
    rows = await tx.conn.fetch(
        "SELECT * FROM audit_log WHERE tenant_id = $1 ORDER BY at DESC, id DESC LIMIT $2 OFFSET $3",
        tenant_id,
        page.limit,
        page.offset,
    )
    return [AuditEntry(**row) for row in rows]
