"""Tenants, each a separate memory: a system admin's operations on them, and their members'."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import count
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import asyncpg
from pydantic import Field
from sqlalchemy import Insert, Update, func, insert, select, text, update

from memhold.accounts import admins
from memhold.accounts.paging import OneTenant, Page
from memhold.authz import lookups, tuples
from memhold.authz.identity import credentials
from memhold.authz.model import COMMON_POOL
from memhold.authz.readable import Readable
from memhold.core import INSTANCE, AnyReader, Effect, OnTenant, SystemAdmin, Target, Tx, operation
from memhold.db import orm, sql
from memhold.db.models import access as models
from memhold.db.models.access import TenantType
from memhold.errors import Conflict, Forbidden, InvalidInput
from memhold.index import keywords
from memhold.schemas import Arguments, Email, Maybe, Name, Result, Status, TenantArguments
from memhold.settings.live import SelfServicePolicy, StalenessMode
from memhold.storage import quotas

STRONGEST_FIRST = ("admin", "owner", "manager", "member", "viewer")
SERVICE_PREFIX = "service-"

# The values that clear a tenant's setting, so that it follows the live one or is off.
_CLEARING = (
    ("duplicate_threshold", 0),
    ("self_service_policy", "inherit"),
    ("max_notes", 0),
    ("max_bytes", 0),
)
_LONGEST_STEM = 180

Secrets = Literal["warn", "refuse", "off"]
Pinning = Literal["members", "managers"]
Quota = Annotated[int, Field(ge=0, le=10**15)]


class Tenant(Result):
    id: UUID
    name: str
    email: Maybe[str] = None
    type: TenantType
    staleness_mode: StalenessMode
    duplicate_guard: bool
    duplicate_threshold: Maybe[float] = None
    cleanup_scan_enabled: bool
    guidance: Maybe[str] = None
    llm_enabled: bool
    secrets: Secrets
    pinning: Pinning
    max_notes: Maybe[int] = None
    max_bytes: Maybe[int] = None
    self_service_policy: SelfServicePolicy | None
    effective_self_service_policy: SelfServicePolicy
    created_at: datetime
    updated_at: datetime


class TenantUsage(Result):
    notes: int
    bytes: int
    max_notes: Maybe[int] = None
    max_bytes: Maybe[int] = None


class HeldTenant(Result):
    id: UUID
    name: str
    type: TenantType
    relation: str


class Whoami(Result):
    subject_id: str
    end_user: Maybe[str] = None
    email: Maybe[str] = None
    name: Maybe[str] = None
    tenant_id: UUID
    admin: bool
    read_only: bool
    categories: Maybe[list[str]] = None
    tenants: list[HeldTenant]


class TenantSettings(Arguments):
    """None leaves a setting as it is."""

    clearable = frozenset({"guidance"})

    staleness_mode: StalenessMode | None = None
    duplicate_guard: bool | None = None
    duplicate_threshold: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None, description="0 follows the server's"
    )
    cleanup_scan_enabled: bool | None = None
    guidance: Annotated[str, Field(max_length=4000)] | None = Field(
        None, description="Tells agents what belongs in this memory"
    )
    llm_enabled: bool | None = Field(None, description="Let the server's LLM read this tenant")
    secrets: Secrets | None = Field(None, description="What to do with a note that holds one")
    pinning: Pinning | None = Field(None, description="Who may pin, and change what is pinned")

    @property
    def changes(self) -> dict[str, Any]:
        """As columns of `tenants`, where null follows the live setting."""
        given = self.model_dump(exclude={"tenant_id"}, exclude_none=True)
        return given | {name: None for name in given if (name, given[name]) in _CLEARING}


class CreateTenant(Arguments):
    name: Name
    email: Email | None = None
    type: TenantType = "shared"


class UpdateTenant(TenantSettings, OneTenant):
    name: Name | None = None
    email: Email | None = None
    type: TenantType | None = None
    self_service_policy: Literal[SelfServicePolicy, "inherit"] | None = None
    max_notes: Quota | None = Field(None, description="0 is no quota")
    max_bytes: Quota | None = Field(None, description="Of the notes' texts. 0 is no quota")


class UpdateMySettings(TenantSettings, TenantArguments):
    pass


class FindTenants(Page):
    type: TenantType | None = None
    q: Name | None = None


class _MayChangeSettings:
    """Members may look; the tenant's self-service policy says who may change."""

    async def admit(self, tx: Tx, args: UpdateMySettings) -> Target:
        target = await OnTenant("member").admit(tx, args)
        if args.changes:
            await require_self_service(
                tx, await get(tx, args.tenant_id or tx.subject.default_tenant)
            )
        return target

    def offered(self, readable: Readable) -> bool:
        return bool(readable.holding("manager"))


@operation(access=SystemAdmin(), effect=Effect.READ, toolset="admin")
async def list_tenants(tx: Tx, args: Page) -> Sequence[Tenant]:
    """List every tenant."""
    tenants = select(models.Tenant).filter_by(application_id=None).order_by(models.Tenant.name)
    return [_result(tx, tenant) for tenant in await args.fetch(tx, tenants)]


@operation(access=SystemAdmin(), effect=Effect.WRITE, toolset="admin")
async def create_tenant(tx: Tx, args: CreateTenant) -> Tenant:
    """Make a tenant: a separate memory for a team (shared) or for one person (personal)."""
    return await create(tx, name=args.name, email=args.email, tenant_type=args.type)


@operation(access=SystemAdmin(), effect=Effect.WRITE, toolset="admin")
async def update_tenant(tx: Tx, args: UpdateTenant) -> Tenant:
    """Change a tenant's name, type or settings. What is left out stays."""
    return await _update(tx, args.tenant_id, args.changes)


@operation(access=SystemAdmin(), effect=Effect.DESTROY, toolset="admin")
async def delete_tenant(tx: Tx, args: OneTenant) -> Status:
    """Erase a tenant for good, with its notes, users and keys."""
    tenant_id = args.tenant_id
    if tenant_id == COMMON_POOL:
        raise InvalidInput("the common pool cannot be deleted. Delete its documents instead.")
    async with admins.keeping_one(tx):
        name = await erase(tx, tenant_id)
        await tx.audit("delete_tenant", f"tenant:{tenant_id} {name}", tenant_id=INSTANCE)
    return Status(status="deleted")


@operation(access=_MayChangeSettings(), effect=Effect.WRITE, toolset="curation", governs=True)
async def update_my_tenant_settings(tx: Tx, args: UpdateMySettings) -> Tenant:
    """Change your tenant's settings. With no arguments, read them."""
    return await _update(tx, tx.tenant_id, args.changes)


@operation(access=OnTenant("manager"), effect=Effect.READ, toolset=None, governs=True)
async def get_tenant_settings(tx: Tx, args: TenantArguments) -> Tenant:
    """A tenant with its settings and policies."""
    return await get(tx, tx.tenant_id)


@operation(access=OnTenant("manager"), effect=Effect.READ, toolset=None, governs=True)
async def get_tenant_usage(tx: Tx, args: TenantArguments) -> TenantUsage:
    """The notes and bytes that count against a tenant's quota, and that quota."""
    return TenantUsage(**(await quotas.usage(tx))._asdict(), **(await tx.settings())._asdict())


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def whoami(tx: Tx, args: Arguments) -> Whoami:
    """The caller, its limits, and the tenants that it can read."""
    subject = tx.subject
    person = await tx.conn.fetchrow("SELECT email, name FROM users WHERE id::text = $1", subject.id)
    return Whoami(
        subject_id=subject.id,
        end_user=subject.end_user.id if subject.end_user else None,
        email=person["email"] if person else None,
        name=person["name"] if person else None,
        tenant_id=subject.home,
        admin=tx.readable.system_admin,
        read_only=subject.read_only,
        categories=None if subject.categories is None else list(subject.categories),
        tenants=await _held(tx, list(tx.readable.tenants), FindTenants()),
    )


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def list_managed_tenants(tx: Tx, args: FindTenants) -> Sequence[HeldTenant]:
    """The tenants that the caller manages. For a system admin, that is all of them."""
    managed = None if tx.readable.system_admin else tx.readable.holding("manager")
    return await _held(tx, managed, args)


async def get(tx: Tx, tenant_id: UUID) -> Tenant:
    return _result(tx, await orm.fetch_one(tx.conn, select(models.Tenant).filter_by(id=tenant_id)))


async def erase(tx: Tx, tenant_id: UUID) -> str | None:
    """With its end users. Gives its name, or None if there was no such tenant."""
    conn = tx.conn
    await tx.lift_limits()
    await conn.execute("SET LOCAL lock_timeout = '1min'")  # for all its writes that are under way
    name: str | None = await conn.fetchval(
        "SELECT name FROM tenants WHERE id = $1 FOR UPDATE", tenant_id
    )
    await conn.execute("SELECT FROM users WHERE tenant_id = $1 FOR UPDATE", tenant_id)
    of_end_users = select(models.Tenant.id).filter_by(application_id=tenant_id)
    tenant_ids = [tenant_id, *await orm.fetch_all(conn, of_end_users)]
    async with tx.unfenced():
        gone = await lookups.belonging_to(conn, tenant_ids)
        await tuples.forget(conn, tuples.tenant(tenant_id), *gone)
        # Its users and services may have keys in other tenants too.
        await credentials.delete_all_of(conn, [ref.id for ref in gone if ref.type == "user"])
        await keywords.drop_tenants(conn, tenant_ids)
        # Not by the cascade: that runs as the tables' owner, and Citus takes one role at a time.
        await conn.execute("DELETE FROM tenants WHERE id = ANY ($1)", tenant_ids)
    return name


async def reset_settings(tx: Tx, tenant_id: UUID) -> None:
    settings = dict.fromkeys(TenantSettings.model_fields, text("DEFAULT")) | _first_settings(tx)
    await orm.execute(tx.conn, update(models.Tenant).filter_by(id=tenant_id).values(settings))


def _first_settings(tx: Tx) -> dict[str, Any]:
    """Those of a new tenant that are not their column's default."""
    defaults = tx.live.default_opts
    return {
        "staleness_mode": defaults.staleness,
        "duplicate_guard": defaults.duplicate_guard,
        "cleanup_scan_enabled": defaults.cleanup_scan_enabled,
    }


async def create(tx: Tx, *, name: str, email: str | None, tenant_type: TenantType) -> Tenant:
    new = insert(models.Tenant).values(
        name=name, email=email, type=tenant_type, **_first_settings(tx)
    )
    tenant = await _save(tx, new)
    await tuples.write(tx.conn, tuples.Tuple(tuples.tenant(tenant.id), "system", tuples.SYSTEM))
    await tx.audit("create_tenant", f"tenant:{tenant.id}", tenant_id=tenant.id)
    return tenant


async def create_personal(tx: Tx, *, name: str, email: str | None = None) -> Tenant:
    """Called `name` or, if that is taken, `name-2`, `name-3` and so on."""
    stem = name[:_LONGEST_STEM]
    await tx.conn.execute("SELECT pg_advisory_xact_lock(hashtext('memhold.personal'))")
    similar = select(models.Tenant.name).where(func.starts_with(models.Tenant.name, stem))
    taken = set(await orm.fetch_all(tx.conn, similar))
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    free = next(name for name in names if name not in taken)
    return await create(tx, name=free, email=email, tenant_type="personal")


async def new_service(tx: Tx, tenant_id: UUID, *also: str) -> str:
    """A new subject that is a member of just this tenant, and has the relations `also` there."""
    tenant, service = tuples.tenant(tenant_id), tuples.user(f"{SERVICE_PREFIX}{uuid4()}")
    await tuples.write(tx.conn, *(tuples.Tuple(tenant, r, service) for r in ("member", *also)))
    return service.id


async def require_self_service(tx: Tx, tenant: Tenant) -> None:
    relation = "manager" if tenant.effective_self_service_policy == "open" else "admin"
    if not await tx.can(relation, tuples.tenant(tenant.id)):
        raise Forbidden(f"this needs the {relation} relation on the tenant. Ask a system admin.")


async def _update(tx: Tx, tenant_id: UUID, changes: Mapping[str, Any]) -> Tenant:
    if not changes:
        return await get(tx, tenant_id)
    if changes.keys() & {"max_notes", "max_bytes"}:
        await quotas.restart(tx)
    row = update(models.Tenant).filter_by(id=tenant_id)
    tenant = await _save(tx, row.values(**changes, updated_at=func.now()))
    if changes.get("type") == "personal" and await lookups.is_shared(tx.conn, tenant_id):
        raise Conflict(
            "a personal tenant has one user and no grants. Remove the others, or use a shared one."
        )
    shown = (name if name == "guidance" else f"{name}={changes[name]}" for name in changes)
    await tx.audit("update_tenant", f"tenant:{tenant_id} {' '.join(shown)}", tenant_id=tenant_id)
    return tenant


async def _save(tx: Tx, statement: Insert | Update) -> Tenant:
    try:
        return _result(tx, await orm.fetch_one(tx.conn, statement.returning(models.Tenant)))
    except asyncpg.UniqueViolationError:
        raise Conflict("a tenant of that name exists. Choose another name.") from None


def _result(tx: Tx, tenant: models.Tenant) -> Tenant:
    policy = tenant.self_service_policy or tx.live.self_service_policy
    return Tenant.of(tenant, effective_self_service_policy=policy)


async def _held(tx: Tx, ids: list[UUID] | None, wanted: FindTenants) -> list[HeldTenant]:
    """With no `ids`, every tenant: those outside the readable set are held as a system admin."""
    query = """SELECT * FROM tenants
               WHERE (id = ANY ($1) OR $1 IS NULL AND application_id IS NULL)
                 AND coalesce(type = $2, true)
                 AND coalesce(strpos(lower(name), lower($3)) > 0, true)
               ORDER BY name LIMIT $4 OFFSET $5"""
    values = (ids, wanted.type, wanted.q, wanted.limit, wanted.offset)
    held = tx.readable.tenants
    return [
        HeldTenant.of(
            t, relation=next(r for r in STRONGEST_FIRST if r in held.get(t.id, {"admin"}))
        )
        for t in await sql.fetch_all(tx.conn, models.Tenant, query, *values)
    ]
