"""From an Authorization header to a Subject, with the scope that the request gives."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from urllib.parse import quote, unquote

from cachetools import TTLCache
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from memhold.authz.identity import credentials, tokens
from memhold.authz.subject import Subject
from memhold.core.scoping import scoped
from memhold.errors import InvalidInput, MemholdError, NotFound
from memhold.server.http import end_user
from memhold.server.http.context import services_of
from memhold.server.http.limits import limit_address, limit_credential
from memhold.server.http.origins import MCP_PATHS
from memhold.server.http.responses import Refused

RESOURCE_METADATA = "/.well-known/oauth-protected-resource/mcp"

# A key's time of last use is written only by a look-up.
RECENT_SECONDS = 30
MOST_RECENT_KEYS = 10_000

_LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?")


class Unauthenticated(Exception):
    def __init__(self, error: str, description: str) -> None:
        super().__init__(description)
        self.error = error


def base_url_of(request: Request) -> str | None:
    """The origin that OAuth speaks of; None while it is off.

    A client insists that this be the origin that it was given, so a server that has no public
    name answers to each spelling of loopback.
    """
    settings = services_of(request).settings
    host = request.headers.get("host", "").lower()
    if settings.base_url and not settings.public_base_url and _LOOPBACK_HOST.fullmatch(host):
        return f"http://{host}"
    return settings.base_url


async def authenticate(request: Request) -> Subject:
    return await _admitted(request, await _holder(request))


@asynccontextmanager
async def presumed(
    request: Request,
) -> AsyncIterator[tuple[Subject, Callable[[], Awaitable[None]]]]:
    """`authenticate` without a look-up, for a key that was accepted a moment ago.

    Only for running an operation, whose every transaction checks that the key is still alive.
    Before any reply but its result, call the function that comes with the subject: it makes the
    look-up after all. An error that leaves the block calls it too.
    """
    known = _recent(request).get(credentials.hash_secret(_token(request)))

    async def confirm() -> None:
        nonlocal known
        if known:
            known = None
            await _holder(request)

    try:
        yield await _admitted(request, known or await _holder(request)), confirm
    except (MemholdError, Refused):
        await confirm()
        raise


def recent_keys() -> "TTLCache[bytes, Subject]":
    return TTLCache(MOST_RECENT_KEYS, RECENT_SECONDS)


def _recent(request: Request) -> "TTLCache[bytes, Subject]":
    recent: TTLCache[bytes, Subject] = request.app.state.recent_keys
    return recent


def _token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


async def _holder(request: Request) -> Subject:
    if not (token := _token(request)):
        await limit_address(request)
        raise Unauthenticated("invalid_request", "Send the header Authorization: Bearer <key>.")
    async with services_of(request).db.connection() as conn:
        if token.count(".") == 2 and (base_url := base_url_of(request)):
            subject = await tokens.by_token(conn, token, base_url=base_url)
        elif subject := await credentials.by_bearer(conn, token):
            _recent(request)[credentials.hash_secret(token)] = subject
    if subject is None:
        _recent(request).pop(credentials.hash_secret(token), None)
        await limit_address(request)
        raise Unauthenticated("invalid_token", "This key or token is unknown, expired or revoked.")
    return subject


async def _admitted(request: Request, subject: Subject) -> Subject:
    await limit_credential(request, subject)
    tenant, project = (_scope(request, name) for name in ("tenant", "project"))
    try:
        subject = await scoped(services_of(request), subject, tenant=tenant, project=project)
    except NotFound as error:  # an MCP client takes a 404 for the end of its session
        raise InvalidInput(error.message) from None
    return end_user.acting(request, subject)


def _scope(request: Request, name: str) -> str | None:
    """From a header, or from the address of /mcp. In that of /api these names are arguments."""
    given = set(map(unquote, request.headers.getlist(f"memhold-{name}")))
    if request.scope["query_string"] and request.scope["path"] in MCP_PATHS:
        given.update(request.query_params.getlist(name))
    if len(given) > 1:
        raise InvalidInput(f"the address and the headers name more than one {name}. Give one.")
    return given.pop() if given else None


def spelling_of(request: Request) -> str:
    """The slash and query after `/mcp`. Clients want the metadata to name the URL that they use."""
    query = quote(request.scope["query_string"], safe="%&=,*+/:;?@!$'()[]{}|^`")
    return "/" * request.url.path.endswith("/") + (query and f"?{query}")


async def challenge(request: Request, error: Unauthenticated) -> Response:
    header = 'Bearer realm="MCP"'
    if base_url := base_url_of(request):
        spelling = spelling_of(request) if request.url.path in MCP_PATHS else ""
        header += f', resource_metadata="{base_url}{RESOURCE_METADATA}{spelling}"'
        header += f', scope="{tokens.MCP_SCOPE}"'
    if error.error == "invalid_token":
        header += ', error="invalid_token"'
    return JSONResponse(
        {"error": error.error, "error_description": str(error)},
        status_code=401,
        headers={"WWW-Authenticate": header},
    )
