import pytest

from tests.support.signin import connected_app


@pytest.fixture
async def app(instance, team):
    """A registered client, whose person is signed in with the team's key."""
    return await connected_app(instance, team.key)
