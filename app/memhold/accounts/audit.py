"""Reading the audit log."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from pydantic import Field
from sqlalchemy import select

from memhold.accounts.paging import Page
from memhold.core import INSTANCE, Effect, OnTenant, SystemAdmin, Tx, operation
from memhold.core.rules import tenant_exists
from memhold.db import models
from memhold.errors import InvalidInput, NotFound
from memhold.schemas import Limit, Maybe, Result


class AuditPage(Page):
    limit: Limit = 50


class GetAuditLog(AuditPage):
    tenant_id: UUID


class GetInstanceAuditLog(AuditPage):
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
    if deleted := args.deleted_tenant_id:
        if await tenant_exists(tx, deleted):
            raise InvalidInput("that tenant still exists. Read its log with get_audit_log.")
        if not await _entries(tx, deleted, Page(limit=1)):
            raise NotFound(
                "no tenant had that id. Leave it out, and look for delete_tenant entries."
            )
    return await _entries(tx, deleted or INSTANCE, args)


async def _entries(tx: Tx, tenant_id: UUID, page: Page) -> list[AuditEntry]:
    log = models.AuditEntry
    entries = select(log).filter_by(tenant_id=tenant_id).order_by(log.at.desc(), log.id.desc())
    return [AuditEntry.of(entry) for entry in await page.fetch(tx, entries)]
