import pytest


class Memory:
    """A caller that asks in its own tenant, since other tests write to the common pool."""

    def __init__(self, caller):
        self.caller = caller

    async def store(self, slug, content, on=None, **arguments):
        when = {"occurred_at": f"{on}T09:00:00Z"} if on else {}
        return await self.caller.store(content, f"notes/{slug}", **when, **arguments)

    async def recall(self, query, **arguments):
        return await self.caller.call(
            "recall", query=query, tenant_id=self.caller.tenant_id, **arguments
        )

    async def slugs(self, query, **arguments):
        notes = (await self.recall(query, **arguments))["notes"]
        return [note["path"].rpartition("/")[2] for note in notes]

    async def texts(self, query, **arguments):
        return [note["text"] for note in (await self.recall(query, **arguments))["notes"]]


@pytest.fixture
def memory(real_team):
    return Memory(real_team)


@pytest.fixture
def memory_of():
    return Memory
