"""Writing a note. Whatever goes wrong, the answer is the editor with what was typed."""

import asyncio
from typing import Any
from uuid import UUID

from starlette.responses import Response

from memhold.curation.guard import SimilarExists
from memhold.documents.editing import rewrite_document
from memhold.documents.reading import Inspected, inspect_document
from memhold.documents.storing import store_memory
from memhold.errors import Conflict, Forbidden, MemholdError, NotFound
from memhold.server.console import diff, markup
from memhold.server.console.dispatch import Views, Visiting
from memhold.server.console.request import ConsoleRequest
from memhold.server.http.responses import status_of
from memhold.server.signin.handling import sentence
from memhold.text.sections import split

_ENDINGS = {"lf": "\n", "crlf": "\r\n", "cr": "\r"}
_NAMES = {ending: name for name, ending in _ENDINGS.items()}

views = Views()


@views.get("/documents/new")
async def new(visit: Visiting) -> Response:
    if not any(visit.writes(tenant.id) for tenant in visit.me.tenants):
        raise Forbidden("you may not write in any tenant. Sign in with a key that may.")
    return _new_editor(visit, tenant=await visit.named_tenant())


@views.post("/documents/new")
async def create(visit: Visiting) -> Response:
    tenant = await visit.named_tenant()
    try:
        stored = await visit.submit(
            store_memory,
            content=diff.with_endings_of("", visit.given("content"), usual="\n"),
            tags=visit.listed("tags"),
            force=bool(visit.given("reason")),
            expected_version=0,
        )
    except Conflict:
        problem = "A note already has this path. Give this one another name."
        return _new_editor(visit, 409, tenant=tenant, problem=problem)
    except MemholdError as error:
        return _new_editor(visit, status_of(error), tenant=tenant, problem=sentence(error))
    if isinstance(stored, SimilarExists):
        return _new_editor(visit, 409, tenant=tenant, similar=stored.candidates)
    return visit.done("Note saved.", visit.note_url(stored.id))


@views.get("/documents/{document_id}/edit")
async def edit(visit: Visiting, document_id: UUID) -> Response:
    return _editor(visit, await _editable(visit, document_id))


@views.post("/documents/{document_id}/edit/reveal")
async def edit_withheld(visit: Visiting, document_id: UUID) -> Response:
    reason = visit.given("reason")
    return _editor(visit, await _editable(visit, document_id, force_read=True, reason=reason))


@views.post("/documents/{document_id}/edit")
async def save(visit: Visiting, document_id: UUID) -> Response:
    typed = visit.given("content")
    try:
        note = await _editable(visit, document_id)
    except (NotFound, Forbidden) as error:
        problem = "The note is gone, or you may no longer edit it. Your text is kept below."
        return _new_editor(visit, status_of(error), problem=problem)
    usual = _ENDINGS.get(visit.given("ending"), "\n")
    content = await asyncio.to_thread(diff.with_endings_of, note.content or "", typed, usual=usual)
    version = visit.number("expected_version")
    try:
        await visit.submit(rewrite_document, content=content, expected_version=version)
    except Conflict:
        note = await visit.run(inspect_document, document_id=document_id, format="markdown")
        theirs = typed if note.content is None else note.content
        conflict = await asyncio.to_thread(diff.diff, theirs, typed)
        return _editor(visit, note, 409, text=typed, conflict=conflict)
    except MemholdError as error:
        return _editor(
            visit, note, status_of(error), text=typed, version=version, problem=sentence(error)
        )
    return visit.done("Note saved.", visit.note_url(document_id))


@views.post("/preview")
async def preview(visit: Visiting) -> Response:
    text = visit.given("content")
    outline = await asyncio.to_thread(split, text[: markup.MAX_CHARS])
    html = await markup.rendered([section.content for section in outline.sections])
    return visit.show(
        "documents/preview",
        title=outline.title,
        sections=zip(outline.sections, html, strict=True),
        cut=len(text) > markup.MAX_CHARS,
    )


async def _editable(visit: ConsoleRequest, document_id: UUID, **how: Any) -> Inspected:
    note = await visit.run(inspect_document, document_id=document_id, format="markdown", **how)
    if not note.editable:
        raise Forbidden("you may read this note, but not edit it.")
    return note


def _new_editor(visit: ConsoleRequest, status: int = 200, **context: Any) -> Response:
    blank: dict[str, Any] = {"tenant": None, "problem": None, "similar": []}
    return visit.show("documents/new", status, **blank | context)


def _editor(visit: ConsoleRequest, note: Inspected, status: int = 200, **context: Any) -> Response:
    # The ending travels in the form, since withheld text cannot be read again when saving.
    ending = visit.given("ending") or _NAMES[diff.usual_ending(note.content or "")]
    fresh = {"text": note.content, "version": note.version, "problem": None, "conflict": None}
    return visit.show("documents/edit", status, note=note, ending=ending, **fresh | context)
