"""Runs tools in this process, on the database that the environment names."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from memhold import logs
from memhold.accounts.onboarding.local import local_subject
from memhold.catalog import background_work, tool_named
from memhold.client.memory import Transport
from memhold.core import open_services
from memhold.settings.boot import Settings, from_environment


@asynccontextmanager
async def local_transport(data_dir: str | Path | None) -> AsyncIterator[Transport]:
    logs.defer_to_host()
    # A named folder means its embedded database, whatever DATABASE_URL the program has.
    given = {} if data_dir is None else {"memory_data_dir": data_dir, "database_url": None}
    async with open_services(from_environment(Settings, **given)) as services:
        subject = await local_subject(services)

        async def transport(name: str, arguments: str) -> Any:
            tool = tool_named(name)
            result = await tool.run(services, subject, json.loads(arguments))
            return tool.adapter.dump_python(result, mode="json")

        async with background_work(services):
            yield transport
