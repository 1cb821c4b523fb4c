"""Groups of people and of other groups. One can be granted whatever a person can."""

from collections.abc import Collection, Sequence
from typing import Annotated
from uuid import UUID

from pydantic import Field, StringConstraints

from memhold.accounts import users
from memhold.authz import tuples
from memhold.authz.tuples import Ref, Tuple
from memhold.core.operation import Effect, operation
from memhold.core.rules import SystemAdmin
from memhold.core.tx import INSTANCE, Tx
from memhold.errors import NotFound
from memhold.schemas import Arguments, Limit, Offset, Result, Status

NESTED = "group:"
FROM_PROVIDER = "idp:"
# Room for the longest name that a provider may give, with its prefix.
MAX_NAME = 512

GroupName = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME)
]
Members = Annotated[
    list[
        Annotated[str, StringConstraints(strip_whitespace=True, max_length=len(NESTED) + MAX_NAME)]
    ],
    Field(max_length=1000, description="Emails, or group:<name>"),
]

_GROUPS = f"""
SELECT g.name, ARRAY(
    SELECT coalesce(u.email, '{NESTED}' || nested.name) AS member FROM tuples t
    LEFT JOIN users u ON t.subject_type = 'user' AND u.id::text = t.subject_id
    LEFT JOIN groups nested ON t.subject_type = 'group' AND nested.id::text = t.subject_id
    WHERE (t.object_type, t.object_id) = ('group', g.id::text)
      AND coalesce(u.id, nested.id) IS NOT NULL ORDER BY member) AS members
FROM groups g"""


class Group(Result):
    name: str
    members: list[str]


class OneGroup(Arguments):
    name: GroupName


class UpdateGroup(OneGroup):
    add: Members = Field(default_factory=list)
    remove: Members = Field(default_factory=list)


class ListGroups(Arguments):
    limit: Limit | None = None
    offset: Offset = 0


async def members_of(tx: Tx, name: str) -> Ref:
    """The userset to grant to. The group cannot be deleted until the transaction ends."""
    group_id = await tx.conn.fetchval("SELECT id FROM groups WHERE name = $1 FOR KEY SHARE", name)
    if group_id is None:
        raise NotFound(f"no group is called {name!r}. A system admin makes one with update_group.")
    return tuples.group(group_id).via("member")


async def replace_provider_groups(tx: Tx, user_id: UUID, names: Collection[str]) -> None:
    """Makes the user a member of just these of the provider's groups, named `idp:<name>`."""
    person = tuples.user(user_id)
    rows = await tx.conn.fetch(
        """SELECT g.name, g.id FROM tuples t JOIN groups g ON g.id::text = t.object_id
           WHERE (t.object_type, t.subject_type, t.subject_id) = ('group', 'user', $1)
             AND starts_with(g.name, $2)""",
        person.id,
        FROM_PROVIDER,
    )
    current, wanted = {row["name"] for row in rows}, {FROM_PROVIDER + name for name in names}
    for name in sorted(current ^ wanted):
        await _change(tx, name, person, label=str(person), join=name in wanted)


@operation(access=SystemAdmin(), effect=Effect.WRITE, toolset="admin")
async def update_group(tx: Tx, args: UpdateGroup) -> Group:
    """Add or remove a group's members. A new name makes the group."""
    await _ensure(tx, args.name)
    for join, members in ((True, args.add), (False, args.remove)):
        for member in members:
            await _change(tx, args.name, await _member(tx, member), label=member, join=join)
    (row,) = await tx.conn.fetch(f"{_GROUPS} WHERE g.name = $1", args.name)
    return Group(**row)


@operation(access=SystemAdmin(), effect=Effect.READ, toolset="admin")
async def list_groups(tx: Tx, args: ListGroups) -> Sequence[Group]:
    """List the groups with their direct members."""
    rows = await tx.conn.fetch(
        f"{_GROUPS} ORDER BY g.name LIMIT $1 OFFSET $2", args.limit, args.offset
    )
    return [Group(**row) for row in rows]


@operation(access=SystemAdmin(), effect=Effect.DESTROY, toolset="admin")
async def delete_group(tx: Tx, args: OneGroup) -> Status:
    """Delete a group, and with it all that was granted to it."""
    group = (await members_of(tx, args.name)).via("")
    await tx.conn.execute("DELETE FROM groups WHERE name = $1", args.name)
    await tuples.forget(tx.conn, group)
    await tx.audit("delete_group", NESTED + args.name, tenant_id=INSTANCE)
    return Status(status="deleted")


async def _ensure(tx: Tx, name: str) -> Ref:
    await tx.conn.execute("INSERT INTO groups (name) VALUES ($1) ON CONFLICT DO NOTHING", name)
    return (await members_of(tx, name)).via("")


async def _member(tx: Tx, member: str) -> Ref:
    if member.startswith(NESTED):
        return await members_of(tx, member.removeprefix(NESTED))
    return tuples.user((await users.find(tx, member.lower()))["id"])


async def _change(tx: Tx, name: str, member: Ref, *, label: str, join: bool) -> None:
    membership = Tuple(await _ensure(tx, name), "member", member)
    await (tuples.write if join else tuples.delete)(tx.conn, membership)
    action = "add_group_member" if join else "remove_group_member"
    await tx.audit(action, f"{NESTED}{name}#member@{label}", tenant_id=INSTANCE)
