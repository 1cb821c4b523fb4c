"""Keys that people make for themselves. They act as their maker, in a personal tenant."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from memhold.accounts.keys import service
from memhold.accounts.keys.operations import KeyRequest, OneKey, RotateApiKey
from memhold.accounts.keys.schemas import Key, NewKey
from memhold.accounts.tenants import service as tenants
from memhold.accounts.tenants.self_service import require_self_service
from memhold.authz.readable import Readable
from memhold.core.operation import Effect, operation
from memhold.core.schemas import Arguments, Limit, Offset, Status
from memhold.core.tx import Target, Tx
from memhold.errors import Forbidden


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
