"""An operation is defined once, as a typed function; `Operation.run` is the only way to it."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar, Unpack, get_type_hints
from uuid import UUID

import asyncpg
from pydantic import TypeAdapter

from memhold import metrics
from memhold.authz.readable import Readable
from memhold.authz.subject import Subject
from memhold.core.rules import Rule
from memhold.core.services import Services
from memhold.core.tx import Tx, begin
from memhold.errors import Forbidden, Unavailable
from memhold.schemas import Arguments

A = TypeVar("A", bound=Arguments)
R = TypeVar("R")

Toolset = Literal["everyday", "curation", "sharing", "transfer", "admin", "chatgpt"]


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

    async def run(self, services: Services, subject: Subject, given: A | Mapping[str, Any]) -> R:
        with metrics.observed(self.name):
            if refusal := self._refusal(subject):
                raise Forbidden(refusal)
            args = self.arguments.parse(given) if isinstance(given, Mapping) else given
            call = Call(services=services, subject=subject, operation=self, args=args)
            result = await self.handler(call, args)
            assert call.admitted, f"{self.name} answered without opening a transaction"
            return result

    def offered(self, subject: Subject, readable: Readable) -> bool:
        return not self._refusal(subject) and self.access.offered(readable)

    @cached_property
    def adapter(self) -> TypeAdapter[R]:
        return TypeAdapter(self.result)

    def _refusal(self, subject: Subject) -> str | None:
        if subject.read_only and self.effect is not Effect.READ:
            return f"this key is read-only. Use one that may write for {self.name}."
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
    admitted: bool = False

    @property
    def named_tenant(self) -> UUID | None:
        return getattr(self.args, "tenant_id", None)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Tx]:
        writes, named = self.operation.effect is not Effect.READ, self.named_tenant
        async with begin(self.services, self.subject, tenant_id=named, writes=writes) as tx:
            tx.target = await self.operation.access.admit(tx, self.args)
            if writes and tx.target.tenant_id:
                await tx.hold_tenant()
                await tx.apply_scope()
            self.admitted = True
            try:
                yield tx
            except asyncpg.ForeignKeyViolationError as error:
                raise Unavailable(
                    "something that this call needs was deleted just now; nothing changed. Retry."
                ) from error


def operation(
    **traits: Unpack[Traits],
) -> Callable[[Callable[[Tx, A], Awaitable[R]]], Operation[A, R]]:
    """For a handler that is one transaction. Its docstring is what agents read."""

    def define(function: Callable[[Tx, A], Awaitable[R]]) -> Operation[A, R]:
        async def handler(call: Call, args: A) -> R:
            async with call.transaction() as tx:
                return await function(tx, args)

        return Operation(handler=handler, **_signature(function), **traits)

    return define


def staged_operation(
    **traits: Unpack[Traits],
) -> Callable[[Callable[[Call, A], Awaitable[R]]], Operation[A, R]]:
    """For a handler that calls a model, which must happen outside its transactions."""

    def define(function: Callable[[Call, A], Awaitable[R]]) -> Operation[A, R]:
        return Operation(handler=function, **_signature(function), **traits)

    return define


def _signature(function: Callable[..., Any]) -> dict[str, Any]:
    hints = get_type_hints(function)
    return {
        "name": function.__name__,
        "description": " ".join((inspect.getdoc(function) or "").split()),
        "arguments": hints["args"],
        "result": hints["return"],
    }
