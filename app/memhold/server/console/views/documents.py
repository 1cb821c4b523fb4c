"""One note: reading it, and the small changes that are made from its page."""

from collections.abc import Sequence
from typing import Any, get_args
from uuid import UUID

from markupsafe import Markup
from starlette.responses import Response

from memhold.accounts.grants import list_document_grants
from memhold.attributes import MemoryType
from memhold.curation.verifying import mark_verified
from memhold.documents.deleting import delete_document
from memhold.documents.linking import link_documents, list_edges, unlink_documents
from memhold.documents.reading import Inspected, find_document, inspect_document
from memhold.documents.updating import update_memory
from memhold.errors import InvalidInput
from memhold.search.related import get_related
from memhold.server.console import charts, markup
from memhold.server.console.dispatch import Console, Views
from memhold.server.console.request import ConsoleRequest
from memhold.storage.edges import LinkType
from memhold.storage.results import SectionView
from memhold.usage.hot import get_hot_cache

SECTIONS_PER_PAGE = 100

_CLEARED_IF_BLANK = ("memory_type", "importance", "owner", "project")

views = Views()


@views.get("/documents/{document_id}")
async def document(console: Console, document_id: UUID) -> Response:
    return await _show(console, await console.run(inspect_document, document_id=document_id))


@views.post("/documents/{document_id}/reveal")
async def reveal(console: Console) -> Response:
    """Reading withheld text is audited, so it is never a link."""
    return await _show(console, await console.submit(inspect_document, force_read=True))


@views.post("/documents/{document_id}/attributes")
async def change_attributes(console: Console) -> Response:
    blank = [name for name in _CLEARED_IF_BLANK if not console.given(name)]
    # A tag may hold a comma, so tags that were left alone are not read back from the field.
    tags = None if console.given("tags") == console.given("shown_tags") else console.listed("tags")
    await console.submit(update_memory, tags=tags, clear=blank)
    return console.done("Details saved.")


@views.post("/documents/{document_id}/hot")
async def change_hot(console: Console, document_id: UUID) -> Response:
    updated = await console.run(update_memory, document_id=document_id, hot=console.given("hot"))
    return console.done(
        "Added to your hot cache." if updated.hot else "Taken out of your hot cache."
    )


@views.post("/documents/{document_id}/delete")
async def delete(console: Console) -> Response:
    await console.submit(delete_document, purge=False)
    return console.done("Note deleted. You can still restore it.")


@views.post("/documents/{document_id}/purge")
async def purge(console: Console) -> Response:
    await console.submit(delete_document, purge=True)
    return console.done("Note erased for good.", console.link("/ui/memories/removed"))


@views.post("/sections/{section_id}/verify")
async def verify(console: Console) -> Response:
    await console.submit(mark_verified)
    return console.done("Marked as still true.")


@views.post("/documents/{document_id}/links")
async def link(console: Console, document_id: UUID) -> Response:
    source = await console.run(inspect_document, document_id=document_id)
    match console.given("path").strip().split("/"):
        case [category, slug]:
            place = {"category": category, "slug": slug}
        case [category, subcategory, slug]:
            place = {"category": category, "subcategory": subcategory, "slug": slug}
        case _:
            raise InvalidInput("give the other note's path, such as runbooks/postgres/failover.")
    target = await console.run(find_document, tenant_id=source.tenant_id, **place)
    await console.submit(link_documents, source_id=source.id, target_id=target.id)
    return console.done("Notes linked.")


@views.post("/links/{edge_id}/delete")
async def unlink(console: Console) -> Response:
    await console.submit(unlink_documents)
    return console.done("Link removed.")


async def with_html(sections: Sequence[SectionView]) -> list[tuple[SectionView, Markup]]:
    html = await markup.rendered([section.content or "" for section in sections])
    return list(zip(sections, html, strict=True))


async def _show(console: ConsoleRequest, note: Inspected) -> Response:
    sections = note.sections or []
    # Revealed text comes in answer to a form, and no link can lead to its next page.
    size = SECTIONS_PER_PAGE if console.request.method == "GET" else len(sections)
    page = console.paged(sections[console.number("offset") :], size)
    return console.show(
        "documents/read",
        note=note,
        page=page,
        sections=await with_html(page.rows),
        memory_types=get_args(MemoryType),
        edge_types=get_args(LinkType),
        **await _surroundings(console, note),
    )


async def _surroundings(console: ConsoleRequest, note: Inspected) -> dict[str, Any]:
    live, shares = note.state == "live", note.state == "live" and console.governs(note.tenant_id)
    edges = await console.run(list_edges, document_id=note.id) if note.state != "deleted" else []
    neighbours = [charts.Neighbour.of(note.id, edge) for edge in edges]
    return {
        "neighbours": neighbours,
        "spokes": charts.spokes(neighbours),
        "related": await console.run(get_related, document_id=note.id) if live else [],
        "hot": live and any(item.id == note.id for item in await console.run(get_hot_cache)),
        "grants": await console.run(list_document_grants, document_id=note.id) if shares else None,
    }
