"""The connection to a Citus coordinator, which sends each statement to its tenants' shards.

Citus takes any SQL if it can tell that one shard has all the rows, and for that it wants a constant
tenant on every table. The policies supply it: the *route*, which this connection sets before each
statement. Its tenants are those of the transaction's scope that the statement binds, or else all
of the scope. It only spares shards, and is no access control.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

import asyncpg

from memhold.db.citus import parts
from memhold.db.citus.spelling import Reach, respelled
from memhold.db.sql import Row

Route = frozenset[UUID]

EVERY_SHARD = Route()
# Some one shard, for a caller that can read nothing.
_ANY_SHARD = Route([UUID(int=0)])

_BY_SHARD = """SELECT array_agg(tenant) FROM unnest($1::uuid[]) tenant
               GROUP BY get_shard_id_for_distribution_column('tenant_labels', tenant)"""


def _routed(method: Callable[..., Awaitable[Any]], *, many: bool = False) -> Any:
    async def run(self: "Coordinator", query: str, *values: Any, **options: Any) -> Any:
        if many:
            values = (list(values[0]),)
        if query.startswith(("ROLLBACK", "COMMIT")):
            self._forget(wholly=not query.startswith("ROLLBACK TO"))
        else:
            routes = map(self._route_of, values[0] if many else [values])
            query = await self._on(Route().union(*routes), query)
        return await method(self, query, *values, **options)

    return run


def _reach_of(route: Route) -> Reach:
    if not route:
        return Reach.EVERY_SHARD
    return Reach.ONE_SHARD if len(route) == 1 else Reach.SOME_SHARDS


class Coordinator(asyncpg.Connection):
    _scope = _home = _unnamed = EVERY_SHARD
    _route: Route | None = EVERY_SHARD
    _now: datetime | None = None

    execute = _routed(asyncpg.Connection.execute)
    fetch = _routed(asyncpg.Connection.fetch)
    fetchrow = _routed(asyncpg.Connection.fetchrow)
    fetchval = _routed(asyncpg.Connection.fetchval)
    executemany = _routed(asyncpg.Connection.executemany, many=True)
    fetchmany = _routed(asyncpg.Connection.fetchmany, many=True)
    send_in_parts = parts.send

    def confine(self, tenant_ids: Iterable[UUID], *, is_fenced: bool, home: UUID | None) -> None:
        """Until the transaction ends. Unfenced, what binds none of them goes everywhere.

        A caller's private rows lie in their `home`, even if the scope leaves that out.
        """
        self._scope, self._home = Route(tenant_ids), Route([home] if home else ())
        self._unnamed = (self._scope or _ANY_SHARD) if is_fenced else EVERY_SHARD

    async def ready(self, query: str, values: Iterable[Any]) -> str:
        """Sets the statement's route, and gives the text to send."""
        return await self._on(self._route_of(values), query)

    async def fetch_by_shard(self, query: str, values: Sequence[Any]) -> list[Row]:
        """Runs the statement once on each shard of its route."""
        route = self._route_of(values) or self._scope
        assert route, "only a transaction with a scope knows its shards"
        shards = await super().fetch(_BY_SHARD, list(route)) if len(route) > 1 else [(route,)]
        rows = []
        for (part,) in shards:
            text = await self._on(Route(part), query, Reach.ONE_SHARD)
            rows += await super().fetch(text, *values)
        return rows

    def _route_of(self, values: Iterable[Any]) -> Route:
        """A caller may give a tenant's id as that of a note, which must not widen the route."""
        first, home, listed = EVERY_SHARD, EVERY_SHARD, set[UUID]()
        for value in values:
            if isinstance(value, UUID):
                first, home = first or self._scope & {value}, home or self._home & {value}
            elif isinstance(value, list | tuple) and value and isinstance(value[0], UUID):
                known = all if self._unnamed else any  # unfenced, it may list further tenants
                listed.update(value if known(each in self._scope for each in value) else ())
        return first.union(listed) or home or self._unnamed

    async def _on(self, route: Route, query: str, reach: Reach | None = None) -> str:
        if route != self._route:
            ids = "{" + ",".join(map(str, route)) + "}" if route else ""
            # Not by SET LOCAL, which would reach the workers' plans too.
            await super().execute("SELECT set_config('memhold.route', $1, true)", ids)
            self._route = route
        query = respelled(query, reach or _reach_of(route))
        if "now()" not in query or not self.is_in_transaction():
            return query
        # A worker has a `now()` of its own, and Citus refuses it in some writes.
        self._now = self._now or await super().fetchval("SELECT now()")
        return query.replace("now()", f"'{self._now}'::timestamptz")

    def _forget(self, *, wholly: bool) -> None:
        self._route = None
        if wholly:
            self._scope = self._home = self._unnamed = self._route = EVERY_SHARD
            self._now = None
