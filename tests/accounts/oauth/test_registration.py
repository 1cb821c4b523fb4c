import pytest

from memhold.accounts.oauth import clients
from memhold.accounts.oauth.upkeep import prune_sign_ins
from memhold.core import NoPayload
from tests.support.signin import CALLBACK, App, accepted


@pytest.mark.parametrize(
    "uri",
    [
        "javascript:alert(1)",
        "JavaScript:alert(1)",
        " javascript:alert(1)",
        "data:text/html,hello",
        "file:///tmp/x",
        "http://app.example.org/back",
        "http://localhost.example.org/back",
        "https://app.example.org/back#fragment",
        "https://trusted.example.org@app.example.org/",
        "https://app.example.org\\.trusted.example.org/",
        "https:///back",
        "https://[/back",
        "/back",
    ],
)
async def test_an_unsafe_redirect_uri_is_refused(instance, uri):
    response = await instance.http.post("/oauth/register", json={"redirect_uris": [CALLBACK, uri]})
    assert (response.status_code, response.json()["error"]) == (400, "invalid_redirect_uri")


async def test_faulty_metadata_is_refused_with_the_cause(instance):
    for change, cause in (
        ({"grant_types": ["client_credentials"]}, "API key"),
        ({"token_endpoint_auth_method": "private_key_jwt"}, "token_endpoint_auth_method"),
        ({"client_name": "a\0b"}, "NUL"),
        ({"logo_uri": "x" * 40_000}, "bytes"),
    ):
        response = await instance.http.post(
            "/oauth/register", json={"redirect_uris": [CALLBACK]} | change
        )
        assert (response.status_code, cause in response.json()["error_description"]) == (400, True)
    for body in (b"", b"[]", b"[" * 20_000):
        assert (await instance.http.post("/oauth/register", content=body)).status_code == 400


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({}, "invalid_redirect_uri"),
        ({"redirect_uris": []}, "invalid_redirect_uri"),
        ({"redirect_uris": ["https://app.test/\0"]}, "invalid_redirect_uri"),
        ({"redirect_uris": [CALLBACK], "client_name": "x" * 201}, "invalid_client_metadata"),
        ({"redirect_uris": [CALLBACK], "redirect_uris_note": "\0"}, "invalid_client_metadata"),
        ({"redirect_uris": [CALLBACK], "grant_types": ["implicit"]}, "invalid_client_metadata"),
    ],
)
async def test_the_error_code_follows_the_faulty_field(instance, given, code):
    assert (await instance.http.post("/oauth/register", json=given)).json()["error"] == code


async def test_a_confidential_client_must_show_its_secret(instance, app):
    made = await instance.http.post("/oauth/register", json={"redirect_uris": [CALLBACK]})
    app.client_id, secret = made.json()["client_id"], made.json()["client_secret"]
    code = await app.code()
    for wrong in ({}, {"client_secret": "wrong"}):
        response = await app.redeem(code, **wrong)
        assert (response.status_code, response.json()["error"]) == (401, "invalid_client")
    tokens = (await app.redeem(code, client_secret=secret)).json()
    form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
    response = await instance.http.post("/oauth/token", data=form, auth=(app.client_id, secret))
    assert response.status_code == 200


async def test_an_unused_registration_expires_and_a_used_one_stays(instance, app):
    tokens = await app.tokens()
    unused, recent = [await App.register(instance, app.browser) for _ in range(2)]
    await instance.sql(
        "UPDATE oauth_clients SET updated_at = now() - interval '8 days' WHERE id = ANY ($1)",
        [app.client_id, unused.client_id],
    )
    await prune_sign_ins.handler(instance.services, NoPayload())
    assert "has expired" in (await unused.authorize()).text
    assert (await recent.authorize()).status_code == 200
    assert await accepted(instance, tokens["access_token"])
    assert (await app.refresh(tokens)).status_code == 200


async def test_only_the_newest_unused_registrations_are_kept(instance, app, monkeypatch):
    code = await app.code()
    monkeypatch.setattr(clients, "MAX_UNUSED", 2)
    unused = [await App.register(instance, app.browser) for _ in range(3)]
    assert [(await each.authorize()).status_code for each in unused] == [400, 200, 200]
    assert (await app.redeem(code)).status_code == 200
