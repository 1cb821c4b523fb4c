"""What a server does about access each time it starts."""

import structlog

from memhold.accounts import admins, keys
from memhold.accounts.onboarding import bootstrap
from memhold.authz import tuples
from memhold.authz.identity import signing
from memhold.authz.identity.settings import SignInSettings
from memhold.core.services import Services
from memhold.core.tx import INSTANCE, Tx, system_transaction
from memhold.errors import SetupError
from memhold.settings.boot import from_environment

_ADMINS = "(object_type, object_id, relation) = ('system', 'memory', 'admin')"

log = structlog.get_logger(__name__)


async def prepare(services: Services) -> str | None:
    """While no admin exists, returns the link at which to make one."""
    settings = services.settings
    provider = from_environment(SignInSettings).provider()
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
        # However the admins came to be, a reset must not revive the tokens in old logs.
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
    removed = await tx.conn.fetch(f"DELETE FROM tuples WHERE {_ADMINS} RETURNING subject_id")
    subject_ids = [row["subject_id"] for row in removed]
    await tx.conn.execute(
        "DELETE FROM credentials WHERE kind = 'key' AND subject_id = ANY ($1)", subject_ids
    )
    await keys.forget_keyless_services(tx, subject_ids)
    await tx.audit("reset", str(tuples.SYSTEM), tenant_id=INSTANCE)
    log.warning(
        "MEMORY_RESET removed the system admins and their keys; unset it before the next start",
        admins=len(subject_ids),
    )


async def _promote_listed(tx: Tx) -> None:
    for user in await tx.conn.fetch(
        f"""SELECT id, tenant_id FROM users WHERE email = ANY ($1)
            AND id::text NOT IN (SELECT subject_id FROM tuples WHERE {_ADMINS}) FOR KEY SHARE""",
        tx.live.admin_allowed_emails,
    ):
        await bootstrap.make_admin(tx, user["id"], home=user["tenant_id"])
