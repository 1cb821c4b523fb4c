"""The clients that a person has let in."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from memhold.accounts.oauth import grants
from memhold.authz.identity import credentials, tokens
from memhold.core.operation import Effect, operation
from memhold.core.rules import AnyReader
from memhold.core.tx import Tx
from memhold.errors import Forbidden, NotFound
from memhold.schemas import Arguments, Limit, Maybe, Offset, Result, Status

_OWN = """
FROM credentials c JOIN oauth_grants g USING (id) LEFT JOIN credentials key ON key.id = c.parent_id
WHERE c.subject_id = $1 AND g.redeemed_at IS NOT NULL
  AND coalesce(c.revoked_at, key.revoked_at) IS NULL AND least(c.expires_at, key.expires_at) > now()
"""


class Connection(Result):
    id: UUID
    client_id: str
    client_name: str
    scope: str
    created_at: datetime
    last_used_at: Maybe[datetime] = None


class ListConnections(Arguments):
    limit: Limit = 100
    offset: Offset = 0


class OneConnection(Arguments):
    connection_id: UUID


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def list_connections(tx: Tx, args: ListConnections) -> Sequence[Connection]:
    """List the OAuth clients that act as you, newest first."""
    rows = await tx.conn.fetch(
        f"""SELECT c.*, g.client_id, c.label AS client_name {_OWN}
            ORDER BY c.created_at DESC, c.id LIMIT $2 OFFSET $3""",
        tx.subject.id,
        args.limit,
        args.offset,
    )
    return [
        Connection(**row, scope=tokens.scope_of(may_administer=row["may_administer"]))
        for row in rows
    ]


@operation(access=AnyReader(), effect=Effect.DESTROY, toolset=None, governs=True)
async def revoke_connection(tx: Tx, args: OneConnection) -> Status:
    """Disconnect one of your OAuth clients, from its next request on."""
    if not tx.subject.may_administer:
        raise Forbidden("this needs the admin scope. Disconnect the client in the console.")
    grant = await credentials.by_id(tx.conn, args.connection_id)
    if grant is None or (grant.id, grant.credential_kind) != (tx.subject.id, "grant"):
        raise NotFound("you have no such connection. It may have ended already.")
    await grants.end(tx, grant)
    return Status(status="revoked")
