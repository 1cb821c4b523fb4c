"""Who may see what: grants on notes and tenants, people, and groups."""

from uuid import UUID

from starlette.responses import Response

from memhold.accounts import grants, groups, users
from memhold.accounts.explain import list_document_readers
from memhold.documents.reading import inspect_document
from memhold.server.console.dispatch import Views, Visiting
from memhold.server.console.request import ConsoleRequest

views = Views()


@views.get("/documents/{document_id}/access")
async def access(visit: Visiting, document_id: UUID) -> Response:
    return visit.show(
        "documents/access",
        note=await visit.run(inspect_document, document_id=document_id),
        page=await visit.page(list_document_readers, document_id=document_id),
        grants=await visit.run(grants.list_document_grants, document_id=document_id),
    )


@views.post("/documents/{document_id}/grants")
async def share(visit: Visiting) -> Response:
    await visit.submit(grants.grant_document_access, **_grantee(visit))
    return visit.done("Note shared.")


@views.post("/documents/{document_id}/grants/revoke")
async def unshare(visit: Visiting) -> Response:
    await visit.submit(grants.revoke_document_access)
    return visit.done("Access removed.")


@views.get("/tenants/{tenant_id}/members")
async def members(visit: Visiting) -> Response:
    page = await visit.page(grants.list_tenant_grants)
    return visit.show("tenants/members", tenant=await visit.tenant(), page=page)


@views.post("/tenants/{tenant_id}/grants")
async def add_member(visit: Visiting) -> Response:
    await visit.submit(grants.grant_tenant_access, **_grantee(visit))
    return visit.done("Access granted.")


@views.post("/tenants/{tenant_id}/grants/revoke")
async def remove_member(visit: Visiting) -> Response:
    await visit.submit(grants.revoke_tenant_access)
    return visit.done("Access removed.")


@views.get("/tenants/{tenant_id}/users")
async def accounts(visit: Visiting) -> Response:
    page = await visit.page(users.list_users)
    return visit.show("tenants/users", tenant=await visit.tenant(), page=page)


@views.post("/tenants/{tenant_id}/users")
async def add_user(visit: Visiting) -> Response:
    await visit.submit(users.grant_user)
    return visit.done("User added. They can sign in at your provider, or with a key.")


@views.post("/users/role")
async def change_role(visit: Visiting) -> Response:
    await visit.submit(users.update_user_role)
    return visit.done("Role changed.")


@views.post("/users/revoke")
async def remove_user(visit: Visiting) -> Response:
    await visit.submit(users.revoke_user)
    return visit.done("User removed.")


@views.get("/groups")
async def all_groups(visit: Visiting) -> Response:
    return visit.show("admin/groups", page=await visit.page(groups.list_groups))


@views.post("/groups")
async def change_group(visit: Visiting) -> Response:
    # A button sends one member whole, and a group's name may hold a comma.
    remove = [member] if (member := visit.given("remove")) else []
    await visit.submit(groups.update_group, add=visit.listed("add"), remove=remove)
    return visit.done("Group saved.")


@views.post("/groups/delete")
async def delete_group(visit: Visiting) -> Response:
    await visit.submit(groups.delete_group)
    return visit.done("Group deleted.")


def _grantee(visit: ConsoleRequest) -> dict[str, str]:
    """One field takes either. `group:` settles it for a group that is named like an email."""
    who = visit.given("who").strip()
    if "@" in who and not who.startswith(groups.NESTED):
        return {"email": who}
    return {"group": who.removeprefix(groups.NESTED)}
