"""Who can see what and why, and who did what."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from uuid import UUID

from pydantic import Field

from memhold.accounts import users
from memhold.accounts.grants import ListDocumentGrants, ManagesDocument
from memhold.authz import tuples
from memhold.authz.check import Chain, TooDeep, explain, holders
from memhold.authz.subject import Subject
from memhold.authz.tuples import Ref, Tuple
from memhold.core.operation import Effect, operation
from memhold.core.rules import OnTenant, SystemAdmin, tenant_exists
from memhold.core.tx import INSTANCE, Tx
from memhold.errors import InvalidInput, NotFound
from memhold.schemas import Arguments, Email, Limit, Maybe, Offset, Result

_STRONGEST_FIRST = ("editor", "viewer")
READERS_PER_PAGE = 200


class ExplainAccess(Arguments):
    document_id: UUID
    email: Email


class Explanation(Result):
    allowed: bool
    relation: Maybe[str] = None
    via: list[str]


class Reader(Result):
    """`name` is an email, a service's key label, or "*" for everyone."""

    subject_id: str
    name: str
    relation: str
    via: list[str]


class Paging(Arguments):
    limit: Limit = 50
    offset: Offset = 0


class GetAuditLog(Paging):
    tenant_id: UUID


class GetInstanceAuditLog(Paging):
    deleted_tenant_id: UUID | None = Field(None, description="Read that tenant's log instead")


class AuditEntry(Result):
    at: datetime
    actor: str
    credential: str
    action: str
    target: str
    reason: Maybe[str] = None


@operation(access=ManagesDocument(), effect=Effect.READ, toolset="sharing", governs=True)
async def explain_access(tx: Tx, args: ExplainAccess) -> Explanation:
    """Say whether a person can read or edit a note, and through which chain of grants."""
    user = await users.find(tx, args.email)
    person = Subject(id=str(user["id"]), home=user["tenant_id"])
    for relation in _STRONGEST_FIRST:
        with suppress(TooDeep):
            if chain := await explain(tx.conn, person, relation, tuples.document(tx.document_id)):
                via = _spell(chain, await _names(tx, [chain]))
                return Explanation(allowed=True, relation=relation, via=via)
    return Explanation(allowed=False, via=[])


@operation(access=ManagesDocument(), effect=Effect.READ, toolset=None, governs=True)
async def list_document_readers(tx: Tx, args: ListDocumentGrants) -> Sequence[Reader]:
    """Everyone who can read a note, each with the chain of grants that lets them."""
    found: dict[Ref, tuple[str, Chain]] = {}
    for relation in reversed(_STRONGEST_FIRST):
        chains = await holders(tx.conn, relation, tuples.document(tx.document_id))
        found |= {holder: (relation, chain) for holder, chain in chains.items()}
    names = await _names(tx, (chain for _, chain in found.values()))
    readers = [
        Reader(
            subject_id=holder.id,
            name=names.get(holder.id, holder.id),
            relation=relation,
            via=_spell(chain, names),
        )
        for holder, (relation, chain) in found.items()
    ]
    readers.sort(key=lambda reader: reader.name)
    return readers[args.offset :][: args.limit or READERS_PER_PAGE]


@operation(access=OnTenant("manager"), effect=Effect.READ, toolset="sharing", governs=True)
async def get_audit_log(tx: Tx, args: GetAuditLog) -> Sequence[AuditEntry]:
    """List who shared, deleted, forced or changed what in a tenant, newest first."""
    return await _entries(tx, tx.tenant_id, args)


@operation(access=SystemAdmin(), effect=Effect.READ, toolset="admin")
async def get_instance_audit_log(tx: Tx, args: GetInstanceAuditLog) -> Sequence[AuditEntry]:
    """List changes to groups and live settings, and deleted tenants, newest first."""
    if args.deleted_tenant_id:
        await _require_deleted(tx, args.deleted_tenant_id)
    return await _entries(tx, args.deleted_tenant_id or INSTANCE, args)


async def _require_deleted(tx: Tx, tenant_id: UUID) -> None:
    if await tenant_exists(tx, tenant_id):
        raise InvalidInput("that tenant still exists. Read its log with get_audit_log.")
    if not await tx.conn.fetchval(
        "SELECT true FROM audit_log WHERE tenant_id = $1 LIMIT 1", tenant_id
    ):
        raise NotFound("no tenant had that id. Leave it out, and look for delete_tenant entries.")


async def _entries(tx: Tx, tenant_id: UUID, page: Paging) -> list[AuditEntry]:
    rows = await tx.conn.fetch(
        "SELECT * FROM audit_log WHERE tenant_id = $1 ORDER BY at DESC, id DESC LIMIT $2 OFFSET $3",
        tenant_id,
        page.limit,
        page.offset,
    )
    return [AuditEntry(**row) for row in rows]


async def _names(tx: Tx, chains: Iterable[Chain]) -> dict[str, str]:
    rows = await tx.conn.fetch(
        """SELECT subject_id, 'key ' || min(label) FROM credentials
           WHERE subject_id = ANY ($1) AND kind = 'key' GROUP BY 1
           UNION ALL SELECT id::text, email FROM users WHERE id::text = ANY ($1)
           UNION ALL SELECT id::text, name FROM groups WHERE id::text = ANY ($1)""",
        list({item.subject.id for chain in chains for item in chain}),
    )
    return {row[0]: row[1] for row in rows}


def _spell(chain: Chain, names: dict[str, str]) -> list[str]:
    def named(ref: Ref) -> Ref:
        return ref._replace(id=names.get(ref.id, ref.id))

    return [str(Tuple(named(item.object), item.relation, named(item.subject))) for item in chain]
