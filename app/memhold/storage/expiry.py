"""Who may shorten a note's life. Expiry erases its history, as a purge does."""

from datetime import datetime

from memhold.authz import tuples
from memhold.core.tx import Tx
from memhold.db.sql import Row
from memhold.errors import Forbidden


async def require_allowed(tx: Tx, document: Row, expires_at: datetime | None) -> None:
    """An earlier end takes a manager, unless every version of the note is the caller's own."""
    if expires_at is None or (document["expires_at"] and document["expires_at"] <= expires_at):
        return
    if not (await _is_sole_author(tx, document) or await _manages(tx, document)):
        raise Forbidden(
            "expiry would erase what others wrote in this note, so a new or shorter ttl_days "
            "needs the manager relation on the tenant. Leave it out, or delete the note."
        )


async def _is_sole_author(tx: Tx, document: Row) -> bool:
    author: str | None = await tx.conn.fetchval(
        "SELECT sole_author FROM documents WHERE (tenant_id, id) = ($1, $2)",
        *(document["tenant_id"], document["id"]),
    )
    return author == tx.subject.id


async def _manages(tx: Tx, document: Row) -> bool:
    """Not from the readable set, which lacks a system admin's tenants unless they are named."""
    return await tx.can("manager", tuples.tenant(document["tenant_id"]))
