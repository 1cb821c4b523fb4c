"""What the database says of its own state."""

from typing import NamedTuple

from memhold.db.database import Database
from memhold.db.sql import fetch_one


class Health(NamedTuple):
    postgres: str
    pgvector: str
    size: str
    # Whether a commit survives a crash.
    durable: bool
    # Whether every table that has policies enforces them.
    row_security: bool


async def ping(db: Database) -> None:
    async with db.connection() as conn:
        await conn.execute("SELECT 1")


async def read_health(db: Database) -> Health:
    async with db.connection() as conn:
        return await fetch_one(
            conn,
            Health,
            """SELECT split_part(current_setting('server_version'), ' ', 1) AS postgres,
                      extversion AS pgvector,
                      pg_size_pretty(pg_database_size(current_database())) AS size,
                      current_setting('fsync')::boolean
                      AND current_setting('synchronous_commit') <> 'off' AS durable,
                      (SELECT bool_and(relrowsecurity AND relforcerowsecurity) FROM pg_class
                       WHERE oid IN (SELECT polrelid FROM pg_policy)
                         AND relnamespace = current_schema::regnamespace) IS TRUE AS row_security
               FROM pg_extension WHERE extname = 'vector'""",
        )
