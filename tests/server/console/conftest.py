import pytest

from tests.support import postgres
from tests.support.browser import browser, page  # noqa: F401
from tests.support.console import PAYLOAD, furnish
from tests.support.instance import running
from tests.support.signin import console_session


@pytest.fixture(scope="session")
async def furnished(postgres_url, tmp_path_factory):
    """Every text in it that a user can choose ends with markup. Tests leave it as it is."""
    url = await postgres.create_database(postgres_url)
    async with running(url, tmp_path_factory.mktemp("data"), bootstrapped=False) as instance:
        yield await furnish(instance, extra=PAYLOAD)


@pytest.fixture
async def tab(page):  # noqa: F811
    """Fails the test on any console error. A violation of the CSP is one."""
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("dialog", lambda dialog: errors.append(f"a script opened a {dialog.type}"))
    page.errors = errors
    yield page
    assert errors == []


@pytest.fixture
async def owner(instance):
    """The owner of a personal tenant, with a `browser` that is signed in."""
    person = await instance.person()
    person.browser = await console_session(instance, person.key)
    return person


@pytest.fixture
async def admin(instance):
    return await console_session(instance, instance.admin.key)
