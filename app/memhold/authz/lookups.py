"""Queries that join relation tuples to the users, groups and services that they name."""

from collections.abc import Sequence
from uuid import UUID

from pydantic import Field

from memhold.authz.tuples import Ref
from memhold.db.sql import Connection, fetch_all, fetch_one
from memhold.schemas import Maybe, Result

GROUP_PREFIX = "group:"

_NAMED_SUBJECTS = """tuples t
    LEFT JOIN users u ON t.subject_type = 'user' AND u.id::text = t.subject_id
    LEFT JOIN groups g ON t.subject_type = 'group' AND g.id::text = t.subject_id"""

_GROUPS = f"""
SELECT name, ARRAY(
    SELECT coalesce(u.email, '{GROUP_PREFIX}' || g.name) AS member FROM {_NAMED_SUBJECTS}
    WHERE (t.object_type, t.object_id) = ('group', groups.id::text)
      AND coalesce(u.id, g.id) IS NOT NULL ORDER BY member) AS members
FROM groups"""


class Grant(Result):
    """`email` is empty for a group, a service, and public access (`subject_id` "*")."""

    email: str
    group: Maybe[str] = None
    service: Maybe[str] = Field(None, description="The label of its newest key")
    subject_id: str
    relation: str


class Group(Result):
    name: str
    members: list[str]


async def direct_grants(
    conn: Connection, target: Ref, *, tenant_id: UUID, limit: int | None, offset: int
) -> list[Grant]:
    query = f"""
        SELECT coalesce(u.email, '') AS email, g.name AS group, t.subject_id, t.relation,
               (SELECT label FROM credentials c
                WHERE u.id IS NULL AND (c.subject_id, c.tenant_id) = (t.subject_id, $3)
                  AND c.parent_id IS NULL ORDER BY c.created_at DESC LIMIT 1) AS service
        FROM {_NAMED_SUBJECTS}
        WHERE (t.object_type, t.object_id) = ($1, $2) AND t.subject_type IN ('user', 'group')
        ORDER BY u.email, g.name, t.subject_id, t.relation LIMIT $4 OFFSET $5"""
    return await fetch_all(conn, Grant, query, target.type, target.id, tenant_id, limit, offset)


async def group(conn: Connection, name: str) -> Group:
    return await fetch_one(conn, Group, f"{_GROUPS} WHERE name = $1", name)


async def groups(conn: Connection, limit: int | None, offset: int) -> list[Group]:
    query = f"{_GROUPS} ORDER BY name LIMIT $1 OFFSET $2"
    return await fetch_all(conn, Group, query, limit, offset)


async def group_names(conn: Connection, user: Ref, *, prefix: str) -> set[str]:
    """The groups with that prefix of which the user is a direct member."""
    query = """SELECT g.name FROM tuples t JOIN groups g ON g.id::text = t.object_id
               WHERE (t.object_type, t.subject_type, t.subject_id) = ('group', 'user', $1)
                 AND starts_with(g.name, $2)"""
    return {name for (name,) in await conn.fetch(query, user.id, prefix)}


async def keyless(conn: Connection, subject_ids: Sequence[str]) -> dict[str, list[UUID]]:
    """Those of the subjects that have no credential and are no system admin, with their tenants."""
    query = """SELECT s.id, ARRAY(
                   SELECT DISTINCT object_id::uuid FROM tuples
                   WHERE (object_type, subject_type, subject_id) = ('tenant', 'user', s.id))
               FROM unnest($1::text[]) s (id)
               WHERE NOT EXISTS (SELECT FROM credentials WHERE subject_id = s.id)
                 AND NOT EXISTS (SELECT FROM tuples WHERE (object_type, subject_type, subject_id)
                                                        = ('system', 'user', s.id))"""
    return dict(map(tuple, await conn.fetch(query, subject_ids)))


async def belonging_to(conn: Connection, tenant_id: UUID) -> list[Ref]:
    """A tenant's documents, its users, and the services that are its members."""
    query = """SELECT 'document' AS type, id::text FROM documents WHERE tenant_id = $1
               UNION SELECT 'user', id::text FROM users WHERE tenant_id = $1
               UNION SELECT 'user', subject_id FROM tuples
                     WHERE (object_type, object_id, relation, subject_type)
                         = ('tenant', $1::text, 'member', 'user')
                       AND subject_id NOT IN (SELECT id::text FROM users)"""
    return await fetch_all(conn, Ref, query, tenant_id)


async def is_shared(conn: Connection, tenant_id: UUID) -> bool:
    """Whether it has several users, or a grant to a group, to everyone or to an outside user."""
    query = """SELECT (SELECT count(*) FROM users WHERE tenant_id = $1) > 1 OR EXISTS (
               SELECT FROM tuples t WHERE (object_type, object_id) = ('tenant', $1::text)
               AND (subject_type = 'group' OR subject_id = '*' OR EXISTS (
                   SELECT FROM users u WHERE u.id::text = t.subject_id AND u.tenant_id <> $1)))"""
    return bool(await conn.fetchval(query, tenant_id))
