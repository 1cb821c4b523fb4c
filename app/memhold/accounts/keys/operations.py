"""Operations on API keys: a system admin's, and people's on their own keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field

from memhold.accounts.keys import service
from memhold.accounts.keys.service import Key, NewKey
from memhold.accounts.tenants import service as tenants
from memhold.accounts.tenants.operations import require_self_service
from memhold.authz.readable import Readable
from memhold.core.operation import Effect, operation
from memhold.core.rules import SystemAdmin
from memhold.core.tx import Target, Tx
from memhold.errors import Forbidden
from memhold.schemas import Arguments, Limit, Name, Offset, Status
from memhold.storage.paths import Category


class KeyRequest(Arguments):
    label: Name
    expires_in_days: int | None = Field(None, gt=0, le=36_500)
    read_only: bool = False
    categories: Annotated[list[Category], Field(min_length=1, max_length=100)] | None = Field(
        None, description="Hide all other categories"
    )

    async def issue(self, tx: Tx, *, subject_id: str) -> NewKey:
        return await service.issue(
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
    subject_id = args.subject_id or await service.new_service_principal(tx, args.tenant_id)
    return await args.issue(tx, subject_id=subject_id)


@operation(access=SystemAdmin(), effect=Effect.READ, toolset="admin")
async def list_api_keys(tx: Tx, args: ListApiKeys) -> Sequence[Key]:
    """List a tenant's keys, newest first, without their secrets."""
    return await service.listed(tx, limit=args.limit, offset=args.offset)


@operation(access=SystemAdmin(), effect=Effect.DESTROY, toolset="admin")
async def rotate_api_key(tx: Tx, args: RotateApiKey) -> NewKey:
    """Replace a key with a new one that has the same rights, limits and lifetime."""
    key = await service.unrevoked(tx, args.key_id)
    return await service.rotate(tx, key, grace=timedelta(hours=args.grace_hours))


@operation(access=SystemAdmin(), effect=Effect.DESTROY, toolset="admin")
async def revoke_api_key(tx: Tx, args: OneKey) -> Status:
    """Stop a key from working, from the next request on."""
    await service.revoke(tx, await service.unrevoked(tx, args.key_id))
    return Status(status="revoked")


@operation(access=SystemAdmin(), effect=Effect.DESTROY, toolset=None)
async def purge_api_key(tx: Tx, args: OneKey) -> Status:
    """Remove a revoked or expired key from the list."""
    await service.purge(tx, args.key_id)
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
    return await service.listed(tx, limit=args.limit, offset=args.offset, subject_id=tx.subject.id)


@operation(access=_OwnKeys(), effect=Effect.DESTROY, toolset=None, governs=True)
async def rotate_my_key(tx: Tx, args: RotateApiKey) -> NewKey:
    """Replace one of your keys."""
    key = await service.unrevoked(tx, args.key_id, own=True)
    return await service.rotate(tx, key, grace=timedelta(hours=args.grace_hours))


@operation(access=_OwnKeys(), effect=Effect.DESTROY, toolset=None, governs=True)
async def revoke_my_key(tx: Tx, args: OneKey) -> Status:
    """Stop one of your keys from working."""
    await service.revoke(tx, await service.unrevoked(tx, args.key_id, own=True))
    return Status(status="revoked")
