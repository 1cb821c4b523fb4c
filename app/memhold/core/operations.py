"""An operation is defined once, as a typed function; `Operation.run` is the only way to it."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, partial
from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar, Unpack, get_type_hints
from uuid import UUID

import asyncpg
from pydantic import TypeAdapter

from memhold import metrics
from memhold.authz.readable import Readable
from memhold.authz.subject import Subject
from memhold.core.rules import OnTenant, Rule, SystemAdmin
from memhold.core.scoping import scoped
from memhold.core.services import Services
from memhold.core.tx import Target, Tx, begin
from memhold.db.failures import Collided
from memhold.errors import Conflict, Forbidden, MemholdError, Unavailable
from memhold.schemas import Arguments, as_uuid
from memhold.sizes import by_bulk

A = TypeVar("A", bound=Arguments)
R = TypeVar("R")

TRIES = 3

Toolset = Literal["everyday", "curation", "sharing", "transfer", "admin", "chatgpt", "messages"]


class Effect(Enum):
    READ = auto()
    WRITE = auto()
    DESTROY = auto()


class Traits(TypedDict):
    access: Rule
    effect: Effect
    # The set that lists it as an MCP tool; None if it is not one.
    toolset: Toolset | None
    # It shares, administers or mints credentials, which a limited key never may.
    governs: NotRequired[bool]


@dataclass(frozen=True, kw_only=True, eq=False)
class Operation(Generic[A, R]):
    name: str
    description: str
    arguments: type[A]
    result: Any
    handler: Callable[["Call", A], Awaitable[R]]
    access: Rule
    effect: Effect
    toolset: Toolset | None
    governs: bool = False
    begins_in_transaction: bool

    async def run(self, services: Services, subject: Subject, given: A | Mapping[str, Any]) -> R:
        """The handler starts only once the access rule has passed."""
        with metrics.observed(self.name):
            if refusal := self._refusal(subject):
                raise Forbidden(refusal)
            args = await self.parse(services, subject, given)
            if args.reads_use:
                await services.deferred.flush()
            tries_left = TRIES
            while True:
                call = Call(services=services, subject=subject, operation=self, args=args)
                try:
                    async with call.admitted():
                        return await self.handler(call, args)
                except MemholdError as error:
                    tries_left -= 1
                    if not (tries_left and call.may_repeat_after(error)):
                        call.own_up(error)
                        raise

    async def parse(self, services: Services, subject: Subject, given: A | Mapping[str, Any]) -> A:
        """Validates the arguments, and puts a tenant's id in place of its name."""
        if not isinstance(given, Mapping):
            return given
        given = self.arguments.respelled(given)
        name = given.get("tenant_id") if "tenant_id" in self.arguments.model_fields else None
        if name and isinstance(name, str | int) and not as_uuid(name):
            named = await scoped(services, subject, tenant=str(name), project=None)
            given = {**given, "tenant_id": named.tenant}
        return await by_bulk(given, partial(self.arguments.parse, given))

    def offered(self, subject: Subject, readable: Readable) -> bool:
        return not self._refusal(subject) and self.access.offered(readable)

    @cached_property
    def needs_room(self) -> bool:
        """Taking access away and administering must work on a full disk, like deleting."""
        administers = self.governs or isinstance(self.access, SystemAdmin)
        return self.effect is Effect.WRITE and not administers

    @cached_property
    def adapter(self) -> TypeAdapter[R]:
        return TypeAdapter(self.result)

    def _refusal(self, subject: Subject) -> str | None:
        if subject.read_only and self.effect is not Effect.READ:
            return f"this key is read-only. Use one that may write for {self.name}."
        if subject.end_user and self.governs:
            return f"an end user may not share or manage. Use the tenant's own key for {self.name}."
        if subject.limited and self.governs:
            return f"a limited key may not share or administer. Use a full one for {self.name}."
        return None


@dataclass(kw_only=True)
class Call:
    """One run of an operation. Each transaction that it opens checks access anew."""

    services: Services
    subject: Subject
    operation: Operation[Any, Any]
    args: Arguments
    # What the rule first admitted the caller to.
    target: Target = field(default_factory=Target)
    # A sentence on what it has changed for good, if it goes on after that and so can still fail.
    done: str | None = None
    _has_committed: bool = False
    # The transaction in which the rule first passed, until the handler takes it over.
    _first: Tx | None = None
    _first_exit: AsyncExitStack = field(default_factory=AsyncExitStack)
    _document_id: UUID | None = None

    @asynccontextmanager
    async def admitted(self) -> AsyncIterator[None]:
        async with self._first_exit:
            tx = await self._first_exit.enter_async_context(self._begin())
            self.target = tx.target
            if self.operation.needs_room:
                self.services.db.disk.require_room()
            if self.operation.begins_in_transaction:
                self._first = tx
            else:
                await self._first_exit.aclose()
            yield

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Tx]:
        first, self._first = self._first, None
        async with self._first_exit.pop_all() as stack:
            tx = first or await stack.enter_async_context(self._begin())
            self._require_same_document(tx.target.document_id)
            yield tx
        self._has_committed = True

    def may_repeat_after(self, error: MemholdError) -> bool:
        has_changed = self.operation.effect is not Effect.READ and self._has_committed
        return isinstance(error, Collided) and not (has_changed or self.done)

    def own_up(self, error: MemholdError) -> None:
        """An error means that nothing changed, unless it says otherwise."""
        if self.done:
            error.message += f" {self.done}"
            error.for_people = error.for_people and f"{error.for_people} {self.done}"
            error.details.setdefault("outcome", "partial")

    @asynccontextmanager
    async def _begin(self) -> AsyncIterator[Tx]:
        writes = self.operation.effect is not Effect.READ
        named = getattr(self.args, "tenant_id", None) or self.subject.tenant
        # This one rule reads no tenant's rows and always names a tenant, so `hold_tenant` can set
        # the scope for the first time.
        fenced = not (writes and type(self.operation.access) is OnTenant)
        async with begin(
            self.services, self.subject, tenant_id=named, writes=writes, fenced=fenced
        ) as tx:
            tx.target = await self.operation.access.admit(tx, self.args)
            if writes and tx.target.tenant_id:
                # Clearing up after an erased end user must not bring their id back.
                await tx.hold_tenant(may_make=self.operation.effect is not Effect.DESTROY)
            try:
                yield tx
            except asyncpg.ForeignKeyViolationError as error:
                raise Unavailable(
                    "something that this call needs was deleted just now. Retry."
                ) from error

    def _require_same_document(self, document_id: UUID | None) -> None:
        """Between two transactions, a path can come to name another note."""
        if document_id and self._document_id not in (None, document_id):
            raise Conflict("another note has just taken this path. Read it, then try again.")
        self._document_id = self._document_id or document_id


def operation(
    **traits: Unpack[Traits],
) -> Callable[[Callable[[Tx, A], Awaitable[R]]], Operation[A, R]]:
    """For a handler that is one transaction. Its docstring is what agents read."""

    def define(function: Callable[[Tx, A], Awaitable[R]]) -> Operation[A, R]:
        async def handler(call: Call, args: A) -> R:
            async with call.transaction() as tx:
                return await function(tx, args)

        return _define(function, handler, begins_in_transaction=True, **traits)

    return define


def staged_operation(
    *, begins_in_transaction: bool = False, **traits: Unpack[Traits]
) -> Callable[[Callable[[Call, A], Awaitable[R]]], Operation[A, R]]:
    """For a handler that does slow work, such as calling a model, between its transactions.

    If its first step is `call.transaction()`, `begins_in_transaction` hands it the one in which
    the rule passed, and so saves opening another.
    """

    def define(function: Callable[[Call, A], Awaitable[R]]) -> Operation[A, R]:
        return _define(function, function, begins_in_transaction=begins_in_transaction, **traits)

    return define


def _define(
    function: Callable[..., Any], handler: Callable[[Call, A], Awaitable[R]], **traits: Any
) -> Operation[A, R]:
    """The function gives the operation its name, its description and its types."""
    hints = get_type_hints(function)
    return Operation(
        name=function.__name__,
        description=" ".join((inspect.getdoc(function) or "").split()),
        arguments=hints["args"],
        result=hints["return"],
        handler=handler,
        **traits,
    )
