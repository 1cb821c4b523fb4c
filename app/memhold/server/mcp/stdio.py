"""MCP on standard input and output, against the local database."""

import asyncio
from contextlib import suppress

from mcp.server.stdio import stdio_server

from memhold.accounts.onboarding.local import local_subject
from memhold.catalog import JOBS
from memhold.core.jobs.runner import running_jobs
from memhold.core.services import Services
from memhold.errors import MemholdError
from memhold.server.mcp.server import Caller, Context, build_server


async def serve(services: Services, toolsets: frozenset[str] | None) -> None:
    """Returns when the client closes our input."""

    async def identify(_: Context) -> Caller:
        return Caller(await local_subject(services), toolsets)

    server = build_server(services, identify)
    async with running_jobs(services, JOBS), stdio_server() as (incoming, outgoing):
        background = asyncio.gather(services.follow_changes(), _load_model(services))
        try:
            await server.run(incoming, outgoing, server.create_initialization_options())
        finally:
            background.cancel()
            await asyncio.gather(background, return_exceptions=True)


async def _load_model(services: Services) -> None:
    """The handshake must not wait for a download. A failure shows in the first tool call."""
    with suppress(MemholdError):
        await services.models.active()
