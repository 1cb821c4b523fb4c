"""Carries MCP between standard input and output and a remote server.

The server is stateless and answers in JSON, so each request is one POST, and the relay outlives
the server's restarts.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpx
from mcp import types
from mcp.server.stdio import stdio_server
from mcp.shared import inbound
from mcp.shared.message import SessionMessage

from memhold.errors import Unavailable
from memhold.remote import Remote

_ACCEPT = {"Accept": "application/json, text/event-stream"}

Reply = types.JSONRPCResponse | types.JSONRPCError


async def relay(remote: Remote, query: Mapping[str, str]) -> None:
    """Returns when the client closes our input."""
    endpoint = _Endpoint(remote, query)
    async with (
        remote,
        stdio_server() as (incoming, outgoing),
        outgoing,
        asyncio.TaskGroup() as calls,
    ):

        async def answer(request: types.JSONRPCRequest) -> None:
            await outgoing.send(SessionMessage(await endpoint.ask(request)))

        async for item in incoming:
            # A stateless server has no use for notifications.
            if isinstance(item, SessionMessage) and isinstance(item.message, types.JSONRPCRequest):
                calls.create_task(answer(item.message))


class _Endpoint:
    def __init__(self, remote: Remote, query: Mapping[str, str]) -> None:
        self._remote = remote
        self._query = query
        self._agreed_version: str | None = None

    async def ask(self, request: types.JSONRPCRequest) -> Reply:
        try:
            response = await self._remote.send(
                "POST",
                "/mcp",
                params=self._query,
                json=request.model_dump(by_alias=True, exclude_unset=True),
                headers=_ACCEPT | self._routing_headers(request),
            )
        except (Unavailable, ValueError) as error:  # the latter for NaN, which JSON lacks
            return _failure(request, str(error))
        reply = _reply_in(response) or _failure(request, _explain(response))
        if request.method == "initialize" and isinstance(reply, types.JSONRPCResponse):
            self._agreed_version = reply.result.get("protocolVersion")
        return reply.model_copy(update={"id": request.id})

    def _routing_headers(self, request: types.JSONRPCRequest) -> dict[str, str]:
        params: dict[str, Any] = request.params or {}
        meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
        version = meta.get(types.PROTOCOL_VERSION_META_KEY, self._agreed_version)
        name = params.get(inbound.NAME_BEARING_METHODS.get(request.method, ""))
        headers = {
            inbound.MCP_PROTOCOL_VERSION_HEADER: version,
            inbound.MCP_METHOD_HEADER: request.method,
            inbound.MCP_NAME_HEADER: name,
        }
        return {key: inbound.encode_header_value(str(v)) for key, v in headers.items() if v}


def _reply_in(response: httpx.Response) -> Reply | None:
    with suppress(ValueError):
        message = types.jsonrpc_message_adapter.validate_json(response.content, by_name=False)
        if isinstance(message, Reply):
            return message
    return None


def _explain(response: httpx.Response) -> str:
    if response.status_code == 401:
        return "the server does not accept this key. Check --token or MEMORY_TOKEN."
    with suppress(ValueError, KeyError, TypeError):
        return f"the server refused ({response.status_code}): {response.json()['error']}"
    return f"{response.url} answered {response.status_code}, and not in MCP. Check --url."


def _failure(request: types.JSONRPCRequest, message: str) -> types.JSONRPCError:
    error = types.ErrorData(code=types.INTERNAL_ERROR, message=message)
    return types.JSONRPCError(jsonrpc="2.0", id=request.id, error=error)
