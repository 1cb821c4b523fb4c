"""Consolidation: archives exact copies, and queues near copies for a person to review."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from pydantic import BaseModel

from memhold.attributes import ATTRIBUTES, carried
from memhold.authz import tuples
from memhold.core import Tx
from memhold.curation import queue
from memhold.curation.merging import within_limits
from memhold.curation.refine.actions import Action, Run, record
from memhold.db.sql import Params
from memhold.derived import passages
from memhold.derived.assistant import Line, PassageNumber, Reading, asking_for, assistant_for
from memhold.errors import InvalidInput, Unavailable
from memhold.index.corpus import Corpus
from memhold.ranking import grouping
from memhold.storage import drafts, links, queries, writer
from memhold.storage.document import Document

LEAST_SIMILARITY = 0.85
PAIRS_READ_BY_THE_MODEL = 10

# Journals repeat themselves by nature.
_COMPARABLE = "d.doc_type <> 'journal'"
# What copies have in common. The same words in another place or about another owner say something
# else.
_SAME_IN_COPIES = ", ".join(
    [
        "sha256(convert_to(d.content, 'UTF8')), nullif(d.title, d.slug), d.category, d.subcategory",
        *(f"d.{name}" for name, attribute in ATTRIBUTES.items() if not attribute.carry),
    ]
)
_EVER_QUEUED = "SELECT tenant_id, doc_a_id, doc_b_id FROM cleanup_pairs"
_DISPUTED = "SELECT tenant_id, source_id, target_id FROM edges WHERE edge_type = 'contradicts'"


class Pair(NamedTuple):
    newer: Document
    older: Document
    similarity: float

    @property
    def ids(self) -> tuple[UUID, UUID]:
        return self.newer.id, self.older.id

    @property
    def notes(self) -> list[Document]:
        return [self.newer, self.older]


class Contradiction(BaseModel):
    first: PassageNumber
    second: PassageNumber
    reason: Line


class Contradictions(BaseModel):
    contradictions: list[Contradiction] = asking_for(0, PAIRS_READ_BY_THE_MODEL)


async def consolidate(run: Run) -> None:
    model = await run.call.services.models.active()
    async with run.call.transaction() as tx:
        copies = await _copies(tx, run.scope(tx), limit=run.room)
        notes = await run.newest(tx, _COMPARABLE)
        going = {pair.older.id for pair in copies}
        vectors = await grouping.of_documents(tx, model, [key for key in notes if key not in going])
        queued = await _known_pairs(tx, _EVER_QUEUED, list(vectors))
        disputed = await _known_pairs(tx, _DISPUTED, list(vectors))
        least = max(LEAST_SIMILARITY, await tx.duplicate_threshold())
    clusters = await asyncio.to_thread(grouping.clusters, model, vectors, least=least)
    near = [
        Pair(notes[cluster.leader], notes[other], similarity)
        for cluster in clusters
        for other, similarity in cluster.others.items()
    ]
    near.sort(key=lambda pair: (frozenset(pair.ids) in queued, -pair.similarity))

    steps = [(run.plan("supersede", pair.notes, "identical text"), pair) for pair in copies]
    for pair in near:
        if run.room and frozenset(pair.ids) not in queued:
            reason = "close in meaning; review it with get_cleanup_queue"
            action = run.plan("queue_merge", pair.notes, reason, similarity=pair.similarity)
            steps.append((action, pair))
    undisputed = [pair for pair in near if frozenset(pair.ids) not in disputed]
    steps += await _contradictions(run, undisputed[: min(run.room, PAIRS_READ_BY_THE_MODEL)])
    if not run.args.dry_run:
        async with run.call.transaction() as tx:
            await _apply(tx, run, steps)


async def _copies(tx: Tx, scope: Corpus, *, limit: int) -> list[Pair]:
    """Each copy with the one that stays: the one that expires last, and among those the newest.

    Copies have the same grants too, since whoever may read only one of them must not lose it.
    """
    bind = Params()
    rows = await tx.conn.fetch(
        f"""WITH d AS MATERIALIZED (
                SELECT id, path, expires_at, occurred_at,
                       rank() OVER (ORDER BY {_SAME_IN_COPIES}) AS likeness
                FROM documents d WHERE {scope.documents(bind)} AND {_COMPARABLE})
            SELECT keeper, id FROM (
                SELECT id, path, first_value(id) OVER (
                    PARTITION BY likeness, {tuples.grants_sql("d.id")}
                    ORDER BY expires_at DESC NULLS FIRST, occurred_at DESC, path) AS keeper
                FROM d
            ) ranked WHERE id <> keeper ORDER BY path LIMIT {bind(limit)}""",
        *bind,
    )
    ids = [key for row in rows for key in row]
    found = await queries.where(tx, "d.tenant_id = $1 AND d.id = ANY ($2)", tx.tenant_id, ids)
    by_id = {document.id: document for document in found}
    # One of a pair may have been erased between the two statements.
    return [Pair(by_id[a], by_id[b], 1) for a, b in rows if a in by_id and b in by_id]


async def _known_pairs(tx: Tx, pairs: str, ids: Sequence[UUID]) -> set[frozenset[UUID]]:
    query = f"SELECT a, b FROM ({pairs}) p (tenant_id, a, b) WHERE tenant_id = $1 AND a = ANY ($2)"
    return set(map(frozenset, await tx.conn.fetch(query, tx.tenant_id, ids)))


async def _contradictions(run: Run, pairs: Sequence[Pair]) -> list[tuple[Action, Pair]]:
    async with run.call.transaction() as tx:
        if not (assistant := await assistant_for(tx, run.args.guidance)):
            return []
        reading = Reading(await passages.of_documents(tx, [k for p in pairs for k in p.ids]))
    numbers = {passage.document_id: number for number, passage in reading.numbered.items()}
    quoted = [pair for pair in pairs if numbers.keys() >= set(pair.ids)]
    asked = {frozenset(numbers[key] for key in pair.ids): pair for pair in quoted}
    if not asked:
        return []
    task = "Name those of the pairs of passages that cannot both be true, if any, and say why."
    try:
        data = reading.data() | {"pairs": [sorted(both) for both in asked]}
        reply = await assistant.ask(Contradictions, task, data)
    except Unavailable as error:
        run.warnings.append(f"No contradictions were looked for. {error.message}")
        return []
    steps = []
    for found in reply.contradictions:
        if pair := asked.pop(frozenset([found.first, found.second]), None):
            cited = [reading.numbered[number].section_id for number in (found.first, found.second)]
            action = run.plan(
                "contradict",
                pair.notes,
                found.reason,
                derived_by=assistant.model,
                section_ids=cited,
            )
            steps.append((action, pair))
    return steps


async def _apply(tx: Tx, run: Run, steps: Sequence[tuple[Action, Pair]]) -> None:
    await links.one_superseder_at_a_time(tx)
    planned = {(note.id, note.version) for _, pair in steps for note in pair.notes}
    lock = "d.tenant_id = $1 AND d.id = ANY ($2) ORDER BY d.id FOR NO KEY UPDATE OF d"
    current = await queries.where(tx, lock, tx.tenant_id, [key for key, _ in planned])
    same = {note.id for note in current if (note.id, note.version) in planned}
    # A grant makes no new version, so copies are compared once more.
    locked = run.scope(tx).narrowed(lambda bind: [f"d.id = ANY ({bind(list(same), 'uuid[]')})"])
    copies = {pair.ids for pair in await _copies(tx, locked, limit=len(steps))}
    for action, pair in steps:
        if not (pair.ids in copies if action.action == "supersede" else same.issuperset(pair.ids)):
            action.skip("one of the notes changed meanwhile")
            continue
        if action.action == "supersede":
            try:
                await _carry_attributes(tx, pair)
            except InvalidInput as error:
                action.skip(error.message)
                continue
            await links.link(tx, *pair.ids, "supersedes")
        elif action.action == "queue_merge":
            await links.link(tx, *pair.ids, "relates_to", strength=pair.similarity, automatic=True)
            await queue.add(tx, {pair.ids: pair.similarity})
        else:
            label = f"suggested by {action.derived_by}"
            await links.link(tx, *pair.ids, "contradicts", label=label, automatic=True)
        await record(tx, action)


async def _carry_attributes(tx: Tx, pair: Pair) -> None:
    keeper = await queries.lock(tx, pair.newer.id)  # an earlier copy may have changed it
    columns = within_limits(keeper, carried(keeper, pair.older))
    if not columns.items() <= keeper.attributes().items():
        draft = await drafts.prepare(await queries.content_of(tx, keeper))
        await writer.revise(tx, keeper, draft, columns, change="update_attributes")
