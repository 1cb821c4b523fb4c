"""Who may see what: grants on notes and tenants, people, and groups."""

from uuid import UUID

from starlette.responses import Response

from memhold.accounts import grants, groups, users
from memhold.accounts.explain import list_document_readers
from memhold.authz.lookups import GROUP_PREFIX
from memhold.documents.reading import inspect_document
from memhold.server.console.dispatch import Console, Views

views = Views()
views.listing("/groups", groups.list_groups, "admin/groups")
views.listing("/tenants/{tenant_id}/members", grants.list_tenant_grants, "tenants/members")
views.listing("/tenants/{tenant_id}/users", users.list_users, "tenants/users")
views.action(
    "/documents/{document_id}/grants/revoke", grants.revoke_document_access, "Access removed."
)
views.action("/tenants/{tenant_id}/grants/revoke", grants.revoke_tenant_access, "Access removed.")
views.action(
    "/tenants/{tenant_id}/users",
    users.grant_user,
    "User added. They can sign in at your provider, or with a key.",
)
views.action("/users/role", users.update_user_role, "Role changed.")
views.action("/users/revoke", users.revoke_user, "User removed.")
views.action("/groups/delete", groups.delete_group, "Group deleted.")


@views.get("/documents/{document_id}/access")
async def access(console: Console, document_id: UUID) -> Response:
    return console.show(
        "documents/access",
        note=await console.run(inspect_document, document_id=document_id),
        page=await console.page(list_document_readers, document_id=document_id),
        grants=await console.run(grants.list_document_grants, document_id=document_id),
    )


@views.post("/documents/{document_id}/grants")
async def share(console: Console) -> Response:
    await console.submit(grants.grant_document_access, **_grantee(console))
    return console.done("Note shared.")


@views.post("/tenants/{tenant_id}/grants")
async def add_member(console: Console) -> Response:
    await console.submit(grants.grant_tenant_access, **_grantee(console))
    return console.done("Access granted.")


@views.post("/groups")
async def change_group(console: Console) -> Response:
    # A button sends one member whole, and a group's name may hold a comma.
    remove = [member] if (member := console.given("remove")) else []
    await console.submit(groups.update_group, add=console.listed("add"), remove=remove)
    return console.done("Group saved.")


def _grantee(console: Console) -> dict[str, str]:
    """The field holds an email or a group. A group with "@" in its name needs `group:` first."""
    who = console.given("who").strip()
    if "@" in who and not who.startswith(GROUP_PREFIX):
        return {"email": who}
    return {"group": who.removeprefix(GROUP_PREFIX)}
