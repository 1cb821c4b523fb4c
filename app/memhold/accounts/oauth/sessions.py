"""A browser's session: a credential whose secret is the cookie."""

import secrets
from datetime import timedelta

from memhold.authz.identity import credentials
from memhold.authz.subject import Subject
from memhold.core.services import Services
from memhold.core.tx import Tx, begin
from memhold.db.sql import Row, fetch_row
from memhold.errors import Forbidden

LIFETIME = timedelta(days=7)


async def find(services: Services, secret: str) -> Subject | None:
    async with services.db.connection() as conn:
        return await credentials.by_secret(conn, secret, kind="session")


async def open_with_key(services: Services, key: str) -> str:
    """The secret of a session that has the key's limits and dies with it."""
    async with services.db.connection() as conn:
        holder = await credentials.by_secret(conn, key.strip(), kind="key")
    if holder:
        secret = secrets.token_urlsafe(32)
        async with begin(services, holder, tenant_id=None, writes=True) as tx:
            if made := await credentials.derive(
                tx.conn, holder, kind="session", label="browser", lifetime=LIFETIME, secret=secret
            ):
                await tx.audit("sign_in", f"session:{made}", tenant_id=holder.home)
                return secret
    raise Forbidden("this key is unknown, expired or revoked. Check it, or ask for a new one.")


async def open_for_user(tx: Tx, user: Row) -> str:
    secret = secrets.token_urlsafe(32)
    made = await tx.conn.fetchval(
        """INSERT INTO credentials (kind, label, tenant_id, subject_id, secret_hash, expires_at)
           VALUES ('session', 'browser', $1, $2, $3, now() + $4) RETURNING id""",
        user["tenant_id"],
        str(user["id"]),
        credentials.hash_secret(secret),
        LIFETIME,
    )
    await tx.audit("sign_in", f"session:{made} user:{user['id']}", tenant_id=user["tenant_id"])
    return secret


async def close(services: Services, session: Subject) -> None:
    assert session.credential_id
    async with services.db.connection() as conn:
        await credentials.revoke(conn, session.credential_id)


async def describe(services: Services, session: Subject) -> Row:
    """`email`, `key_label` and `tenant_name`, by which people recognise an account."""
    async with services.db.connection() as conn:
        return await fetch_row(
            conn,
            """SELECT (SELECT email FROM users WHERE id::text = $1) AS email,
                      (SELECT name FROM tenants WHERE id = $2) AS tenant_name,
                      (SELECT key.label FROM credentials c JOIN credentials key
                       ON key.id = c.parent_id WHERE c.id = $3) AS key_label""",
            session.id,
            session.home,
            session.credential_id,
        )
