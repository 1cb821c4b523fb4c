"""Jobs that keep the index fit: graphs for large tenants, and terms of the current tokeniser."""

from datetime import timedelta

from memhold.core import NoPayload, Services, job, system_transaction
from memhold.index import graphs, keywords, spaces


@job(every=lambda _: timedelta(minutes=1), at_boot=True)
async def align_graphs(services: Services, _: NoPayload) -> None:
    async with system_transaction(services) as tx:
        sizes = await graphs.tenant_sizes(tx.conn)
    async with services.db.connection() as conn:
        for space in await spaces.in_state(conn, "active", "building"):
            await graphs.align(conn, space, sizes)


@job(at_boot=True)
async def renew_terms(services: Services, _: NoPayload) -> None:
    async with system_transaction(services) as tx:
        outdated = await keywords.outdated(tx.conn)
    for tenant_id, document_id in outdated:
        async with system_transaction(services) as tx:
            await keywords.renew(tx.conn, tenant_id, document_id)
