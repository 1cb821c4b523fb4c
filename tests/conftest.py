import os
import signal
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings

from memhold import logs
from tests.support import citus, postgres
from tests.support.instance import running
from tests.support.process import Memhold

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
logs.defer_to_host()
# The agent frameworks would send traces to their makers.
os.environ |= {"LANGSMITH_TRACING_V2": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
# A background job ignores Ctrl-C, and so would every process that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Set by .ci/run. GitHub sets CI in every job, with peers or without.
HAS_PEERS = bool(os.environ.get("MEMHOLD_TEST_PEERS"))
# Each of these starts a process or migrates a database.
SLOW_FIXTURES = {
    "benchmark_server", "browser", "database_url", "empty_database_url", "new_instance",
    "new_memhold", "ollama_url",
}  # fmt: skip
to_distribute = set()


def pytest_itemcollected(item):
    if SLOW_FIXTURES & set(item.fixturenames) or is_hypothesis_test(item.function):
        item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With every peer installed, a skip means that something is broken."""
    report = yield
    if report.skipped and HAS_PEERS and not item.get_closest_marker("may_skip"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def postgres_url():
    with postgres.server() as url:
        yield url


if citus.WORKERS:

    @pytest.fixture(autouse=True)
    async def _databases_of_one_test():
        before = len(postgres.created)
        yield
        await postgres.drop_from_cluster(citus.SERVER_URL, keep=before)


@pytest.fixture
async def database_url(postgres_url):
    """A database that no server has used."""
    return await postgres.create_database(postgres_url)


@pytest.fixture
async def empty_database_url(postgres_url):
    """One without tables. On a Citus cluster, `new_instance` distributes what it then holds."""
    url = await postgres.create_database(postgres_url, empty=True)
    if citus.WORKERS:
        to_distribute.add(url)
    return url


@pytest.fixture(scope="session")
async def instance(postgres_url, tmp_path_factory):
    """Shared by all tests, with the fake embedder. Keep to tenants of your own in it."""
    url = await postgres.create_database(postgres_url)
    async with running(url, tmp_path_factory.mktemp("data")) as shared:
        yield shared


@pytest.fixture(scope="session")
async def real_instance(postgres_url, tmp_path_factory):
    """Like `instance`, with the default model."""
    url = await postgres.create_database(postgres_url)
    local = {"embedding_provider": "local"}
    async with running(url, tmp_path_factory.mktemp("data"), embedding=local) as shared:
        yield shared


@pytest.fixture
async def new_instance(postgres_url, tmp_path):
    """Makes instances for tests that change what is global. Takes the options of `running`."""
    async with AsyncExitStack() as stack:

        async def make(database_url=None, **options):
            url = database_url or await postgres.create_database(postgres_url)
            if url in to_distribute:
                to_distribute.remove(url)
                await citus.distribute(url)
            return await stack.enter_async_context(running(url, tmp_path / "data", **options))

        yield make


@pytest.fixture
async def team(instance):
    """A member of a new tenant of `instance`."""
    return await instance.tenant()


@pytest.fixture
async def real_team(real_instance):
    return await real_instance.tenant()


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Works in an empty home folder, so that `memhold setup` cannot reach this checkout."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def new_memhold():
    """Makes environments for the real command, which share one folder. Takes variables."""
    made = []
    with postgres.open_folder() as folder:

        def make(**env):
            made.append(Memhold(folder, **env))
            return made[-1]

        yield make
        for memhold in made:
            memhold.stop()
