import json
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.browser import browser, page  # noqa: F401
from tests.support.node import line_starting, node
from tests.support.signin import action_in, set_sign_in


@dataclass
class Account:
    login: str
    file: Path
    claims: dict

    @property
    def email(self):
        return self.claims["email"]

    def change(self, **claims):
        self.claims |= claims
        self.file.write_text(json.dumps(self.claims))
        return self


@dataclass
class IdentityProvider:
    issuer: str
    folder: Path

    @property
    def variables(self):
        return {
            "OIDC_ISSUER": self.issuer,
            "OIDC_CLIENT_ID": "memhold",
            "OIDC_CLIENT_SECRET": "shared-secret",
        }

    def account(self, **claims):
        login = uuid4().hex[:12]
        usual = {"email": f"{login}@example.org", "email_verified": True}
        return Account(login, self.folder / f"{login}.json", usual).change(**claims)

    async def visit(self, http, address, account):
        """Signs in with plain HTTP. Returns the callback address that the provider answers with."""
        while address.startswith(self.issuer):
            reply = await http.get(address)
            if not reply.is_redirect:
                prompt = "login" if 'name="login"' in reply.text else "consent"
                form = {"prompt": prompt, "login": account.login, "password": "any"}
                reply = await http.post(reply.url.join(action_in(reply)), data=form)
            address = str(reply.url.join(reply.headers["location"]))
        return address


@pytest.fixture(scope="session")
async def running_provider(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accounts")
    async with node(Path(__file__).with_name("provider.mjs").read_text(), folder) as process:
        yield IdentityProvider(await line_starting(process, "http://"), folder)


@pytest.fixture
def provider(running_provider, instance, monkeypatch):
    """npm's oidc-provider, at which every instance signs people in during the test."""
    set_sign_in(instance, monkeypatch, **running_provider.variables)
    return running_provider
