"""Short cuts for tests of links, derived notes and the language model."""

import json
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from memhold.catalog import JOBS
from memhold.storage.backlog import Task
from tests.llm.stand_in import completion
from tests.support.curation import earlier
from tests.support.instance import running

# With the fake embedder these are about 0.8 alike: enough to link, too little to merge.
ALIKE = [
    f"The billing service retries failed card payments nightly {how}."
    for how in ("via cron", "using queues", "through Stripe")
]
# And these about 0.9.
NEAR_COPIES = [
    f"The staging database is restored from the production backup every {day}."
    for day in ("Monday", "Friday")
]


@asynccontextmanager
async def running_with_llm(database_url, data_dir, llm):
    async with AsyncExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in llm.model_dump(exclude_none=True).items():
                patch.setenv(name.upper(), str(value))
            instance = await stack.enter_async_context(running(database_url, data_dir))
        yield instance


async def settled(instance, caller):
    """Does the work that follows the tenant's writes, without the delay before it."""
    await instance.sql("DELETE FROM backlog WHERE tenant_id <> $1", caller.tenant_id)
    await instance.embedded()
    for task in Task:
        (job,) = [job for job in JOBS if job.name == task]
        await instance.sql(f"UPDATE backlog SET queued_at = {earlier('queued_at', 1 / 1440)}")
        await job.handler(instance.services, job.payload())
    assert not await instance.sql("SELECT FROM backlog")


async def refine(caller, operation, **arguments):
    arguments = {"dry_run": False} | arguments
    return await caller.call("refine_memories", operation=operation, **arguments)


async def reflection(caller, **arguments):
    """Three notes on one subject, and the derived note that quotes them."""
    sources = [await caller.store(text, **arguments) for text in ALIKE]
    (action,) = (await refine(caller, "reflection"))["actions"]
    return sources, {"id": action["created_id"]}


async def age(instance, note, days):
    await instance.sql(
        "UPDATE sections SET created_at = now() - $2 * interval '1 day' WHERE document_id = $1",
        note["id"],
        days,
    )


async def derived_notes(instance, caller):
    return await instance.sql(
        "SELECT * FROM documents WHERE tenant_id = $1 AND derived_by IS NOT NULL ORDER BY content",
        caller.tenant_id,
    )


def asked_for(request):
    return request.json["response_format"]["json_schema"]["schema"]["title"]


def faithful(request, cite=lambda number: number):
    """Plays a model that does as it is asked, by repeating the passages."""
    data = json.loads(request.json["messages"][-1]["content"])
    read = [(cite(each["number"]), each["text"][:200]) for each in data.get("passages", [])]
    replies = {
        "Rephrasings": {"queries": ["automobile", "vehicle"]},
        "Claims": {"statements": [{"text": text, "passages": [n]} for n, text in read[:5]]},
        "Description": {
            "summary": read and read[0][1],
            "context": "From a team's notes.",
            "keywords": ["one", "two", "three"],
            "tags": ["ops", "team"],
        },
        "StatedFacts": {
            "facts": [
                {"text": f"Fact: {text}", "passage": n, "memory_type": "semantic", "tags": ["ops"]}
                for n, text in read
            ]
        },
        "Contradictions": {
            "contradictions": [
                {"first": cite(first), "second": cite(second), "reason": "The days differ."}
                for first, second in data.get("pairs", [])
            ]
        },
    }
    return completion(replies[asked_for(request)])
