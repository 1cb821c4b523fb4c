"""`memhold key`."""

from typing import TYPE_CHECKING, Annotated

import typer

from memhold.cli.options import AsJson, Tenant
from memhold.cli.output import table

if TYPE_CHECKING:
    from memhold.accounts.keys import NewKey

app = typer.Typer(help="Issue and manage API keys.", no_args_is_help=True)

KeyId = Annotated[str, typer.Option("--id", help="The key's id.")]


@app.command()
def issue(
    tenant: Tenant,
    label: Annotated[str, typer.Option()],
    subject: Annotated[str | None, typer.Option(help="The id of a member to act as.")] = None,
    ttl_days: int | None = None,
    read_only: Annotated[bool, typer.Option("--read-only")] = False,
    category: Annotated[list[str] | None, typer.Option(help="Hide all others. Repeatable.")] = None,
) -> None:
    """Issue a key. It is shown only now."""
    from memhold.accounts.keys import create_api_key
    from memhold.cli.local import run

    _show(
        run(
            create_api_key,
            tenant=tenant,
            label=label,
            subject_id=subject,
            expires_in_days=ttl_days,
            read_only=read_only,
            categories=category or None,
        )
    )


@app.command("list")
def list_all(tenant: Tenant, as_json: AsJson = False) -> None:
    """List a tenant's keys."""
    from memhold.accounts.keys import list_api_keys
    from memhold.cli.local import run

    columns = ("id", "label", "prefix", "read_only", "categories", "expires_at", "revoked_at")
    table(run(list_api_keys, tenant=tenant), *columns, as_json=as_json)


@app.command()
def rotate(
    key_id: KeyId,
    grace_hours: Annotated[float, typer.Option(help="How long the old key works on.")] = 0,
) -> None:
    """Replace a key with one that has the same rights."""
    from memhold.accounts.keys import rotate_api_key
    from memhold.cli.local import run

    _show(run(rotate_api_key, key_id=key_id, grace_hours=grace_hours))


@app.command()
def revoke(key_id: KeyId) -> None:
    """Stop a key from working."""
    from memhold.accounts.keys import revoke_api_key
    from memhold.cli.local import run

    print(run(revoke_api_key, key_id=key_id).status)


@app.command()
def purge(key_id: KeyId) -> None:
    """Remove a revoked or expired key from the list."""
    from memhold.accounts.keys import purge_api_key
    from memhold.cli.local import run

    print(run(purge_api_key, key_id=key_id).status)


def _show(key: "NewKey") -> None:
    print(f"{key.key}\nid: {key.id}")
