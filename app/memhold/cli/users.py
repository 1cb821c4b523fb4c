"""`memhold user`."""

from typing import Annotated

import typer

from memhold.cli.options import AsJson, Tenant
from memhold.cli.output import table

app = typer.Typer(help="Add and manage people.", no_args_is_help=True)

Email = Annotated[str, typer.Option()]
Role = Annotated[str, typer.Option(help="member, admin or owner.")]


@app.command()
def grant(email: Email, tenant: Tenant, role: Role = "member") -> None:
    """Add a person, with this tenant as their home."""
    from memhold.accounts.users import grant_user
    from memhold.cli.local import run

    print(f"id: {run(grant_user, tenant=tenant, email=email, role=role).id}")


@app.command("list")
def list_all(tenant: Tenant, as_json: AsJson = False) -> None:
    """List the people whose home is this tenant."""
    from memhold.accounts.users import list_users
    from memhold.cli.local import run

    table(run(list_users, tenant=tenant), "id", "email", "role", "created_at", as_json=as_json)


@app.command()
def set_role(email: Email, role: Role) -> None:
    """Change a person's role in their home tenant."""
    from memhold.accounts.users import update_user_role
    from memhold.cli.local import run

    print(f"role: {run(update_user_role, email=email, role=role).role}")


@app.command()
def revoke(email: Email) -> None:
    """Remove a person with all their grants and credentials."""
    from memhold.accounts.users import revoke_user
    from memhold.cli.local import run

    print(run(revoke_user, email=email).status)
