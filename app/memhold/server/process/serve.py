"""One serving process: the first, which also prepares and supervises, or a further worker."""

import asyncio
import errno
import os
import shlex
import shutil
import signal
import socket
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import structlog
import uvicorn
from starlette.types import ASGIApp

from memhold import logs
from memhold.accounts.onboarding.bootstrap import prepare
from memhold.core import Services, open_services
from memhold.errors import SetupError
from memhold.server.app import create_app
from memhold.server.process import workers
from memhold.server.process.protocol import BoundedHttp
from memhold.settings.boot import Settings, from_environment
from memhold.settings.live import initial_settings
from memhold.sizes import SWITCH_SECONDS
from memhold.text import secrets
from memhold.version import VERSION

GRACEFUL_SECONDS = 20
BACKLOG = 2048

log = structlog.get_logger(__name__)


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                lifespan="on",
                http=BoundedHttp,
                ws="none",
                backlog=BACKLOG,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=GRACEFUL_SECONDS,
            )
        )
        self.stopping = asyncio.Event()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn would raise the signal again on leaving, before our database is closed."""
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.stopping.set()
        await super().shutdown(sockets)


def serve(worker_count: int = 1) -> None:
    """Raises KeyboardInterrupt if it is told to stop before it serves."""
    settings = _settings()

    async def first(listener: socket.socket) -> None:
        async with open_services(settings) as services:
            server = await _server(services)
            link = await prepare(services)
            with _explained(settings):
                listener.listen(BACKLOG)
            _on_stop_signal(server.handle_exit)
            if settings.log_format == "json":
                log.info("ready", url=settings.display_url, version=VERSION)
            else:
                print(_greeting(settings, bootstrap_link=link), file=sys.stderr)
            async with workers.running(worker_count - 1, listener, until=server.stopping):
                await server.serve([listener])

    with socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET) as listener:
        # Bound first, so that a taken port shows before the slow steps. It listens after them.
        if sys.platform != "win32":  # where it would let two servers take one port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # Without uvloop nothing else sets this, and each reply would wait 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with _explained(settings):
            listener.bind((settings.host, settings.port))
        _run(first(listener))


def serve_as_worker(listener: socket.socket) -> None:
    async def further() -> None:
        workers.stop_with_parent()
        async with open_services(settings) as services:
            server = await _server(services)
            _on_stop_signal(server.handle_exit)
            await server.serve([listener])

    settings = _settings()
    _run(further())


def _greeting(settings: Settings, *, bootstrap_link: str | None) -> str:
    """What `serve` tells the person who started it."""
    url, command = settings.display_url, _command()
    setup = f"{command} setup --print --url {url} --token YOUR_KEY"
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


def _settings() -> Settings:
    settings = from_environment(Settings)
    logs.configure(level=initial_settings().log_level, as_json=settings.log_format == "json")
    return settings


async def _server(services: Services) -> Server:
    logs.set_level(services.live.current.log_level)
    sys.setswitchinterval(SWITCH_SECONDS)
    await asyncio.gather(services.models.active(), asyncio.to_thread(secrets.load))
    return Server(create_app(services))


def _run(main: Coroutine[Any, Any, None]) -> None:
    """Until a server takes the signals over, they cancel `main`, so that its cleanup runs."""
    runner = asyncio.Runner(loop_factory=uvicorn.Config("", log_config=None).get_loop_factory())
    loop = runner.get_loop()
    task = loop.create_task(main)
    _on_stop_signal(lambda *_: loop.call_soon_threadsafe(task.cancel))
    try:
        loop.run_until_complete(task)
    except asyncio.CancelledError:
        # Closing the runner would wait for threads, and one may be downloading the model.
        raise KeyboardInterrupt from None
    runner.close()


def _on_stop_signal(handler: Callable[..., object]) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, handler)


@contextmanager
def _explained(settings: Settings) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "the port is taken" if error.errno == errno.EADDRINUSE else error.strerror
        raise SetupError(
            f"Cannot listen on {settings.server_addr}: {cause}. "
            "Choose another address with --addr or SERVER_ADDR."
        ) from None
