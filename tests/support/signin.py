"""A browser and an OAuth client, played with plain HTTP."""

import base64
import hashlib
import html
import re
import secrets
import ssl
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

import httpx

from memhold.core.services import read_sign_in

CALLBACK = "http://localhost/callback"

_UNUSED_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading the trusted roots is slow


def plain_browser(url):
    """Keeps cookies, and no connection, so that it needs no closing."""
    return httpx.AsyncClient(
        base_url=url,
        headers={"Accept": "text/html"},
        limits=httpx.Limits(max_keepalive_connections=0),
        verify=_UNUSED_TLS,
        timeout=120,
        trust_env=False,
    )


def csrf_in(page):
    return re.search(r'name="csrf_token" value="([^"]+)"', page.text)[1]


def action_in(page):
    return html.unescape(re.search(r'<form[^>]* action="([^"]+)"', page.text)[1])


def query_of(redirect):
    return dict(parse_qsl(urlsplit(redirect.headers["location"]).query))


async def console_session(instance, key):
    """A client that holds the cookie of a session opened with the key."""
    browser = plain_browser(instance.url)
    form = {"key": key, "csrf_token": csrf_in(await browser.get("/ui/login"))}
    assert (await browser.post("/ui/login", data=form)).status_code == 303
    return browser


@dataclass
class App:
    """A public OAuth client, and the browser of the person who connects it."""

    http: httpx.AsyncClient
    browser: httpx.AsyncClient
    client_id: str
    verifier: str = field(default_factory=lambda: secrets.token_urlsafe(40))

    @classmethod
    async def register(cls, instance, browser, **metadata):
        asked = {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"} | metadata
        made = (await instance.http.post("/oauth/register", json=asked)).raise_for_status()
        return cls(instance.http, browser, made.json()["client_id"])

    async def authorize(self, **changes):
        digest = hashlib.sha256(self.verifier.encode()).digest()
        query = {
            "response_type": "code",
            "client_id": self.client_id,
            "redirect_uri": CALLBACK,
            "code_challenge": base64.urlsafe_b64encode(digest).decode().rstrip("="),
            "code_challenge_method": "S256",
            "state": "a b&c",
        }
        return await self.browser.get("/oauth/authorize", params=query | changes)

    async def consent(self, form=None, **changes):
        page = await self.authorize(**changes)
        fields = {"csrf_token": csrf_in(page), "decision": "allow"} | (form or {})
        return await self.browser.post(action_in(page), data=fields)

    async def code(self, form=None, **changes):
        return query_of(await self.consent(form, **changes))["code"]

    async def redeem(self, code, **changes):
        form = {"code": code, "code_verifier": self.verifier, "redirect_uri": CALLBACK}
        return await self.post("token", grant_type="authorization_code", **form | changes)

    async def tokens(self, form=None, **changes):
        return (await self.redeem(await self.code(form, **changes))).raise_for_status().json()

    async def refresh(self, tokens, **changes):
        form = {"refresh_token": tokens["refresh_token"]} | changes
        return await self.post("token", grant_type="refresh_token", **form)

    async def post(self, endpoint, **form):
        return await self.http.post(f"/oauth/{endpoint}", data={"client_id": self.client_id} | form)


async def connected_app(instance, key, **metadata):
    return await App.register(instance, await console_session(instance, key), **metadata)


async def accepted(instance, token):
    response = await instance.caller(token).request("GET", "/oauth/userinfo")
    assert response.status_code in (200, 401)
    return response.status_code == 200


def set_sign_in(instance, monkeypatch, **variables):
    """For the rest of the test, as if the instance had started with these variables."""
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(vars(instance.services), "sign_in_or_error", read_sign_in())
