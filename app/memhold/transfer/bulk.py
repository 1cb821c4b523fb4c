"""What import, mirror and sync need while they write many notes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import asyncpg

from memhold.core import Services, Tx
from memhold.errors import Conflict, Forbidden, InvalidInput, NotFound, Unavailable

POLL_SECONDS = 0.2
# Errors that are about one record.
REFUSALS = (InvalidInput, Forbidden, Conflict, NotFound)
# What follows SELECT, for the tenant in $1. Nobody waits for a section that was set aside.
PENDING_EMBEDDINGS = """FROM pending_embeddings WHERE tenant_id = $1 AND retry_at IS NULL
    AND space_id = (SELECT id FROM embedding_spaces WHERE state = 'active')"""
_GROWING = """documents, sections, edges, note_links, note_names, mentions, pending_embeddings,
    import_names, imported_keys, imported_notes, mirror_files, mirrored_notes, feed_entries,
    sync_entries"""


@asynccontextmanager
async def one_record(tx: Tx) -> AsyncIterator[None]:
    """A record that is refused, by us or by the database, leaves the rest of its batch alone."""
    try:
        async with tx.savepoint():
            yield
    except asyncpg.ForeignKeyViolationError:
        raise Conflict("a note that it links was erased meanwhile") from None
    except (asyncpg.DataError, asyncpg.ProgramLimitExceededError) as error:
        raise InvalidInput(f"the database cannot hold it ({type(error).__name__})") from None


@asynccontextmanager
async def as_a_set(tx: Tx) -> AsyncIterator[None]:
    """Writes new notes together. After a refusal none is there, and each can be tried alone."""
    with suppress(*REFUSALS):
        async with one_record(tx):
            yield


async def is_embedding(tx: Tx) -> bool:
    return bool(await tx.conn.fetchval(f"SELECT true {PENDING_EMBEDDINGS} LIMIT 1", tx.tenant_id))


async def analyse_after(services: Services, batches: int) -> None:
    """Runs ANALYZE after 4, 16, 64 and so on batches, sooner than autovacuum would.

    Else the planner takes a new tenant to have one row, and scans all its rows for each look-up.
    """
    if batches in (4**power for power in range(1, 12)):
        with suppress(Unavailable):  # the batch is committed, so nothing here may fail it
            async with services.db.connection() as conn:
                await conn.execute(f"ANALYZE (SKIP_LOCKED) {_GROWING}")
