"""Operations on tenants: a system admin's, and people's on their own tenants."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import asyncpg
from pydantic import Field

from memhold.accounts import admins
from memhold.authz import tuples
from memhold.authz.model import COMMON_POOL
from memhold.authz.readable import Readable
from memhold.core.operation import Effect, operation
from memhold.core.rules import AnyReader, OnTenant, SystemAdmin
from memhold.core.tx import INSTANCE, Target, Tx
from memhold.db.sql import Params, Row, fetch_row
from memhold.errors import Conflict, Forbidden, InvalidInput
from memhold.index import keywords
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
from memhold.settings.live import SelfServicePolicy, StalenessMode

TenantType = Literal["personal", "shared"]

_INHERITING = (("duplicate_threshold", 0), ("self_service_policy", "inherit"))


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
    self_service_policy: SelfServicePolicy | None
    effective_self_service_policy: SelfServicePolicy
    created_at: datetime
    updated_at: datetime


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

    @property
    def changes(self) -> dict[str, Any]:
        """As columns of `tenants`, where null follows the live setting."""
        given = self.model_dump(exclude={"tenant_id"}, exclude_none=True)
        return given | {name: None for name in given if (name, given[name]) in _INHERITING}


def show(tx: Tx, row: Row) -> Tenant:
    policy = row["self_service_policy"] or tx.live.self_service_policy
    return Tenant(**row, effective_self_service_policy=policy)


async def get(tx: Tx, tenant_id: UUID) -> Tenant:
    return show(tx, await fetch_row(tx.conn, "SELECT * FROM tenants WHERE id = $1", tenant_id))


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
        row = await fetch_row(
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
        row = await fetch_row(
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


_LONGEST_STEM = 180


async def create_personal(tx: Tx, *, name: str, email: str | None = None) -> Tenant:
    """Called `name`, or else `name-2`, `name-3` and so on."""
    stem = name[:_LONGEST_STEM]
    await tx.conn.execute("SELECT pg_advisory_xact_lock(hashtext('memhold.personal'))")
    rows = await tx.conn.fetch("SELECT name FROM tenants WHERE starts_with(name, $1)", stem)
    taken = {row["name"] for row in rows}
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    free = next(name for name in names if name not in taken)
    return await create(tx, name=free, email=email, tenant_type="personal")


async def new_owner(tx: Tx, tenant: Tenant) -> str:
    """A service principal that owns the tenant."""
    subject_id = await new_service_principal(tx, tenant.id)
    await tuples.write(
        tx.conn, tuples.Tuple(tuples.tenant(tenant.id), "owner", tuples.user(subject_id))
    )
    return subject_id


SERVICE_PREFIX = "service-"


async def new_service_principal(tx: Tx, tenant_id: UUID) -> str:
    """A subject that is a member of one tenant and nothing else."""
    subject_id = f"{SERVICE_PREFIX}{uuid4()}"
    membership = tuples.Tuple(tuples.tenant(tenant_id), "member", tuples.user(subject_id))
    await tuples.write(tx.conn, membership)
    return subject_id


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
    return [show(tx, row) for row in rows]


@operation(access=SystemAdmin(), effect=Effect.WRITE, toolset="admin")
async def create_tenant(tx: Tx, args: CreateTenant) -> Tenant:
    """Make a tenant: a separate memory for a team (shared) or for one person (personal)."""
    return await create(tx, name=args.name, email=args.email, tenant_type=args.type)


@operation(access=SystemAdmin(), effect=Effect.WRITE, toolset="admin")
async def update_tenant(tx: Tx, args: UpdateTenant) -> Tenant:
    """Change a tenant's name, type or settings. What is left out stays."""
    return await update(tx, args.tenant_id, args.changes)


@operation(access=SystemAdmin(), effect=Effect.DESTROY, toolset="admin")
async def delete_tenant(tx: Tx, args: OneTenant) -> Status:
    """Erase a tenant for good, with its notes, users and keys."""
    if args.tenant_id == COMMON_POOL:
        raise InvalidInput("the common pool cannot be deleted. Delete its documents instead.")
    async with admins.keeping_one(tx):
        await delete(tx, args.tenant_id)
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
            await require_self_service(tx, await get(tx, args.tenant_id or tx.subject.home))
        return target

    def offered(self, readable: Readable) -> bool:
        return bool(readable.holding("manager"))


@operation(access=_MayChangeSettings(), effect=Effect.WRITE, toolset="curation", governs=True)
async def update_my_tenant_settings(tx: Tx, args: UpdateMySettings) -> Tenant:
    """Change your tenant's staleness, duplicate and cleanup settings. No arguments: read them."""
    return await update(tx, tx.tenant_id, args.changes)


@operation(access=OnTenant("manager"), effect=Effect.READ, toolset=None, governs=True)
async def get_tenant_settings(tx: Tx, args: TenantArguments) -> Tenant:
    """A tenant with its settings and policies."""
    return await get(tx, tx.tenant_id)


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
