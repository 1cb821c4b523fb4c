from memhold.accounts.oauth import upstream
from tests.support.signin import plain_browser, query_of, set_sign_in


async def test_only_the_newest_sign_in_attempts_are_kept(instance, monkeypatch):
    # Our own server has the discovery document that beginning a sign-in needs.
    set_sign_in(
        instance,
        monkeypatch,
        OIDC_ISSUER=instance.url,
        OIDC_CLIENT_ID="id",
        OIDC_CLIENT_SECRET="secret",
    )
    monkeypatch.setattr(upstream, "MAX_ATTEMPTS", 2)
    browser = plain_browser(instance.url)
    states = [query_of(await browser.get("/ui/login/provider"))["state"] for _ in range(3)]
    declined = [await browser.get(upstream.CALLBACK, params={"state": state}) for state in states]
    assert ["has expired" in page.text for page in declined] == [True, False, False]
