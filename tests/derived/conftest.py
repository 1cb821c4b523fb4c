import pytest

from memhold.llm import LlmSettings
from tests.llm.ollama import ollama_url, real_llm_settings
from tests.llm.stand_in import stand_in
from tests.support import postgres
from tests.support.refinement import faithful, running_with_llm

__all__ = ["ollama_url", "real_llm_settings"]


@pytest.fixture(scope="session")
def llm_server():
    with stand_in(faithful) as server:
        yield server


@pytest.fixture(scope="session")
async def llm_instance(llm_server, postgres_url, tmp_path_factory):
    """Like `instance`, with a stand-in for the language model."""
    settings = LlmSettings(
        llm_base_url=llm_server.url, llm_model="stand-in", llm_api_key=None, llm_timeout_seconds=30
    )
    url = await postgres.create_database(postgres_url)
    async with running_with_llm(url, tmp_path_factory.mktemp("data"), settings) as shared:
        yield shared


@pytest.fixture
async def llm(llm_server, llm_instance):
    """The stand-in, with nothing left over from other tests."""
    await llm_instance.sql("DELETE FROM backlog")
    llm_server.answer = faithful
    llm_server.requests.clear()
    return llm_server


@pytest.fixture
async def llm_team(llm, llm_instance):
    return await llm_instance.tenant(llm_enabled=True)
