"""Access tokens: JWTs (RFC 9068) that name a grant, which is looked up on every use."""

from dataclasses import replace
from datetime import UTC, datetime
from uuid import UUID, uuid4

import jwt

from memhold.authz.identity import credentials, signing
from memhold.authz.subject import Subject
from memhold.db.sql import Connection

MCP_SCOPE = "mcp"
ADMIN_SCOPE = "admin"

_REQUIRED_CLAIMS = ["iss", "aud", "sub", "exp", "scope", "grant_id"]


def resource_of(base_url: str) -> str:
    return f"{base_url}/mcp"


def scope_of(*, may_administer: bool) -> str:
    return f"{MCP_SCOPE} {ADMIN_SCOPE}" if may_administer else MCP_SCOPE


async def describe(conn: Connection, subject: Subject) -> dict[str, str]:
    """The claims that say who the subject is."""
    email = await conn.fetchval("SELECT email FROM users WHERE id::text = $1", subject.id)
    return {"sub": subject.id, "tenant_id": str(subject.home)} | ({"email": email} if email else {})


async def mint(
    conn: Connection, subject: Subject, *, client_id: str, base_url: str, master_key: bytes
) -> str:
    key, now = await signing.current(conn, master_key), datetime.now(UTC)
    claims = {
        **await describe(conn, subject),
        "iss": base_url,
        "aud": resource_of(base_url),
        "iat": now,
        "exp": now + signing.TOKEN_LIFETIME,
        "jti": uuid4().hex,
        "client_id": client_id,
        "scope": scope_of(may_administer=subject.may_administer),
        "grant_id": str(subject.credential_id),
    }
    return jwt.encode(claims, key.private, signing.ALGORITHM, {"kid": key.id, "typ": "at+jwt"})


async def by_token(conn: Connection, token: str, *, base_url: str) -> Subject | None:
    """None unless the token is ours, for this server, in date, and its grant is alive."""
    try:
        public = (await signing.published(conn)).get(
            jwt.get_unverified_header(token).get("kid", "")
        )
        if public is None:
            return None
        claims = jwt.decode(
            token,
            jwt.PyJWK(public),
            algorithms=[signing.ALGORITHM],
            issuer=base_url,
            audience=resource_of(base_url),
            # The replica that made it may have a clock that is ahead of ours.
            options={"require": _REQUIRED_CLAIMS, "verify_iat": False},
        )
    except jwt.InvalidTokenError:
        return None
    subject = await credentials.by_id(conn, UUID(claims["grant_id"]))
    if subject is None or ADMIN_SCOPE in claims["scope"].split():
        return subject
    return replace(subject, may_administer=False)
