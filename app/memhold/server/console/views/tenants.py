"""Tenants, their settings and their audit logs."""

from starlette.responses import Response

from memhold.accounts.explain import get_audit_log
from memhold.accounts.tenants.operations import (
    create_tenant,
    delete_tenant,
    get_tenant_settings,
    list_managed_tenants,
    update_my_tenant_settings,
    update_tenant,
)
from memhold.authz.model import COMMON_POOL
from memhold.errors import InvalidInput
from memhold.server.console import diff
from memhold.server.console.dispatch import Views, Visiting

views = Views()


@views.get("/tenants")
async def tenants(visit: Visiting) -> Response:
    wanted = visit.given("q").strip()
    if visit.me.admin:
        page = await visit.page(list_managed_tenants, q=wanted)
    else:
        found = [each for each in visit.me.tenants if wanted.casefold() in each.name.casefold()]
        page = visit.paged(found[visit.number("offset") :])
    return visit.show("tenants/list", page=page)


@views.post("/tenants")
async def create(visit: Visiting) -> Response:
    tenant = await visit.submit(create_tenant)
    return visit.done("Tenant created.", f"/ui/tenants/{tenant.id}")


@views.get("/tenants/{tenant_id}")
async def settings(visit: Visiting) -> Response:
    tenant = await visit.run(get_tenant_settings)
    needed = "manager" if tenant.effective_self_service_policy == "open" else "admin"
    return visit.show(
        "tenants/settings",
        tenant=tenant,
        may_change=visit.holds(needed, tenant.id),
        common_pool=tenant.id == COMMON_POOL,
    )


@views.post("/tenants/{tenant_id}")
async def rename(visit: Visiting) -> Response:
    await visit.submit(update_tenant)
    return visit.done("Tenant saved.")


@views.post("/tenants/{tenant_id}/settings")
async def change_settings(visit: Visiting) -> Response:
    guidance = diff.with_endings_of("", visit.given("guidance"), usual="\n")
    threshold = visit.given("duplicate_threshold") or 0  # which follows the instance's
    await visit.submit(update_my_tenant_settings, guidance=guidance, duplicate_threshold=threshold)
    return visit.done("Settings saved.")


@views.post("/tenants/{tenant_id}/delete")
async def delete(visit: Visiting) -> Response:
    tenant = await visit.run(get_tenant_settings)
    if visit.given("confirmation").strip() != tenant.name:
        raise InvalidInput("that is not the tenant's name. Nothing was deleted.")
    await visit.run(delete_tenant)
    return visit.done("Tenant deleted.", "/ui/tenants")


@views.get("/tenants/{tenant_id}/audit")
async def audit(visit: Visiting) -> Response:
    page = await visit.page(get_audit_log)
    return visit.show("tenants/audit", tenant=await visit.tenant(), page=page)
