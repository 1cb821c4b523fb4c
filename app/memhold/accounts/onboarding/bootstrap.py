"""Making system admins: the first one by a token from the log, and resets at start-up."""

import secrets
from dataclasses import replace
from functools import partial
from uuid import UUID

import structlog
from sqlalchemy import delete, insert, select

from memhold.accounts import admins, keys, tenants, users
from memhold.authz import tuples
from memhold.authz.identity import credentials, signing
from memhold.authz.identity.credentials import hash_secret
from memhold.authz.subject import OPERATOR, Subject
from memhold.core import INSTANCE, Effect, Services, SystemAdmin, Tx, operation, system_transaction
from memhold.db import orm
from memhold.db.models import BootstrapToken, User
from memhold.db.sql import Connection
from memhold.errors import Conflict, Forbidden, SetupError
from memhold.schemas import Arguments, Email, Maybe, Name, Result

# Each replica logs a token of its own, so one boot must not cancel the last one's.
KEPT_TOKENS = 20

_TOO_LATE = "an admin already exists. Issue further keys with `memhold key issue`."

log = structlog.get_logger(__name__)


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
    await orm.execute(tx.conn, delete(BootstrapToken))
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
    issue = partial(keys.issue, tx, tenant_id=tenant.id)
    key = await issue(keys.KeyRequest(label=args.key_label), subject_id=subject_id)
    made = Bootstrapped(api_key=key.key, tenant_id=tenant.id, key_id=key.id)
    if args.agent_key:
        agent_id = await tenants.new_service(tx, tenant.id)
        made.agent_key = (await issue(keys.KeyRequest(label="agent"), subject_id=agent_id)).key
    return made


async def prepare(services: Services) -> str | None:
    """Runs at each start. While no admin exists, returns the link at which to make one."""
    settings = services.settings
    provider = services.sign_in.provider()
    if provider and not settings.public_base_url:
        raise SetupError(
            f"Signing in at {provider.name} needs PUBLIC_BASE_URL, the origin that people use, "
            "such as https://mem.example.org."
        )
    if provider and not services.live.current.signup_allowed_domains:
        log.warning(
            f"anyone with an account at {provider.name} can sign up; "
            "limit that with the setting signup_allowed_domains"
        )
    async with system_transaction(services) as tx:
        await admins.lock(tx.conn)
        # Unused tokens are still in old logs, and would work again after a reset.
        if await admins.any_exists(tx.conn):
            await orm.execute(tx.conn, delete(BootstrapToken))
        await (_reset(tx) if settings.memory_reset else _promote_listed(tx))
        if settings.base_url:
            await signing.current(tx.conn, settings.master_key())
        if await admins.any_exists(tx.conn):
            return None
        token = await new_token(tx.conn)
    link = f"{settings.display_url}/bootstrap?token={token}"
    log.warning("no admin exists yet; open the link to make one", bootstrap_token=token, link=link)
    return link


async def _reset(tx: Tx) -> None:
    subject_ids = await admins.ids(tx.conn)
    await tuples.delete_grants(tx.conn, tuples.SYSTEM)
    await credentials.delete_keys(tx.conn, credentials.held_by(subject_ids))
    await keys.forget_keyless_services(tx, subject_ids)
    await tx.audit("reset", str(tuples.SYSTEM), tenant_id=INSTANCE)
    log.warning(
        "MEMORY_RESET removed the system admins and their keys; unset it before the next start",
        admins=len(subject_ids),
    )


async def _promote_listed(tx: Tx) -> None:
    for user_id, home in await tx.conn.fetch(
        """SELECT id, tenant_id FROM users
           WHERE email = ANY ($1) AND id::text <> ALL ($2) FOR KEY SHARE""",
        tx.live.admin_allowed_emails,
        await admins.ids(tx.conn),
    ):
        await admins.add(tx, user_id, home=home)
