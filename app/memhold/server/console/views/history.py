"""What a note used to say, and going back to it."""

import asyncio
from uuid import UUID

from starlette.responses import Response

from memhold.documents.history import VersionView, get_document_history
from memhold.documents.reading import inspect_document
from memhold.documents.restoring import restore_document
from memhold.errors import NotFound
from memhold.server.console import diff
from memhold.server.console.dispatch import Console, Views
from memhold.server.console.request import ConsoleRequest

views = Views()


@views.get("/documents/{document_id}/history")
async def history(console: Console, document_id: UUID) -> Response:
    note = await console.run(inspect_document, document_id=document_id)
    page = await console.page(get_document_history, document_id=document_id)
    number = console.number("version", page.rows[0].version if page.rows else 0)
    chosen = await _version(console, document_id, number)
    earlier = await _version(console, document_id, number - 1) if chosen else None
    old, new = earlier.content if earlier else "", chosen.content if chosen else None
    rows = None if old is None or new is None else await asyncio.to_thread(diff.diff, old, new)
    return console.show(
        "documents/history", note=note, page=page, chosen=chosen, earlier=earlier, rows=rows
    )


@views.post("/documents/{document_id}/restore")
async def restore(console: Console) -> Response:
    restored = await console.submit(restore_document)
    return console.done(f"Restored, as version {restored.version}.", console.note_url(restored.id))


async def _version(console: ConsoleRequest, document_id: UUID, number: int) -> VersionView | None:
    """None for one that was not kept."""
    try:
        (version,) = await console.run(
            get_document_history, document_id=document_id, version=number
        )
    except NotFound:
        return None
    return version
