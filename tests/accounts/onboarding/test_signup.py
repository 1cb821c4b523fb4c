from uuid import uuid4

import pytest

from memhold.accounts.onboarding.signup import Person, admit
from memhold.core import system_transaction
from memhold.errors import Forbidden


def person(subject, email):
    claims = {"iss": "https://login.test", "sub": subject, "email": email, "email_verified": True}
    return Person.from_claims(claims, groups_claim=None)


async def sign_in(instance, subject, email):
    async with system_transaction(instance.services) as tx:
        return await admit(tx, person(subject, email))


async def test_a_revoked_account_stays_out_when_its_address_passes_to_another(instance, team):
    account, email = uuid4().hex, f"{uuid4().hex}@example.org"
    await sign_in(instance, account, email)
    await instance.admin.call("revoke_user", email=email)
    with pytest.raises(Forbidden, match="revoked"):
        await sign_in(instance, account, f"former.{email}")
    heir = await instance.admin.call("grant_user", email=email, tenant_id=team.tenant_id)
    assert str((await sign_in(instance, uuid4().hex, email)).id) == heir["id"]
    with pytest.raises(Forbidden, match="revoked"):
        await sign_in(instance, account, f"former.{email}")


@pytest.mark.parametrize("name", ["\u212aim", "\u212aöln", "\u212bsa"])
def test_a_sign_that_turns_into_a_letter_cannot_borrow_an_email(name):
    with pytest.raises(Forbidden, match="passes for another"):
        person("1", f"{name}@example.org")


def test_an_email_may_have_any_true_letter():
    assert person("1", "Åsa.Weiß@Example.org").email == "åsa.weiß@example.org"
