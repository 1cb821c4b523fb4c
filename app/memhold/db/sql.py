"""Aids for SQL that is written by hand. Its rows come back as objects of a given type."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar
from uuid import UUID

import asyncpg
from asyncpg.pgproto import pgproto

from memhold.sizes import by_bulk

T = TypeVar("T")

# The driver's kind is made, hashed and printed in C, which counts for thousands of ids.
FastUuid = pgproto.UUID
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

    def table(self, columns: str, rows: Iterable[Sequence[Any]]) -> str:
        """A FROM item named `given`, whose columns are listed like "id uuid, title text"."""
        names, types = zip(*(column.split() for column in columns.split(",")), strict=True)
        values = list(zip(*rows, strict=True)) or [()] * len(names)
        arrays = (opaque_param(self, v, f"{t}[]") for v, t in zip(values, types, strict=True))
        return f"unnest({', '.join(arrays)}) given ({', '.join(names)})"

    def assignments(self, columns: Mapping[str, Any]) -> str:
        """The list after SET. Column names come from our code, never from a caller."""
        return ", ".join(f"{name} = {self(value)}" for name, value in columns.items())

    def row(self, columns: Mapping[str, Any]) -> str:
        """What follows INSERT INTO <table>."""
        return f"({', '.join(columns)}) VALUES ({', '.join(map(self, columns.values()))})"


class Writes:
    """Statements that are sent as one. None sees another's rows, except by `RETURNING`."""

    def __init__(self) -> None:
        self.bind = Params()
        self._statements: dict[str, str] = {}
        self._questions: list[str] = []
        self._answers: Sequence[Any] = ()

    def add(self, statement: str) -> str:
        """Gives the name under which later ones can read what it returns."""
        name = f"write_{len(self._statements)}"
        self._statements[name] = statement
        return name

    def ask(self, expression: str) -> Callable[[], Any]:
        """Gives a function that has the expression's value once all is sent."""
        at = len(self._questions)
        self._questions.append(expression)
        return lambda: self._answers[at]

    async def send(self, conn: Connection) -> None:
        if in_parts := getattr(conn, "send_in_parts", None):
            self._answers = await in_parts(self._questions, self._statements, self.bind)
        elif self._statements:
            parts = ", ".join(f"{name} AS ({text})" for name, text in self._statements.items())
            text = f"WITH {parts} SELECT {', '.join(self._questions)}"
            self._answers = tuple(await conn.fetchrow(text, *self.bind) or ())


@dataclass(frozen=True)
class ByShard:
    """Fetches a statement about several tenants that Citus could not split up by itself.

    There it runs on each shard as if no other existed, so the caller must add up any totals. Give
    the `order` and `limit` of the statement, if they must hold across shards.
    """

    conn: Connection
    order: Callable[[Row], Any] | None = None
    limit: int | None = None

    async def fetch(self, text: str, *values: Any) -> list[Row]:
        if not (by_shard := getattr(self.conn, "fetch_by_shard", None)):
            return await self.conn.fetch(text, *values)
        rows: list[Row] = await by_shard(text, values)
        return (sorted(rows, key=self.order) if self.order else rows)[: self.limit]


async def for_cursor(conn: Connection, text: str, *values: Any) -> str:
    """The statement to open a cursor with, for which a connection to Citus has to get ready."""
    ready = getattr(conn, "ready", None)
    return await ready(text, values) if ready else text


def confine(
    conn: Connection, tenant_ids: Iterable[UUID], *, is_fenced: bool, home: UUID | None = None
) -> None:
    """Tells a connection to Citus which tenants the transaction is about."""
    if tell := getattr(conn, "confine", None):
        tell(tenant_ids, is_fenced=is_fenced, home=home)


async def fetch_all(
    conn: Connection | ByShard, into: Callable[..., T], text: str, *values: Any
) -> list[T]:
    """Each row's columns are the keyword arguments of `into`."""
    rows = await conn.fetch(text, *values)
    return await by_bulk(rows, lambda: [into(**row) for row in rows])


async def fetch_first(
    conn: Connection, into: Callable[..., T], text: str, *values: Any
) -> T | None:
    row = await conn.fetchrow(text, *values)
    return None if row is None else into(**row)


async def fetch_one(conn: Connection, into: Callable[..., T], text: str, *values: Any) -> T:
    """For a statement that always yields exactly one row."""
    (row,) = await conn.fetch(text, *values)
    return into(**row)


def opaque_param(bind: Params, value: object, cast: str) -> str:
    """Binds a value that the planner cannot look at, so that a cached plan serves every call."""
    return f"(SELECT {bind(value, cast)})::{cast}"


def by_key(table: str, tenant_id: str, row_id: str) -> str:
    """A FROM item: the row with that primary key, looked up anew for each outer row.

    Left to join freely, a planner that takes the tenant to be tiny reads all of it each time.
    """
    key = f"({tenant_id}, {row_id})"
    return f"LATERAL (SELECT * FROM {table} WHERE (tenant_id, id) = {key} OFFSET 0)"
