"""Operations as MCP tools."""

import asyncio
import json
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any
from uuid import uuid4

import structlog
from mcp import types
from pydantic import BaseModel

from memhold.authz.readable import readable_set
from memhold.authz.subject import Subject
from memhold.catalog import TOOLS, TOOLSETS, tool_named
from memhold.core import Effect, Operation, Services
from memhold.errors import MemholdError
from memhold.search.searching import Found
from memhold.server.mcp.shortening import is_surely_over, shorten
from memhold.sizes import by_bulk

# Clients refuse replies of about 25,000 tokens.
REPLY_CHARS = 48_000

log = structlog.get_logger(__name__)


# The toolset `agent` does not list these arguments, though its tools still take them.
_RARE = {
    "consent", "expand", "explain", "extract", "filter", "guidance", "keywords", "memory_type",
    "metadata", "min_similarity", "owner", "purge", "rank", "rerank", "response", "role",
    "semantic_weight", "sensitivity", "session_id", "slug", "split", "subcategory",
}  # fmt: skip

# To MCP, a tool is destructive unless it only adds. One that can overwrite does not.
ONLY_ADD = {
    "create_api_key", "create_tenant", "invite_user", "log_output", "mark_verified",
    "report_recall_outcome",
}  # fmt: skip


@cache
def describe(operation: Operation[Any, Any], *, briefly: bool = False) -> types.Tool:
    schema = input_schema(operation.arguments)
    if briefly:
        rare = _RARE | {"category"} if "path" in schema["properties"] else _RARE
        schema["properties"] = {k: v for k, v in schema["properties"].items() if k not in rare}
        del schema["additionalProperties"]
    return types.Tool(
        name=operation.name,
        description=operation.description,
        input_schema=schema,
        output_schema=_output_schema(operation) if _is_structured(operation) else None,
        annotations=types.ToolAnnotations(
            read_only_hint=operation.effect is Effect.READ,
            destructive_hint=operation.effect is not Effect.READ and operation.name not in ONLY_ADD,
            open_world_hint=False,
        ),
    )


def schema_of(name: str) -> Mapping[str, Any] | None:
    return describe(TOOLS[name]).input_schema if name in TOOLS else None


async def offered(
    services: Services, subject: Subject, toolsets: Collection[str] | None
) -> list[types.Tool]:
    """Leaving tools out only saves the agent's context. Access is checked on each call."""
    async with services.db.connection() as conn:
        readable = await readable_set(conn, subject)
    listing = {
        name: {toolset for toolset in toolsets or TOOLSETS if name in TOOLSETS[toolset]}
        for name in TOOLS
    }
    return [
        describe(operation, briefly=listing[name] == {"agent"})
        for name, operation in TOOLS.items()
        if listing[name] and operation.offered(subject, readable)
    ]


async def call(
    services: Services, subject: Subject, name: str, arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """A `CallToolResult`, as it is sent."""
    try:
        tool = tool_named(name)
        result = await tool.run(services, subject, arguments)
        if not is_surely_over(result, REPLY_CHARS):
            # Looking through a search's few hits would take as long as serialising them.
            bulk = None if isinstance(result, Found) else result
            text = await by_bulk(bulk, lambda: tool.adapter.dump_json(result).decode())
            if len(text) <= REPLY_CHARS:
                return _result(tool, text)
        args = await tool.parse(services, subject, arguments)
        result, hint = await asyncio.to_thread(shorten, args, result, REPLY_CHARS)
        return _result(tool, tool.adapter.dump_json(result).decode(), hint)
    except MemholdError as error:
        return _reply(str(error), failed=True)
    except Exception:
        request_id = structlog.contextvars.get_contextvars().get("request_id") or uuid4().hex
        log.exception("tool failed", tool=name, request_id=request_id)
        return _reply(f"{name}: internal error (request id {request_id})", failed=True)


def _is_structured(tool: Operation[Any, Any]) -> bool:
    """ChatGPT asks for the result twice. For any other tool that would only double the reply."""
    return tool.toolset == "chatgpt"


def _result(tool: Operation[Any, Any], text: str, hint: str = "") -> dict[str, Any]:
    structured = {"structuredContent": json.loads(text)} if _is_structured(tool) else {}
    return _reply(text, hint) | structured


def _reply(*blocks: str, failed: bool = False) -> dict[str, Any]:
    content = [{"type": "text", "text": text} for text in blocks if text]
    return {"content": content, "isError": failed}


# Limits are left out: they would cost every agent context, and an error states them.
_KEPT = ("type", "enum", "description", "default")


def input_schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    schema.pop("description", None)
    flat = _flatten(schema, schema.get("$defs", {}))
    return {"properties": {}, **flat, "additionalProperties": False}


def _output_schema(tool: Operation[Any, Any]) -> dict[str, Any]:
    schema = tool.adapter.json_schema()
    return _flatten(schema, schema.get("$defs", {}))


def _flatten(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    if "anyOf" in schema:
        own = {key: value for key, value in schema.items() if key != "anyOf"}
        (only,) = (option for option in schema["anyOf"] if option.get("type") != "null")
        return _flatten(only | own, definitions)
    if "$ref" in schema:
        own = {key: value for key, value in schema.items() if key != "$ref"}
        return _flatten(definitions[schema["$ref"].rpartition("/")[2]] | own, definitions)

    flat = {key: schema[key] for key in _KEPT if schema.get(key)}
    if "const" in schema:
        flat["enum"] = [schema["const"]]
    if "items" in schema:
        flat["items"] = _flatten(schema["items"], definitions)
    if "properties" in schema:
        flat["properties"] = {
            name: _flatten(child, definitions) for name, child in schema["properties"].items()
        }
    if schema.get("required"):
        flat["required"] = schema["required"]
    return flat
