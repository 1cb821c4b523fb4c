import pytest

from memhold.server.mcp import http
from tests.support.instance import MCP_HEADERS


def tool_call(**params):
    return {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": params}


@pytest.mark.parametrize(
    ("message", "headers"),
    [
        (tool_call(name="list_documents"), {}),
        (tool_call(name="list_documents", arguments={"limit": 1}), {"Accept": "*/*"}),
        (tool_call(name="list_documents", _meta={"progressToken": 1}), {}),
        (tool_call(name="list_documents"), {"MCP-Protocol-Version": "2025-06-18"}),
        (tool_call(name="list_documents"), {"MCP-Protocol-Version": "1999-01-01"}),
        (tool_call(name="list_documents"), {"Accept": "text/html"}),
        (tool_call(name="list_documents"), {"Content-Type": "text/plain"}),
        (tool_call(name="list_documents", arguments=[1]), {}),
        (tool_call(name="search_memory", arguments={"query": " "}), {}),
        (tool_call(name="no_such_tool"), {}),
        (tool_call(), {}),
        (tool_call(name="list_documents") | {"id": 7}, {}),
        (tool_call(name="list_documents") | {"id": True}, {}),
        (tool_call(name="list_documents") | {"id": None}, {}),
        ([tool_call(name="list_documents")], {}),
    ],
)
async def test_the_reply_is_the_one_that_the_sdk_gives(team, monkeypatch, message, headers):
    async def reply():
        response = await team.request("POST", "/mcp", json=message, headers=MCP_HEADERS | headers)
        is_json = response.headers.get("content-type") == "application/json"
        return response.status_code, response.json() if is_json else response.text

    await team.store('Café 数据库 "quoted"')
    direct = await reply()
    monkeypatch.setattr(http, "_may_answer_directly", lambda _: False)
    assert direct == await reply()
