"""Every REST route."""

import json
from functools import cache

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from memhold.server.api import access, admin, documents, openapi, tools, transfer
from memhold.server.http.limits import limit_address

ENDPOINTS = [
    *documents.ENDPOINTS,
    *access.ENDPOINTS,
    *admin.ENDPOINTS,
    *transfer.ENDPOINTS,
    *tools.ENDPOINTS,
]


def _route(path: str) -> Route:
    """One for all the methods of a path, so that a 405 lists them all."""
    by_method = {endpoint.method: endpoint for endpoint in ENDPOINTS if endpoint.path == path}

    async def respond(request: Request) -> Response:
        method = "GET" if request.method == "HEAD" else request.method
        return await by_method[method].respond(request)

    return Route(path, respond, methods=list(by_method))


@cache
def _document() -> str:
    return json.dumps(openapi.describe(ENDPOINTS))


async def _serve_document(request: Request) -> Response:
    await limit_address(request)
    return Response(_document(), media_type="application/json")


ROUTES = [
    *map(_route, dict.fromkeys(endpoint.path for endpoint in ENDPOINTS)),
    Route("/api/openapi.json", _serve_document),
]
