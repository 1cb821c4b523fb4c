"""What a note used to say, and going back to it."""

import asyncio
from uuid import UUID

from starlette.responses import Response

from memhold.documents.history import VersionView, get_document_history
from memhold.documents.reading import inspect_document
from memhold.documents.restoring import restore_document
from memhold.errors import NotFound
from memhold.server.console import diff
from memhold.server.console.dispatch import Views, Visiting
from memhold.server.console.request import ConsoleRequest

views = Views()


@views.get("/documents/{document_id}/history")
async def history(visit: Visiting, document_id: UUID) -> Response:
    note = await visit.run(inspect_document, document_id=document_id)
    page = await visit.page(get_document_history, document_id=document_id)
    number = visit.number("version", page.rows[0].version if page.rows else 0)
    chosen = await _version(visit, document_id, number)
    earlier = await _version(visit, document_id, number - 1) if chosen else None
    old, new = earlier.content if earlier else "", chosen.content if chosen else None
    rows = None if old is None or new is None else await asyncio.to_thread(diff.diff, old, new)
    return visit.show(
        "documents/history", note=note, page=page, chosen=chosen, earlier=earlier, rows=rows
    )


@views.post("/documents/{document_id}/restore")
async def restore(visit: Visiting) -> Response:
    restored = await visit.submit(restore_document)
    return visit.done(f"Restored, as version {restored.version}.", visit.note_url(restored.id))


async def _version(visit: ConsoleRequest, document_id: UUID, number: int) -> VersionView | None:
    """None for one that was not kept."""
    try:
        (version,) = await visit.run(get_document_history, document_id=document_id, version=number)
    except NotFound:
        return None
    return version
