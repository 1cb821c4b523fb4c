"""Builds the one ASGI app."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware

from memhold.catalog import JOBS
from memhold.core import Services
from memhold.core.jobs.runner import running_jobs
from memhold.errors import MemholdError
from memhold.server.api.routes import ROUTES as API_ROUTES
from memhold.server.console.routes import router as console
from memhold.server.http import bearer, health, responses
from memhold.server.http.limits import Limits
from memhold.server.http.middleware import RequestMiddleware
from memhold.server.mcp.http import McpEndpoint
from memhold.server.signin.routes import router as signin
from memhold.version import VERSION


def create_app(services: Services) -> FastAPI:
    mcp = McpEndpoint(services)
    routes = [*mcp.routes(), *API_ROUTES]
    limits = Limits(services.settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        following = asyncio.create_task(services.follow_changes())
        try:
            async with running_jobs(services, JOBS), mcp.running():
                yield
        finally:
            following.cancel()
            await limits.rates.close()

    app = FastAPI(
        title="memhold",
        version=VERSION,
        lifespan=lifespan,
        routes=[*routes],
        middleware=[
            Middleware(RequestMiddleware, settings=services.settings, limits=limits, routes=routes)
        ],
        redirect_slashes=False,
        openapi_url=None,
        exception_handlers={
            MemholdError: responses.as_json,
            bearer.Unauthenticated: bearer.challenge,
            HTTPException: responses.refusal,
        },
    )
    app.state.services = services
    app.state.limits = limits
    for router in (health.router, signin, console):
        app.include_router(router)
    return app
