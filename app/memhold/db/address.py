"""From DATABASE_URL to a checked connection, with a plain message for each way that can fail.

asyncpg parses the hosts and checks the values. This module covers what it would misread or ignore:
unencoded passwords, other drivers' parameters, and the system's certificate authorities.
"""

import os
import re
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from types import UnionType
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

import asyncpg

from memhold.errors import SetupError

CONNECT_SECONDS = 10

_HOST = r"(?:\[[\w:.%]+\]|[^/?@:,\[\]\s]*)(?::[0-9]{0,5})?"
_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?:(?P<user>[^:/?]*)(?::(?P<password>[^/]*))?@)?"
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?:/(?P<dbname>[^?@]*))?"
    r"(?:\?(?P<query>(?:[\w-]+=[^&]*+|&)*))?"
)
# No part is quoted: where a URL splits wrongly, any part may be a piece of the password.
_MALFORMED = (
    "cannot be read. It must look like postgresql://user:password@host:5432/database?name=value. "
    "Check the port, and percent-encode any of / ? @ & in the password (/ is %2F)"
)
_SSL_SWITCH = {"true": "require", "1": "require", "false": "disable", "0": "disable"}

# asyncpg reads these from a URL itself. It would send any other to the server as a setting.
_DRIVER_PARAMETERS = {
    *("host", "port", "dbname", "user", "password", "passfile", "service"),
    *("sslmode", "sslcert", "sslkey", "sslpassword", "sslrootcert", "sslcrl", "sslnegotiation"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version"),
    *("target_session_attrs", "krbsrvname", "gsslib"),
}
# Hosts add these for libpq or for other drivers, and asyncpg has nothing to match.
_IGNORED_PARAMETERS = {
    *("channel_binding", "gssencmode", "sslsni", "sslcompression", "client_encoding"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("tcp_user_timeout", "load_balance_hosts", "fallback_application_name"),
    *("connection_limit", "pool_timeout", "supa", "uselibpqcompat"),
}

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
# What to say about a failure to connect. The first type that fits counts.
_ADVICE: dict[type[Exception] | UnionType, str] = {
    ssl.SSLCertVerificationError: (
        "its TLS certificate was not accepted ({error.verify_message}). In DATABASE_URL, use "
        "the host name on the certificate, and set sslrootcert to your provider's CA file."
    ),
    ssl.SSLError: "TLS failed ({text}). Check sslmode and the certificate files in DATABASE_URL.",
    asyncpg.InvalidPasswordError: (
        "it refused the user or the password. Check both in DATABASE_URL."
    ),
    asyncpg.InvalidAuthorizationSpecificationError: (
        "it refused the connection ({text}). Check the user and sslmode in DATABASE_URL "
        "against the server's roles and its pg_hba.conf."
    ),
    asyncpg.InvalidCatalogNameError: (
        "{text}. Make it with CREATE DATABASE, or correct its name in DATABASE_URL."
    ),
    asyncpg.CannotConnectNowError
    | asyncpg.TooManyConnectionsError: "{text}. Try again in a moment.",
    socket.gaierror | UnicodeError: "the host name is unknown. Check it in DATABASE_URL.",
    asyncpg.ClientConfigurationError: "{text}. Correct it in DATABASE_URL.",
    TimeoutError: (
        "it did not answer in time. Check the host and port in DATABASE_URL and any "
        "firewall in between, or raise connect_timeout there."
    ),
    OSError: (
        "it is not answering ({text}). Start it, or correct the host and port in "
        "DATABASE_URL. Without DATABASE_URL, memhold runs a database of its own."
    ),
    Exception: "{text}. Check the port and password in DATABASE_URL, and the server's log.",
}
_EXTENSION_LOCK = int.from_bytes(b"pgvector")


def connect_arguments(url: str) -> dict[str, Any]:
    """Keyword arguments for `asyncpg.connect` or `asyncpg.create_pool`."""
    hosts, parameters = _parse(url)
    settings = {"application_name": parameters.pop("application_name", "memhold")}
    if "options" in parameters:
        settings["options"] = parameters.pop("options")
    timeout = parameters.pop("connect_timeout", str(CONNECT_SECONDS))
    if not re.fullmatch(r"[0-9]{1,6}", timeout):
        raise _bad_url("needs a whole number of seconds as its connect_timeout")
    arguments: dict[str, Any] = {"server_settings": settings, "timeout": int(timeout) or None}
    if parameters.pop("pgbouncer", "").lower() in ("true", "1"):
        arguments["statement_cache_size"] = 0
    if parameters.get("schema") == "public":  # Prisma's way to spell the default
        del parameters["schema"]
    _settle_sslmode(parameters)
    for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl"):  # asyncpg's error names no file
        if (path := parameters.get(name)) and path != "system" and not os.access(path, os.R_OK):
            raise _bad_url(f"gives {path} as its {name}, which cannot be read. Correct the path")
    if _relies_on_system_trust(parameters):
        arguments["ssl"] = _system_trust(parameters)
    parameters.setdefault("target_session_attrs", "any")
    # A misspelt sslmode must not pass for no sslmode.
    if unknown := parameters.keys() - _DRIVER_PARAMETERS - _IGNORED_PARAMETERS:
        raise _bad_url(
            f"has an unknown parameter, {min(unknown)}. Remove it, or give a server setting "
            "as options=-c%20name%3Dvalue"
        )
    known = {name: value for name, value in parameters.items() if name in _DRIVER_PARAMETERS}
    return arguments | {"dsn": f"postgresql://{hosts}?{urlencode(known, quote_via=quote)}"}


@asynccontextmanager
async def connected(arguments: dict[str, Any]) -> AsyncIterator[asyncpg.Connection]:
    """A connection of its own, outside any pool."""
    conn = await asyncpg.connect(**arguments)
    try:
        yield conn
    finally:
        await conn.close()


async def verify_database(url: str) -> None:
    """Connect once, and raise SetupError unless memhold can keep its data there."""
    arguments = connect_arguments(url)
    arguments["statement_cache_size"] = 0  # a pooler may be in between, named in the URL or not
    try:
        # One transaction, so a refusal changes nothing and a pooler keeps us on one connection.
        async with connected(arguments) as conn, conn.transaction(isolation="read_committed"):
            await _check(conn)
    except _FAILURES as error:
        hosts, parameters = _parse(url)  # only the address is safe to show
        port = f":{parameters['port']}" if "port" in parameters else ""
        address = unquote(hosts) or parameters.get("host", "localhost") + port
        raise SetupError(f"Cannot use PostgreSQL at {address}: {_explain(error)}") from None


def _parse(url: str) -> tuple[str, dict[str, str]]:
    """The host list as written, and every other part under its libpq keyword."""
    match = _URL.fullmatch(url.strip().strip("\"'"))  # `docker run --env-file` keeps the quotes
    if match is None:
        raise _bad_url(_MALFORMED)
    named = ("user", "password", "dbname")
    parameters = {name: unquote(match[name]) for name in named if match[name]}
    parameters |= parse_qsl((match["query"] or "").replace("+", "%2B"), keep_blank_values=True)
    hosts = match["hosts"]
    ports = re.findall(r":(\d+)(?=,|$)", hosts)
    for port in ports + (parameters["port"].split(",") if "port" in parameters else []):
        if not (re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536):
            raise _bad_url(_MALFORMED)
    # asyncpg ignores the host and port parameters when the URL has a host, and libpq does not.
    if "host" in parameters or hosts.startswith(":"):
        return "", ({"port": ports[0]} if ports else {}) | parameters
    if "port" in parameters and hosts and not ports:
        return "", parameters | {"host": unquote(hosts)}
    return hosts, parameters


def _settle_sslmode(parameters: dict[str, str]) -> None:
    if switch := parameters.pop("ssl", None):  # as JDBC and SQLAlchemy spell it
        parameters.setdefault("sslmode", _SSL_SWITCH.get(switch.lower(), switch))
    mode = parameters.get("sslmode")
    if mode == "disable":
        parameters["sslnegotiation"] = "postgres"  # whatever PGSSLNEGOTIATION says
    elif parameters.get("channel_binding") == "require" and mode in (None, "allow", "prefer"):
        parameters["sslmode"] = "require"  # asyncpg cannot bind, but it can insist on TLS


def _relies_on_system_trust(parameters: dict[str, str]) -> bool:
    """True for sslrootcert=system, and for verify-full without a root certificate."""
    mode = parameters.get("sslmode")
    if authority := parameters.get("sslrootcert") or os.environ.get("PGSSLROOTCERT"):
        return authority == "system" and mode != "disable"
    return mode == "verify-full" and not Path("~/.postgresql/root.crt").expanduser().exists()


def _system_trust(parameters: dict[str, str]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["postgresql"])
    if "sslcert" in parameters:
        try:
            context.load_cert_chain(
                parameters["sslcert"], parameters.get("sslkey"), parameters.get("sslpassword", "")
            )
        except OSError as error:
            raise _bad_url(f"names an sslcert or sslkey that cannot be read: {error}") from None
    return context


def _bad_url(problem: str) -> SetupError:
    return SetupError(f"DATABASE_URL {problem}.")


def _explain(error: Exception) -> str:
    text = str(error).partition("\n")[0].rstrip(".")
    if "rejected SSL upgrade" in text:
        return (
            "it does not offer TLS. Check the port in DATABASE_URL, then turn TLS on at the "
            "server, or set sslmode=disable if the network is private."
        )
    advice = next(advice for kind, advice in _ADVICE.items() if isinstance(error, kind))
    return advice.format(error=error, text=text)


async def _check(conn: asyncpg.Connection) -> None:
    major = conn.get_server_version().major
    if major < OLDEST_POSTGRESQL:
        raise SetupError(
            f"The database runs PostgreSQL {major}, and memhold needs {OLDEST_POSTGRESQL} or "
            "later. Upgrade it, or unset DATABASE_URL to use the embedded one."
        )
    [(name, role, schema)] = await conn.fetch(
        """SELECT quote_ident(current_database()), quote_ident(current_user),
                  coalesce(quote_ident(current_schema()), 'public')"""
    )
    if (encoding := await conn.fetchval("SHOW server_encoding")) != "UTF8":
        raise SetupError(
            f"The database {name} is encoded in {encoding}, which cannot keep every "
            "note as written. Point DATABASE_URL at one made with: "
            f"CREATE DATABASE memhold OWNER {role} ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0"
        )
    if await conn.fetchval("SHOW transaction_read_only") == "on":
        raise SetupError(
            f"The database {name} is read-only. Point DATABASE_URL at the primary server, "
            "as a user that may write."
        )
    if not await conn.fetchval("SELECT has_schema_privilege(current_schema(), 'CREATE')"):
        raise SetupError(
            f"The user {role} may not create tables in the database {name}. As an administrator, "
            f"run this in it: GRANT USAGE, CREATE ON SCHEMA {schema} TO {role}"
        )
    if not await conn.fetch("SELECT FROM pg_extension WHERE extname = 'vector'"):
        await _create_pgvector(conn, name, role)
    [(version, its_schema, visible)] = await conn.fetch(
        """SELECT extversion, extnamespace::regnamespace::text, to_regtype('vector') IS NOT NULL
           FROM pg_extension WHERE extname = 'vector'"""
    )
    if tuple(map(int, re.findall(r"\d+", version))) < OLDEST_PGVECTOR:
        oldest = ".".join(map(str, OLDEST_PGVECTOR))
        raise SetupError(
            f"The database has pgvector {version}, and memhold needs {oldest} or "
            "later. Install a newer one on the server, then as an administrator run this in the "
            f"database {name}: ALTER EXTENSION vector UPDATE"
        )
    if not visible:
        raise SetupError(
            f"pgvector is in the schema {its_schema}, where the user {role} does not look. As an "
            f"administrator, run: GRANT USAGE ON SCHEMA {its_schema} TO {role}; "
            f"ALTER ROLE {role} SET search_path = {schema}, {its_schema}"
        )


async def _create_pgvector(conn: asyncpg.Connection, database: str, role: str) -> None:
    if not await conn.fetch("SELECT FROM pg_available_extensions WHERE name = 'vector'"):
        major = conn.get_server_version().major
        raise SetupError(
            "The database server lacks the pgvector extension. Install it there (the package "
            f"postgresql-{major}-pgvector, or the image pgvector/pgvector:pg{major}), "
            "or unset DATABASE_URL to use the embedded database."
        )
    # IF NOT EXISTS does not stop two replicas that start together from colliding.
    await conn.execute(f"SELECT pg_advisory_xact_lock({_EXTENSION_LOCK})")
    try:
        await conn.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except asyncpg.InsufficientPrivilegeError:
        raise SetupError(
            f"The user {role} may not enable pgvector. As an administrator, "
            f"run this in the database {database}: CREATE EXTENSION vector"
        ) from None
