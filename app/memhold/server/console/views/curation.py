"""Keeping a memory in good order."""

from uuid import UUID

from starlette.responses import Response

from memhold.curation.lint import lint_memory
from memhold.curation.merging import merge_documents
from memhold.curation.queue import get_cleanup_queue, mark_cleanup_done
from memhold.curation.verifying import list_stale_sections
from memhold.documents.mining import mine_patterns
from memhold.documents.reading import inspect_document
from memhold.errors import Conflict, InvalidInput
from memhold.server.console.dispatch import Views, Visiting
from memhold.server.console.request import PAGE_SIZE
from memhold.server.console.views.documents import with_html
from memhold.usage.hot import get_hot_cache

views = Views()


@views.get("/curation")
async def duplicates(visit: Visiting) -> Response:
    page = await visit.page(get_cleanup_queue)
    return visit.show("curation/duplicates", tenant=await visit.tenant(), page=page)


@views.get("/curation/compare/{first_id}/{second_id}")
async def compare(visit: Visiting, first_id: UUID, second_id: UUID) -> Response:
    notes = [await visit.run(inspect_document, document_id=key) for key in (first_id, second_id)]
    return visit.show(
        "curation/compare",
        sides=[(note, await with_html(note.sections or [])) for note in notes],
        in_first={section.content for section in notes[0].sections or [] if section.content},
    )


@views.post("/curation/merge/{first_id}/{second_id}")
async def merge(visit: Visiting, first_id: UUID, second_id: UUID) -> Response:
    winner, loser = first_id, second_id
    if visit.given("winner") == str(second_id):
        winner, loser = loser, winner
    for key in (winner, loser):
        # A section that was added since would be dropped unseen.
        note = await visit.run(inspect_document, document_id=key)
        if note.version != visit.number(f"version-{key}", note.version):
            raise Conflict("one of the notes has changed. Reload this page, and choose again.")
    kept = [*visit.form.getlist(f"keep-{winner}"), *visit.form.getlist(f"keep-{loser}")]
    if not kept:
        raise InvalidInput("tick at least one section to keep.")
    await visit.run(merge_documents, winner_id=winner, loser_id=loser, sections_to_keep=kept)
    return visit.done("Notes merged.", visit.note_url(winner))


@views.post("/curation/pairs/{queue_id}/dismiss")
async def dismiss(visit: Visiting) -> Response:
    await visit.submit(mark_cleanup_done, resolution="false_positive")
    return visit.done("Both are kept. This pair will not come back.")


@views.get("/curation/stale")
async def stale(visit: Visiting) -> Response:
    page = await visit.page(list_stale_sections)
    return visit.show("curation/stale", tenant=await visit.named_tenant(), page=page)


@views.get("/curation/lint")
async def lint(visit: Visiting) -> Response:
    page = await visit.page(lint_memory, checks=visit.listed("check"))
    return visit.show("curation/lint", tenant=await visit.tenant(), page=page)


@views.get("/curation/mined")
async def mined(visit: Visiting) -> Response:
    offset = visit.number("offset")
    mining = await visit.run(mine_patterns, action="list", limit=PAGE_SIZE + 1, offset=offset)
    return visit.show("curation/mined", mining=mining, page=visit.paged(mining.candidates))


@views.post("/curation/mined")
async def mine(visit: Visiting) -> Response:
    mining = await visit.submit(mine_patterns)
    if any(approval.status == "similar_exists" for approval in mining.approvals):
        raise Conflict("a note already says much the same. Reject this candidate.")
    news = {"approve": "Saved as a note.", "reject": "Rejected. It will not come back."}
    return visit.done(news.get(visit.given("action"), "Logs mined."))


@views.get("/curation/hot")
async def hot(visit: Visiting) -> Response:
    items = await visit.run(get_hot_cache)
    return visit.show("curation/hot", tenant=await visit.named_tenant(), items=items)
