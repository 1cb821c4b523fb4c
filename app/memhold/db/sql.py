"""Small aids for writing SQL by hand."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import asyncpg

Row: TypeAlias = asyncpg.Record
if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.pool.PoolConnectionProxy[Row]
else:
    Connection = asyncpg.pool.PoolConnectionProxy

SCHEMA_LOCK = "SELECT pg_advisory_xact_lock(hashtext('memhold.schema'))"


class Params(list[Any]):
    """Collects bound values while a statement is composed, so that no value enters its text.

    >>> bind = Params()
    >>> f"SELECT 1 WHERE name = {bind('ada')}", bind
    ('SELECT 1 WHERE name = $1', ['ada'])
    """

    def __call__(self, value: Any, cast: str = "") -> str:
        self.append(value)
        return f"${len(self)}::{cast}" if cast else f"${len(self)}"

    def assignments(self, columns: Mapping[str, Any]) -> str:
        """The list after SET. Column names come from our code, never from a caller."""
        return ", ".join(f"{name} = {self(value)}" for name, value in columns.items())

    def row(self, columns: Mapping[str, Any]) -> str:
        """What follows INSERT INTO <table>."""
        return f"({', '.join(columns)}) VALUES ({', '.join(map(self, columns.values()))})"


async def fetch_one(conn: Connection, statement: str, *values: Any) -> Row:
    """For a statement that always yields exactly one row."""
    (row,) = await conn.fetch(statement, *values)
    return row


def opaque_param(bind: Params, value: object, cast: str) -> str:
    """Binds a value that the planner cannot look at, so that a cached plan serves every call."""
    return f"(SELECT {bind(value, cast)})::{cast}"


def by_key(table: str, tenant_id: str, row_id: str) -> str:
    """A FROM item: the row with that primary key, looked up anew for each outer row.

    Left to join freely, a planner that takes the tenant to be tiny reads all of it each time.
    """
    key = f"({tenant_id}, {row_id})"
    return f"LATERAL (SELECT * FROM {table} WHERE (tenant_id, id) = {key} OFFSET 0)"
