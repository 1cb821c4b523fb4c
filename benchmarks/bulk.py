"""Fills a local server's database by memhold's own write path, without /mcp or the model."""

import asyncio
import random
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from uuid import UUID

import numpy as np

from benchmarks import vectors
from benchmarks.corpus import Document
from benchmarks.server import LocalServer
from memhold.authz.subject import OPERATOR
from memhold.core import Call, NoPayload, Services, Tx, open_services, system_transaction
from memhold.embeddings.base import Vectors
from memhold.embeddings.pieces import Piece
from memhold.index import graphs
from memhold.index.spaces import Space
from memhold.index.vectors import Embedded, label
from memhold.ranking.grouping import unit
from memhold.ranking.query import Query, prepare_query
from memhold.search.searching import SearchMemory, search_memory
from memhold.settings.boot import Settings
from memhold.storage import drafts, paths, writer
from memhold.storage.drafts import Draft, DraftSection
from memhold.storage.index_jobs import align_lists

DOCUMENTS_PER_TRANSACTION = 200
GRAPH_MEMORY = "2GB"


@asynccontextmanager
async def attached(server: LocalServer) -> AsyncIterator[Services]:
    settings = Settings(database_url=None, memory_data_dir=server.data_dir, slow_query_ms=0)
    async with open_services(settings) as services:
        yield services


@asynccontextmanager
async def asking(services: Services, tenant_id: UUID, text: str) -> AsyncIterator[tuple[Tx, Query]]:
    """The start of a search in this process, for looking at what /mcp does not show."""
    args = SearchMemory.parse({"query": text, "tenant_id": tenant_id})
    call = Call(services=services, subject=OPERATOR, operation=search_memory, args=args)
    async with prepare_query(call, [text], args.corpus) as (tx, (query,)):
        yield tx, query


async def prepare(services: Services, documents: Iterable[Document], *, cache: Path) -> list[Draft]:
    """Ready to be written any number of times, with vectors from the cache."""
    model = await services.models.active()
    prepared = [await drafts.prepare(document.markdown) for document in documents]
    if not model.space.has_vectors:
        return prepared
    cut = model.embedder.cut
    pieces = [
        {
            each.digest: cut(label(draft.title, each.heading), each.content)
            for each in draft.sections
        }
        for draft in prepared
    ]
    texts = [piece.text for each in pieces for section in each.values() for piece in section]
    known = await vectors.embedded(model.embedder, texts, cache=cache)

    def embedded(section: list[Piece]) -> Embedded:
        return Embedded(section, np.array([known[piece.text] for piece in section]))

    return [
        replace(draft, space=model.space, embedded={key: embedded(s) for key, s in each.items()})
        for draft, each in zip(prepared, pieces, strict=True)
    ]


def mixed(prepared: Sequence[Draft], count: int) -> Iterator[tuple[str, list[Vectors]]]:
    """Any number of different documents, each with a vector for every section.

    A section is the first half of one section's words and the second half of another's, which is
    drawn at random. Its vector is the mean of their two.
    """
    chance = random.Random(count)
    halves = [[_halves(draft, section) for section in draft.sections] for draft in prepared]
    for number in range(count):
        draft, sections, made = prepared[number % len(prepared)], [], []
        for section, (first, _, own) in zip(
            draft.sections, halves[number % len(prepared)], strict=True
        ):
            _, second, other = chance.choice(chance.choice(halves))
            sections.append((section.heading or "", f"{first} {second}"))
            made.append(unit(own + other))
        yield Document(draft.title or "", sections).markdown, made


async def with_vectors(space: Space, markdown: str, made: Sequence[Vectors]) -> Draft:
    draft = await drafts.prepare(markdown)
    embedded = {
        section.digest: Embedded([Piece(0, len(section.content), "")], vector[np.newaxis])
        for section, vector in zip(draft.sections, made, strict=True)
    }
    return replace(draft, space=space, embedded=embedded)


def _halves(draft: Draft, section: DraftSection) -> tuple[str, str, Vectors]:
    words, vector = section.content.split(), draft.embedded[section.digest].vectors[0]
    return " ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :]), vector


async def write(services: Services, tenant_id: UUID, texts: AsyncIterator[Draft]) -> None:
    """One set is written while the next is prepared."""

    async def create(first: int, lot: list[Draft]) -> None:
        async with system_transaction(services, tenant_id) as tx:
            placed = ((paths.Path("docs", None, str(n)), each) for n, each in enumerate(lot, first))
            await writer.create_all(tx, [await writer.checked(tx, *each, {}) for each in placed])

    lot, written, writing = [], 0, asyncio.create_task(asyncio.sleep(0))
    async for draft in texts:
        lot.append(draft)
        await asyncio.sleep(0)
        if len(lot) == DOCUMENTS_PER_TRANSACTION:
            await writing
            writing, written, lot = (
                asyncio.create_task(create(written, lot)),
                written + len(lot),
                [],
            )
    await writing
    if lot:
        await create(written, lot)


async def settle(services: Services) -> None:
    """Does the upkeep that would otherwise fall amid the timings."""
    async with services.db.connection(lengthy=True) as conn:
        await conn.execute("VACUUM (ANALYZE)")
    await align_lists.handler(services, NoPayload())
    async with system_transaction(services) as tx:
        sizes = await graphs.tenant_sizes(tx.conn)
    async with services.db.connection(lengthy=True) as conn:
        # A graph that grows with its tenant needs no such memory. One that is built at once does.
        await conn.execute(f"SET maintenance_work_mem = '{GRAPH_MEMORY}'")
        await graphs.align(conn, (await services.models.active()).space, sizes)
