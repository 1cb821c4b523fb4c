"""Routes for tenants, keys and sharing: the caller's own, then those for system admins."""

from starlette.responses import JSONResponse, Response

from memhold.accounts import audit, explain, grants, groups, instance, keys, tenants, users
from memhold.accounts.oauth import connections
from memhold.accounts.oauth.upkeep import rotate_signing_key
from memhold.accounts.tenants import whoami
from memhold.errors import Forbidden
from memhold.schemas import Result
from memhold.server.api.endpoint import ApiCall, delete, get, patch, post

_TENANT = "/acl/tenants/{tenant_id}"
_DOCUMENT = "/acl/documents/{document_id}"


class WritableTenant(Result):
    tenant: tenants.HeldTenant
    relation: str


async def _writable(call: ApiCall) -> Response:
    managed = await call.run(tenants.list_managed_tenants, await call.arguments())
    rows = [WritableTenant(tenant=tenant, relation=tenant.relation) for tenant in managed]
    return JSONResponse([row.model_dump(mode="json") for row in rows])


async def _whoami(call: ApiCall) -> Response:
    caller = await call.run(whoami, await call.arguments())
    if not caller.admin:
        raise Forbidden("only a system admin may do this. GET /api/me tells who you are.")
    return call.answer(whoami, caller)


ENDPOINTS = [
    get("/me", tenants.whoami),
    get("/me/keys", keys.list_my_keys),
    post("/me/keys", keys.create_my_key, status=201),
    post("/me/keys/{key_id}/rotate", keys.rotate_my_key, status=201),
    delete("/me/keys/{key_id}", keys.revoke_my_key, status=204),
    get("/me/connections", connections.list_connections),
    delete("/me/connections/{connection_id}", connections.revoke_connection, status=204),
    get("/tenants", tenants.list_managed_tenants),
    get(
        "/tenants/writable",
        tenants.list_managed_tenants,
        handler=_writable,
        result=list[WritableTenant],
    ),
    get("/tenants/{tenant_id}/settings", tenants.get_tenant_settings),
    patch("/tenants/{tenant_id}/settings", tenants.update_my_tenant_settings),
    get("/tenants/{tenant_id}/audit", audit.get_audit_log),
    get(f"{_TENANT}/grants", grants.list_tenant_grants),
    post(f"{_TENANT}/grants", grants.grant_tenant_access, status=201),
    delete(f"{_TENANT}/grants", grants.revoke_tenant_access, status=204),
    get(f"{_DOCUMENT}/grants", grants.list_document_grants),
    post(f"{_DOCUMENT}/grants", grants.grant_document_access, status=201),
    delete(f"{_DOCUMENT}/grants", grants.revoke_document_access, status=204),
    get(f"{_DOCUMENT}/readers", explain.list_document_readers),
    get(f"{_DOCUMENT}/explanation", explain.explain_access),
    get("/admin/whoami", whoami, handler=_whoami),
    get("/admin/tenants", tenants.list_tenants),
    post("/admin/tenants", tenants.create_tenant, status=201),
    patch("/admin/tenants/{tenant_id}", tenants.update_tenant),
    delete("/admin/tenants/{tenant_id}", tenants.delete_tenant, status=204),
    get("/admin/tenants/{tenant_id}/users", users.list_users),
    post("/admin/users", users.grant_user, status=201),
    patch("/admin/users", users.update_user_role),
    delete("/admin/users", users.revoke_user, status=204),
    get("/admin/tenants/{tenant_id}/keys", keys.list_api_keys),
    post("/admin/tenants/{tenant_id}/keys", keys.create_api_key, status=201),
    post("/admin/keys/{key_id}/rotate", keys.rotate_api_key, status=201),
    delete("/admin/keys/{key_id}", keys.revoke_api_key, status=204),
    delete("/admin/keys/{key_id}/purge", keys.purge_api_key, status=204),
    get("/admin/groups", groups.list_groups),
    patch("/admin/groups", groups.update_group),
    delete("/admin/groups", groups.delete_group, status=204),
    get("/admin/audit", audit.get_instance_audit_log),
    post("/admin/signing-key/rotate", rotate_signing_key),
    get("/admin/config", instance.get_config),
    patch("/admin/config", instance.update_config),
]
