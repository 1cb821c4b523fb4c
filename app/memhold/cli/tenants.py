"""`memhold tenant`."""

from typing import Annotated

import typer

from memhold.cli.options import AsJson
from memhold.cli.output import table

app = typer.Typer(help="Make and manage tenants.", no_args_is_help=True)

TenantId = Annotated[str, typer.Option("--id", help="The tenant's id or name.")]


@app.command()
def create(
    name: Annotated[str, typer.Option()],
    email: str | None = None,
    tenant_type: Annotated[str, typer.Option("--type", help="shared or personal.")] = "shared",
) -> None:
    """Make a tenant."""
    from memhold.accounts.tenants import create_tenant
    from memhold.cli.local import run

    print(f"id: {run(create_tenant, name=name, email=email, type=tenant_type).id}")


@app.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the tenants."""
    from memhold.accounts.tenants import list_tenants
    from memhold.cli.local import run

    table(run(list_tenants), "id", "name", "type", "email", "staleness_mode", as_json=as_json)


@app.command()
def update(
    tenant: TenantId,
    name: str | None = None,
    email: str | None = None,
    tenant_type: Annotated[str | None, typer.Option("--type", help="shared or personal.")] = None,
    staleness: Annotated[str | None, typer.Option(help="off, advisory or hard.")] = None,
    duplicate_guard: bool | None = None,
    cleanup_scan: bool | None = None,
) -> None:
    """Change a tenant. What is left out stays."""
    from memhold.accounts.tenants import update_tenant
    from memhold.cli.local import run

    updated = run(
        update_tenant,
        tenant=tenant,
        name=name,
        email=email,
        type=tenant_type,
        staleness_mode=staleness,
        duplicate_guard=duplicate_guard,
        cleanup_scan_enabled=cleanup_scan,
    )
    print(f"updated: {updated.id}")


@app.command()
def delete(tenant: TenantId) -> None:
    """Erase a tenant for good, with its notes, users and keys."""
    from memhold.accounts.tenants import delete_tenant
    from memhold.cli.local import run

    print(run(delete_tenant, tenant=tenant).status)
