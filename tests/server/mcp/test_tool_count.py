from memhold.catalog import TOOLS


async def test_a_non_admin_sees_at_most_forty_one_tools(team):
    possible = {name for name, tool in TOOLS.items() if tool.toolset != "admin"}
    assert {tool["name"] for tool in (await team.rpc("tools/list"))["tools"]} <= possible
    assert len(possible) <= 41
