"""How commands reach the database: directly, as the operator, whether or not a server runs.

It imports the server's modules only when called, so that `--help` and the hooks start fast.
"""

import asyncio
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID

from memhold.errors import NotFound

if TYPE_CHECKING:
    from memhold.core import Operation, Services

T = TypeVar("T")


class LazyModule:
    """Stands in for a module, and imports it on first use."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


def with_services(work: Callable[["Services"], Awaitable[T]]) -> T:
    from memhold import logs
    from memhold.core import open_services
    from memhold.settings.boot import Settings, from_environment

    async def opened() -> T:
        settings = from_environment(Settings)
        logs.configure(level="warning", as_json=settings.log_format == "json")
        async with open_services(settings) as services:
            return await work(services)

    return asyncio.run(opened())


def run(operation: "Operation[Any, T]", *, tenant: str | None = None, **arguments: Any) -> T:
    """Runs one operation. `tenant`, an id or a name, becomes its `tenant_id`."""
    from memhold.authz.subject import OPERATOR

    async def work(services: "Services") -> T:
        if tenant is not None:
            arguments["tenant_id"] = await find_tenant(services, tenant)
        return await operation.run(services, OPERATOR, arguments)

    return with_services(work)


async def find_tenant(services: "Services", id_or_name: str) -> UUID:
    from memhold.accounts.tenants import list_tenants
    from memhold.authz.subject import OPERATOR

    tenants = await list_tenants.run(services, OPERATOR, {})
    ids = {tenant.name: tenant.id for tenant in tenants} | {str(t.id): t.id for t in tenants}
    if id_or_name not in ids:
        raise NotFound(f"no tenant is called {id_or_name!r}. `memhold tenant list` shows them.")
    return ids[id_or_name]
