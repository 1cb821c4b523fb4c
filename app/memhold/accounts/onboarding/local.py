"""The person at this machine, who needs no key: they can read the database anyway."""

from uuid import UUID

from memhold.accounts import tenants
from memhold.authz.identity import credentials
from memhold.authz.subject import Subject
from memhold.core.services import Services
from memhold.core.tx import Tx, system_transaction
from memhold.errors import Forbidden

# The credential has no secret. It is there for jobs and the audit log to name.
LOCAL_CREDENTIAL = UUID("00000000-0000-0000-0000-000000000002")


async def local_subject(services: Services) -> Subject:
    """The owner of the personal tenant `local`, which is made on first use."""
    async with services.db.connection() as conn:
        if subject := await credentials.by_id(conn, LOCAL_CREDENTIAL):
            return subject
    async with system_transaction(services) as tx:
        await tx.conn.execute("SELECT pg_advisory_xact_lock(hashtext('memhold.local'))")
        if not await tx.conn.fetchval(
            "SELECT true FROM credentials WHERE id = $1", LOCAL_CREDENTIAL
        ):
            await _create(tx)
        subject = await credentials.by_id(tx.conn, LOCAL_CREDENTIAL)
    if subject is None:
        raise Forbidden("the local credential is revoked. Connect with --url and --token.")
    return subject


async def _create(tx: Tx) -> None:
    tenant = await tenants.create_personal(tx, name="local")
    await tx.conn.execute(
        """INSERT INTO credentials (id, kind, label, tenant_id, subject_id)
           VALUES ($1, 'session', 'local', $2, $3)""",
        LOCAL_CREDENTIAL,
        tenant.id,
        await tenants.new_owner(tx, tenant),
    )
