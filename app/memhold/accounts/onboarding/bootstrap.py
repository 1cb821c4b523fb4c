"""Makes the first system admin."""

import secrets
from dataclasses import replace
from uuid import UUID

from sqlalchemy import delete, insert, select

from memhold.accounts import admins, keys, tenants, users
from memhold.authz.identity.credentials import hash_secret
from memhold.authz.subject import OPERATOR, Subject
from memhold.core.operation import Effect, operation
from memhold.core.rules import SystemAdmin
from memhold.core.services import Services
from memhold.core.tx import Tx
from memhold.db import orm
from memhold.db.models.accounts import User
from memhold.db.models.oauth import BootstrapToken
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
    await orm.execute(conn, insert(BootstrapToken).values(token_hash=hash_secret(token)))
    await conn.execute(
        """DELETE FROM bootstrap_tokens WHERE token_hash IN (
               SELECT token_hash FROM bootstrap_tokens ORDER BY created_at DESC OFFSET $1)""",
        KEPT_TOKENS,
    )
    return token


async def forget_tokens(conn: Connection) -> None:
    await orm.execute(conn, delete(BootstrapToken))


async def token_holder(services: Services, token: str) -> Subject:
    """The token proves access to the server's log, so its holder bootstraps as the operator."""
    stored = select(BootstrapToken).filter_by(token_hash=hash_secret(token.strip()))
    async with services.db.connection() as conn:
        if await orm.fetch_first(conn, stored):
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
    email = args.admin_email
    if name := args.tenant_name:
        tenant = await tenants.create(tx, name=name, email=email, tenant_type="personal")
    else:
        name = (email or "admin").partition("@")[0]
        tenant = await tenants.create_personal(tx, name=name, email=email)
    subject_id = await tenants.new_service(tx, tenant.id, "owner")
    await admins.add(tx, subject_id, home=tenant.id)
    if email:
        # After a reset the person may be a user already, and then keeps their home.
        known = await orm.fetch_first(tx.conn, select(User).filter_by(email=email))
        user = known or await users.create(tx, email=email, tenant_id=tenant.id, role="owner")
        await admins.add(tx, user.id, home=user.tenant_id)
    key = await keys.issue(tx, tenant_id=tenant.id, subject_id=subject_id, label=args.key_label)
    made = Bootstrapped(api_key=key.key, tenant_id=tenant.id, key_id=key.id)
    if args.agent_key:
        agent_id = await tenants.new_service(tx, tenant.id)
        agent = await keys.issue(tx, tenant_id=tenant.id, subject_id=agent_id, label="agent")
        made.agent_key = agent.key
    return made
