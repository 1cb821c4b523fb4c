"""The first page: how much is remembered, and how much of it is used."""

from starlette.responses import Response

from memhold.documents.listing import list_documents
from memhold.server.console import charts
from memhold.server.console.dispatch import Console, Views
from memhold.usage.stats import memory_activity, memory_stats

views = Views()


@views.get("")
async def overview(console: Console) -> Response:
    return console.show(
        "overview",
        tenant=await console.named_tenant(),
        stats=await console.run(memory_stats),
        days=await console.run(memory_activity, days=console.number("days", 30)),
        recent=await console.run(list_documents, order="recent", limit=6),
        axis_top=charts.axis_top,
    )
