from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from memhold.accounts.onboarding.bootstrap import prepare
from memhold.authz.identity.settings import SignInSettings
from memhold.errors import SetupError
from tests.support.instance import ToolError
from tests.support.signin import accepted, set_sign_in

GOOGLE = {"MEMORY_MCP_GOOGLE_CLIENT_ID": "id", "MEMORY_MCP_GOOGLE_CLIENT_SECRET": "secret"}
OIDC = {"OIDC_ISSUER": "http://localhost:1", "OIDC_CLIENT_ID": "id", "OIDC_CLIENT_SECRET": "secret"}


def restarted(instance, **settings):
    services = instance.services
    return replace(services, settings=services.settings.model_copy(update=settings))


async def test_a_reset_removes_admins_and_their_keys_and_nothing_else(new_instance):
    instance = await new_instance()
    agent = await instance.key(instance.admin.tenant_id)
    stored = await agent.store("A note that must stay.")
    link = await prepare(restarted(instance, memory_reset=True))

    assert not await accepted(instance, instance.admin.key)
    assert (await agent.get(stored))["id"] == stored["id"]
    made = await instance.http.post("/bootstrap", json={"token": link.partition("token=")[2]})
    tenants = await instance.caller(made.json()["api_key"]).call("list_tenants")
    assert {tenant["name"] for tenant in tenants} == {"default", "admin", "admin-2"}


async def test_a_reset_does_not_revive_a_token_that_was_never_used(new_instance):
    instance = await new_instance()
    home = (await instance.tenant()).tenant_id
    await instance.admin.call("grant_user", email="ops@example.org", tenant_id=home)
    await instance.configure(admin_allowed_emails=["ops@example.org"])
    old = await prepare(restarted(instance, memory_reset=True))
    assert await prepare(instance.services) is None
    new = await prepare(restarted(instance, memory_reset=True))
    for link, status in ((old, 403), (new, 200)):
        made = await instance.http.post("/bootstrap", json={"token": link.partition("token=")[2]})
        assert made.status_code == status


async def test_listed_users_become_admins_at_the_next_boot(new_instance):
    instance = await new_instance()
    home = (await instance.tenant()).tenant_id
    user = await instance.admin.call("grant_user", email="ops@example.org", tenant_id=home)
    person = await instance.key(home, subject_id=user["id"])
    await instance.configure(admin_allowed_emails=["Ops@example.org", "unknown@example.org"])
    with pytest.raises(ToolError, match=r"^forbidden"):
        await person.call("list_tenants")
    await prepare(instance.services)
    assert await person.call("list_tenants")


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"MEMORY_MCP_GOOGLE_CLIENT_ID": "id"}, "set MEMORY_MCP_GOOGLE_CLIENT_SECRET"),
        ({"OIDC_CLIENT_SECRET": "secret"}, "set OIDC_ISSUER and OIDC_CLIENT_ID"),
        (OIDC | {"OIDC_ISSUER": "http://login.example.org"}, "OIDC_ISSUER is invalid"),
        (OIDC | GOOGLE, "not both"),
        (OIDC, "PUBLIC_BASE_URL"),
    ],
)
async def test_a_provider_that_is_half_set_up_stops_boot(instance, monkeypatch, variables, named):
    set_sign_in(instance, monkeypatch, **variables)
    with pytest.raises(SetupError, match=named):
        await prepare(instance.services)


async def test_a_bad_sign_in_value_stops_only_what_needs_it(new_instance, monkeypatch):
    monkeypatch.setenv("OIDC_ISSUER", "ftp://localhost")
    instance = await new_instance()
    monkeypatch.delenv("OIDC_ISSUER")  # it was read when the services opened
    assert await instance.admin.call("list_tenants")
    with pytest.raises(SetupError, match="OIDC_ISSUER is invalid: give an https URL"):
        await prepare(instance.services)


async def test_open_signup_is_warned_of(instance, monkeypatch):
    set_sign_in(instance, monkeypatch, **OIDC)
    with capture_logs() as logged:
        await prepare(restarted(instance, public_base_url=instance.url))
    assert any("can sign up" in entry["event"] for entry in logged)


def test_google_is_a_preset():
    provider = SignInSettings(**{name.lower(): v for name, v in GOOGLE.items()}).provider()
    assert (provider.name, provider.issuer) == ("Google", "https://accounts.google.com")
    assert "secret" not in repr(provider)
