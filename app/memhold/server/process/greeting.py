"""What `serve` tells the person who started it."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from memhold.settings.boot import Settings


def greeting(settings: Settings, *, bootstrap_link: str | None) -> str:
    url, command = settings.display_url, _command()
    setup = f"{command} setup --url {url} --token YOUR_KEY"
    if bootstrap_link is None:
        return f"""
memhold is ready. Ctrl-C stops it.

  MCP      {url}/mcp
  Console  {url}/ui
  Connect  {setup}
"""
    if "MEMORY_DATA_DIR" in os.environ and not settings.database_url:
        command = f"MEMORY_DATA_DIR={shlex.quote(str(settings.memory_data_dir))} {command}"
    where = "another terminal" + (" with the same DATABASE_URL" if settings.database_url else "")
    return f"""
memhold is ready, and serves MCP at {url}/mcp. Ctrl-C stops it.

To make the first admin and connect your agent, open

  {bootstrap_link}

Or, in {where}, get the admin's key and then your client's settings:

  {command} bootstrap
  {setup}
"""


def _command() -> str:
    """`memhold`, spelt so that it works in a terminal where no virtual environment is active."""
    script = shutil.which("memhold", path=Path(sys.executable).parent)
    return shlex.join([script] if script else [sys.executable, "-m", "memhold"])
