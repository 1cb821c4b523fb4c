"""Routes for one's own tenants and keys, and for sharing."""

from starlette.responses import JSONResponse, Response

from memhold.accounts import audit, explain, grants, keys, tenants
from memhold.accounts.oauth import connections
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
]
