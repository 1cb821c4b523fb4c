"""The first page: how much is remembered, and how much of it is used."""

from starlette.responses import Response

from memhold.documents.listing import list_documents
from memhold.server.console import charts
from memhold.server.console.dispatch import Views, Visiting
from memhold.usage.stats import memory_activity, memory_stats

views = Views()


@views.get("")
async def overview(visit: Visiting) -> Response:
    return visit.show(
        "overview",
        tenant=await visit.named_tenant(),
        stats=await visit.run(memory_stats),
        days=await visit.run(memory_activity, days=visit.number("days", 30)),
        recent=await visit.run(list_documents, order="recent", limit=6),
        axis_top=charts.axis_top,
    )
