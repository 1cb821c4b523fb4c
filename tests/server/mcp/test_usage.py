import re
from pathlib import Path

from memhold.accounts.guidance import INSTRUCTIONS, USAGE_PROMPT
from memhold.catalog import TOOLS


async def told(official_client, caller):
    async with official_client(caller) as client:
        (prompt,) = (await client.list_prompts()).prompts
        return client.instructions, (await client.get_prompt(prompt.name)).messages[0].content.text


async def test_a_tenants_guidance_reaches_only_its_own_agents(instance, team, official_client):
    guided = await instance.tenant(guidance="Keep only what concerns billing.")
    for text in await told(official_client, guided):
        assert text.endswith("Keep only what concerns billing.")
    assert await told(official_client, team) == (INSTRUCTIONS, USAGE_PROMPT)


def test_the_usage_prompt_names_real_everyday_tools_and_is_in_the_docs():
    named = re.findall(r"\b[a-z]+(?:_[a-z]+)+\b", USAGE_PROMPT + INSTRUCTIONS)
    assert {TOOLS[name].toolset for name in named} == {"everyday"}
    assert USAGE_PROMPT in (Path(__file__).parents[3] / "docs/clients.md").read_text()
