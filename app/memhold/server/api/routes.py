"""Every REST route, with the one that runs any MCP tool by name."""

import json
from functools import cache

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from memhold.catalog import tool_named
from memhold.server.api import access, documents, openapi, transfer
from memhold.server.api.endpoint import ApiCall, post
from memhold.server.http.limits import limit_address


async def _call_tool(call: ApiCall) -> Response:
    arguments = await call.arguments()
    tool = tool_named(arguments.pop("tool"))
    return call.answer(tool, await call.run(tool, arguments))


_DOCUMENTED = {
    "operationId": "call_tool",
    "description": "Run an MCP tool with the body as its arguments. The result is never cut.",
}

ENDPOINTS = [
    *documents.ENDPOINTS,
    *access.ENDPOINTS,
    *transfer.ENDPOINTS,
    post("/tools/{tool}", None, handler=_call_tool, openapi=_DOCUMENTED),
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
