"""Routes for system admins."""

from starlette.responses import Response

from memhold.accounts import audit, groups, instance, keys, tenants, users
from memhold.accounts.oauth.upkeep import rotate_signing_key
from memhold.accounts.tenants import whoami
from memhold.errors import Forbidden
from memhold.server.api.endpoint import ApiCall, delete, get, patch, post


async def _whoami(call: ApiCall) -> Response:
    caller = await call.run(whoami, await call.arguments())
    if not caller.admin:
        raise Forbidden("only a system admin may do this. GET /api/me tells who you are.")
    return call.answer(whoami, caller)


ENDPOINTS = [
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
