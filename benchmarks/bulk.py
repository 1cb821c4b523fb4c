"""Fills a local server's database by memhold's own write path, without /mcp or the model."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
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
from memhold.embeddings.pieces import Piece
from memhold.index.vectors import Embedded, label
from memhold.ranking.query import Query, prepare_query
from memhold.search.searching import SearchMemory, search_memory
from memhold.settings.boot import Settings
from memhold.storage import drafts, paths, writer
from memhold.storage.drafts import Draft
from memhold.storage.index_jobs import align_graphs

DOCUMENTS_PER_TRANSACTION = 20
WRITERS = 3


@asynccontextmanager
async def attached(server: LocalServer) -> AsyncIterator[Services]:
    settings = Settings(database_url=None, memory_data_dir=server.data_dir)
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


async def write(services: Services, contents: Mapping[UUID, Sequence[Draft]]) -> None:
    """Fills each tenant, then does the upkeep that would otherwise fall amid the timings."""
    writers = asyncio.Semaphore(WRITERS)

    async def fill(tenant_id: UUID) -> None:
        async with writers:
            await _write(services, tenant_id, contents[tenant_id])

    await asyncio.gather(*map(fill, sorted(contents, key=lambda key: -len(contents[key]))))
    await align_graphs.handler(services, NoPayload())
    async with services.db.connection() as conn:
        await conn.execute("VACUUM (ANALYZE)")


async def _write(services: Services, tenant_id: UUID, prepared: Sequence[Draft]) -> None:
    for start in range(0, len(prepared), DOCUMENTS_PER_TRANSACTION):
        batch = prepared[start : start + DOCUMENTS_PER_TRANSACTION]
        async with system_transaction(services, tenant_id) as tx:
            for number, draft in enumerate(batch, start):
                await writer.create(tx, paths.Path("docs", None, str(number)), draft, {})
