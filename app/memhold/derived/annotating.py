"""The job that has the language model describe a note after it is stored."""

from itertools import islice

import structlog
from pydantic import BaseModel

from memhold.core.operation import Call, Effect, staged_operation
from memhold.derived import annotations, passages, writing
from memhold.derived.assistant import (
    Assistant,
    Line,
    Reading,
    Word,
    asking_for,
    assistant_for,
    distinct,
)
from memhold.derived.worker import OfNote, working_through
from memhold.errors import Unavailable
from memhold.storage import queries
from memhold.storage.rules import OnDocument

SECTIONS_ANNOTATED = 20
# Annotations are asked for by nobody, so they leave half of the quota for what is.
ANNOTATIONS_SHARE = 0.5
MAX_KEYWORDS, MAX_TAGS = 7, 5

log = structlog.get_logger(__name__)


class Description(BaseModel):
    summary: Line
    context: Line
    keywords: list[Word] = asking_for(3, MAX_KEYWORDS)
    tags: list[Word] = asking_for(2, MAX_TAGS)


@staged_operation(access=OnDocument("editor"), effect=Effect.WRITE, toolset=None)
async def annotate_note(call: Call, args: OfNote) -> None:
    """Describe a note that has no annotation. If the model fails, it stays without."""
    async with call.transaction() as tx:
        assistant = await assistant_for(tx)
        read = await passages.of_documents(tx, [args.document_id], sections=SECTIONS_ANNOTATED)
        annotated = await annotations.of(tx, await queries.by_id(tx, args.document_id))
    if annotated or not (assistant and read):
        return
    try:
        described = await _describe(assistant, Reading(read))
    except Unavailable as error:
        log.warning("note left without an annotation", cause=str(error))
        return
    async with call.transaction() as tx:
        (note,) = await writing.lock_sources(tx, read)
        await annotations.put(
            tx,
            note,
            model=assistant.model,
            summary=" ".join(islice(passages.sentences(described.summary), 2)),
            context=next(passages.sentences(described.context), None),
            keywords=distinct(described.keywords)[:MAX_KEYWORDS],
            tags=distinct(described.tags)[:MAX_TAGS],
            section_ids=[passage.section_id for passage in read],
        )


async def _describe(assistant: Assistant, reading: Reading) -> Description:
    task = (
        "The passages are one note. Give a summary of at most two sentences, one sentence on its "
        "context, 3-7 keywords and 2-5 broad tags."
    )
    described = await assistant.ask(
        Description, task, reading.data(), max_tokens=512, quota_share=ANNOTATIONS_SHARE
    )
    if not reading.support(described.summary, list(reading.numbered)):
        raise assistant.unfounded()
    return described


ANNOTATE_NOTES = working_through("annotate_notes", annotate_note)
