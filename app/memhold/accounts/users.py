"""People. Each has one home tenant, where a role decides what they hold."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from uuid import UUID

from memhold.accounts import admins
from memhold.authz import tuples
from memhold.core.operation import Effect, operation
from memhold.core.rules import SystemAdmin
from memhold.core.tx import Tx
from memhold.db.sql import Row
from memhold.errors import Conflict, NotFound
from memhold.schemas import Arguments, Email, Limit, Offset, Result, Status

Role = Literal["member", "admin", "owner"]


class User(Result):
    id: UUID
    email: str
    tenant_id: UUID
    role: Role
    created_at: datetime


class OneUser(Arguments):
    email: Email


class GrantUser(OneUser):
    tenant_id: UUID
    role: Role = "member"


class UpdateUserRole(OneUser):
    role: Role


class ListUsers(Arguments):
    tenant_id: UUID
    limit: Limit | None = None
    offset: Offset = 0


async def find(tx: Tx, email: str) -> Row:
    """In a write, the user cannot be revoked until the transaction ends."""
    lock = "FOR KEY SHARE" if tx.writes else ""
    row = await tx.conn.fetchrow(f"SELECT * FROM users WHERE email = $1 {lock}", email)
    if row is None:
        raise NotFound(
            f"{email} is not a user yet. They must sign in once, or be added by an admin."
        )
    return row


async def is_barred(tx: Tx, email: str) -> bool:
    return bool(await tx.conn.fetchval("SELECT true FROM barred_emails WHERE email = $1", email))


async def create(tx: Tx, *, email: str, tenant_id: UUID, role: Role) -> User:
    """Also lifts a bar on the email, so signup must ask `is_barred` first."""
    # The lock keeps two racing calls from both finding a personal tenant empty.
    tenant_type = await tx.conn.fetchval(
        "SELECT type FROM tenants WHERE id = $1 FOR NO KEY UPDATE", tenant_id
    )
    if tenant_type == "personal" and await tx.conn.fetchval(
        "SELECT true FROM users WHERE tenant_id = $1 AND email <> $2", tenant_id, email
    ):
        raise Conflict("a personal tenant has only one user. Use a shared tenant.")
    row = await tx.conn.fetchrow(
        """INSERT INTO users AS old (email, tenant_id, role) VALUES ($1, $2, $3)
           ON CONFLICT (email) DO UPDATE SET role = $3 WHERE old.tenant_id = $2 RETURNING *""",
        email,
        tenant_id,
        role,
    )
    if row is None:
        raise Conflict(f"{email} already has a home tenant. Use grant_tenant_access for others.")
    await tx.conn.execute("DELETE FROM barred_emails WHERE email = $1", email)
    await _give_role(tx, row)
    await tx.audit("grant_user", f"user:{row['id']} {email} {role}", tenant_id=tenant_id)
    return User(**row)


@operation(access=SystemAdmin(), effect=Effect.WRITE, toolset="admin")
async def grant_user(tx: Tx, args: GrantUser) -> User:
    """Add a person, with this tenant as their home. Their id is the subject_id for their keys."""
    return await create(tx, email=args.email, tenant_id=args.tenant_id, role=args.role)


@operation(access=SystemAdmin(), effect=Effect.WRITE, toolset="admin")
async def update_user_role(tx: Tx, args: UpdateUserRole) -> User:
    """Change a person's role in their home tenant."""
    user = await find(tx, args.email)
    return await create(tx, email=args.email, tenant_id=user["tenant_id"], role=args.role)


@operation(access=SystemAdmin(), effect=Effect.READ, toolset="admin")
async def list_users(tx: Tx, args: ListUsers) -> Sequence[User]:
    """List the people whose home is this tenant."""
    rows = await tx.conn.fetch(
        "SELECT * FROM users WHERE tenant_id = $1 ORDER BY email LIMIT $2 OFFSET $3",
        args.tenant_id,
        args.limit,
        args.offset,
    )
    return [User(**row) for row in rows]


@operation(access=SystemAdmin(), effect=Effect.DESTROY, toolset="admin")
async def revoke_user(tx: Tx, args: OneUser) -> Status:
    """Remove a person with all their grants and credentials, and bar them from signing up."""
    async with admins.keeping_one(tx):
        user = await find(tx, args.email)
        await tx.audit(
            "revoke_user", f"user:{user['id']} {args.email}", tenant_id=user["tenant_id"]
        )
        await tx.conn.execute("DELETE FROM users WHERE id = $1", user["id"])
        await tx.conn.execute("DELETE FROM credentials WHERE subject_id = $1", str(user["id"]))
        await tuples.forget(tx.conn, tuples.user(user["id"]))
        await tx.conn.execute(
            "INSERT INTO barred_emails VALUES ($1) ON CONFLICT DO NOTHING", args.email
        )
    return Status(status="revoked")


async def _give_role(tx: Tx, user: Row) -> None:
    def held(*relations: str) -> list[tuples.Tuple]:
        home, person = tuples.tenant(user["tenant_id"]), tuples.user(user["id"])
        return [tuples.Tuple(home, relation, person) for relation in relations]

    await tuples.delete(tx.conn, *held("admin", "owner"))
    await tuples.write(tx.conn, *held("member", user["role"]))
