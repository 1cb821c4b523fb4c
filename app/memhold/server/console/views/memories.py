"""Browsing and searching notes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, get_args

from starlette.responses import Response

from memhold.attributes import MemoryType
from memhold.documents.listing import IndexRow, generate_index, list_documents
from memhold.search.searching import search_memory
from memhold.server.console import markup
from memhold.server.console.dispatch import Views, Visiting
from memhold.server.console.request import PAGE_SIZE, ConsoleRequest
from memhold.text.terms import query_terms

_SELECTORS = ("category", "subcategory", "memory_type", "project", "date_from", "date_to")

views = Views()


@dataclass
class Folder:
    count: int = 0
    children: Counter[str] = field(default_factory=Counter)


@views.get("/memories")
async def memories(visit: Visiting) -> Response:
    index = await visit.run(generate_index)
    assert isinstance(index, Sequence)
    return visit.show(
        "memories/browse",
        tree=_tree(index),
        tenant=await visit.named_tenant(),
        memory_types=get_args(MemoryType),
        **await _results(visit),
    )


@views.get("/memories/results")
async def results(visit: Visiting) -> Response:
    """The part of the page that changes as one types."""
    return visit.show("memories/results", **await _results(visit))


@views.get("/memories/removed")
async def removed(visit: Visiting) -> Response:
    state = "archived" if visit.given("state") == "archived" else "deleted"
    return visit.show(
        "memories/removed",
        state=state,
        tenant=await visit.named_tenant(),
        page=await visit.page(list_documents, state=state, order="recent"),
    )


async def _results(visit: ConsoleRequest) -> dict[str, Any]:
    selectors = {name: visit.given(name) for name in _SELECTORS} | {"tags": visit.listed("tags")}
    narrowed = any(selectors.values())
    if not (query := visit.given("q").strip()):
        page = await visit.page(list_documents, order=visit.given("order") or "recent", **selectors)
        return {"found": None, "page": page, "narrowed": narrowed}
    # With `explain`, a search counts as no use of what it finds.
    limit = visit.number("offset") + PAGE_SIZE + 1
    found = await visit.run(
        search_memory, query=query, limit=limit, snippet=True, explain=True, **selectors
    )
    return {
        "found": found,
        "page": visit.paged(found.results[visit.number("offset") :]),
        "narrowed": narrowed,
        "mark": partial(markup.highlighted, terms=query_terms(query)),
    }


def _tree(index: Sequence[IndexRow]) -> dict[str, Folder]:
    tree: defaultdict[str, Folder] = defaultdict(Folder)
    for row in index:
        tree[row.category].count += row.doc_count
        if row.subcategory:
            tree[row.category].children[row.subcategory] += row.doc_count
    return dict(tree)
