"""Tenants, their settings and their audit logs."""

from starlette.responses import Response

from memhold.accounts import tenants
from memhold.accounts.audit import get_audit_log
from memhold.authz.model import COMMON_POOL
from memhold.errors import InvalidInput
from memhold.server.console.dispatch import Console, Views
from memhold.text import diff

views = Views()
views.listing("/tenants/{tenant_id}/audit", get_audit_log, "tenants/audit")
views.action("/tenants/{tenant_id}", tenants.update_tenant, "Tenant saved.")


@views.get("/tenants")
async def listing(console: Console) -> Response:
    wanted = console.given("q").strip()
    if console.me.admin:
        page = await console.page(tenants.list_managed_tenants, q=wanted)
    else:
        found = [each for each in console.me.tenants if wanted.casefold() in each.name.casefold()]
        page = console.paged(found[console.number("offset") :])
    return console.show("tenants/list", page=page)


@views.post("/tenants")
async def create(console: Console) -> Response:
    tenant = await console.submit(tenants.create_tenant)
    return console.done("Tenant created.", f"/ui/tenants/{tenant.id}")


@views.get("/tenants/{tenant_id}")
async def settings(console: Console) -> Response:
    tenant = await console.run(tenants.get_tenant_settings)
    needed = "manager" if tenant.effective_self_service_policy == "open" else "admin"
    return console.show(
        "tenants/settings",
        tenant=tenant,
        may_change=console.holds(needed, tenant.id),
        common_pool=tenant.id == COMMON_POOL,
    )


@views.post("/tenants/{tenant_id}/settings")
async def change_settings(console: Console) -> Response:
    guidance = diff.with_endings_of("", console.given("guidance"), usual="\n")
    threshold = console.given("duplicate_threshold") or 0  # which follows the instance's
    await console.submit(
        tenants.update_my_tenant_settings, guidance=guidance, duplicate_threshold=threshold
    )
    return console.done("Settings saved.")


@views.post("/tenants/{tenant_id}/delete")
async def delete(console: Console) -> Response:
    tenant = await console.run(tenants.get_tenant_settings)
    if console.given("confirmation").strip() != tenant.name:
        raise InvalidInput("that is not the tenant's name. Nothing was deleted.")
    await console.run(tenants.delete_tenant)
    return console.done("Tenant deleted.", "/ui/tenants")
