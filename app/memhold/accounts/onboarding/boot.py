"""At each start: checks the sign-in settings, and resets, promotes or invites system admins."""

import structlog

from memhold.accounts import admins, keys
from memhold.accounts.onboarding import bootstrap
from memhold.authz import tuples
from memhold.authz.identity import credentials, signing
from memhold.core.services import Services
from memhold.core.tx import INSTANCE, Tx, system_transaction
from memhold.errors import SetupError

log = structlog.get_logger(__name__)


async def prepare(services: Services) -> str | None:
    """While no admin exists, returns the link at which to make one."""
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
            await bootstrap.forget_tokens(tx.conn)
        await (_reset(tx) if settings.memory_reset else _promote_listed(tx))
        if settings.base_url:
            await signing.current(tx.conn, settings.master_key())
        if await admins.any_exists(tx.conn):
            return None
        token = await bootstrap.new_token(tx.conn)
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
