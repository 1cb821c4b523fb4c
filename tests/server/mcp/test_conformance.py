"""The official conformance suite."""

import asyncio
import json

import pytest

from tests.support.node import CONFORMANCE, line_starting, node
from tests.support.process import free_port
from tests.support.signin import action_in, connected_app, csrf_in

pytestmark = pytest.mark.slow

SCENARIOS = {
    "2025-11-25": [
        "server-initialize",
        "ping",
        "tools-list",
        "resources-list",
        "prompts-list",
        "dns-rebinding-protection",
    ],
    "2026-07-28": [
        "tools-list",
        "caching",
        "http-header-validation",
        "sep-2164-resource-not-found",
        "server-stateless",
    ],
}
# These call a tool that only the suite's own example server has.
NEED_THE_FIXTURE_TOOL = {
    "server-stateless": {
        "sep-2575-server-rejects-undeclared-capability",
        "sep-2575-missing-capability-http-400",
    },
}


@pytest.fixture
async def url_with_key(instance, team):
    """The suite cannot send a header, so it talks to a port that adds one and changes no more."""
    port = instance.services.settings.port

    async def forward(reader, writer, change=bytes):
        try:
            while data := await reader.read(2**16):
                writer.write(change(data))
        except ConnectionError:
            pass
        finally:
            writer.close()

    def with_key(data):
        bearer = f"Authorization: Bearer {team.key}\r\n".encode()
        return data.replace(b" HTTP/1.1\r\n", b" HTTP/1.1\r\n" + bearer, 1)

    async def connect(from_suite, to_suite):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            forward(from_suite, to_server, with_key), forward(from_server, to_suite)
        )

    async with await asyncio.start_server(connect, "127.0.0.1") as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp"


async def outcomes(process, folder):
    """The checks that did not pass, by id. There must be some that did."""
    await process.communicate()
    checks = [c for file in folder.rglob("checks.json") for c in json.loads(file.read_text())]
    assert any(check["status"] == "SUCCESS" for check in checks)
    return {c["id"]: c.get("errorMessage") for c in checks if c["status"] in ("FAILURE", "WARNING")}


@pytest.mark.parametrize(
    ("version", "scenario"), [(v, name) for v, names in SCENARIOS.items() for name in names]
)
async def test_a_server_scenario_passes(url_with_key, tmp_path, version, scenario):
    options = ["--url", url_with_key, "--spec-version", version, "--scenario", scenario]
    async with node(CONFORMANCE, "server", *options, "-o", tmp_path) as suite:
        failed = await outcomes(suite, tmp_path)
    assert failed.keys() == NEED_THE_FIXTURE_TOOL.get(scenario, set()), failed


@pytest.mark.parametrize("version", SCENARIOS)
async def test_the_authorization_scenarios_pass(instance, team, tmp_path, version):
    port = free_port()
    app = await connected_app(instance, team.key, redirect_uris=["http://127.0.0.1/callback"])
    options = ["--url", instance.url, "--resource", f"{instance.url}/mcp", "-p", port]
    options += ["--client-id", app.client_id, "--spec-version", version, "-o", tmp_path]
    async with node(CONFORMANCE, "authorization", *options) as suite:
        page = await app.browser.get(await line_starting(suite, f"{instance.url}/oauth/authorize"))
        form = {"csrf_token": csrf_in(page), "decision": "allow"}
        await app.browser.post(action_in(page), data=form, follow_redirects=True)
        assert await outcomes(suite, tmp_path) == {}
