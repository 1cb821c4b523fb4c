"""Builds the one ASGI app."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware

from memhold.catalog import background_work
from memhold.core import Services
from memhold.errors import MemholdError
from memhold.server.api.routes import ROUTES as API_ROUTES
from memhold.server.console import routes as console
from memhold.server.http import bearer, health, responses
from memhold.server.http.limits import Limits
from memhold.server.http.middleware import RequestMiddleware
from memhold.server.mcp.http import McpEndpoint
from memhold.server.signin import consent, first_run, invitation, login, protocol
from memhold.version import VERSION


def create_app(services: Services) -> FastAPI:
    mcp = McpEndpoint(services)
    routes = [*mcp.routes, *API_ROUTES]
    limits = Limits(services.settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with aclosing(limits.rates), background_work(services), mcp.manager.run():
            yield

    app = FastAPI(
        title="memhold",
        version=VERSION,
        lifespan=lifespan,
        routes=[*routes],
        middleware=[Middleware(RequestMiddleware, settings=services.settings, routes=routes)],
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
    app.state.recent_keys = bearer.recent_keys()
    for module in (health, protocol, consent, login, first_run, invitation, console):
        app.include_router(module.router)
    return app
