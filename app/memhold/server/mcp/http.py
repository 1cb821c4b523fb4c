"""MCP over stateless Streamable HTTP, at /mcp.

For the revisions that begin with a handshake, the SDK sets up a whole connection for each request,
with tasks and streams of its own. So a well-formed tool call is answered here, without the SDK.
That saves 8-15% of a search or a store, measured with one client on the real model.
"""

import sys
from typing import Literal

from mcp import types
from mcp.server.streamable_http import check_accept_headers
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import BaseModel, StrictInt, StrictStr, ValidationError
from pydantic_core import to_json
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from memhold.core import Services
from memhold.errors import Unavailable
from memhold.server.http import bearer
from memhold.server.http.bodies import json_bytes
from memhold.server.http.context import services_of
from memhold.server.http.origins import MCP_PATHS
from memhold.server.mcp import tools
from memhold.server.mcp.server import Caller, Context, build_server, parse_toolsets

# No tool takes as many, and the SDK reports a fault for each one that is out of place.
MAX_VALUES = 50_000


class _ToolCall(BaseModel, extra="forbid"):
    jsonrpc: Literal["2.0"]
    id: StrictInt | StrictStr
    method: Literal["tools/call"]
    params: types.CallToolRequestParams


class McpEndpoint:
    """Host, Origin and size are checked by the middleware, for every route alike."""

    def __init__(self, services: Services) -> None:
        self.manager = StreamableHTTPSessionManager(
            build_server(services, _identify),
            stateless=True,
            json_response=True,
            max_request_body_size=sys.maxsize,
        )
        # Both spellings answer directly, since clients drop credentials on a redirect.
        self.routes = [Route(path, self, methods=["GET", "POST", "DELETE"]) for path in MCP_PATHS]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # In HTTP, no Accept header accepts anything. The SDK would refuse the request.
        MutableHeaders(scope=scope).setdefault("accept", "*/*")
        request = Request(scope, receive)
        async with bearer.presumed(request) as (subject, confirm):
            toolsets = parse_toolsets(",".join(request.query_params.getlist("toolsets")))
            body = await json_bytes(request, MAX_VALUES)
        call = _tool_call(body) if _may_answer_directly(request) else None
        if not call:
            await confirm()
            request.state.caller = Caller(subject, toolsets)
            return await self.manager.handle_request(scope, _replaying(body, receive), send)
        name, arguments = call.params.name, call.params.arguments or {}
        result = await tools.call(services_of(request), subject, name, arguments)
        # An outage tells nothing of the memory, and asking again would only meet it again.
        if result["isError"] and not result["content"][0]["text"].startswith(Unavailable.code):
            await confirm()
        reply = to_json({"jsonrpc": "2.0", "id": call.id, "result": result})
        return await Response(reply, media_type="application/json")(scope, receive, send)


def _may_answer_directly(request: Request) -> bool:
    revision = request.headers.get("mcp-protocol-version")
    return (
        request.method == "POST"
        and (revision is None or revision in HANDSHAKE_PROTOCOL_VERSIONS)
        and request.headers.get("content-type", "").partition(";")[0] == "application/json"
        and check_accept_headers(request)[0]
    )


def _tool_call(body: bytes) -> _ToolCall | None:
    try:
        return _ToolCall.model_validate_json(body, by_name=False)
    except ValidationError:
        return None


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


async def _identify(context: Context) -> Caller:
    assert context.request is not None
    caller: Caller = context.request.state.caller
    return caller
