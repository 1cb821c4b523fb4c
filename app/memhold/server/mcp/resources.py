"""MCP resources: what a client can put before its model without calling a tool."""

from mcp import types

from memhold.authz.subject import Subject
from memhold.core.services import Services
from memhold.documents.listing import IndexText, generate_index
from memhold.errors import NotFound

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
