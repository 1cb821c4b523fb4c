"""`memhold group`."""

from typing import Annotated

import typer

from memhold.cli.options import AsJson
from memhold.cli.output import table

app = typer.Typer(help="Make and manage groups.", no_args_is_help=True)

GroupName = Annotated[str, typer.Option()]
Members = Annotated[list[str] | None, typer.Option(help="An email, or group:<name>. Repeatable.")]


@app.command()
def update(name: GroupName, add: Members = None, remove: Members = None) -> None:
    """Add or remove members. A new name makes the group."""
    from memhold.accounts.groups import update_group
    from memhold.cli.local import run

    table([run(update_group, name=name, add=add, remove=remove)], "name", "members", as_json=False)


@app.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the groups with their direct members."""
    from memhold.accounts.groups import list_groups
    from memhold.cli.local import run

    table(run(list_groups), "name", "members", as_json=as_json)


@app.command()
def delete(name: GroupName) -> None:
    """Delete a group, and with it all that was granted to it."""
    from memhold.accounts.groups import delete_group
    from memhold.cli.local import run

    print(run(delete_group, name=name).status)
