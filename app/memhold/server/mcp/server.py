"""The MCP server, whatever the transport."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, get_args

from mcp import types
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from memhold.accounts.guidance import INSTRUCTIONS, USAGE_PROMPT, get_guidance
from memhold.authz.subject import Subject
from memhold.core.operation import Toolset
from memhold.core.services import Services
from memhold.documents.listing import IndexText, generate_index
from memhold.errors import InvalidInput, MemholdError, NotFound
from memhold.server.mcp import tools
from memhold.version import VERSION

_MARKDOWN = "text/markdown"
_DEPTHS = {"memory://hot-cache": "hot", "memory://index": "memory_md"}

RESOURCES = [
    types.Resource(
        uri="memory://hot-cache",
        name="hot-cache",
        title="Hot cache",
        description="The notes that are pinned, and those that you use most.",
        mime_type=_MARKDOWN,
    ),
    types.Resource(
        uri="memory://index",
        name="index",
        title="Memory index",
        description="Recent notes, preferences and keywords, as for a MEMORY.md file.",
        mime_type=_MARKDOWN,
    ),
]


async def read(services: Services, subject: Subject, uri: str) -> list[types.TextResourceContents]:
    if uri not in _DEPTHS:
        raise NotFound(f"no such resource. There are {' and '.join(_DEPTHS)}.")
    index = await generate_index.run(services, subject, {"depth": _DEPTHS[uri]})
    assert isinstance(index, IndexText)
    return [types.TextResourceContents(uri=uri, mime_type=_MARKDOWN, text=index.text)]


USAGE = types.Prompt(
    name="use_memory",
    title="Use memory",
    description="When to search this memory, and what to store in it.",
)

Context = ServerRequestContext[Any, Any]


@dataclass(frozen=True)
class Caller:
    subject: Subject
    # None lists every tool that the subject may use.
    toolsets: frozenset[str] | None = None


Identify = Callable[[Context], Awaitable[Caller]]


def parse_toolsets(text: str) -> frozenset[str] | None:
    names = frozenset(text.replace(",", " ").split())
    if not names <= set(get_args(Toolset)):
        raise InvalidInput(
            f"toolsets takes any of {', '.join(get_args(Toolset))}, joined by commas"
        )
    return names or None


def build_server(services: Services, identify: Identify) -> Server:
    handlers = _Handlers(services, identify)
    server: Server = Server(
        "memhold",
        version=VERSION,
        get_tool_input_schema=tools.schema_of,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_list_prompts=handlers.list_prompts,
        on_get_prompt=handlers.get_prompt,
        on_list_resources=handlers.list_resources,
        on_list_resource_templates=handlers.list_resource_templates,
        on_read_resource=handlers.read_resource,
    )
    server.middleware += [_translate_errors, handlers.add_instructions]
    return server


@dataclass(frozen=True)
class _Handlers:
    services: Services
    identify: Identify

    async def add_instructions(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """The SDK would give every caller the same ones."""
        result = await call_next(ctx)
        if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            return result | {"instructions": INSTRUCTIONS + await self._guidance(ctx)}
        return result

    async def list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        caller = await self.identify(context)
        return types.ListToolsResult(
            tools=await tools.offered(self.services, caller.subject, caller.toolsets)
        )

    async def call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        caller = await self.identify(context)
        sent = await tools.call(self.services, caller.subject, params.name, params.arguments or {})
        return types.CallToolResult.model_validate(sent)

    async def list_prompts(self, context: Context, _: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[USAGE])

    async def get_prompt(
        self, context: Context, params: types.GetPromptRequestParams
    ) -> types.GetPromptResult:
        if params.name != USAGE.name:
            raise NotFound(f"the only prompt is {USAGE.name}.")
        content = types.TextContent(text=USAGE_PROMPT + await self._guidance(context))
        return types.GetPromptResult(
            description=USAGE.description,
            messages=[types.PromptMessage(role="user", content=content)],
        )

    async def list_resources(self, context: Context, _: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=RESOURCES)

    async def list_resource_templates(
        self, context: Context, _: object
    ) -> types.ListResourceTemplatesResult:
        """There are none, but clients ask, and show a refusal as a fault."""
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        caller = await self.identify(context)
        try:
            contents = await read(self.services, caller.subject, params.uri)
        except NotFound as error:
            raise MCPError(types.INVALID_PARAMS, str(error), {"uri": params.uri}) from None
        return types.ReadResourceResult(contents=[*contents])

    async def _guidance(self, context: Context) -> str:
        return await get_guidance.run(self.services, (await self.identify(context)).subject, {})


async def _translate_errors(ctx: Context, call_next: CallNext) -> HandlerResult:
    """The SDK hides the text of any error but its own."""
    try:
        return await call_next(ctx)
    except MemholdError as error:
        callers_fault = isinstance(error, InvalidInput | NotFound)
        code = types.INVALID_PARAMS if callers_fault else types.INTERNAL_ERROR
        raise MCPError(code, str(error)) from None
