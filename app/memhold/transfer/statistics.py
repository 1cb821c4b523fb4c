"""Keeps the planner informed while a tenant grows faster than autovacuum looks.

It takes a tenant that it has not seen for a single row, and then scans all of the tenant's rows
for each one that it looks up.
"""

from memhold.core.services import Services

_GROWING = (
    "documents, sections, edges, pending_embeddings, import_names, feed_entries, sync_entries"
)


async def after_lot(services: Services, lots: int) -> None:
    """Analyses after 4, 16, 64 and so on lots of one bulk write."""
    if lots in (4**power for power in range(1, 12)):
        async with services.db.connection() as conn:
            await conn.execute(f"ANALYZE (SKIP_LOCKED) {_GROWING}")
