"""Sets up the nodes of a cluster, and finds what is amiss with them."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, Self

import asyncpg

from memhold.db.address import connect_arguments, connected, verify_database
from memhold.db.citus import layout
from memhold.db.database import Database, Scope
from memhold.db.migrate import APP_ROLE, migrate
from memhold.db.sql import SCHEMA_LOCK
from memhold.errors import InvalidInput, SetupError, Unavailable

SETTINGS = {
    # Else row-level security on the workers would not learn the scope.
    "citus.propagate_set_commands": "local",
    "citus.enable_unsafe_triggers": "on",
    # For a function that reads other tables of the shard that calls it.
    "citus.allow_nested_distributed_execution": "on",
    # One connection to each worker, so that a transaction has one snapshot there.
    "citus.max_adaptive_executor_pool_size": "1",
    "citus.multi_shard_modify_mode": "sequential",
    # Hiding the shards from `pg_class` slows a new connection's look-up of types by seconds.
    "citus.show_shards_for_app_name_prefixes": "memhold",
    # A worker gets some statements with their values spelled out, and so with notes in them.
    "log_min_error_statement": "panic",
    # A route is part of a plan.
    "plan_cache_mode": "force_custom_plan",
}

_WORKERS = """SELECT nodename, nodeport FROM pg_dist_node
              WHERE groupid <> 0 AND noderole = 'primary' AND isactive ORDER BY 1, 2"""
_UNSET = f"""SELECT string_agg(name, ', ')
    FROM unnest(ARRAY{list(SETTINGS)}, ARRAY{list(SETTINGS.values())}) wanted (name, value)
    WHERE current_setting(name) <> value"""


class Node(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\[?([\w.-]{1,253}|(?<=\[)[\w:.]+(?=\]))\]?(?::([0-9]{1,5}))?", text)
        if not match or not 0 < (port := int(match[2] or 5432)) < 65536:
            raise InvalidInput(f"{text[:100]!r} is no node's address. Give HOST or HOST:PORT.")
        return cls(match[1], port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


async def distribute(
    url: str, *, coordinator: Node | None, workers: Sequence[Node], shards: int
) -> list[Node]:
    """Adds the nodes that are new, and shards the database unless it is so. Gives all workers."""
    await verify_database(url)
    arguments = connect_arguments(url)
    async with _session(arguments) as conn:
        await _require_citus(conn, "The server in DATABASE_URL")
        is_new = not await layout.is_distributed(conn)
        if is_new and await _is_in_use(conn):
            raise SetupError("A memhold is using this database. Stop every one, then try again.")
        known = await _workers(conn)
        if not (workers or known):
            raise InvalidInput("this database has no worker yet. Name each with --worker.")
        if not (coordinator or await _knows_its_address(conn)):
            raise InvalidInput("give --coordinator, the address at which the workers reach it.")
        database = await conn.fetchval("SELECT current_database()")
        for node in workers:
            await _prepare_worker(arguments, node, database)
        await _prepare(conn)
    await migrate(arguments)
    async with _session(arguments) as conn:  # a new session has the settings
        await _join(conn, coordinator, workers)
        await _admit_app_role(conn)
        async with conn.transaction():
            await conn.execute(SCHEMA_LOCK)
            if await layout.is_distributed(conn):
                await layout.shard_new_tables(conn)
            else:
                await layout.distribute(conn, shards=shards)
        return await _workers(conn)


@asynccontextmanager
async def _session(arguments: dict[str, Any]) -> AsyncIterator[asyncpg.Connection]:
    async with connected(arguments) as conn:
        try:
            yield conn
        except asyncpg.PostgresError as error:
            said = error.args[0]
            raise SetupError(f"Citus refused: {said}. Mend that, then try again.") from error


async def _require_citus(conn: asyncpg.Connection, server: str) -> None:
    if await conn.fetchval("SHOW is_superuser") != "on":
        raise SetupError(f"{server} does not take this user for a superuser. Use one that is.")
    if not await conn.fetchval("SELECT current_setting('citus.version', true)"):
        raise SetupError(
            f"{server} does not run Citus. Install it there, put it first in "
            "shared_preload_libraries, and restart."
        )


async def _is_in_use(conn: asyncpg.Connection) -> bool:
    text = """SELECT true FROM pg_stat_activity WHERE datname = current_database()
              AND pid <> pg_backend_pid()
              AND application_name = current_setting('application_name')"""
    return bool(await conn.fetchval(text))


async def _workers(conn: layout.AnyConnection) -> list[Node]:
    if not await conn.fetchval("SELECT to_regclass('pg_dist_node')"):
        return []
    return [Node(*row) for row in await conn.fetch(_WORKERS)]


async def _knows_its_address(conn: asyncpg.Connection) -> bool:
    has_nodes = await conn.fetchval("SELECT to_regclass('pg_dist_node')")
    return bool(has_nodes and await conn.fetch("SELECT 1 FROM pg_dist_node WHERE groupid = 0"))


async def _prepare_worker(arguments: dict[str, Any], node: Node, database: str) -> None:
    there = arguments | node._asdict()
    try:
        async with _session(there | {"database": "postgres"}) as conn:
            await _require_citus(conn, f"The worker {node}")
            if create := await conn.fetchval(
                """SELECT format('CREATE DATABASE %I', $1::text)
                   WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = $1)""",
                database,
            ):
                await conn.execute(create)
        async with _session(there) as conn:
            await _prepare(conn)
    except (OSError, asyncpg.PostgresError) as error:
        raise SetupError(
            f"Cannot reach the worker {node} ({str(error) or 'no answer'}). It must take the "
            "user and the password of DATABASE_URL."
        ) from None


async def _prepare(conn: asyncpg.Connection) -> None:
    await conn.execute("CREATE EXTENSION IF NOT EXISTS citus")
    await conn.execute("SET citus.enable_ddl_propagation = off")  # each node is told by itself
    database = await conn.fetchval("SELECT quote_ident(current_database())")
    for name, value in SETTINGS.items():
        await conn.execute(f"ALTER DATABASE {database} SET {name} = '{value}'")


async def _join(
    conn: asyncpg.Connection, coordinator: Node | None, workers: Sequence[Node]
) -> None:
    if coordinator:
        await conn.execute("SELECT citus_set_coordinator_host($1, $2)", *coordinator)
    for node in workers:
        await conn.execute("SELECT citus_add_node($1, $2)", *node)


async def _admit_app_role(conn: asyncpg.Connection) -> None:
    """Citus logs in to a worker as the current role. It gets the connecting user's password."""
    ((statement, is_md5),) = await conn.fetch(
        f"""SELECT format('ALTER ROLE {APP_ROLE} LOGIN PASSWORD %L', rolpassword),
                   rolpassword LIKE 'md5%' FROM pg_authid WHERE rolname = current_user"""
    )
    if is_md5:  # that hash fits only its own role
        raise SetupError("The user's password is stored as MD5. Set it again, with SCRAM.")
    await conn.execute(statement)


async def find_fault(db: Database) -> str | None:
    """What keeps a distributed database from working, and how to mend it."""
    again = "Run `memhold distribute` with a --worker for each."
    async with db.connection() as conn:
        if unset := await conn.fetchval(_UNSET):
            return f"The coordinator lacks the settings {unset}. {again}"
        if tables := await layout.unsharded(conn):
            return f"Not sharded: {', '.join(tables)}. {again}"
        for host, port, answers, said in await conn.fetch(
            "SELECT * FROM run_command_on_workers($1)", _UNSET
        ):
            if not answers:
                return f"The worker {Node(host, port)} does not answer. Start it."
            if said:
                return f"The worker {Node(host, port)} lacks the settings {said}. {again}"
    try:
        async with db.transaction(snapshot=True) as conn:
            await db.set_scope(conn, Scope(subject_id=""))
            await conn.execute("SELECT count(*) FROM tenant_labels")
    except Unavailable:
        return f"A worker does not let {db.role or 'this user'} in. Check its pg_hba.conf. {again}"
    return None


async def workers_of(db: Database) -> list[Node]:
    async with db.connection() as conn:
        return await _workers(conn)
