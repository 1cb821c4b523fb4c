"""Commands that decide who gets in: `memhold tenant`, `key`, `user` and `group`."""

from typing import TYPE_CHECKING, Annotated

import typer

from memhold.cli.local import LazyModule, run
from memhold.cli.options import AsJson, Tenant, command_group
from memhold.cli.output import table

if TYPE_CHECKING:
    from memhold.accounts import groups, keys, tenants, users
else:
    groups = LazyModule("memhold.accounts.groups")
    keys = LazyModule("memhold.accounts.keys")
    tenants = LazyModule("memhold.accounts.tenants")
    users = LazyModule("memhold.accounts.users")

TenantId = Annotated[str, typer.Option("--id", help="The tenant's id or name.")]
KeyId = Annotated[str, typer.Option("--id", help="The key's id.")]
Required = Annotated[str, typer.Option()]
Role = Annotated[str, typer.Option(help="member, admin or owner.")]
Members = Annotated[list[str] | None, typer.Option(help="An email, or group:<name>. Repeatable.")]

app = typer.Typer()
tenant_app = command_group(app, "tenant", "Make and manage tenants.")
key_app = command_group(app, "key", "Issue and manage API keys.")
user_app = command_group(app, "user", "Add and manage people.")
group_app = command_group(app, "group", "Make and manage groups.")


@tenant_app.command()
def create(
    name: Required,
    email: str | None = None,
    tenant_type: Annotated[str, typer.Option("--type", help="shared or personal.")] = "shared",
) -> None:
    """Make a tenant."""
    print(f"id: {run(tenants.create_tenant, name=name, email=email, type=tenant_type).id}")


@tenant_app.command("list")
def show_tenants(as_json: AsJson = False) -> None:
    """List the tenants."""
    columns = ("id", "name", "type", "email", "staleness_mode")
    table(run(tenants.list_tenants), *columns, as_json=as_json)


@tenant_app.command("update")
def change_tenant(
    tenant: TenantId,
    name: str | None = None,
    email: str | None = None,
    tenant_type: Annotated[str | None, typer.Option("--type", help="shared or personal.")] = None,
    staleness: Annotated[str | None, typer.Option(help="off, advisory or hard.")] = None,
    duplicate_guard: bool | None = None,
    cleanup_scan: bool | None = None,
) -> None:
    """Change a tenant. What is left out stays."""
    updated = run(
        tenants.update_tenant,
        tenant=tenant,
        name=name,
        email=email,
        type=tenant_type,
        staleness_mode=staleness,
        duplicate_guard=duplicate_guard,
        cleanup_scan_enabled=cleanup_scan,
    )
    print(f"updated: {updated.id}")


@tenant_app.command("delete")
def remove_tenant(tenant: TenantId) -> None:
    """Erase a tenant for good, with its notes, users and keys."""
    print(run(tenants.delete_tenant, tenant=tenant).status)


@key_app.command()
def issue(
    tenant: Tenant,
    label: Required,
    subject: Annotated[str | None, typer.Option(help="The id of a member to act as.")] = None,
    ttl_days: int | None = None,
    read_only: Annotated[bool, typer.Option("--read-only")] = False,
    category: Annotated[list[str] | None, typer.Option(help="Hide all others. Repeatable.")] = None,
) -> None:
    """Issue a key. It is shown only now."""
    key = run(
        keys.create_api_key,
        tenant=tenant,
        label=label,
        subject_id=subject,
        expires_in_days=ttl_days,
        read_only=read_only,
        categories=category or None,
    )
    print(f"{key.key}\nid: {key.id}")


@key_app.command("list")
def show_keys(tenant: Tenant, as_json: AsJson = False) -> None:
    """List a tenant's keys."""
    columns = ("id", "label", "prefix", "read_only", "categories", "expires_at", "revoked_at")
    table(run(keys.list_api_keys, tenant=tenant), *columns, as_json=as_json)


@key_app.command()
def rotate(
    key_id: KeyId,
    grace_hours: Annotated[float, typer.Option(help="How long the old key works on.")] = 0,
) -> None:
    """Replace a key with one that has the same rights."""
    key = run(keys.rotate_api_key, key_id=key_id, grace_hours=grace_hours)
    print(f"{key.key}\nid: {key.id}")


@key_app.command("revoke")
def stop_key(key_id: KeyId) -> None:
    """Stop a key from working."""
    print(run(keys.revoke_api_key, key_id=key_id).status)


@key_app.command()
def purge(key_id: KeyId) -> None:
    """Remove a revoked or expired key from the list."""
    print(run(keys.purge_api_key, key_id=key_id).status)


@user_app.command()
def grant(email: Required, tenant: Tenant, role: Role = "member") -> None:
    """Add a person, with this tenant as their home."""
    print(f"id: {run(users.grant_user, tenant=tenant, email=email, role=role).id}")


@user_app.command("list")
def show_users(tenant: Tenant, as_json: AsJson = False) -> None:
    """List the people whose home is this tenant."""
    columns = ("id", "email", "role", "created_at")
    table(run(users.list_users, tenant=tenant), *columns, as_json=as_json)


@user_app.command()
def set_role(email: Required, role: Role) -> None:
    """Change a person's role in their home tenant."""
    print(f"role: {run(users.update_user_role, email=email, role=role).role}")


@user_app.command("revoke")
def remove_user(email: Required) -> None:
    """Remove a person with all their grants and credentials."""
    print(run(users.revoke_user, email=email).status)


@group_app.command("update")
def change_group(name: Required, add: Members = None, remove: Members = None) -> None:
    """Add or remove members. A new name makes the group."""
    table([run(groups.update_group, name=name, add=add, remove=remove)], "name", "members")


@group_app.command("list")
def show_groups(as_json: AsJson = False) -> None:
    """List the groups with their direct members."""
    table(run(groups.list_groups), "name", "members", as_json=as_json)


@group_app.command("delete")
def remove_group(name: Required) -> None:
    """Delete a group, and with it all that was granted to it."""
    print(run(groups.delete_group, name=name).status)
