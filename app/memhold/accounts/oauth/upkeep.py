"""Rotates signing keys, and clears away what has expired."""

from datetime import timedelta

from memhold.authz.identity import signing
from memhold.core.jobs.job import Job, NoPayload
from memhold.core.operation import Effect, operation
from memhold.core.rules import SystemAdmin
from memhold.core.services import Services
from memhold.core.tx import INSTANCE, Tx
from memhold.schemas import Arguments, Status

UNUSED_CLIENT_LIFETIME = timedelta(days=7)
# Longer than any grant stays idle, so that no live one loses its client.
IDLE_CLIENT_LIFETIME = timedelta(days=365)


class RotateSigningKey(Arguments):
    revoke: bool = False


@operation(access=SystemAdmin(), effect=Effect.WRITE, toolset=None)
async def rotate_signing_key(tx: Tx, args: RotateSigningKey) -> Status:
    """Sign with a new key from now on. With revoke, tokens of the old ones stop working too."""
    await (signing.delete_all if args.revoke else signing.retire_all)(tx.conn)
    await tx.audit("rotate_signing_key", "system:memory", tenant_id=INSTANCE)
    return Status(status="rotated")


async def _prune(services: Services, _: NoPayload) -> None:
    async with services.db.connection() as conn:
        await signing.prune(conn)
        for table in ("sign_in_attempts", "refresh_tokens"):
            await conn.execute(f"DELETE FROM {table} WHERE expires_at < now()")
        await conn.execute(
            "DELETE FROM credentials WHERE kind <> 'key' AND least(expires_at, revoked_at) < now()"
        )
        await conn.execute(
            """DELETE FROM oauth_clients c
               WHERE (last_used_at + $1::interval < now()
                      OR last_used_at IS NULL AND updated_at + $2::interval < now())
                 AND NOT EXISTS (SELECT FROM oauth_grants WHERE client_id = c.id)""",
            IDLE_CLIENT_LIFETIME,
            UNUSED_CLIENT_LIFETIME,
        )


PRUNE_SIGN_INS = Job(
    name="prune_sign_ins", payload=NoPayload, handler=_prune, every=lambda _: timedelta(hours=1)
)
