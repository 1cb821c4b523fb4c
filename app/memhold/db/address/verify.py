"""The check at start-up that a database can be reached and can hold memhold's data."""

import re
import socket
import ssl

import asyncpg

from memhold.db.address.url import connect_arguments, server_address
from memhold.errors import SetupError

OLDEST_POSTGRESQL = 15
OLDEST_PGVECTOR = (0, 8)

_FAILURES = (
    OSError,
    ValueError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.exceptions.ProtocolError,
)
_EXTENSION_LOCK = int.from_bytes(b"pgvector")

_DATABASE = """
SELECT quote_ident(current_database()) AS name,
       quote_ident(current_user) AS role,
       current_setting('server_encoding') AS encoding,
       current_setting('transaction_read_only')::boolean AS read_only,
       has_schema_privilege(current_schema(), 'CREATE') AS may_create,
       coalesce(quote_ident(current_schema()), 'public') AS schema
"""
_PGVECTOR = """
SELECT extversion AS version,
       extnamespace::regnamespace::text AS schema,
       to_regtype('vector') IS NOT NULL AS visible
FROM pg_extension WHERE extname = 'vector'
"""


async def verify_database(url: str) -> None:
    """Connect once, and raise SetupError unless memhold can keep its data there."""
    arguments = connect_arguments(url)
    arguments["statement_cache_size"] = 0  # a pooler may be in between, named in the URL or not
    try:
        connection = await asyncpg.connect(**arguments)
        try:
            await _check(connection)
        finally:
            await connection.close()
    except _FAILURES as error:
        problem = _explain(error)
        raise SetupError(f"Cannot use PostgreSQL at {server_address(url)}: {problem}") from None


def _explain(error: Exception) -> str:
    text = str(error).partition("\n")[0].rstrip(".")
    if problem := _tls_problem(error, text) or _refusal(error, text):
        return problem
    match error:
        case socket.gaierror() | UnicodeError():
            return "the host name is unknown. Check it in DATABASE_URL."
        case asyncpg.ClientConfigurationError():
            return f"{text}. Correct it in DATABASE_URL."
        case TimeoutError():
            return (
                "it did not answer in time. Check the host and port in DATABASE_URL and any "
                "firewall in between, or raise connect_timeout there."
            )
        case OSError():
            return (
                f"it is not answering ({text}). Start it, or correct the host and port in "
                "DATABASE_URL. Without DATABASE_URL, memhold runs a database of its own."
            )
        case _:
            return f"{text}. Check the port and password in DATABASE_URL, and the server's log."


def _tls_problem(error: Exception, text: str) -> str | None:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its TLS certificate was not accepted ({error.verify_message}). In DATABASE_URL, use "
            "the host name on the certificate, and set sslrootcert to your provider's CA file."
        )
    if "rejected SSL upgrade" in text:
        return (
            "it does not offer TLS. Check the port in DATABASE_URL, then turn TLS on at the "
            "server, or set sslmode=disable if the network is private."
        )
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({text}). Check sslmode and the certificate files in DATABASE_URL."
    return None


def _refusal(error: Exception, text: str) -> str | None:
    match error:
        case asyncpg.InvalidPasswordError():
            return "it refused the user or the password. Check both in DATABASE_URL."
        case asyncpg.InvalidAuthorizationSpecificationError():
            return (
                f"it refused the connection ({text}). Check the user and sslmode in DATABASE_URL "
                "against the server's roles and its pg_hba.conf."
            )
        case asyncpg.InvalidCatalogNameError():
            return f"{text}. Make it with CREATE DATABASE, or correct its name in DATABASE_URL."
        case asyncpg.CannotConnectNowError() | asyncpg.TooManyConnectionsError():
            return f"{text}. Try again in a moment."
        case _:
            return None


async def _check(connection: asyncpg.Connection) -> None:
    major = connection.get_server_version().major
    if major < OLDEST_POSTGRESQL:
        raise SetupError(
            f"The database runs PostgreSQL {major}, and memhold needs {OLDEST_POSTGRESQL} or "
            "later. Upgrade it, or unset DATABASE_URL to use the embedded one."
        )
    # One transaction, so a refusal changes nothing and a pooler keeps us on one connection.
    async with connection.transaction(isolation="read_committed"):
        [database] = await connection.fetch(_DATABASE)
        _check_database(database)
        pgvector = await connection.fetchrow(_PGVECTOR)
        _check_pgvector(pgvector or await _create_pgvector(connection, database), database)


def _check_database(database: asyncpg.Record) -> None:
    name, role = database["name"], database["role"]
    if database["encoding"] != "UTF8":
        raise SetupError(
            f"The database {name} is encoded in {database['encoding']}, which cannot keep every "
            "note as written. Point DATABASE_URL at one made with: "
            f"CREATE DATABASE memhold OWNER {role} ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0"
        )
    if database["read_only"]:
        raise SetupError(
            f"The database {name} is read-only. Point DATABASE_URL at the primary server, "
            "as a user that may write."
        )
    if not database["may_create"]:
        raise SetupError(
            f"The user {role} may not create tables in the database {name}. As an administrator, "
            f"run this in it: GRANT USAGE, CREATE ON SCHEMA {database['schema']} TO {role}"
        )


async def _create_pgvector(
    connection: asyncpg.Connection, database: asyncpg.Record
) -> asyncpg.Record:
    if not await connection.fetch("SELECT FROM pg_available_extensions WHERE name = 'vector'"):
        major = connection.get_server_version().major
        raise SetupError(
            "The database server lacks the pgvector extension. Install it there (the package "
            f"postgresql-{major}-pgvector, or the image pgvector/pgvector:pg{major}), "
            "or unset DATABASE_URL to use the embedded database."
        )
    # IF NOT EXISTS does not stop two replicas that start together from colliding.
    await connection.execute(f"SELECT pg_advisory_xact_lock({_EXTENSION_LOCK})")
    try:
        await connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except asyncpg.InsufficientPrivilegeError:
        raise SetupError(
            f"The user {database['role']} may not enable pgvector. As an administrator, "
            f"run this in the database {database['name']}: CREATE EXTENSION vector"
        ) from None
    [pgvector] = await connection.fetch(_PGVECTOR)
    return pgvector


def _check_pgvector(pgvector: asyncpg.Record, database: asyncpg.Record) -> None:
    if tuple(map(int, re.findall(r"\d+", pgvector["version"]))) < OLDEST_PGVECTOR:
        oldest = ".".join(map(str, OLDEST_PGVECTOR))
        raise SetupError(
            f"The database has pgvector {pgvector['version']}, and memhold needs {oldest} or "
            "later. Install a newer one on the server, then as an administrator run this in the "
            f"database {database['name']}: ALTER EXTENSION vector UPDATE"
        )
    if not pgvector["visible"]:
        role, schema = database["role"], pgvector["schema"]
        raise SetupError(
            f"pgvector is in the schema {schema}, where the user {role} does not look. As an "
            f"administrator, run: GRANT USAGE ON SCHEMA {schema} TO {role}; "
            f"ALTER ROLE {role} SET search_path = {database['schema']}, {schema}"
        )
