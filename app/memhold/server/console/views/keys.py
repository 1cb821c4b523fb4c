"""Credentials: one's own keys, a tenant's keys, OAuth clients, and how to connect with them."""

from datetime import UTC, datetime

from starlette.responses import Response

from memhold.accounts import keys
from memhold.accounts.grants import list_tenant_grants
from memhold.accounts.keys import Key, NewKey
from memhold.accounts.oauth.connections import list_connections, revoke_connection
from memhold.accounts.onboarding.clients import Connection, settings_for_all
from memhold.errors import Forbidden
from memhold.server.console.dispatch import Console, Views
from memhold.server.console.request import Page
from memhold.server.http.bearer import base_url_of
from memhold.server.signin.handling import origin_of, sentence

views = Views()
views.listing("/connections", list_connections, "keys/connections")
views.action("/keys/{key_id}/revoke", keys.revoke_my_key, "Key revoked.")
views.action("/admin/keys/{key_id}/revoke", keys.revoke_api_key, "Key revoked.")
views.action("/admin/keys/{key_id}/purge", keys.purge_api_key, "Key purged.")
views.action("/connections/{connection_id}/revoke", revoke_connection, "Client disconnected.")


@views.get("/keys")
async def my_keys(console: Console) -> Response:
    try:
        page, refusal = await console.page(keys.list_my_keys), None
    except Forbidden as error:
        page, refusal = Page[Key]([], None, None), sentence(error)
    return console.show("keys/mine", page=page, refusal=refusal, now=datetime.now(UTC))


@views.post("/keys")
async def create_mine(console: Console) -> Response:
    categories = console.listed("categories") or None
    return _show_once(console, await console.submit(keys.create_my_key, categories=categories))


@views.post("/keys/{key_id}/rotate")
async def rotate_mine(console: Console) -> Response:
    return _show_once(console, await console.submit(keys.rotate_my_key))


@views.get("/tenants/{tenant_id}/keys")
async def tenant_keys(console: Console) -> Response:
    page = await console.page(keys.list_api_keys)
    grants = await console.run(list_tenant_grants)
    return console.show(
        "tenants/keys",
        tenant=await console.tenant(),
        page=page,
        people={g.subject_id: g.email for g in grants if g.email and g.relation != "viewer"},
        now=datetime.now(UTC),
    )


@views.post("/tenants/{tenant_id}/keys")
async def create(console: Console) -> Response:
    categories = console.listed("categories") or None
    return _show_once(console, await console.submit(keys.create_api_key, categories=categories))


@views.post("/admin/keys/{key_id}/rotate")
async def rotate(console: Console) -> Response:
    return _show_once(console, await console.submit(keys.rotate_api_key))


@views.get("/connect")
async def connect(console: Console) -> Response:
    return console.show(
        "keys/connect",
        origin=origin_of(console.request),
        with_oauth=_settings(console, None) if base_url_of(console.request) else None,
        with_key=_settings(console, "YOUR_KEY"),
    )


def _show_once(console: Console, made: NewKey) -> Response:
    """Shows the new key without a redirect, which would have to store the secret somewhere."""
    return console.show("keys/made", made=made, settings=_settings(console, made.key))


def _settings(console: Console, token: str | None) -> list[tuple[str, str, str]]:
    return settings_for_all(Connection(url=origin_of(console.request), token=token))
