"""Makes the first system admin."""

import secrets
from dataclasses import replace
from uuid import UUID

from memhold.accounts import admins, keys, tenants, users
from memhold.accounts.tenants import Tenant
from memhold.authz import tuples
from memhold.authz.identity.credentials import hash_secret
from memhold.authz.subject import OPERATOR, Subject
from memhold.core.operation import Effect, operation
from memhold.core.rules import SystemAdmin
from memhold.core.services import Services
from memhold.core.tx import Tx
from memhold.db.sql import Connection
from memhold.errors import Conflict, Forbidden
from memhold.schemas import Arguments, Email, Maybe, Name, Result

# Each replica logs a token of its own, so one boot must not cancel the last one's.
KEPT_TOKENS = 20

_TOO_LATE = "an admin already exists. Issue further keys with `memhold key issue`."


class Bootstrap(Arguments):
    tenant_name: Name | None = None
    admin_email: Email | None = None
    key_label: Name = "bootstrap"
    agent_key: bool = False


class Bootstrapped(Result):
    api_key: str
    tenant_id: UUID
    key_id: UUID
    # Reads and writes the same tenant, and administers nothing.
    agent_key: Maybe[str] = None


async def is_done(services: Services) -> bool:
    async with services.db.connection() as conn:
        return await admins.any_exists(conn)


async def new_token(conn: Connection) -> str:
    token = secrets.token_hex(32)
    await conn.execute("INSERT INTO bootstrap_tokens VALUES ($1)", hash_secret(token))
    await conn.execute(
        """DELETE FROM bootstrap_tokens WHERE token_hash IN (
               SELECT token_hash FROM bootstrap_tokens ORDER BY created_at DESC OFFSET $1)""",
        KEPT_TOKENS,
    )
    return token


async def forget_tokens(conn: Connection) -> None:
    await conn.execute("DELETE FROM bootstrap_tokens")


async def token_holder(services: Services, token: str) -> Subject:
    """Whoever can read the server's log is its operator, for the one step of bootstrapping."""
    async with services.db.connection() as conn:
        if await conn.fetchval(
            "SELECT true FROM bootstrap_tokens WHERE token_hash = $1", hash_secret(token.strip())
        ):
            return replace(OPERATOR, credential_kind="bootstrap")
        if await admins.any_exists(conn):
            raise Conflict(_TOO_LATE)
    raise Forbidden("this is not the bootstrap token. Copy bootstrap_token from the server's log.")


@operation(access=SystemAdmin(), effect=Effect.WRITE, toolset=None)
async def bootstrap(tx: Tx, args: Bootstrap) -> Bootstrapped:
    """Make a personal tenant, and a key whose subject owns it and is a system admin."""
    await admins.lock(tx.conn)
    if await admins.any_exists(tx.conn):
        raise Conflict(_TOO_LATE)
    await forget_tokens(tx.conn)
    tenant = await _new_home(tx, args)
    subject_id = await tenants.new_owner(tx, tenant)
    await make_admin(tx, subject_id, home=tenant.id)
    if args.admin_email:
        await _admit_admin(tx, args.admin_email, tenant)
    key = await keys.issue(tx, tenant_id=tenant.id, subject_id=subject_id, label=args.key_label)
    made = Bootstrapped(api_key=key.key, tenant_id=tenant.id, key_id=key.id)
    if args.agent_key:
        agent_id = await tenants.new_service_principal(tx, tenant.id)
        agent = await keys.issue(tx, tenant_id=tenant.id, subject_id=agent_id, label="agent")
        made.agent_key = agent.key
    return made


async def make_admin(tx: Tx, subject_id: UUID | str, *, home: UUID) -> None:
    await tuples.write(tx.conn, tuples.Tuple(tuples.SYSTEM, "admin", tuples.user(subject_id)))
    await tx.audit("grant_system_admin", f"user:{subject_id}", tenant_id=home)


async def _new_home(tx: Tx, args: Bootstrap) -> Tenant:
    email = args.admin_email
    if args.tenant_name:
        return await tenants.create(tx, name=args.tenant_name, email=email, tenant_type="personal")
    return await tenants.create_personal(tx, name=(email or "admin").partition("@")[0], email=email)


async def _admit_admin(tx: Tx, email: str, tenant: Tenant) -> None:
    """After a reset the person may be a user already, and then keeps their home."""
    known = await tx.conn.fetchrow("SELECT * FROM users WHERE email = $1", email)
    if known:
        user = users.User(**known)
    else:
        user = await users.create(tx, email=email, tenant_id=tenant.id, role="owner")
    await make_admin(tx, user.id, home=user.tenant_id)
