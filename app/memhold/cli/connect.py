"""Commands that get clients connected."""

import asyncio
import os
import signal
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qs

import typer

from memhold.accounts.onboarding import clients
from memhold.accounts.onboarding.clients import McpClient
from memhold.cli.local import run, with_services
from memhold.cli.options import Token, Url, command_group, required_token, required_url
from memhold.errors import InvalidInput

app = typer.Typer()
oauth = command_group(app, "oauth", "The OAuth authorization server.")

RELAY_TIMEOUT_SECONDS = 300

# A client starts programs without the shell's variables. Those with secrets are left to the user.
_LOCAL_VARIABLES = ("MEMORY_DATA_DIR", "EMBEDDING_PROVIDER", "LOCAL_EMBEDDING_MODEL")


@app.command()
def bootstrap(
    tenant_name: Annotated[str | None, typer.Option(help="Of the admin's tenant.")] = None,
    tenant_email: Annotated[
        str | None, typer.Option(help="Whoever signs in with it is an admin too.")
    ] = None,
    key_label: str = "bootstrap",
) -> None:
    """Make the first admin, and print its key."""
    from memhold.accounts.onboarding.bootstrap import bootstrap as operation

    made = run(operation, tenant_name=tenant_name, admin_email=tenant_email, key_label=key_label)
    print(f"{made.api_key}\ntenant_id: {made.tenant_id}\nkey_id: {made.key_id}")


@app.command()
def setup(
    url: Url = None,
    token: Token = None,
    name: Annotated[str, typer.Option(help="What the client calls the server.")] = "memory",
    client: Annotated[McpClient | None, typer.Option(help="Whose format to print.")] = None,
    use_oauth: Annotated[bool, typer.Option("--oauth", help="Sign in, in place of a key.")] = False,
    local: Annotated[bool, typer.Option("--local", help="Use no server.")] = False,
    hooks: Annotated[bool, typer.Option("--hooks", help="Print Claude Code's hooks.")] = False,
) -> None:
    """Print the settings that connect an MCP client. No file is changed."""
    from memhold.remote import checked_token, origin_in

    connection = clients.Connection(
        name=name,
        url=None if local else origin_in(required_url(url)),
        token=None if local or use_oauth else checked_token(required_token(token)),
        toolsets=_toolsets_in(url),
        # Clients start us in a project's folder. Without -P, its files would replace our modules.
        command=(sys.executable, "-P", "-m", "memhold"),
        local_variables=tuple(_local_variables().items()),
    )
    if hooks:
        if client not in (None, McpClient.CLAUDE_CODE) or not connection.token:
            raise InvalidInput("hooks are for --client claude-code, with --url and --token.")
        print(clients.claude_code_hooks(connection))
        print("Merge this into ~/.claude/settings.json.", file=sys.stderr)
        return
    print(clients.settings_for(client or McpClient.CLAUDE_CODE, connection))
    if client:
        print(f"Add this to {clients.PLACES[client][1]}.", file=sys.stderr)
    if client is McpClient.CLAUDE_CODE and connection.token:
        print(
            "To load the hot cache into each session and log its work, run again with --hooks.",
            file=sys.stderr,
        )


@app.command()
def stdio(
    url: Url = None,
    token: Token = None,
    toolsets: Annotated[str, typer.Option(help="List only these, such as `everyday`.")] = "",
) -> None:
    """Speak MCP on standard input and output: from the local database, or relayed to --url."""
    # A thread waits on our input, and would keep Ctrl-C from ending the process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if url or token:
        from memhold.remote import Remote
        from memhold.server.mcp.relay import relay

        remote = Remote(required_url(url), required_token(token), timeout=RELAY_TIMEOUT_SECONDS)
        asyncio.run(relay(remote, {"toolsets": toolsets or _toolsets_in(url)}))
    else:
        from memhold.server.mcp.server import parse_toolsets, serve_stdio

        listed = parse_toolsets(toolsets)
        with_services(lambda services: serve_stdio(services, listed))


@oauth.command()
def rotate_key(
    revoke: Annotated[
        bool, typer.Option("--revoke", help="Refuse the old key's tokens at once.")
    ] = False,
) -> None:
    """Sign access tokens with a new key. Clients stay signed in."""
    from memhold.accounts.oauth.upkeep import rotate_signing_key

    print(run(rotate_signing_key, revoke=revoke).status)


def _toolsets_in(url: str | None) -> str:
    return ",".join(parse_qs((url or "").strip().partition("?")[2]).get("toolsets", []))


def _local_variables() -> dict[str, str]:
    variables = {name: value for name in _LOCAL_VARIABLES if (value := os.environ.get(name))}
    # A relative path would name another database in each project.
    if folder := variables.get("MEMORY_DATA_DIR"):
        variables["MEMORY_DATA_DIR"] = str(Path(folder).expanduser().absolute())
    return variables
