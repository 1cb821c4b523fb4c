"""What an application does about its end users: list them, erase one, and mint one's token."""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field

from memhold.accounts import tenants
from memhold.accounts.keys import KEY_PREFIX
from memhold.authz.identity import credentials
from memhold.authz.readable import Readable
from memhold.authz.subject import Subject
from memhold.core import Effect, OnTenant, Target, Tx, jobs, operation
from memhold.errors import Forbidden, NotFound
from memhold.schemas import EndUserId, Limit, Maybe, Result, Status, TenantArguments
from memhold.usage import counts, hot, outcomes

LONGEST_TOKEN = timedelta(days=1)

# Their export is whole, even where the tenant withholds stale text.
WHOLE_EXPORT = {"force_read": True, "reason": "An end user's export."}

_NOBODY = "no such end user. GET /api/end-users lists them."


class ListEndUsers(TenantArguments):
    limit: Limit = 100
    after: EndUserId | None = Field(None, description="The last id of the page before")
    prefix: EndUserId | None = Field(None, description="How their ids begin")


class OneEndUser(TenantArguments):
    end_user: EndUserId


class CreateEndUserToken(OneEndUser):
    ttl_seconds: Annotated[int, Field(ge=1, le=int(LONGEST_TOKEN.total_seconds()))] = 3600
    read_only: bool = False


class EndUser(Result):
    id: str
    created_at: datetime
    notes: int
    last_written_at: Maybe[datetime] = None


class EndUserToken(Result):
    token: str
    end_user: str
    expires_at: datetime


class _Application:
    """A manager, or the application itself: a member's key that acts for no person."""

    async def admit(self, tx: Tx, args: Any) -> Target:
        is_service = tx.subject.id.startswith(tenants.SERVICE_PREFIX)
        is_application = is_service and _has_a_full_key(tx.subject)
        return await OnTenant("member" if is_application else "manager").admit(tx, args)

    def offered(self, readable: Readable) -> bool:
        return bool(readable.holding("member"))


@operation(access=_Application(), effect=Effect.READ, toolset=None, governs=True)
async def list_end_users(tx: Tx, args: ListEndUsers) -> Sequence[EndUser]:
    """List the tenant's end users, in the order of their ids."""
    users = await tx.conn.fetch(
        """SELECT id, end_user, created_at FROM tenants
           WHERE application_id = $1 AND end_user > $2 AND end_user >= $3
             AND starts_with(end_user, $3) ORDER BY end_user LIMIT $4""",
        *(tx.tenant_id, args.after or "", args.prefix or "", args.limit),
    )
    async with tx.unfenced():
        rows = await tx.conn.fetch(
            """SELECT tenant_id, count(*) FILTER (WHERE state = 'live'), max(updated_at)
               FROM documents WHERE tenant_id = ANY ($1) AND coalesce(expires_at > now(), true)
               GROUP BY tenant_id""",
            [user["id"] for user in users],
        )
    notes, written = ({row[0]: row[at] for row in rows} for at in (1, 2))
    return [
        EndUser(id=name, created_at=at, notes=notes.get(key, 0), last_written_at=written.get(key))
        for key, name, at in users
    ]


@operation(access=_Application(), effect=Effect.READ, toolset=None, governs=True)
async def export_end_user(tx: Tx, args: OneEndUser) -> UUID:
    """Download all the notes of one end user."""
    # The download itself then runs as that end user, in the tenant that this returns.
    user = _acting(tx, args)
    if not await _exists(tx, user):
        raise NotFound(_NOBODY)
    await tx.audit("export_end_user", user.id)
    return tx.tenant_id


@operation(access=_Application(), effect=Effect.DESTROY, toolset=None, governs=True)
async def delete_end_user(tx: Tx, args: OneEndUser) -> Status:
    """Erase an end user for good: their notes, history, tokens, and all that was made from them."""
    user = _acting(tx, args)
    had_notes = await tenants.erase(tx, user.home)
    async with tx.unfenced():
        # Reading leaves these, in the application's tenant too.
        traces = [await each.forget(tx, user.id) for each in (outcomes, counts, hot)]
    if not (had_notes or any(traces)):
        raise NotFound(_NOBODY)
    await jobs.drop_queued(tx.conn, mentioning=user.home)
    await tx.audit("delete_end_user", user.id)
    return Status(status="deleted")


@operation(access=OnTenant("member"), effect=Effect.WRITE, toolset=None, governs=True)
async def create_end_user_token(tx: Tx, args: CreateEndUserToken) -> EndUserToken:
    """Make a short-lived token that acts as one end user, for a browser or an agent."""
    if not _has_a_full_key(tx.subject):
        raise Forbidden("a token ends with the key that made it. Use a key that may administer.")
    user, token = _acting(tx, args), KEY_PREFIX + secrets.token_hex(32)
    await tx.make_tenant_of(user)
    await credentials.hold_user(tx.conn, tx.subject.id)
    now = await tx.conn.fetchval("SELECT now()")
    expires_at = now + timedelta(seconds=args.ttl_seconds)
    expires_at = min(expires_at, tx.subject.expires_at or expires_at)
    await credentials.create(
        tx.conn,
        secret=token,
        kind="end_user",
        label="end user",
        tenant_id=user.home,
        subject_id=tx.subject.id,
        parent_id=tx.subject.credential_id,
        read_only=args.read_only,
        expires_at=expires_at,
    )
    return EndUserToken(token=token, end_user=args.end_user, expires_at=expires_at)


def _has_a_full_key(subject: Subject) -> bool:
    return subject.credential_kind == "key" and subject.may_administer


def _acting(tx: Tx, args: OneEndUser) -> Subject:
    return tx.subject.for_end_user(args.end_user, tx.tenant_id)


async def _exists(tx: Tx, user: Subject) -> bool:
    return bool(await tx.conn.fetchval("SELECT true FROM tenants WHERE id = $1", user.home))
