"""A key that was accepted a moment ago is not looked up again, and still ends at once."""

import pytest

from memhold.authz.identity import credentials
from tests.support.instance import MCP_HEADERS


def calling(name, **arguments):
    return {"method": "tools/call", "params": {"name": name, "arguments": arguments}}


async def test_tool_calls_share_one_look_up(team, monkeypatch):
    asked, by_bearer = [], credentials.by_bearer

    async def noting(conn, secret):
        asked.append(secret)
        return await by_bearer(conn, secret)

    monkeypatch.setattr(credentials, "by_bearer", noting)
    await team.store("amber")
    assert await team.search("amber")
    assert asked == [team.key]


@pytest.mark.parametrize("ending", ["revoked_at", "expires_at"])
@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("/mcp", calling("search_memory", query="amber")),
        ("/mcp", calling("store_memory", content="more")),
        ("/mcp", calling("search_memory")),
        ("/mcp", calling("no_such_tool")),
        ("/mcp", calling("list_documents", tenant_id="no-such-name")),
        ("/mcp", {"method": "tools/list"}),
        ("/mcp?tenant=no-such-name", calling("list_documents")),
        ("/mcp?toolsets=none", calling("list_documents")),
    ],
)
async def test_an_ended_key_gets_nothing_but_a_challenge(instance, team, ending, address, message):
    await team.store("amber")
    await instance.sql(
        f"UPDATE credentials SET {ending} = now() WHERE tenant_id = $1", team.tenant_id
    )
    sent = {"jsonrpc": "2.0", "id": 1} | message
    response = await team.request("POST", address, json=sent, headers=MCP_HEADERS)
    assert (response.status_code, response.json()["error"]) == (401, "invalid_token")
    assert (
        len(await instance.sql("SELECT FROM documents WHERE tenant_id = $1", team.tenant_id)) == 1
    )
