"""Reading the audit log."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from uuid import UUID

from pydantic import Field

from memhold.accounts.paging import Page
from memhold.core import INSTANCE, Effect, OnTenant, SystemAdmin, Tx, operation
from memhold.core.rules import tenant_exists
from memhold.db.sql import Params
from memhold.errors import InvalidInput, NotFound
from memhold.index.corpus import Corpus
from memhold.schemas import Limit, Maybe, Result
from memhold.storage import queries

_ID = r"(?:service-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# A connection's label is its client's name, so the client's id adds nothing.
_REFERENCE = re.compile(
    rf"(?:([a-z]+):({_ID})|client:\S+|system:memory)(?: |$)|(document|tenant):({_ID})(?=#)"
)
_GRANT = re.compile(r"#(\w+)@")
_GONE = {
    "document": "an erased note",
    "tenant": "a deleted tenant",
    "group": "a deleted group",
    "user": "a former user",
    "key": "a removed key",
    "grant": "a removed connection",
    "session": "the console",
}


class AuditPage(Page):
    limit: Limit = 50


class GetAuditLog(AuditPage):
    tenant_id: UUID


class GetInstanceAuditLog(AuditPage):
    deleted_tenant_id: UUID | None = Field(None, description="Read that tenant's log instead")


class AuditEntry(Result):
    at: datetime
    # A person's email, or a service's id.
    actor: str
    # Their name, with the key or client that they used.
    by: str
    credential: str
    action: str
    target: str
    # The target, with names and paths in place of its ids.
    about: str
    reason: Maybe[str] = None


@operation(access=OnTenant("manager"), effect=Effect.READ, toolset="sharing", governs=True)
async def get_audit_log(tx: Tx, args: GetAuditLog) -> Sequence[AuditEntry]:
    """List who shared, deleted, forced or changed what in a tenant, newest first."""
    return await _entries(tx, tx.tenant_id, args)


@operation(access=SystemAdmin(), effect=Effect.READ, toolset="admin")
async def get_instance_audit_log(tx: Tx, args: GetInstanceAuditLog) -> Sequence[AuditEntry]:
    """List changes to groups and live settings, and deleted tenants, newest first."""
    if deleted := args.deleted_tenant_id:
        if await tenant_exists(tx, deleted):
            raise InvalidInput("that tenant still exists. Read its log with get_audit_log.")
        if not await _entries(tx, deleted, Page(limit=1)):
            raise NotFound(
                "no tenant had that id. Leave it out, and look for delete_tenant entries."
            )
    return await _entries(tx, deleted or INSTANCE, args)


async def _entries(tx: Tx, tenant_id: UUID, page: Page) -> list[AuditEntry]:
    credential = "nullif(split_part(credential, ':', 2), '')::uuid"
    rows = await tx.conn.fetch(
        f"""SELECT at, actor, shown_name(actor, {credential}) AS by,
                   credential, action, target, reason
            FROM (SELECT * FROM audit_log WHERE tenant_id = $1
                  ORDER BY at DESC, id DESC LIMIT $2 OFFSET $3) log ORDER BY at DESC, id DESC""",
        *(tenant_id, page.limit, page.offset),
    )
    ids = {key for row in rows for _, key in _references(row["target"])[0]}
    names = await _names(tx, tenant_id, ids)
    return [AuditEntry(**row, about=_in_words(row["target"], names)) for row in rows]


async def _names(tx: Tx, tenant_id: UUID, ids: set[str]) -> dict[str, str]:
    """Paths are looked up and never logged, so that a purge leaves none behind."""
    bind = Params()
    wanted = bind([UUID(key[-36:]) for key in ids], "uuid[]")
    notes = Corpus(tx.readable).within(tenant_id).documents(bind, states=queries.ANY_STATE)
    query = f"""
        SELECT id::text, path FROM documents d WHERE id = ANY ({wanted}) AND {notes}
        UNION ALL SELECT id::text, name FROM tenants
                  WHERE id = ANY ({wanted}) AND {bind(tenant_id, "uuid")} IN (id, {bind(INSTANCE)})
        UNION ALL SELECT id::text, name FROM groups WHERE id = ANY ({wanted})
        UNION ALL SELECT id::text, person_name(email) FROM known_users WHERE id = ANY ({wanted})
        UNION ALL SELECT id::text, CASE kind WHEN 'session' THEN 'the console' ELSE label END
                  FROM known_credentials WHERE id = ANY ({wanted})
        UNION ALL SELECT id, shown_name(id, NULL) FROM unnest({bind(list(ids), "text[]")}) id
                  WHERE starts_with(id, 'service-')"""
    return dict(map(tuple, await tx.conn.fetch(query, *bind)))


def _references(target: str) -> tuple[list[tuple[str, str]], str]:
    """The kind and id of each that a target starts with, and the rest, which may be typed text."""
    references = []
    while found := _REFERENCE.match(target):
        if named := [part for part in found.groups() if part]:
            references.append((named[0], named[1]))
        target = target[found.end() :]
    return references, target


def _in_words(target: str, names: Mapping[str, str]) -> str:
    references, rest = _references(target)
    parts = [names.get(key) or _GONE.get(kind) for kind, key in references]
    parts.append(_GRANT.sub(r" \1 for ", rest, count=1).strip())
    # A name that the entry also spells out is given once.
    pairs = pairwise(["", *filter(None, parts)])
    return " · ".join(part.removeprefix(f"{before} ") for before, part in pairs if part != before)
