"""Jobs that complete the index: pending vectors, large tenants' graphs and lists, and old terms."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

import structlog
from pydantic import BaseModel

from memhold.core import NoPayload, Services, Tx, job, system_transaction
from memhold.core.jobs import for_each
from memhold.embeddings.base import TextRefused
from memhold.errors import MemholdError
from memhold.index import graphs, keywords, lists, spaces, vectors
from memhold.index.models import Model
from memhold.index.vectors import Pending

LOT = 64
# After about so many the job goes to the back of the queue, and other tenants have a turn.
PIECES_PER_TURN = 512
PIECE_CHARS = 200

log = structlog.get_logger(__name__)


class OfTenant(BaseModel):
    tenant_id: UUID


async def embed_lot(services: Services, model: Model, tenant_id: UUID) -> int:
    """Embeds some of a tenant's pending sections, and says how many it took on."""
    return len(await _embed_lot(services, model, tenant_id))


async def _embed_lot(services: Services, model: Model, tenant_id: UUID) -> list[Pending]:
    async with system_transaction(services, tenant_id) as tx:
        sections = await vectors.next_pending(tx.conn, model.space, tenant_id, limit=LOT)
    if sections:
        await _embed_or_set_aside(services, model, tenant_id, sections)
    return sections


async def _embed_or_set_aside(
    services: Services, model: Model, tenant_id: UUID, sections: list[Pending]
) -> None:
    """Only an outage is raised. After any other failure, each section is tried alone."""
    try:
        await _embed(services, model, tenant_id, sections, bulk=True)
    except Exception as error:
        if isinstance(error, MemholdError) and not isinstance(error, TextRefused):
            raise
        if len(sections) > 1:
            for section in sections:
                await _embed_or_set_aside(services, model, tenant_id, [section])
            return
        section_id = sections[0].id
        if isinstance(error, TextRefused):
            log.warning("section set aside", section_id=str(section_id), cause=str(error))
        else:
            log.exception("section set aside", section_id=str(section_id))
        async with system_transaction(services, tenant_id) as tx:
            await vectors.set_aside(tx.conn, model.space, tenant_id, section_id)


async def embed_edited(services: Services, tenant_id: UUID, section_ids: Sequence[UUID]) -> bool:
    """Does the job's work at once, for a small edit. False if any is left to the job."""
    if not 0 < len(section_ids) <= LOT:
        return not section_ids

    async def still_pending() -> list[Pending]:
        async with system_transaction(services, tenant_id) as tx:
            return await vectors.next_pending(
                tx.conn, model.space, tenant_id, limit=LOT, only=section_ids
            )

    # The edit is committed, so nothing here may fail it.
    with suppress(MemholdError):
        model = await services.models.active()
        sections = await still_pending()
        if sum(len(section.text) for section in sections) < vectors.STEP_CHARS:
            done = await _embed(services, model, tenant_id, sections, bulk=False)
            return done == len(sections) or not await still_pending()  # the job may have been first
    return False


async def _embed(
    services: Services, model: Model, tenant_id: UUID, sections: list[Pending], *, bulk: bool
) -> int:
    """Says how many of the sections now have all their vectors."""
    embedded = await vectors.embed_pending(model.embedder, sections, bulk=bulk)
    async with system_transaction(services, tenant_id) as tx:
        return await vectors.complete(tx.conn, model.space, tenant_id, sections, embedded)


async def queue_embedding(tx: Tx, tenant_id: UUID, *, delay: timedelta | None = None) -> None:
    if (key := f"embed:{tenant_id}") not in tx.queued:
        tx.queued.add(key)
        await embed_pending.enqueue(tx.conn, OfTenant(tenant_id=tenant_id), delay=delay)


@job()
async def embed_pending(services: Services, payload: OfTenant) -> None:
    await services.models.active()
    # Read anew, because this process may not have noticed a switch of models yet.
    async with services.db.connection() as conn:
        (space,) = await spaces.in_state(conn, "active")
        # Each write queues a job, which must not give its tenant that many turns.
        await embed_pending.drop_repeats(conn, payload)
    model = await services.models.of(space)
    pieces = 0
    while pieces < PIECES_PER_TURN:
        if not (sections := await _embed_lot(services, model, payload.tenant_id)):
            return
        pieces += sum(1 + len(section.text) // PIECE_CHARS for section in sections)
    async with services.db.transaction() as conn:
        await embed_pending.drop_repeats(conn, payload)
        await embed_pending.enqueue(conn, payload)


@job(every=lambda _: timedelta(minutes=1))
async def retry_embeddings(services: Services, _: NoPayload) -> None:
    async with system_transaction(services) as tx:
        for tenant_id in await vectors.tenants_to_retry(tx.conn):
            await queue_embedding(tx, tenant_id)


@job(every=lambda _: timedelta(minutes=1), at_boot=True)
async def align_graphs(services: Services, _: NoPayload) -> None:
    async with system_transaction(services) as tx:
        sizes = await graphs.tenant_sizes(tx.conn)
    async with services.db.connection(lengthy=True) as conn:
        for space in await spaces.in_state(conn, "active", "building"):
            await graphs.align(conn, space, sizes)


@job(every=lambda _: timedelta(minutes=1), at_boot=True)
async def align_lists(services: Services, _: NoPayload) -> None:
    async def align(tenant_id: UUID) -> None:
        async with system_transaction(services, tenant_id) as tx:
            await lists.enlist(tx.conn, tenant_id)
        async with system_transaction(services, tenant_id) as tx:
            await tx.lift_limits()
            await lists.align(tx.conn, tenant_id, sizes[tenant_id])

    async with system_transaction(services) as tx:
        sizes = await lists.tenant_sizes(tx.conn)
    await for_each(sizes, align)


@job(at_boot=True)
async def renew_terms(services: Services, _: NoPayload) -> None:
    async def renew(key: tuple[UUID, UUID]) -> None:
        async with system_transaction(services, key[0]) as tx:
            await keywords.renew(tx.conn, *key)

    async with system_transaction(services) as tx:
        outdated = await keywords.outdated(tx.conn)
    await for_each(outdated, renew)
