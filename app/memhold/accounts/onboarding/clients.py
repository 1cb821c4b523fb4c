"""The settings that connect each MCP client, ready to paste."""

import json
import shlex
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from urllib.parse import quote

from memhold.errors import InvalidInput

_HOOKS = {"SessionStart": "start", "Stop": "log", "SessionEnd": "index"}


class McpClient(StrEnum):
    CLAUDE_CODE = "claude-code"
    CLAUDE_DESKTOP = "claude-desktop"
    CURSOR = "cursor"
    VSCODE = "vscode"
    CODEX = "codex"


# Each client's name, and where its settings go.
PLACES = {
    McpClient.CLAUDE_CODE: ("Claude Code", "~/.claude.json, or .mcp.json in one project"),
    McpClient.CLAUDE_DESKTOP: (
        "Claude Desktop",
        "claude_desktop_config.json (Settings > Developer > Edit Config)",
    ),
    McpClient.CURSOR: ("Cursor", "~/.cursor/mcp.json"),
    McpClient.VSCODE: ("VS Code", "mcp.json (the command MCP: Open User Configuration)"),
    McpClient.CODEX: ("Codex", "~/.codex/config.toml"),
}


@dataclass(frozen=True, kw_only=True)
class Connection:
    name: str = "memory"
    # The server's origin; None for the database on the client's own machine.
    url: str | None
    # With a URL and no token, the client signs in with OAuth.
    token: str | None = None
    # Such as `everyday`; empty for every tool.
    toolsets: str = ""
    # How the client starts memhold, where it must.
    command: tuple[str, ...] = ("memhold",)
    # What that process needs to find the local database.
    local_variables: tuple[tuple[str, str], ...] = ()

    @property
    def variables(self) -> dict[str, str]:
        if self.url is None:
            return dict(self.local_variables)
        if self.token is None:
            raise InvalidInput(
                "this needs a key; give --token. "
                "To use OAuth in Claude Desktop, add the URL under Settings > Connectors."
            )
        return {"MEMORY_URL": self.url, "MEMORY_TOKEN": self.token}


def settings_for(client: McpClient, connection: Connection) -> str:
    # Claude Desktop's file can only start programs, so there `memhold stdio` relays.
    starts_program = connection.url is None or client is McpClient.CLAUDE_DESKTOP
    server = _program(connection) if starts_program else _address(connection)
    if client is McpClient.CODEX:
        return _codex_table(connection.name, server)
    if client in (McpClient.CLAUDE_CODE, McpClient.VSCODE) or (
        client is McpClient.CURSOR and starts_program
    ):
        server = {"type": "stdio" if starts_program else "http", **server}
    section = "servers" if client is McpClient.VSCODE else "mcpServers"
    return json.dumps({section: {connection.name: server}}, indent=2)


def settings_for_all(connection: Connection) -> list[tuple[str, str, str]]:
    """Each client's name, its file, and the text for it. Claude Desktop's file needs a key."""
    return [
        (name, place, settings_for(client, connection))
        for client, (name, place) in PLACES.items()
        if connection.token or client is not McpClient.CLAUDE_DESKTOP
    ]


def claude_code_hooks(connection: Connection) -> str:
    """For Claude Code's settings.json."""
    command = shlex.join([*connection.command, "hook"])
    hooks = {
        event: [{"hooks": [{"type": "command", "command": f"{command} {hook}", "timeout": 5}]}]
        for event, hook in _HOOKS.items()
    }
    return json.dumps({"env": connection.variables, "hooks": hooks}, indent=2)


def _program(connection: Connection) -> dict[str, Any]:
    program, *arguments = connection.command
    options = ["--toolsets", connection.toolsets] if connection.toolsets else []
    server = {"command": program, "args": [*arguments, "stdio", *options]}
    return server | ({"env": connection.variables} if connection.variables else {})


def _address(connection: Connection) -> dict[str, Any]:
    headers = {"headers": {"Authorization": f"Bearer {connection.token}"}}
    query = f"?toolsets={quote(connection.toolsets, safe=',')}" if connection.toolsets else ""
    return {"url": f"{connection.url}/mcp{query}"} | (headers if connection.token else {})


def _codex_table(name: str, server: dict[str, Any]) -> str:
    lines = [f"[mcp_servers.{_toml(name)}]"]
    for key, value in server.items():
        lines.append(f"{'http_headers' if key == 'headers' else key} = {_toml(value)}")
    return "\n".join(lines)


def _toml(value: Any) -> str:
    """JSON's strings and lists are TOML's too."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
