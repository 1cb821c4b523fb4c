"""Keys, OAuth grants and sessions share one table, which is read anew on every use."""

import base64
import hashlib
import hmac
from datetime import timedelta
from typing import Literal
from uuid import UUID

from memhold.authz.subject import Subject
from memhold.db.sql import Connection

_LIVE = """
SELECT c.*, CASE c.kind WHEN 'key' THEN c.expires_at ELSE parent.expires_at END AS key_expires_at,
       coalesce(c.last_used_at < now() - interval '1 minute', true) AS long_unused
FROM credentials c LEFT JOIN credentials parent ON parent.id = c.parent_id
WHERE c.revoked_at IS NULL AND parent.revoked_at IS NULL
  AND coalesce(least(c.expires_at, parent.expires_at) > now(), true)
"""


def hash_secret(secret: str) -> bytes:
    """Secrets are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def derive_secret(secret: str, purpose: str) -> str:
    """A value that only a holder of the secret can make, and that does not give it away."""
    digest = hmac.digest(secret.encode(errors="replace"), purpose.encode(), "sha256")
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def same_secret(given: str, expected: str) -> bool:
    return hmac.compare_digest(hash_secret(given), hash_secret(expected))


async def by_secret(conn: Connection, secret: str, *, kind: str) -> Subject | None:
    """None if no such credential is alive."""
    return await _subject(conn, "c.secret_hash = $1 AND c.kind = $2", hash_secret(secret), kind)


async def by_id(conn: Connection, credential_id: UUID) -> Subject | None:
    """For tokens and jobs, which carry the id of the credential behind them."""
    return await _subject(conn, "c.id = $1", credential_id)


async def derive(
    conn: Connection,
    source: Subject,
    *,
    kind: Literal["grant", "session"],
    label: str,
    lifetime: timedelta,
    secret: str | None = None,
    may_administer: bool = True,
) -> UUID | None:
    """A credential with the limits of `source`, which dies with the key behind `source`.

    None if `source` has been revoked meanwhile.
    """
    # Waits for a revocation of the user that is under way, which would miss the new row.
    await conn.execute("SELECT FROM users WHERE id::text = $1 FOR KEY SHARE", source.id)
    made: UUID | None = await conn.fetchval(
        """INSERT INTO credentials (kind, label, expires_at, secret_hash, may_administer,
                                    tenant_id, subject_id, read_only, categories, parent_id)
           SELECT $2, $3, now() + $4, $5, $6, tenant_id, subject_id, read_only, categories,
                  CASE kind WHEN 'key' THEN id ELSE parent_id END
           FROM credentials WHERE id = $1 AND revoked_at IS NULL RETURNING id""",
        source.credential_id,
        kind,
        label,
        lifetime,
        secret and hash_secret(secret),
        may_administer and source.may_administer,
    )
    return made


async def revoke(conn: Connection, credential_id: UUID) -> None:
    await conn.execute(
        "UPDATE credentials SET revoked_at = now() WHERE id = $1 AND revoked_at IS NULL",
        credential_id,
    )


async def _subject(conn: Connection, condition: str, *values: object) -> Subject | None:
    row = await conn.fetchrow(f"{_LIVE} AND {condition}", *values)
    if row is None:
        return None
    if row["long_unused"]:
        await conn.execute(
            """UPDATE credentials SET last_used_at = now()
               WHERE id IN (SELECT id FROM credentials WHERE id = $1 FOR UPDATE SKIP LOCKED)""",
            row["id"],
        )
    limited = row["read_only"] or row["categories"] is not None
    return Subject(
        id=row["subject_id"],
        home=row["tenant_id"],
        credential_id=row["id"],
        credential_kind=row["kind"],
        read_only=row["read_only"],
        categories=None if row["categories"] is None else tuple(row["categories"]),
        may_administer=row["may_administer"] and not limited,
        expires_at=row["key_expires_at"],
    )
