"""The search operation."""

from collections.abc import Sequence
from typing import Literal
from uuid import UUID

from pydantic import Field

from memhold.core import AnyReader, Call, Effect, Tx, staged_operation
from memhold.derived import answers
from memhold.derived.answers import Answer
from memhold.derived.assistant import Guidance, assistant_for
from memhold.errors import Unavailable
from memhold.index import postings
from memhold.ranking import hits, ranking
from memhold.ranking.hits import Hit
from memhold.ranking.query import Query, prepare_query
from memhold.ranking.ranking import Ranked
from memhold.schemas import Arguments, IfSet, Limit, Maybe, Result
from memhold.search import ordering
from memhold.storage import mismatches, staleness
from memhold.storage.selectors import QueryText, Selectors
from memhold.usage import counts, outcomes, stats

# Of the best calibrated similarity. A question is far less like its answer than a duplicate is.
HIGH_CONFIDENCE, MEDIUM_CONFIDENCE = 0.6, 0.45
HITS_THAT_COUNT_AS_USE = 3

Confidence = Literal["high", "medium", "low"]


class Question(Arguments):
    query: QueryText = Field(description="A question, keywords or an exact identifier")
    limit: Limit = 10
    snippet: bool = Field(False, description="Return short excerpts")


class SearchMemory(staleness.ForceRead, Selectors, Question):
    semantic_weight: float | None = Field(None, ge=0, le=1, description="0 keywords, 1 meaning")
    min_similarity: float | None = Field(None, ge=0, le=1, description="Drop hits below it, 0-1")
    rank: Literal["relevance", "priority"] = "relevance"
    rerank: bool = Field(False, description="Slower, more exact")
    response: Literal["memories", "answer", "both"] = Field(
        "memories", description="answer quotes the best sentences"
    )
    expand: bool = Field(False, description="Also try an LLM's rephrasings")
    guidance: Guidance | None = None
    explain: bool = False

    @property
    def reads_use(self) -> bool:
        return self.explain or self.rank == "priority"

    @property
    def depth(self) -> int:
        """How many hits to rank, so that the later steps have some to choose from."""
        by_priority = ordering.PRIORITY_DEPTH * (self.rank == "priority")
        return max(self.limit, ordering.RERANK_DEPTH * self.rerank, by_priority)


class Found(Result):
    recall_id: UUID | None
    results: list[Hit]
    answer: Maybe[Answer] = None
    confidence: Confidence
    gated_count: int
    degraded: IfSet[bool] = False
    # With `explain`: how many of the searched sections can so far be found only by keyword.
    pending_embeddings: IfSet[int] = 0
    # What was asked for and could not be done.
    warnings: IfSet[list[str]] = Field(default_factory=list)


@staged_operation(
    access=AnyReader(), effect=Effect.READ, toolset="everyday", begins_in_transaction=True
)
async def search_memory(call: Call, args: SearchMemory) -> Found:
    """Find whole sections by meaning and by keyword, to browse a subject. For a question, recall
    is shorter. Hits of low relevance are probably not about the query."""
    others, warnings = await _rephrase(call, args) if args.expand else ([], [])
    query, found = await _search(call, args, [args.query, *others])
    found.degraded = query.degraded
    found.warnings += warnings
    if args.min_similarity and (query.degraded or not query.model.space.has_vectors):
        found.warnings.append("min_similarity was ignored: this search compared keywords only.")
    if args.response != "memories":
        found.answer, warnings = await answers.answer(
            call, query, found.results, guidance=args.guidance
        )
        found.warnings += warnings
    if args.response == "answer":
        found.results = []
    if args.snippet:
        chars = call.services.live.current.snippet_chars
        shown = [hit for hit in found.results if hit.content is not None]
        for hit, window in zip(shown, await hits.windows(shown, query.terms, chars), strict=True):
            hit.content, hit.snippet_centered = window
    return found


async def _rephrase(call: Call, args: SearchMemory) -> tuple[list[str], list[str]]:
    """Other wordings of the query, and any warnings. An empty corpus is not worth an LLM's time."""
    if not call.services.llm:
        return [], []
    async with call.transaction() as tx:
        assistant = await assistant_for(tx, args.guidance)
        if not assistant or (await postings.gather(tx.conn, args.corpus(tx), [])).is_empty:
            return [], []
    return await answers.rephrase(assistant, args.query)


async def _search(call: Call, args: SearchMemory, phrasings: Sequence[str]) -> tuple[Query, Found]:
    async with prepare_query(call, phrasings, args.corpus) as (tx, queries):
        ranked = await _rank(tx, args, queries)
        results = await hits.load(tx, ranked, force=args.force_read)
        if not (args.rerank and results):
            return queries[0], await _serve(tx, args, ranked, results)

    warnings = []
    try:
        results = await ordering.rerank(call.services.models.reranker, queries[0], results)
    except Unavailable as error:
        warnings.append(f"rerank was skipped: {error.message}")
    async with call.transaction() as tx:
        found = await _serve(tx, args, ranked, results)
    found.warnings += warnings
    return queries[0], found


async def _rank(tx: Tx, args: SearchMemory, queries: Sequence[Query]) -> list[Ranked]:
    """A section that several phrasings find keeps its best score."""
    ranked = []
    for query in queries:
        ranked += await ranking.rank(
            tx, query, limit=args.depth, semantic_weight=args.semantic_weight
        )
    best: dict[UUID, Ranked] = {}
    for item in sorted(ranked, key=lambda item: -item.score):
        best.setdefault(item.section_id, item)
    return list(best.values())[: args.depth]


async def _serve(tx: Tx, args: SearchMemory, ranked: list[Ranked], results: list[Hit]) -> Found:
    """Cuts to the limit, and records what is served. A plain search takes no statement here."""
    if args.rerank or args.explain or args.rank == "priority":
        priorities = await ordering.priorities(tx, results)
        # Access may have changed while the reranker ran.
        results = [hit for hit in results if hit.document_id in priorities]
        if args.rank == "priority":
            results = ordering.by_priority(results, priorities)
        if args.explain:
            ordering.explain(results, ranked, priorities)
    best = results[: args.limit]
    least = args.min_similarity or -1
    kept = [hit for hit in best if hit.similarity is None or hit.similarity >= least]
    await staleness.audit_forced(tx, args, ((hit.tenant_id, hit.document_id) for hit in kept))
    return Found(
        recall_id=_record(tx, kept, as_use=not args.explain) if kept else None,
        results=kept,
        confidence=_confidence(max((hit.similarity or 0 for hit in kept), default=0)),
        gated_count=len(best) - len(kept),
        pending_embeddings=await stats.count_pending(tx, args.corpus(tx)) if args.explain else 0,
        warnings=[] if results else await mismatches.unmatched(tx, args),
    )


def _confidence(similarity: float) -> Confidence:
    if similarity >= HIGH_CONFIDENCE:
        return "high"
    return "medium" if similarity >= MEDIUM_CONFIDENCE else "low"


def _record(tx: Tx, served: Sequence[Hit], *, as_use: bool) -> UUID | None:
    """Gives the receipt's id, if receipts are kept."""
    # Every search has a top three, even when nothing is about the query.
    used = {
        (hit.tenant_id, hit.document_id)
        for hit in served[:HITS_THAT_COUNT_AS_USE]
        if as_use and hit.relevance != "low"
    }
    counts.record(tx, used)
    return outcomes.record_search(tx, [hit.section_id for hit in served])
