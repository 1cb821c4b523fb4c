"""Who may see what: grants on notes and tenants, people, and groups."""

from uuid import UUID

from starlette.responses import Response

from memhold.accounts import grants, groups, users
from memhold.accounts.explain import list_document_readers
from memhold.authz.lookups import GROUP_PREFIX
from memhold.documents.reading import inspect_document
from memhold.server.console.dispatch import Console, Views
from memhold.server.console.request import ConsoleRequest

views = Views()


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


@views.post("/documents/{document_id}/grants/revoke")
async def unshare(console: Console) -> Response:
    await console.submit(grants.revoke_document_access)
    return console.done("Access removed.")


@views.get("/tenants/{tenant_id}/members")
async def members(console: Console) -> Response:
    page = await console.page(grants.list_tenant_grants)
    return console.show("tenants/members", tenant=await console.tenant(), page=page)


@views.post("/tenants/{tenant_id}/grants")
async def add_member(console: Console) -> Response:
    await console.submit(grants.grant_tenant_access, **_grantee(console))
    return console.done("Access granted.")


@views.post("/tenants/{tenant_id}/grants/revoke")
async def remove_member(console: Console) -> Response:
    await console.submit(grants.revoke_tenant_access)
    return console.done("Access removed.")


@views.get("/tenants/{tenant_id}/users")
async def accounts(console: Console) -> Response:
    page = await console.page(users.list_users)
    return console.show("tenants/users", tenant=await console.tenant(), page=page)


@views.post("/tenants/{tenant_id}/users")
async def add_user(console: Console) -> Response:
    await console.submit(users.grant_user)
    return console.done("User added. They can sign in at your provider, or with a key.")


@views.post("/users/role")
async def change_role(console: Console) -> Response:
    await console.submit(users.update_user_role)
    return console.done("Role changed.")


@views.post("/users/revoke")
async def remove_user(console: Console) -> Response:
    await console.submit(users.revoke_user)
    return console.done("User removed.")


@views.get("/groups")
async def all_groups(console: Console) -> Response:
    return console.show("admin/groups", page=await console.page(groups.list_groups))


@views.post("/groups")
async def change_group(console: Console) -> Response:
    # A button sends one member whole, and a group's name may hold a comma.
    remove = [member] if (member := console.given("remove")) else []
    await console.submit(groups.update_group, add=console.listed("add"), remove=remove)
    return console.done("Group saved.")


@views.post("/groups/delete")
async def delete_group(console: Console) -> Response:
    await console.submit(groups.delete_group)
    return console.done("Group deleted.")


def _grantee(console: ConsoleRequest) -> dict[str, str]:
    """One field takes either. `group:` settles it for a group that is named like an email."""
    who = console.given("who").strip()
    if "@" in who and not who.startswith(GROUP_PREFIX):
        return {"email": who}
    return {"group": who.removeprefix(GROUP_PREFIX)}
