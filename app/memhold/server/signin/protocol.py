"""The endpoints that OAuth clients call themselves."""

import base64
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_plus

from fastapi import APIRouter, Request, Response

from memhold.accounts.oauth import clients, grants, metadata
from memhold.accounts.oauth.errors import OAuthError
from memhold.server.http.bearer import RESOURCE_METADATA, authenticate
from memhold.server.http.context import services_of
from memhold.server.signin.handling import ProtocolRoute, issuer_of, json_object, single_values

router = APIRouter(route_class=ProtocolRoute)


@router.get(RESOURCE_METADATA)
@router.get(f"{RESOURCE_METADATA}/")
@router.get(RESOURCE_METADATA.removesuffix("/mcp"))
async def protected_resource(request: Request) -> dict[str, Any]:
    return metadata.protected_resource(issuer_of(request))


@router.get("/.well-known/oauth-authorization-server")
async def authorization_server(request: Request) -> dict[str, Any]:
    return metadata.authorization_server(issuer_of(request))


@router.get("/.well-known/openid-configuration")
async def openid_configuration(request: Request) -> dict[str, Any]:
    return metadata.openid_configuration(issuer_of(request))


@router.get("/.well-known/jwks.json")
async def key_set(request: Request) -> dict[str, Any]:
    return await metadata.key_set(services_of(request))


@router.post("/oauth/register", status_code=201)
async def register(request: Request) -> dict[str, Any]:
    issuer_of(request)
    return await clients.register(services_of(request), await json_object(request))


@router.post("/oauth/token")
async def token(request: Request) -> dict[str, Any]:
    base_url, form = issuer_of(request), single_values(await request.form())
    client = await _client(request, form)
    return await grants.exchange(services_of(request), client, form, base_url=base_url)


@router.post("/oauth/revoke")
async def revoke(request: Request) -> Response:
    base_url, form = issuer_of(request), single_values(await request.form())
    client = await _client(request, form)
    if not form.get("token"):
        raise OAuthError("invalid_request", "token is required, in a form-encoded body.")
    await grants.revoke(services_of(request), client, form["token"], base_url=base_url)
    return Response()


@router.api_route("/oauth/userinfo", methods=["GET", "POST"])
async def userinfo(request: Request) -> dict[str, str]:
    return await metadata.userinfo(services_of(request), await authenticate(request))


async def _client(request: Request, form: Mapping[str, str]) -> clients.Client:
    """Takes a secret from either place, since clients mix up the method that they registered."""
    client_id, secret = form.get("client_id", ""), form.get("client_secret", "")
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            client_id, secret = map(unquote_plus, base64.b64decode(encoded).decode().rsplit(":", 1))
        except ValueError:
            raise OAuthError("invalid_client", "send Basic credentials as id:secret.") from None
    return await clients.authenticate(services_of(request), client_id, secret)
