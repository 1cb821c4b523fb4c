"""A transaction that knows who is calling and what they may reach."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple
from uuid import UUID

import asyncpg

from memhold.authz.check import check
from memhold.authz.identity import credentials
from memhold.authz.readable import Kept, Readable, kept_set, readable_set
from memhold.authz.subject import SYSTEM_JOB, Subject
from memhold.authz.tuples import Ref, tenant
from memhold.core.services import Services
from memhold.db.database import Scope
from memhold.db.sql import Connection, Params, confine, fetch_one
from memhold.errors import Forbidden, NotFound
from memhold.settings.live import LiveSettings

# The audit log's tenant for what concerns the whole instance, such as groups and settings.
INSTANCE = UUID(int=0)

# Set by a surface that cancels a call when its caller leaves. Calling it stops that.
outlast_caller = ContextVar[Callable[[], None]]("outlast_caller")


@dataclass(frozen=True)
class Target:
    """What an access rule admitted the caller to."""

    tenant_id: UUID | None = None
    document_id: UUID | None = None


class HeldTenant(NamedTuple):
    """The settings that writes look at. A whole `Tenant` takes longer to build."""

    # Whose they are. An end user has those of the application.
    id: UUID
    duplicate_guard: bool
    duplicate_threshold: float | None
    staleness_mode: str
    secrets: str
    pinning: str
    max_notes: int | None
    max_bytes: int | None


class Signature(NamedTuple):
    """Who a transaction's changes are recorded under."""

    # A person's email, or a service's id.
    actor: str
    credential_id: UUID | None
    # "Person (key or client)", or a service's label.
    author: str


_SETTINGS = f"""{", ".join(f"t.{name}" for name in HeldTenant._fields)}
    FROM tenants own JOIN tenants t ON t.id = coalesce(own.application_id, own.id)"""


@dataclass(kw_only=True)
class Tx:
    conn: Connection
    services: Services
    subject: Subject
    # Already narrowed to the tenant that the call names, if it names one.
    readable: Readable
    writes: bool
    target: Target = field(default_factory=Target)
    # In a write, the target's tenant.
    held_tenant: HeldTenant | None = None
    _signature: Signature | None = None
    # Keys of jobs queued so far, so that a batch of writes asks for each only once.
    queued: set[str] = field(default_factory=set)

    @property
    def live(self) -> LiveSettings:
        return self.services.live.current

    @property
    def tenant_id(self) -> UUID:
        assert self.target.tenant_id, "this operation's rule names no tenant"
        return self.target.tenant_id

    @property
    def document_id(self) -> UUID:
        assert self.target.document_id, "this operation's rule names no document"
        return self.target.document_id

    @property
    def signature(self) -> Signature:
        if self.subject.operator and not self._signature:
            return Signature(self.subject.id, None, self.subject.id)
        assert self._signature, "this transaction holds no tenant"
        return self._signature

    async def can(self, relation: str, target: Ref) -> bool:
        return await check(self.conn, self.subject, relation, target)

    async def holds(self, relation: str) -> bool:
        """On the tenant that the operation was admitted to."""
        return await self.can(relation, tenant(self.tenant_id))

    async def audit(
        self, action: str, target: str, *, tenant_id: UUID | None = None, reason: str | None = None
    ) -> None:
        """By default in the operation's tenant. `target` is an id or a name, never note text."""
        await self.conn.execute(
            """INSERT INTO audit_log (tenant_id, actor, credential, action, target, reason)
               VALUES ($1, actor_name($2), $3, $4, $5, $6)""",
            tenant_id or self.tenant_id,
            self.subject.id,
            self.subject.credential,
            action,
            target,
            None if self.subject.end_user else reason,  # their erasure could not take it out
        )

    @asynccontextmanager
    async def savepoint(self) -> AsyncIterator[None]:
        """If the block raises, its writes are taken back, and so are the jobs that it queued."""
        queued = set(self.queued)
        await self.conn.execute("SAVEPOINT part")
        try:
            yield
        except Exception:
            self.queued.intersection_update(queued)
            await self.conn.execute("ROLLBACK TO part; RELEASE part")
            raise
        await self.conn.execute("RELEASE part")

    async def lift_limits(self) -> None:
        """For work that grows with all that is stored or imported, and so may take any time.

        It goes on if its caller leaves, or behind a proxy with a timeout it could never end.
        """
        if stay := outlast_caller.get(None):
            stay()
        await self.services.db.lift_limits(self.conn)

    async def hold_tenant(self, *, may_make: bool = True) -> None:
        """Makes the target's tenant writable, and keeps it from being deleted until the end.

        An end user who has none gets one, or without `may_make` goes on as a reader does.
        """
        if await self._hold():
            return
        await self.enter()  # it may be the credential that is gone
        if self.subject.end_user and self.subject.end_user.may_be_new:
            if not may_make:
                return
            await self.make_tenant_of(self.subject)
            if await self._hold():
                return
        raise NotFound("the tenant has just been deleted. Use another one.")

    async def _hold(self) -> bool:
        bind = Params()
        subject, credential = bind(self.subject.id), bind(self.subject.credential_id)
        row = await self.conn.fetchrow(
            f"""SELECT actor_name({subject}), acting_credential({credential}),
                       author_name({subject}, {credential}),
                       {_SETTINGS}, ({self._entry(bind)}) scope
                WHERE own.id = {bind(self.tenant_id)} FOR KEY SHARE OF t, own""",
            *bind,
        )
        if row:
            self._signature, self.held_tenant = Signature(*row[:3]), HeldTenant(*row[3:])
        return row is not None

    async def make_tenant_of(self, subject: Subject) -> None:
        """An end user's tenant, unless they have it already."""
        assert subject.end_user
        values = (subject.home, subject.id, subject.end_user.application, subject.end_user.id)
        await self.conn.execute("SELECT make_end_user($1, $2, $3, $4)", *values)

    async def enter(self) -> None:
        """Sets the scope, unless the credential has ended since the call began."""
        bind = Params()
        if not await self.conn.fetchrow(self._entry(bind), *bind):
            raise Forbidden("this key or token has just been revoked or has expired. Use another.")

    async def enter_if(self, kept: Kept) -> bool:
        """`enter`, if `readable` came from a set that still holds."""
        bind = Params()
        text = f"{self._entry(bind)} AND {kept.still_holds(bind)}"
        return await self.conn.fetchrow(text, *bind) is not None

    def _entry(self, bind: Params) -> str:
        is_live = credentials.is_live(bind, self.subject) if self.subject.credential_id else "true"
        return f"{self.services.db.scoping(bind, self._scope())} WHERE {is_live}"

    async def settings(self) -> HeldTenant:
        """Of the target's tenant. In a write by an operation they are at hand already."""
        # An end user who has only read has no tenant yet.
        whose = self.subject.charged_tenant if self.subject.end_user else self.tenant_id
        text = f"SELECT {_SETTINGS} WHERE own.id = $1"
        return self.held_tenant or await fetch_one(self.conn, HeldTenant, text, whose)

    @asynccontextmanager
    async def unfenced(self) -> AsyncIterator[None]:
        """Lifts row-level security, to count or erase the rows of a tenant's end users."""
        text = "SELECT set_config('memhold.operator', $1, true)"
        await self.conn.execute(text, "on")
        confine(self.conn, (), is_fenced=False)
        try:
            yield
        finally:
            self._confine()
            with suppress(asyncpg.InFailedSQLTransactionError):  # its rollback does the same
                await self.conn.execute(text, "on" if self.subject.operator else "")

    async def duplicate_threshold(self) -> float:
        return (await self.settings()).duplicate_threshold or self.live.duplicate_threshold

    async def apply_scope(self) -> None:
        """Tells row-level security what may be read, and that only the target may change."""
        await self.services.db.set_scope(self.conn, self._scope())

    def _confine(self) -> None:
        tenant_ids = [*self.readable.all_tenants, *filter(None, [self.target.tenant_id])]
        home = None if self.subject.operator else self.subject.home
        confine(self.conn, tenant_ids, is_fenced=not self.subject.operator, home=home)

    def _scope(self) -> Scope:
        self._confine()  # here, so that no scope is sent without its route
        writable = [self.target.tenant_id] if self.writes and self.target.tenant_id else []
        return Scope(
            subject_id=self.subject.id,
            operator=self.subject.operator,
            readable=[*self.readable.tenants, *([INSTANCE] if self.readable.system_admin else [])],
            shared=self.readable.shared,
            writable=writable,
        )


@asynccontextmanager
async def begin(
    services: Services,
    subject: Subject,
    *,
    tenant_id: UUID | None,
    writes: bool,
    fenced: bool = True,
) -> AsyncIterator[Tx]:
    """Readers see one snapshot. Nothing is writable until a rule has set the target.

    Without `fenced`, the caller must set the scope before it touches any tenant's rows.
    """
    async with services.db.transaction(
        snapshot=not writes, tenant_id=subject.charged_tenant
    ) as conn:
        new = partial(Tx, conn=conn, services=services, subject=subject, writes=writes)
        if fenced and (kept := kept_set(subject, tenant_id)):
            tx = new(readable=kept.readable.within(tenant_id))
            if await tx.enter_if(kept):
                yield tx
                return
        tx = new(readable=(await readable_set(conn, subject, tenant_id)).within(tenant_id))
        if fenced:
            await tx.enter()
        yield tx


@asynccontextmanager
async def system_transaction(
    services: Services, tenant_id: UUID | None = None
) -> AsyncIterator[Tx]:
    """For upkeep that no caller asked for. It sees every tenant's rows."""
    async with begin(services, SYSTEM_JOB, tenant_id=tenant_id, writes=True) as tx:
        tx.target = Target(tenant_id)
        if not tenant_id:
            confine(tx.conn, (), is_fenced=False)
        yield tx
