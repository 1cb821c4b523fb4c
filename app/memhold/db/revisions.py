"""The Alembic side of migrating. Slow to import, so loaded only when there is work to do."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

import asyncpg
from alembic import command, op
from alembic.config import Config
from sqlalchemy import Connection, NullPool, text
from sqlalchemy.ext.asyncio import create_async_engine

from memhold.assets import MIGRATIONS
from memhold.db.citus import layout
from memhold.db.models import Base
from memhold.db.sql import SCHEMA_LOCK

Step = Callable[[asyncpg.Connection], Awaitable[object]]

# Supabase serves `public` over HTTP as these roles, and may give them every new table. Accounts,
# keys and tuples have no row-level security. Other programs' tables are left as they are.
_REVOCATIONS = """
SELECT DISTINCT format('REVOKE ALL ON %s FROM %I CASCADE', c.oid::regclass, rolname)
FROM pg_class c, aclexplode(relacl) JOIN pg_roles r ON r.oid = grantee
WHERE relnamespace = to_regnamespace(quote_ident(current_schema)) AND grantee <> relowner
  AND rolname IN ('anon', 'authenticated')
  AND (relname = ANY (:tables) OR relname LIKE 'pgqueuer%')
"""
# Up to a semicolon that is in no body, string or comment.
_STATEMENT = re.compile(r"(?:(\$\w*\$).*?\1|'[^']*'|--[^\n]*|[^;])+", re.DOTALL)
_WITHOUT_MODEL = ("alembic_version", "known_users", "known_credentials", "tenant_labels")


def execute(script: str) -> None:
    """For migrations: run several statements, which SQLAlchemy's driver would not take."""

    async def step(conn: asyncpg.Connection) -> None:
        statements = [script]
        if await layout.is_distributed(conn):
            # Citus would send the whole script to the workers for each statement in it.
            statements = [match[0] for match in _STATEMENT.finditer(script)]
        for statement in filter(str.strip, statements):
            await conn.execute(statement)

    run(step)


def run(step: Step) -> None:
    """For migrations: run a coroutine on the migration's connection, in its transaction."""
    _run_on(op.get_bind(), step)


def _run_on(connection: Connection, step: Step) -> None:
    adapter: Any = connection.connection.dbapi_connection
    adapter.run_async(step)


async def upgrade(arguments: dict[str, Any], revision: str = "head") -> None:
    """Apply what is missing in one transaction. Racing replicas wait, then find nothing to do."""
    engine = create_async_engine(
        "postgresql+asyncpg://",
        async_creator=lambda: asyncpg.connect(**arguments),
        poolclass=NullPool,
    )
    async with engine.begin() as connection:
        await connection.execute(text(SCHEMA_LOCK))
        # Without the flag, row-level security would hide every row from a data migration.
        await connection.execute(text("SET LOCAL memhold.operator = 'on'"))
        await connection.run_sync(_run_alembic, revision)
        ours = {"tables": [*Base.metadata.tables, *_WITHOUT_MODEL]}
        for statement in await connection.scalars(text(_REVOCATIONS), ours):
            await connection.exec_driver_sql(statement)
    await engine.dispose()


def _run_alembic(connection: Connection, revision: str) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)
    _run_on(connection, layout.shard_new_tables)
