"""One route that runs any MCP tool by name, for programs that know the tools already."""

from typing import Any

from starlette.responses import Response

from memhold.catalog import TOOLS
from memhold.core.operation import Operation
from memhold.errors import NotFound
from memhold.server.api.endpoint import ApiCall, post


def tool_named(name: str) -> Operation[Any, Any]:
    if name not in TOOLS:
        raise NotFound(f"there is no tool {name[:100]!r}. MCP's tools/list shows them.")
    return TOOLS[name]


async def _call_tool(call: ApiCall) -> Response:
    arguments = await call.arguments()
    tool = tool_named(arguments.pop("tool"))
    return call.answer(tool, await call.run(tool, arguments))


_DOCUMENTED = {
    "operationId": "call_tool",
    "description": "Run an MCP tool with the body as its arguments. The result is never cut.",
}

ENDPOINTS = [post("/tools/{tool}", None, handler=_call_tool, openapi=_DOCUMENTED)]
