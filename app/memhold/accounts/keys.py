"""Operations on API keys: a system admin's, and people's on their own keys."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field

from memhold.accounts import tenants
from memhold.accounts.tenants import require_self_service
from memhold.authz import tuples
from memhold.authz.check import check
from memhold.authz.identity.credentials import hash_secret
from memhold.authz.readable import Readable
from memhold.authz.subject import Subject
from memhold.core.operation import Effect, operation
from memhold.core.rules import SystemAdmin
from memhold.core.tx import Target, Tx
from memhold.db.sql import Params, Row, fetch_row
from memhold.errors import Conflict, Forbidden, InvalidInput, NotFound
from memhold.schemas import Arguments, Limit, Maybe, Name, Offset, Result, Status
from memhold.storage.paths import Category


class Key(Result):
    id: UUID
    tenant_id: UUID
    label: str
    prefix: str
    subject_id: str
    read_only: bool
    categories: Maybe[list[str]] = None
    created_at: datetime
    expires_at: Maybe[datetime] = None
    revoked_at: Maybe[datetime] = None
    last_used_at: Maybe[datetime] = None


class NewKey(Result):
    """The only time that the secret is shown."""

    id: UUID
    tenant_id: UUID
    label: str
    prefix: str
    key: str
    expires_at: datetime | None


KEY_PREFIX = "mmcp_"


async def issue(
    tx: Tx,
    *,
    tenant_id: UUID,
    subject_id: str,
    label: str,
    lifetime: timedelta | None = None,
    read_only: bool = False,
    categories: Sequence[str] | None = None,
) -> NewKey:
    holder = Subject(id=subject_id, home=tenant_id, may_administer=not (read_only or categories))
    await _hold_user(tx, subject_id)
    if not await check(tx.conn, holder, "member", tuples.tenant(tenant_id)):
        raise InvalidInput(
            "the key's subject is not a member of the tenant. Grant it access first."
        )
    digits, now = secrets.token_hex(32), datetime.now(UTC)
    # A key must not outlive the key behind whoever mints it.
    ends = [now + lifetime if lifetime else None, tx.subject.expires_at]
    expires_at = min(filter(None, ends), default=None)
    columns = {
        "kind": "key",
        "tenant_id": tenant_id,
        "subject_id": subject_id,
        "secret_hash": hash_secret(KEY_PREFIX + digits),
        "label": label,
        "prefix": digits[:8],
        "read_only": read_only,
        "categories": categories,
        "lifetime": expires_at and expires_at - now,
        "expires_at": expires_at,
    }
    bind = Params()
    row = await fetch_row(
        tx.conn, f"INSERT INTO credentials {bind.row(columns)} RETURNING *", *bind
    )
    await tx.audit("create_api_key", f"key:{row['id']} user:{subject_id}", tenant_id=tenant_id)
    return NewKey(**row, key=KEY_PREFIX + digits)


async def listed(
    tx: Tx, *, limit: int | None, offset: int, subject_id: str | None = None
) -> list[Key]:
    rows = await tx.conn.fetch(
        """SELECT * FROM credentials
           WHERE tenant_id = $1 AND kind = 'key' AND coalesce(subject_id = $2, true)
           ORDER BY created_at DESC, id LIMIT $3 OFFSET $4""",
        tx.tenant_id,
        subject_id,
        limit,
        offset,
    )
    return [Key(**row) for row in rows]


async def unrevoked(tx: Tx, key_id: UUID, *, own: bool = False) -> Row:
    """With `own`, only a key that acts as the caller in the caller's home."""
    key = await _locked(tx, key_id)
    caller = (tx.subject.home, tx.subject.id)
    if (
        key is None
        or key["revoked_at"]
        or (own and (key["tenant_id"], key["subject_id"]) != caller)
    ):
        raise NotFound("no such key, or it is revoked. List the keys to see their ids.")
    return key


async def purge(tx: Tx, key_id: UUID) -> None:
    key = await _locked(tx, key_id)
    if key is None:
        raise NotFound("no such key. List the keys to see their ids.")
    if not (key["revoked_at"] or key["expired"]):
        raise Conflict("this key still works. Revoke it first.")
    await _purge(tx, "id = $1", key_id)


async def purge_dead(tx: Tx, *, older_than: timedelta) -> None:
    await _purge(tx, "least(revoked_at, expires_at) <= now() - $1::interval", older_than)


async def forget_keyless_services(tx: Tx, subject_ids: Sequence[str]) -> None:
    """A service is nothing but its keys. A system admin stays, since an instance must keep one."""
    keyless = await tx.conn.fetch(
        """SELECT DISTINCT s.id FROM unnest($1::text[]) s (id)
           WHERE starts_with(s.id, $2)
             AND NOT EXISTS (SELECT FROM credentials WHERE subject_id = s.id)
             AND NOT EXISTS (SELECT FROM tuples WHERE (object_type, subject_type, subject_id)
                                                    = ('system', 'user', s.id))""",
        subject_ids,
        tenants.SERVICE_PREFIX,
    )
    services = [row["id"] for row in keyless]
    for subject_id, tenant_id in await tx.conn.fetch(
        """SELECT DISTINCT subject_id, object_id::uuid FROM tuples
           WHERE (object_type, subject_type) = ('tenant', 'user') AND subject_id = ANY ($1)""",
        services,
    ):
        await tx.audit("remove_service", f"user:{subject_id}", tenant_id=tenant_id)
    await tuples.forget(tx.conn, *map(tuples.user, services))


async def revoke(tx: Tx, key: Row) -> None:
    await tx.conn.execute("UPDATE credentials SET revoked_at = now() WHERE id = $1", key["id"])
    await tx.audit("revoke_api_key", f"key:{key['id']}", tenant_id=key["tenant_id"])


async def rotate(tx: Tx, key: Row, *, grace: timedelta) -> NewKey:
    if grace:
        await tx.conn.execute(
            "UPDATE credentials SET expires_at = least(expires_at, now() + $2) WHERE id = $1",
            key["id"],
            grace,
        )
    else:
        await revoke(tx, key)
    await tx.audit("rotate_api_key", f"key:{key['id']}", tenant_id=key["tenant_id"])
    return await issue(
        tx,
        tenant_id=key["tenant_id"],
        subject_id=key["subject_id"],
        label=key["label"],
        lifetime=key["lifetime"],
        read_only=key["read_only"],
        categories=key["categories"],
    )


async def _purge(tx: Tx, condition: str, value: object) -> None:
    keys = await tx.conn.fetch(
        f"DELETE FROM credentials WHERE kind = 'key' AND {condition} RETURNING *", value
    )
    for key in keys:
        await tx.audit("purge_api_key", f"key:{key['id']}", tenant_id=key["tenant_id"])
    await forget_keyless_services(tx, [key["subject_id"] for key in keys])


async def _hold_user(tx: Tx, subject_id: str | None) -> None:
    """A revocation of the user comes wholly before or after, and so cannot miss a new key."""
    await tx.conn.execute("SELECT FROM users WHERE id::text = $1 FOR KEY SHARE", subject_id)


async def _locked(tx: Tx, key_id: UUID) -> Row | None:
    # The user before the key, as a revocation takes them.
    owner = await tx.conn.fetchval("SELECT subject_id FROM credentials WHERE id = $1", key_id)
    await _hold_user(tx, owner)
    return await tx.conn.fetchrow(
        """SELECT *, expires_at <= now() AS expired FROM credentials
           WHERE id = $1 AND kind = 'key' FOR UPDATE""",
        key_id,
    )


class KeyRequest(Arguments):
    label: Name
    expires_in_days: int | None = Field(None, gt=0, le=36_500)
    read_only: bool = False
    categories: Annotated[list[Category], Field(min_length=1, max_length=100)] | None = Field(
        None, description="Hide all other categories"
    )

    async def issue(self, tx: Tx, *, subject_id: str) -> NewKey:
        return await issue(
            tx,
            tenant_id=tx.tenant_id,
            subject_id=subject_id,
            label=self.label,
            lifetime=timedelta(days=self.expires_in_days) if self.expires_in_days else None,
            read_only=self.read_only,
            categories=self.categories,
        )


class CreateApiKey(KeyRequest):
    tenant_id: UUID
    subject_id: Name | None = Field(None, description="A member to act as; default a new service")


class ListApiKeys(Arguments):
    tenant_id: UUID
    limit: Limit | None = None
    offset: Offset = 0


class OneKey(Arguments):
    key_id: UUID


class RotateApiKey(OneKey):
    grace_hours: float = Field(0, ge=0, le=24 * 365, description="How long the old key works on")


@operation(access=SystemAdmin(), effect=Effect.WRITE, toolset="admin")
async def create_api_key(tx: Tx, args: CreateApiKey) -> NewKey:
    """Issue a key whose home is the tenant. The secret is shown only in this reply."""
    subject_id = args.subject_id or await tenants.new_service_principal(tx, args.tenant_id)
    return await args.issue(tx, subject_id=subject_id)


@operation(access=SystemAdmin(), effect=Effect.READ, toolset="admin")
async def list_api_keys(tx: Tx, args: ListApiKeys) -> Sequence[Key]:
    """List a tenant's keys, newest first, without their secrets."""
    return await listed(tx, limit=args.limit, offset=args.offset)


@operation(access=SystemAdmin(), effect=Effect.DESTROY, toolset="admin")
async def rotate_api_key(tx: Tx, args: RotateApiKey) -> NewKey:
    """Replace a key with a new one that has the same rights, limits and lifetime."""
    key = await unrevoked(tx, args.key_id)
    return await rotate(tx, key, grace=timedelta(hours=args.grace_hours))


@operation(access=SystemAdmin(), effect=Effect.DESTROY, toolset="admin")
async def revoke_api_key(tx: Tx, args: OneKey) -> Status:
    """Stop a key from working, from the next request on."""
    await revoke(tx, await unrevoked(tx, args.key_id))
    return Status(status="revoked")


@operation(access=SystemAdmin(), effect=Effect.DESTROY, toolset=None)
async def purge_api_key(tx: Tx, args: OneKey) -> Status:
    """Remove a revoked or expired key from the list."""
    await purge(tx, args.key_id)
    return Status(status="purged")


class ListMyKeys(Arguments):
    limit: Limit | None = None
    offset: Offset = 0


@dataclass(frozen=True)
class _OwnKeys:
    async def admit(self, tx: Tx, args: Any) -> Target:
        if not tx.subject.may_administer:
            raise Forbidden(
                "this credential may not manage keys. Use a full key or the admin scope."
            )
        home = await tenants.get(tx, tx.subject.home)
        if home.type != "personal":
            raise Forbidden("keys of a shared tenant are issued by a system admin. Ask one.")
        await require_self_service(tx, home)
        return Target(home.id)

    def offered(self, readable: Readable) -> bool:
        return bool(readable.holding("manager"))


@operation(access=_OwnKeys(), effect=Effect.WRITE, toolset=None, governs=True)
async def create_my_key(tx: Tx, args: KeyRequest) -> NewKey:
    """Issue a key that acts as you. The secret is shown only in this reply."""
    return await args.issue(tx, subject_id=tx.subject.id)


@operation(access=_OwnKeys(), effect=Effect.READ, toolset=None, governs=True)
async def list_my_keys(tx: Tx, args: ListMyKeys) -> Sequence[Key]:
    """List your keys, newest first."""
    return await listed(tx, limit=args.limit, offset=args.offset, subject_id=tx.subject.id)


@operation(access=_OwnKeys(), effect=Effect.DESTROY, toolset=None, governs=True)
async def rotate_my_key(tx: Tx, args: RotateApiKey) -> NewKey:
    """Replace one of your keys."""
    key = await unrevoked(tx, args.key_id, own=True)
    return await rotate(tx, key, grace=timedelta(hours=args.grace_hours))


@operation(access=_OwnKeys(), effect=Effect.DESTROY, toolset=None, governs=True)
async def revoke_my_key(tx: Tx, args: OneKey) -> Status:
    """Stop one of your keys from working."""
    await revoke(tx, await unrevoked(tx, args.key_id, own=True))
    return Status(status="revoked")
