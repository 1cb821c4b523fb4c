"""Credentials: one's own keys, a tenant's keys, OAuth clients, and how to connect with them."""

from datetime import UTC, datetime

from starlette.responses import Response

from memhold.accounts.grants import list_tenant_grants
from memhold.accounts.keys import operations
from memhold.accounts.keys.service import Key, NewKey
from memhold.accounts.oauth.connections import list_connections, revoke_connection
from memhold.accounts.onboarding.clients import Connection, settings_for_all
from memhold.errors import Forbidden
from memhold.server.console.dispatch import Views, Visiting
from memhold.server.console.request import ConsoleRequest, Page
from memhold.server.http.bearer import base_url_of
from memhold.server.signin.handling import origin_of, sentence

views = Views()


@views.get("/keys")
async def my_keys(visit: Visiting) -> Response:
    try:
        page, refusal = await visit.page(operations.list_my_keys), None
    except Forbidden as error:
        page, refusal = Page[Key]([], None, None), sentence(error)
    return visit.show("keys/mine", page=page, refusal=refusal, now=datetime.now(UTC))


@views.post("/keys")
async def create_mine(visit: Visiting) -> Response:
    categories = visit.listed("categories") or None
    return _show_once(visit, await visit.submit(operations.create_my_key, categories=categories))


@views.post("/keys/{key_id}/rotate")
async def rotate_mine(visit: Visiting) -> Response:
    return _show_once(visit, await visit.submit(operations.rotate_my_key))


@views.post("/keys/{key_id}/revoke")
async def revoke_mine(visit: Visiting) -> Response:
    await visit.submit(operations.revoke_my_key)
    return visit.done("Key revoked.")


@views.get("/tenants/{tenant_id}/keys")
async def tenant_keys(visit: Visiting) -> Response:
    page = await visit.page(operations.list_api_keys)
    grants = await visit.run(list_tenant_grants)
    return visit.show(
        "tenants/keys",
        tenant=await visit.tenant(),
        page=page,
        people={g.subject_id: g.email for g in grants if g.email and g.relation != "viewer"},
        now=datetime.now(UTC),
    )


@views.post("/tenants/{tenant_id}/keys")
async def create(visit: Visiting) -> Response:
    categories = visit.listed("categories") or None
    return _show_once(visit, await visit.submit(operations.create_api_key, categories=categories))


@views.post("/admin/keys/{key_id}/rotate")
async def rotate(visit: Visiting) -> Response:
    return _show_once(visit, await visit.submit(operations.rotate_api_key))


@views.post("/admin/keys/{key_id}/revoke")
async def revoke(visit: Visiting) -> Response:
    await visit.submit(operations.revoke_api_key)
    return visit.done("Key revoked.")


@views.post("/admin/keys/{key_id}/purge")
async def purge(visit: Visiting) -> Response:
    await visit.submit(operations.purge_api_key)
    return visit.done("Key purged.")


@views.get("/connections")
async def connections(visit: Visiting) -> Response:
    return visit.show("keys/connections", page=await visit.page(list_connections))


@views.post("/connections/{connection_id}/revoke")
async def disconnect(visit: Visiting) -> Response:
    await visit.submit(revoke_connection)
    return visit.done("Client disconnected.")


@views.get("/connect")
async def connect(visit: Visiting) -> Response:
    return visit.show(
        "keys/connect",
        origin=origin_of(visit.request),
        with_oauth=_settings(visit, None) if base_url_of(visit.request) else None,
        with_key=_settings(visit, "YOUR_KEY"),
    )


def _show_once(visit: ConsoleRequest, made: NewKey) -> Response:
    """In the answer itself: a redirect would have to keep the secret somewhere."""
    return visit.show("keys/made", made=made, settings=_settings(visit, made.key))


def _settings(visit: ConsoleRequest, token: str | None) -> list[tuple[str, str, str]]:
    return settings_for_all(Connection(url=origin_of(visit.request), token=token))
