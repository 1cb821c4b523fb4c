"""Operations on tenants: a system admin's, and people's on their own tenants."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from memhold.accounts import admins
from memhold.accounts.tenants import service
from memhold.accounts.tenants.service import Tenant, TenantSettings, TenantType
from memhold.authz import tuples
from memhold.authz.model import COMMON_POOL
from memhold.authz.readable import Readable
from memhold.core.operation import Effect, operation
from memhold.core.rules import AnyReader, OnTenant, SystemAdmin
from memhold.core.tx import Target, Tx
from memhold.errors import Forbidden, InvalidInput
from memhold.schemas import (
    Arguments,
    Email,
    Limit,
    Maybe,
    Name,
    Offset,
    Result,
    Status,
    TenantArguments,
)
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


STRONGEST_FIRST = ("admin", "owner", "manager", "member", "viewer")


class UpdateMySettings(TenantSettings, TenantArguments):
    pass


class FindTenants(Arguments):
    type: TenantType | None = None
    q: Name | None = None
    limit: Limit | None = None
    offset: Offset = 0


class HeldTenant(Result):
    id: UUID
    name: str
    type: TenantType
    relation: str


class Whoami(Result):
    subject_id: str
    email: Maybe[str] = None
    tenant_id: UUID
    admin: bool
    read_only: bool
    categories: Maybe[list[str]] = None
    tenants: list[HeldTenant]


async def require_self_service(tx: Tx, tenant: Tenant) -> None:
    relation = "manager" if tenant.effective_self_service_policy == "open" else "admin"
    if not await tx.can(relation, tuples.tenant(tenant.id)):
        raise Forbidden(f"this needs the {relation} relation on the tenant. Ask a system admin.")


@dataclass(frozen=True)
class _MayChangeSettings:
    """Members may look; the tenant's self-service policy says who may change."""

    async def admit(self, tx: Tx, args: UpdateMySettings) -> Target:
        target = await OnTenant("member").admit(tx, args)
        if args.changes:
            await require_self_service(tx, await service.get(tx, args.tenant_id or tx.subject.home))
        return target

    def offered(self, readable: Readable) -> bool:
        return bool(readable.holding("manager"))


@operation(access=_MayChangeSettings(), effect=Effect.WRITE, toolset="curation", governs=True)
async def update_my_tenant_settings(tx: Tx, args: UpdateMySettings) -> Tenant:
    """Change your tenant's staleness, duplicate and cleanup settings. No arguments: read them."""
    return await service.update(tx, tx.tenant_id, args.changes)


@operation(access=OnTenant("manager"), effect=Effect.READ, toolset=None, governs=True)
async def get_tenant_settings(tx: Tx, args: TenantArguments) -> Tenant:
    """A tenant with its settings and policies."""
    return await service.get(tx, tx.tenant_id)


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def whoami(tx: Tx, args: Arguments) -> Whoami:
    """The caller, its limits, and the tenants that it can read."""
    subject = tx.subject
    return Whoami(
        subject_id=subject.id,
        email=await tx.conn.fetchval("SELECT email FROM users WHERE id::text = $1", subject.id),
        tenant_id=subject.home,
        admin=tx.readable.system_admin,
        read_only=subject.read_only,
        categories=None if subject.categories is None else list(subject.categories),
        tenants=await _held(tx, list(tx.readable.tenants), FindTenants()),
    )


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def list_managed_tenants(tx: Tx, args: FindTenants) -> Sequence[HeldTenant]:
    """The tenants that the caller manages. For a system admin, that is all of them."""
    return await _held(
        tx, None if tx.readable.system_admin else tx.readable.holding("manager"), args
    )


async def _held(tx: Tx, ids: list[UUID] | None, wanted: FindTenants) -> list[HeldTenant]:
    rows = await tx.conn.fetch(
        """SELECT * FROM tenants
           WHERE coalesce(id = ANY ($1), true) AND coalesce(type = $2, true)
             AND coalesce(strpos(lower(name), lower($3)) > 0, true)
           ORDER BY name LIMIT $4 OFFSET $5""",
        ids,
        wanted.type,
        wanted.q,
        wanted.limit,
        wanted.offset,
    )
    held = tx.readable.tenants
    return [
        HeldTenant(
            **row, relation=next(r for r in STRONGEST_FIRST if r in held.get(row["id"], {"admin"}))
        )
        for row in rows
    ]
