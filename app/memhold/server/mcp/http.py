"""MCP over stateless Streamable HTTP, at /mcp."""

import sys
from contextlib import AbstractAsyncContextManager

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from memhold.core import Services
from memhold.server.http.bearer import authenticate
from memhold.server.mcp import shortcut
from memhold.server.mcp.server import Caller, Context, build_server, parse_toolsets


class McpEndpoint:
    """Host, Origin and size are checked by the middleware, for every route alike."""

    def __init__(self, services: Services) -> None:
        self._manager = StreamableHTTPSessionManager(
            build_server(services, _identify),
            stateless=True,
            json_response=True,
            max_request_body_size=sys.maxsize,
        )

    def routes(self) -> list[Route]:
        # Both spellings answer directly, since clients drop credentials on a redirect.
        return [Route(path, self, methods=["GET", "POST", "DELETE"]) for path in ("/mcp", "/mcp/")]

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._manager.run()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        subject = await authenticate(request)
        toolsets = parse_toolsets(",".join(request.query_params.getlist("toolsets")))
        if shortcut.applies_to(request):
            if response := await shortcut.answer(request, subject):
                return await response(scope, receive, send)
            receive = _replaying(await request.body(), receive)
        request.state.caller = Caller(subject, toolsets)
        return await self._manager.handle_request(scope, receive, send)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


async def _identify(context: Context) -> Caller:
    assert context.request is not None
    caller: Caller = context.request.state.caller
    return caller
