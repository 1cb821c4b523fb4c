import asyncio

import httpx
import pytest

from tests.support.process import free_port
from tests.support.signin import App, accepted, plain_browser, set_sign_in

pytestmark = pytest.mark.slow


async def leave(instance, provider, account, **forged):
    """A browser that is back from the provider, and the callback that it is about to open."""
    browser = plain_browser(instance.url)
    address = httpx.URL((await browser.get("/ui/login/provider")).headers["location"])
    callback = await provider.visit(browser, str(address.copy_merge_params(forged)), account)
    return browser, httpx.URL(callback)


async def refusal(instance, provider, account, **forged):
    browser, callback = await leave(instance, provider, account, **forged)
    response = await browser.get(callback)
    assert response.status_code == 403
    assert "memhold_session" not in browser.cookies
    return response.text


async def sign_in(instance, provider, account):
    """A caller with an access token of the account."""
    browser, callback = await leave(instance, provider, account)
    assert (await browser.get(callback)).status_code == 303
    return instance.caller((await (await App.register(instance, browser)).tokens())["access_token"])


async def userinfo(instance, provider, account):
    caller = await sign_in(instance, provider, account)
    return (await caller.request("GET", "/oauth/userinfo")).json()


@pytest.fixture
async def gate(instance):
    await instance.configure(signup_allowed_domains=["example.org"])
    yield
    await instance.configure(signup_allowed_domains=[])


async def test_a_first_login_makes_a_personal_tenant_with_a_free_name(instance, provider):
    accounts = [provider.account(name="Sam Same") for _ in range(2)]
    people = await asyncio.gather(*(userinfo(instance, provider, each) for each in accounts))
    homes = await instance.sql(
        """SELECT t.name, t.type, u.role FROM users u JOIN tenants t ON t.id = u.tenant_id
           WHERE u.id = ANY ($1) ORDER BY t.name""",
        [person["sub"] for person in people],
    )
    assert list(map(tuple, homes)) == [
        ("Sam Same", "personal", "owner"),
        ("Sam Same-2", "personal", "owner"),
    ]


async def test_two_first_logins_at_once_make_one_user(instance, provider):
    account = provider.account()
    tabs = [await leave(instance, provider, account) for _ in range(2)]
    responses = await asyncio.gather(*(browser.get(callback) for browser, callback in tabs))
    assert [response.status_code for response in responses] == [303, 303]
    assert len(await instance.sql("SELECT FROM tenants WHERE email = $1", account.email)) == 1


async def test_a_person_stays_the_same_when_their_email_changes(instance, provider):
    account = provider.account()
    first = await userinfo(instance, provider, account)
    assert await userinfo(instance, provider, account.change(email=f"x{account.email}")) == first


async def test_an_email_links_only_the_first_account_that_brings_it(instance, team, provider, gate):
    account = provider.account(email=f"{team.tenant_id}@Elsewhere.test")
    user = await instance.admin.call("grant_user", email=account.email, tenant_id=team.tenant_id)
    assert (await userinfo(instance, provider, account))["sub"] == user["id"]
    heir = provider.account(email=account.email)
    assert "linked to another account" in await refusal(instance, provider, heir)


@pytest.mark.parametrize("verified", [False, "false", None])
async def test_an_unverified_email_is_refused(instance, provider, verified):
    assert "not verified" in await refusal(
        instance, provider, provider.account(email_verified=verified)
    )


@pytest.mark.parametrize("domain", ["elsewhere.test", "sub.example.org", "example.org.test"])
async def test_a_domain_outside_the_gate_is_refused(instance, provider, gate, domain):
    account = provider.account(email=f"someone@{domain}")
    assert "may not sign up" in await refusal(instance, provider, account)
    assert not await instance.sql("SELECT FROM tenants WHERE email = $1", account.email)


async def test_the_gate_admits_its_domain_by_email_or_by_hd(instance, provider, gate):
    for account in provider.account(), provider.account(email="a@alias.test", hd="example.org"):
        assert (await userinfo(instance, provider, account))["email"] == account.email


async def test_a_revoked_person_loses_their_token_and_stays_out_until_granted(
    instance, team, provider
):
    account = provider.account()
    caller = await sign_in(instance, provider, account)
    await instance.admin.call("revoke_user", email=account.email)
    assert not await accepted(instance, caller.key)
    assert "revoked" in await refusal(instance, provider, account)
    account.change(email=f"new.{account.email}")
    assert "revoked" in await refusal(instance, provider, account)
    await instance.admin.call("grant_user", email=account.email, tenant_id=team.tenant_id)
    assert (await userinfo(instance, provider, account))["tenant_id"] == team.tenant_id


async def test_groups_follow_the_claim_at_each_login(instance, team, provider, monkeypatch):
    set_sign_in(instance, monkeypatch, OIDC_GROUPS_CLAIM="realm.roles")
    await team.store("The vault code changes monthly.")
    longest_name = team.tenant_id.ljust(500, "x")
    account = provider.account(realm={"roles": [longest_name]})
    caller = await sign_in(instance, provider, account)
    grant = {"tenant_id": team.tenant_id, "group": f"idp:{longest_name}", "relation": "viewer"}
    await instance.admin.call("grant_tenant_access", **grant)
    assert await caller.search("vault", tenant_id=team.tenant_id)
    await sign_in(instance, provider, account.change(realm={}))
    assert not await caller.search("vault", tenant_id=team.tenant_id)


async def test_a_forged_state_or_nonce_is_refused(instance, provider):
    assert "has expired" in await refusal(instance, provider, provider.account(), state="forged")
    assert "another sign-in" in await refusal(
        instance, provider, provider.account(), nonce="forged"
    )


async def test_a_callback_works_once_and_only_in_the_browser_that_left(instance, provider):
    browser, callback = await leave(instance, provider, provider.account())
    assert (await plain_browser(instance.url).get(callback)).status_code == 403
    assert (await browser.get(callback)).status_code == 303
    assert (await browser.get(callback)).status_code == 403


async def test_a_callback_that_names_another_issuer_is_refused(instance, provider):
    browser, callback = await leave(instance, provider, provider.account())
    response = await browser.get(callback.copy_set_param("iss", "http://localhost"))
    assert (response.status_code, "another provider" in response.text) == (403, True)


@pytest.mark.parametrize(
    "fault",
    [
        {"claims": {"aud": "another-client"}},
        {"claims": {"iss": "http://localhost"}},
        {"claims": {"exp": 1}},
        {"header": {"alg": "none"}, "signature": ""},
        {"signature": "AAAA"},
    ],
)
async def test_a_faulty_id_token_is_refused(instance, provider, fault):
    assert "not be confirmed" in await refusal(instance, provider, provider.account(fault=fault))


async def test_an_id_token_that_holds_the_email_needs_no_userinfo(instance, provider):
    account = provider.account(email_verified=False)
    account.change(fault={"claims": {"email": account.email, "email_verified": True}})
    assert (await userinfo(instance, provider, account))["email"] == account.email


async def test_a_provider_that_is_away_is_named(instance, provider, monkeypatch):
    host = f"127.0.0.1:{free_port()}"
    set_sign_in(instance, monkeypatch, OIDC_ISSUER=f"http://{host}")
    response = await plain_browser(instance.url).get("/ui/login/provider")
    assert (response.status_code, f"{host} does not answer" in response.text) == (503, True)
