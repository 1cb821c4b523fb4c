"""Arguments for asyncpg from a libpq URL.

asyncpg parses the hosts and checks the values. This module covers what it would misread or ignore:
unencoded passwords, other drivers' parameters, and the system's certificate authorities.
"""

import os
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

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


def server_address(url: str) -> str:
    """The part of the URL that is safe to show."""
    hosts, parameters = _parse(url)
    port = f":{parameters['port']}" if "port" in parameters else ""
    return unquote(hosts) or parameters.get("host", "localhost") + port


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
