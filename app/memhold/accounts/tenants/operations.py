"""What system admins do with tenants."""

from collections.abc import Sequence
from typing import Literal
from uuid import UUID

from memhold.accounts import admins
from memhold.accounts.tenants import service
from memhold.accounts.tenants.schemas import Tenant, TenantSettings, TenantType
from memhold.authz.model import COMMON_POOL
from memhold.core.operation import Effect, operation
from memhold.core.rules import SystemAdmin
from memhold.core.schemas import Arguments, Email, Limit, Name, Offset, Status
from memhold.core.tx import Tx
from memhold.errors import InvalidInput
from memhold.settings.live import SelfServicePolicy


class ListTenants(Arguments):
    limit: Limit | None = None
    offset: Offset = 0


class CreateTenant(Arguments):
    name: Name
    email: Email | None = None
    type: TenantType = "shared"


class OneTenant(Arguments):
    tenant_id: UUID


class UpdateTenant(TenantSettings, OneTenant):
    name: Name | None = None
    email: Email | None = None
    type: TenantType | None = None
    self_service_policy: Literal[SelfServicePolicy, "inherit"] | None = None


@operation(access=SystemAdmin(), effect=Effect.READ, toolset="admin")
async def list_tenants(tx: Tx, args: ListTenants) -> Sequence[Tenant]:
    """List every tenant."""
    rows = await tx.conn.fetch(
        "SELECT * FROM tenants ORDER BY name LIMIT $1 OFFSET $2", args.limit, args.offset
    )
    return [service.show(tx, row) for row in rows]


@operation(access=SystemAdmin(), effect=Effect.WRITE, toolset="admin")
async def create_tenant(tx: Tx, args: CreateTenant) -> Tenant:
    """Make a tenant: a separate memory for a team (shared) or for one person (personal)."""
    return await service.create(tx, name=args.name, email=args.email, tenant_type=args.type)


@operation(access=SystemAdmin(), effect=Effect.WRITE, toolset="admin")
async def update_tenant(tx: Tx, args: UpdateTenant) -> Tenant:
    """Change a tenant's name, type or settings. What is left out stays."""
    return await service.update(tx, args.tenant_id, args.changes)


@operation(access=SystemAdmin(), effect=Effect.DESTROY, toolset="admin")
async def delete_tenant(tx: Tx, args: OneTenant) -> Status:
    """Erase a tenant for good, with its notes, users and keys."""
    if args.tenant_id == COMMON_POOL:
        raise InvalidInput("the common pool cannot be deleted. Delete its documents instead.")
    async with admins.keeping_one(tx):
        await service.delete(tx, args.tenant_id)
    return Status(status="deleted")
