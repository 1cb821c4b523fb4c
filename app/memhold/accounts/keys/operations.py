"""What system admins do with keys."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated
from uuid import UUID

from pydantic import Field

from memhold.accounts.keys import service
from memhold.accounts.keys.schemas import Key, NewKey
from memhold.core.operation import Effect, operation
from memhold.core.rules import SystemAdmin
from memhold.core.schemas import Arguments, Limit, Name, Offset, Status
from memhold.core.tx import Tx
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
