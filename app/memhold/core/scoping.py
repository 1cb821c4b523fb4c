"""Tenants by name, and the scope that a client gives once for all its calls.

A scope only narrows what calls see by default. It is no access control: a call may ask for more.
"""

from dataclasses import replace
from uuid import UUID

from memhold.authz.readable import readable_set
from memhold.authz.subject import Subject
from memhold.core.services import Services
from memhold.errors import NotFound
from memhold.schemas import Arguments, Name, as_uuid

_NAMES_SHOWN = 10


class _Scope(Arguments):
    tenant: Name | None = None
    project: Name | None = None


async def scoped(
    services: Services, subject: Subject, *, tenant: str | None, project: str | None
) -> Subject:
    """`tenant` is a name or an id."""
    if not (tenant or project):
        return subject
    scope = _Scope.parse({"tenant": tenant, "project": project})
    tenant_id = await tenant_named(services, subject, scope.tenant) if scope.tenant else None
    return replace(subject, tenant=tenant_id, project=scope.project)


async def tenant_named(services: Services, subject: Subject, name: str) -> UUID:
    """Among the tenants in which the subject can read something. Case counts only in a tie."""
    async with services.db.connection() as conn:
        readable = await readable_set(conn, subject)
        own = readable.all_tenants
        found = await conn.fetch(
            """SELECT id, name FROM tenants
               WHERE (lower(name) = lower($1) OR id = $2)
                 AND ($3 AND application_id IS NULL OR id = ANY ($4))
               ORDER BY name <> $1 LIMIT 2""",
            *(name, as_uuid(name), readable.system_admin, own),
        )
        if found and (len(found) == 1 or found[0]["name"] == name):
            tenant_id: UUID = found[0]["id"]
            return tenant_id
        names = await conn.fetch(
            f"SELECT name FROM tenants WHERE id = ANY ($1) ORDER BY name LIMIT {_NAMES_SHOWN}", own
        )
    yours = ", ".join(repr(each) for (each,) in names)
    raise NotFound(f"no such tenant. Give the id or the exact name of one of yours: {yours}.")
