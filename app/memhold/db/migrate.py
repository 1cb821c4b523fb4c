"""Brings a database to this release's schema, and picks the role that requests run as."""

from typing import Any, NamedTuple

import asyncpg

from memhold.assets import MIGRATIONS
from memhold.db.address import connected
from memhold.db.citus import layout
from memhold.db.sql import SCHEMA_LOCK
from memhold.errors import SetupError

APP_ROLE = "memhold_app"

_GRANT_APP_ROLE = f"""
DO $$ DECLARE
    pgvector oid := (SELECT extnamespace FROM pg_extension WHERE extname = 'vector');
BEGIN
    BEGIN
        IF to_regrole('{APP_ROLE}') IS NULL THEN CREATE ROLE {APP_ROLE} NOLOGIN; END IF;
    EXCEPTION WHEN duplicate_object OR unique_violation THEN
        NULL;  -- roles are cluster-wide, so another database may have won the race
    END;
    IF NOT pg_has_role('{APP_ROLE}', CASE WHEN current_setting('server_version_num')::int < 160000
                                     THEN 'MEMBER' ELSE 'SET' END) THEN
        -- By name: the keyword CURRENT_USER here crashes some of Supabase's servers.
        EXECUTE format('GRANT {APP_ROLE} TO %I', current_user);
    END IF;
    IF NOT has_schema_privilege('{APP_ROLE}', pgvector, 'USAGE') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO {APP_ROLE}', pgvector::regnamespace);
    END IF;
    EXECUTE format('GRANT USAGE ON SCHEMA %I TO {APP_ROLE}', current_schema);
    EXECUTE format('GRANT USAGE ON ALL SEQUENCES IN SCHEMA %I TO {APP_ROLE}', current_schema);
    EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %I'
                   ' TO {APP_ROLE}', current_schema);
    EXECUTE format('ALTER DEFAULT PRIVILEGES IN SCHEMA %I GRANT SELECT, INSERT, UPDATE, DELETE'
                   ' ON TABLES TO {APP_ROLE}', current_schema);
END $$
"""


def latest_revision() -> str:
    return max(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


async def schema_revision(conn: asyncpg.Connection) -> str | None:
    if not await conn.fetchval("SELECT to_regclass('alembic_version') IS NOT NULL"):
        return None
    revision: str | None = await conn.fetchval("SELECT version_num FROM alembic_version")
    return revision


class Migrated(NamedTuple):
    # The one to switch to, if the connecting one would bypass row-level security.
    role: str | None
    is_distributed: bool


async def migrate(arguments: dict[str, Any]) -> Migrated:
    async with connected(arguments) as conn:
        if is_behind := await _is_behind(conn):
            from memhold.db.revisions import upgrade

            await upgrade(arguments)
        is_distributed = await layout.is_distributed(conn)
        # Granting needs every worker, and a server must be able to start without one.
        role = await _restricted_role(conn, grant=is_behind or not is_distributed)
        return Migrated(role, is_distributed)


async def _is_behind(conn: asyncpg.Connection) -> bool:
    if (current := await schema_revision(conn)) is None:
        if await conn.fetchval("SELECT has_schema_privilege(current_schema, 'CREATE') IS NOT true"):
            raise SetupError(
                "The user in DATABASE_URL may not create tables. Make it the database's owner: "
                "ALTER DATABASE <name> OWNER TO <user>."
            )
        return True
    if current > latest_revision():
        raise SetupError(
            f"The database has schema {current}, but this memhold knows only up to "
            f"{latest_revision()}. Upgrade memhold, or give it a database of its own."
        )
    return current < latest_revision()


async def _restricted_role(conn: asyncpg.Connection, *, grant: bool) -> str | None:
    if not await conn.fetchval(
        "SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = current_user"
    ):
        return None
    if not grant:
        return APP_ROLE
    try:
        await conn.execute(f"{SCHEMA_LOCK}; {_GRANT_APP_ROLE}")
    except asyncpg.InsufficientPrivilegeError as error:
        raise SetupError(
            "The user in DATABASE_URL bypasses row-level security and may not create the role "
            f"{APP_ROLE} to work under. Give it CREATEROLE, or use one with NOBYPASSRLS."
        ) from error
    # A GRANT that the user may not make only warns.
    if schema := await conn.fetchval(
        """SELECT extnamespace::regnamespace::text FROM pg_extension
           WHERE extname = 'vector' AND NOT has_schema_privilege($1, extnamespace, 'USAGE')""",
        APP_ROLE,
    ):
        raise SetupError(
            f"Requests run as {APP_ROLE}, which may not use pgvector. As an administrator, run: "
            f"GRANT USAGE ON SCHEMA {schema} TO {APP_ROLE}"
        )
    return APP_ROLE
