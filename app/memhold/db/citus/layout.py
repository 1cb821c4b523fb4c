"""Where the tables of a distributed database lie.

Those that belong to tenants are sharded by tenant, all alike. The others stay as they are, on the
coordinator. No table is on every worker, so a worker that is down takes only its own tenants.
"""

import re

import asyncpg

from memhold.db.sql import Connection

AnyConnection = asyncpg.Connection | Connection

# Citus commits in two phases only if it knows of a write on the coordinator. The lock lets a backup
# find a moment at which no commit is under way.
WRITES_LOCK = "hashtext('memhold.writes')"
BEFORE_WRITES = f"DELETE FROM two_phase_commits; SELECT pg_advisory_xact_lock_shared({WRITES_LOCK})"
# A pattern for the tables that only a distributed database has.
OWN_TABLES = "^(tenant_labels|two_phase_commits)"

# The log outlives its tenants, and has rows of the instance too.
_TO_SHARD = """
SELECT c.oid::regclass::text FROM pg_class c JOIN pg_attribute a ON attrelid = c.oid
WHERE relnamespace = quote_ident(current_schema)::regnamespace AND relrowsecurity
  AND attname = 'tenant_id' AND relname <> 'audit_log'
  AND c.oid NOT IN (SELECT logicalrelid FROM pg_dist_partition)
ORDER BY c.oid"""

_SET_LOCAL = """
CREATE FUNCTION set_local(name text, value text, is_local boolean) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SET LOCAL %s = %L', name, value);
    RETURN value;
END $$"""
# It claims to be immutable so that the planner, and with it Citus, takes its value for a constant.
_ROUTE = """
CREATE FUNCTION route() RETURNS uuid[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN nullif(current_setting('memhold.route', true), '');
END $$"""
_UNSEEN = """
CREATE FUNCTION unseen(ids uuid[]) RETURNS uuid[] LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ids;
END $$"""
# Part of every policy. A restrictive policy of its own would reach the workers as a permissive one.
_ON_ROUTE = "(route() IS NULL OR {} = ANY (route()))"
# Citus copies by itself those that policies and triggers name, and all that are made later.
_FOR_WORKERS = """SELECT unnest(ARRAY[
    'version_text', 'sync_key', 'relink', 'relink_notes', 'resolve_mentions', 'link_mentions'
]::regproc[])::regprocedure::text"""
_LABELS = """
CREATE FUNCTION copy_label() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        DELETE FROM tenant_labels WHERE id = OLD.id;
    ELSE
        INSERT INTO tenant_labels VALUES ({new}) ON CONFLICT (id) DO UPDATE SET {changes};
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER copy_label AFTER INSERT OR DELETE OR UPDATE OF {columns} ON tenants
FOR EACH ROW EXECUTE FUNCTION copy_label()"""

# In a policy, as PostgreSQL prints it.
_ONCE = re.compile(r"\( SELECT ((?:scope_ids|is_operator|current_setting)\([^()]*\)) AS \w+\)")
_AMONG = re.compile(r"IN \( SELECT unnest\((scope_ids\([^()]*\))\) AS unnest\)")


async def is_distributed(conn: AnyConnection) -> bool:
    return bool(await conn.fetchval("SELECT to_regclass('two_phase_commits') IS NOT NULL"))


async def distribute(conn: AnyConnection, *, shards: int) -> None:
    """For a transaction under the schema's lock, in a session with `cluster.SETTINGS`."""
    for definition in (_SET_LOCAL, _ROUTE, _UNSEEN):
        await conn.execute(definition)
    for (function,) in await conn.fetch(_FOR_WORKERS):
        await conn.execute("SELECT create_distributed_function($1::text::regprocedure)", function)
    await conn.execute("ALTER FUNCTION relink RESET plan_cache_mode")
    await conn.execute("CREATE TABLE two_phase_commits ()")
    await conn.execute("SELECT citus_add_local_table_to_metadata('two_phase_commits')")
    await _shard_labels(conn, shards)
    await shard_new_tables(conn)


async def _shard_labels(conn: AnyConnection, shards: int) -> None:
    view = await conn.prepare("TABLE tenant_labels")
    columns = [column.name for column in view.get_attributes()]
    listed = ", ".join(columns)
    await conn.execute(f"""
        DROP VIEW tenant_labels;
        CREATE TABLE tenant_labels AS SELECT {listed} FROM tenants;
        ALTER TABLE tenant_labels ADD PRIMARY KEY (id);
        CREATE POLICY anyone ON tenant_labels USING {_ON_ROUTE.format("id")}""")
    await conn.execute(
        "SELECT create_distributed_table('tenant_labels', 'id', shard_count => $1)", shards
    )
    await conn.execute("SELECT truncate_local_data_after_distributing_table('tenant_labels')")
    await conn.execute("ALTER TABLE tenant_labels ENABLE ROW LEVEL SECURITY")
    await conn.execute("ALTER TABLE tenant_labels FORCE ROW LEVEL SECURITY")
    new = ", ".join(f"NEW.{column}" for column in columns)
    changes = ", ".join(f"{column} = excluded.{column}" for column in columns if column != "id")
    await conn.execute(_LABELS.format(columns=listed, new=new, changes=changes))


async def unsharded(conn: AnyConnection) -> list[str]:
    return [name for (name,) in await conn.fetch(_TO_SHARD)]


async def shard_new_tables(conn: AnyConnection) -> None:
    """Moves the tenants' tables that are still on the coordinator, with their rows."""
    if not await is_distributed(conn):
        return
    tables = await unsharded(conn)
    # Keys would dictate an order, and triggers would take the moved rows for new ones.
    ties = await conn.fetch(
        """SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
                  format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname,
                         pg_get_constraintdef(oid))
           FROM pg_constraint WHERE contype = 'f' AND conrelid = ANY ($1::text[]::regclass[])
           UNION ALL
           SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass), pg_get_triggerdef(oid)
           FROM pg_trigger WHERE NOT tgisinternal AND tgrelid = ANY ($1::text[]::regclass[])""",
        tables,
    )
    # Filling a graph row by row would take hours. A job builds them again.
    graphs = """SELECT 'DROP INDEX ' || indexrelid::regclass, NULL FROM pg_index
        WHERE indrelid = ANY ($1::text[]::regclass[])
          AND pg_get_indexdef(indexrelid) ~ 'USING hnsw'"""
    for untie, _ in [*ties, *await conn.fetch(graphs, tables)]:
        await conn.execute(untie)
    for table in tables:
        await _shard(conn, table)
    for _, tie in ties:
        if "REFERENCES embedding_spaces" not in tie:  # which is not on the workers
            await conn.execute(tie.replace("REFERENCES tenants(", "REFERENCES tenant_labels("))
    for table in tables:
        await conn.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
        await conn.execute(f"ANALYZE {table}")


async def _shard(conn: AnyConnection, table: str) -> None:
    """Leaves row-level security off, since COPY refuses a table that has it."""
    for (change,) in await conn.fetch(
        """SELECT concat(format('ALTER POLICY %I ON %s', polname, polrelid::regclass),
                         ' USING (' || $2 || ' AND ' || pg_get_expr(polqual, polrelid) || ')',
                         ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
           FROM pg_policy WHERE polrelid = $1::text::regclass""",
        table,
        _ON_ROUTE.format("tenant_id"),
    ):
        # Citus refuses subqueries in policies, so there the scope is read for each row.
        await conn.execute(_ONCE.sub(r"\1", _AMONG.sub(r"= ANY (\1)", change)))
    await conn.execute(f"ALTER TABLE {table} DISABLE ROW LEVEL SECURITY")
    await conn.execute(
        "SELECT create_distributed_table($1::text, 'tenant_id', colocate_with => 'tenant_labels')",
        table,
    )
    await conn.execute("SELECT truncate_local_data_after_distributing_table($1::text)", table)
