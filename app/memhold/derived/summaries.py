"""An overview of a set of notes."""

from datetime import datetime

from pydantic import Field

from memhold.core import AnyReader, Call, Effect, staged_operation
from memhold.db.sql import Params
from memhold.derived import passages
from memhold.derived.assistant import Guidance, Prose, assistant_for, prose_or_warning
from memhold.derived.passages import Quote
from memhold.schemas import IfSet, Limit, Maybe, Result
from memhold.storage import previews
from memhold.storage.selectors import Selectors
from memhold.usage.stats import Keyword, top_keywords


class SummarizeMemory(Selectors):
    limit: Limit = Field(50, description="How many of the newest notes to quote")
    guidance: Guidance | None = Field(None, description="For the LLM, if there is one")


class Summary(Result):
    count: int
    oldest: Maybe[datetime] = None
    newest: Maybe[datetime] = None
    top_keywords: list[Keyword]
    quotes: list[Quote]
    prose: Maybe[Prose] = None
    warnings: IfSet[list[str]]


@staged_operation(
    access=AnyReader(), effect=Effect.READ, toolset="curation", begins_in_transaction=True
)
async def summarize_memory(call: Call, args: SummarizeMemory) -> Summary:
    """Get an overview of the selected notes: count, dates, top keywords, and the first sentence
    of each of the newest, cited. Stores nothing."""
    async with call.transaction() as tx:
        bind, corpus = Params(), args.corpus(tx)
        chosen = f"documents d WHERE {corpus.documents(bind)}"
        ((count, oldest, newest),) = await tx.conn.fetch(
            f"SELECT count(*), min(d.occurred_at), max(d.occurred_at) FROM {chosen}", *bind
        )
        latest = await tx.conn.fetch(
            f"""SELECT d.id FROM {chosen} AND d.derived_by IS NULL AND {previews.QUOTABLE}
                ORDER BY d.occurred_at DESC, d.path LIMIT {bind(args.limit)}""",
            *bind,
        )
        keywords = await top_keywords(tx, corpus)
        read = await passages.of_documents(tx, [key for (key,) in latest])
        assistant = await assistant_for(tx, args.guidance)
    prose, warnings = await prose_or_warning(assistant, "Summarise the passages.", read)
    quotes = [passage.opening() for passage in read]
    extent = {"count": count, "oldest": oldest, "newest": newest}
    return Summary(**extent, top_keywords=keywords, quotes=quotes, prose=prose, warnings=warnings)
