"""Routes that find, read and change notes."""

from contextlib import suppress

from starlette.responses import JSONResponse, Response

from memhold.curation import lint, merging, queue, verifying
from memhold.curation.guard import SimilarExists
from memhold.curation.refine import refining
from memhold.derived import summaries
from memhold.documents import (
    deleting,
    editing,
    history,
    listing,
    mining,
    reading,
    restoring,
    storing,
    updating,
)
from memhold.documents import linking as links
from memhold.errors import Conflict, MemholdError
from memhold.search import chatgpt, related, searching
from memhold.server.api.endpoint import ApiCall, delete, get, patch, post
from memhold.storage.results import DocumentView
from memhold.usage import hot, outcomes, stats
from memhold.usage.mining import logs

_READ_BACK = set(reading.AnnotatedDocument.model_fields)


async def _store(call: ApiCall) -> Response:
    """Answers with the document itself, and what `store_memory` says of it."""
    arguments = await call.arguments()
    stored = await call.run(storing.store_memory, arguments)
    answer = stored.model_dump(mode="json", exclude={"sections"})
    if isinstance(stored, SimilarExists):
        raise Conflict(stored.hint, **answer)
    # The write has happened, so a failure to read it back must not be reported as its own.
    with suppress(MemholdError):
        which = {"document_id": stored.id, "tenant_id": arguments.get("tenant_id")}
        document = await call.run(reading.inspect_document, which)  # which counts no use
        answer |= document.model_dump(mode="json", include=_READ_BACK)
    return JSONResponse(answer, 201, {"Location": f"/api/documents/{stored.id}"})


ENDPOINTS = [
    get("/search", searching.search_memory, aliases={"query": "q"}),
    get("/index", listing.generate_index),
    get("/documents", listing.browse_documents),
    get("/paths", listing.list_documents),
    post("/documents", storing.store_memory, status=201, handler=_store, result=DocumentView),
    get("/documents/by-path", reading.get_document),
    get("/documents/{document_id}", reading.get_document_by_id),
    patch("/documents/{document_id}", editing.update_title),
    delete("/documents/{document_id}", deleting.delete_document, status=204),
    patch("/documents/{document_id}/attributes", updating.update_memory),
    get("/documents/{document_id}/related", related.get_related),
    get("/related", related.get_related),
    get("/documents/{document_id}/history", history.get_document_history),
    post("/documents/{document_id}/restore", restoring.restore_document),
    get("/documents/{document_id}/edges", links.list_edges),
    post("/edges", links.link_documents, status=201),
    delete("/edges/{edge_id}", links.unlink_documents, status=204),
    get("/sections/stale", verifying.list_stale_sections),
    patch("/sections/{section_id}", editing.update_section),
    post("/sections/{section_id}/verify", verifying.mark_verified, status=204),
    post("/recall/{recall_id}/outcome", outcomes.report_recall_outcome),
    get("/lint", lint.lint_memory),
    get("/cleanup", queue.get_cleanup_queue),
    post("/cleanup/{queue_id}/resolve", queue.mark_cleanup_done),
    post("/merge", merging.merge_documents),
    post("/forget", deleting.forget),
    post("/refine", refining.refine_memories),
    get("/summary", summaries.summarize_memory),
    get("/stats", stats.memory_stats),
    get("/stats/activity", stats.memory_activity),
    get("/hot-cache", hot.get_hot_cache),
    post("/logs", logs.log_output, status=201),
    post("/patterns", mining.mine_patterns),
    get("/chatgpt/search", chatgpt.search),
    get("/chatgpt/fetch", chatgpt.fetch),
]
