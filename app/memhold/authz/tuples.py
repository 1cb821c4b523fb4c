"""Relation tuples, and the only writer of their table. They commit with the rows they protect."""

from collections.abc import Iterable
from typing import NamedTuple
from uuid import UUID, uuid5

from memhold.db.sql import Connection, Row, Writes

_COLUMNS = """object_type text, object_id text, relation text,
    subject_type text, subject_id text, subject_relation text"""


class Ref(NamedTuple):
    """An object such as `tenant:1`, or with a relation a userset such as `group:2#member`."""

    type: str
    id: str
    relation: str = ""

    def __str__(self) -> str:
        return f"{self.type}:{self.id}" + (f"#{self.relation}" if self.relation else "")

    @property
    def form(self) -> str:
        """How the model names this kind of subject."""
        if self.relation:
            return f"{self.type}#{self.relation}"
        return f"{self.type}:*" if self.id == "*" else self.type

    def via(self, relation: str) -> "Ref":
        return Ref(self.type, self.id, relation)


class Tuple(NamedTuple):
    object: Ref
    relation: str
    subject: Ref

    def __str__(self) -> str:
        return f"{self.object}#{self.relation}@{self.subject}"


SYSTEM = Ref("system", "memory")
EVERYONE = Ref("user", "*")


def user(subject_id: UUID | str) -> Ref:
    return Ref("user", str(subject_id))


def group(group_id: UUID) -> Ref:
    return Ref("group", str(group_id))


def end_users(tenant_id: UUID) -> Ref:
    """A tenant's end users are a group that has no row, and no stored members."""
    return group(uuid5(tenant_id, "end users")).via("member")


def tenant(tenant_id: UUID) -> Ref:
    return Ref("tenant", str(tenant_id))


def document(document_id: UUID) -> Ref:
    return Ref("document", str(document_id))


async def fetch(conn: Connection, query: str, *values: str) -> list[Tuple]:
    """The query must return the table's columns in their order."""
    return list(map(of_row, await conn.fetch(query, *values)))


def of_row(row: Row) -> Tuple:
    return Tuple(Ref(row[0], row[1]), row[2], Ref(row[3], row[4], row[5]))


async def subjects(conn: Connection, target: Ref, relation: str) -> list[Ref]:
    """Those who have the relation through a tuple of their own. The model is not applied."""
    query = "SELECT * FROM tuples WHERE (object_type, object_id, relation) = ($1, $2, $3)"
    return [item.subject for item in await fetch(conn, query, *target.via(relation))]


async def write(conn: Connection, *tuples: Tuple) -> None:
    add(writes := Writes(), tuples)
    await writes.send(conn)


def add(writes: Writes, tuples: Iterable[Tuple]) -> None:
    given = writes.bind.table(_COLUMNS, map(_columns, tuples))
    writes.add(f"INSERT INTO tuples SELECT * FROM {given} ON CONFLICT DO NOTHING")


async def delete(conn: Connection, *tuples: Tuple) -> None:
    await conn.executemany(
        """DELETE FROM tuples
           WHERE (object_type, object_id, relation, subject_type, subject_id, subject_relation)
               = ($1, $2, $3, $4, $5, $6)""",
        map(_columns, tuples),
    )


async def delete_grants(conn: Connection, target: Ref) -> list[Tuple]:
    """Removes and returns everything granted on an object. The link to its parent stays."""
    return await fetch(
        conn,
        """DELETE FROM tuples WHERE object_type = $1 AND object_id = $2
           AND subject_type IN ('user', 'group') RETURNING *""",
        target.type,
        target.id,
    )


def grants_sql(document_id: str) -> str:
    """SQL for the grants on a document, as a sorted array. `document_id` is an SQL expression."""
    return f"""ARRAY(SELECT (relation, subject_type, subject_id, subject_relation)::text FROM tuples
        WHERE object_type = 'document' AND object_id = {document_id}::text
          AND subject_type IN ('user', 'group') ORDER BY 1)"""


async def forget(conn: Connection, *refs: Ref) -> None:
    """Removes every tuple that names one of these, on either side."""
    await conn.executemany(
        """DELETE FROM tuples
           WHERE (object_type, object_id) = ($1, $2) OR (subject_type, subject_id) = ($1, $2)""",
        [(ref.type, ref.id) for ref in refs],
    )


def _columns(item: Tuple) -> tuple[str, ...]:
    return (item.object.type, item.object.id, item.relation, *item.subject)
