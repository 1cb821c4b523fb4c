"""The keys that sign access tokens. Their private halves are encrypted with the master key."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import structlog
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from jwt.algorithms import ECAlgorithm

from memhold.db.sql import Connection

ALGORITHM = "ES256"
KEY_LIFETIME = timedelta(days=90)
# A key that has stopped signing still verifies for as long as its last token lives.
TOKEN_LIFETIME = timedelta(hours=1)

_NONCE_BYTES = 12

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class SigningKey:
    id: str
    private: ec.EllipticCurvePrivateKey


async def current(conn: Connection, master_key: bytes) -> SigningKey:
    """A key that the master key decrypts, or else a new one: a lost master key locks nobody out."""
    vault = AESGCM(master_key)
    stored = await conn.fetch(
        "SELECT id, sealed_private_key FROM signing_keys WHERE signs_until > now() ORDER BY id"
    )
    for key_id, sealed in stored:
        with suppress(InvalidTag):
            scalar = vault.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], key_id.encode())
            return SigningKey(key_id, ec.derive_private_key(int.from_bytes(scalar), ec.SECP256R1()))
    if stored:
        log.warning(
            "the master key opens none of the stored signing keys, so a new one is made; "
            "give every replica the same MEMORY_MASTER_KEY, and if the former one has leaked, "
            "run `memhold oauth rotate-key --revoke`",
            stored=len(stored),
        )
    return await _create(conn, vault)


async def published(conn: Connection) -> dict[str, dict[str, Any]]:
    """The public keys that verify, as JWKs by id."""
    rows = await conn.fetch(
        "SELECT id, public_jwk FROM signing_keys WHERE signs_until + $1::interval > now()",
        TOKEN_LIFETIME,
    )
    return dict(map(tuple, rows))


async def retire_all(conn: Connection) -> None:
    await conn.execute("UPDATE signing_keys SET signs_until = least(signs_until, now())")


async def delete_all(conn: Connection) -> None:
    await conn.execute("DELETE FROM signing_keys")


async def prune(conn: Connection) -> None:
    await conn.execute(
        "DELETE FROM signing_keys WHERE signs_until + $1::interval < now()", TOKEN_LIFETIME
    )


async def _create(conn: Connection, vault: AESGCM) -> SigningKey:
    key = SigningKey(secrets.token_hex(8), ec.generate_private_key(ec.SECP256R1()))
    public = ECAlgorithm.to_jwk(key.private.public_key(), as_dict=True)
    nonce = secrets.token_bytes(_NONCE_BYTES)
    scalar = key.private.private_numbers().private_value.to_bytes(32)
    await conn.execute(
        "INSERT INTO signing_keys VALUES ($1, $2, $3, now() + $4)",
        key.id,
        {**public, "kid": key.id, "alg": ALGORITHM, "use": "sig"},
        nonce + vault.encrypt(nonce, scalar, key.id.encode()),
        KEY_LIFETIME,
    )
    return key
