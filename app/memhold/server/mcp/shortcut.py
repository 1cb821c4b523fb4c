"""Answers a plain tool call without the SDK's older transport.

For the revisions that begin with a handshake, the SDK sets up a whole connection for each request,
with tasks and streams of its own. Skipping that saves 8-15% of a search or a store, measured with
one client on the real model. Anything but a well-formed tool call is left to the SDK.
"""

from typing import Literal

from mcp import types
from mcp.server.streamable_http import check_accept_headers
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import BaseModel, StrictInt, StrictStr, ValidationError
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from memhold.authz.subject import Subject
from memhold.server.http.context import services_of
from memhold.server.mcp import tools


class _ToolCall(BaseModel, extra="forbid"):
    jsonrpc: Literal["2.0"]
    id: StrictInt | StrictStr
    method: Literal["tools/call"]
    params: types.CallToolRequestParams


def applies_to(request: Request) -> bool:
    revision = request.headers.get("mcp-protocol-version")
    return (
        request.method == "POST"
        and (revision is None or revision in HANDSHAKE_PROTOCOL_VERSIONS)
        and request.headers.get("content-type", "").partition(";")[0] == "application/json"
        and check_accept_headers(request)[0]
    )


async def answer(request: Request, subject: Subject) -> Response | None:
    """Reads the body. None if it is something else."""
    try:
        call = _ToolCall.model_validate_json(await request.body(), by_name=False)
    except ValidationError:
        return None
    name, arguments = call.params.name, call.params.arguments or {}
    result = await tools.call(services_of(request), subject, name, arguments)
    reply = {"jsonrpc": "2.0", "id": call.id, "result": result}
    return Response(to_json(reply), media_type="application/json")
