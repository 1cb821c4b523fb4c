from contextlib import asynccontextmanager
from uuid import UUID

import pytest

from memhold.core import system_transaction
from memhold.index.corpus import Corpus


@pytest.fixture
def reading():
    """A connection, and the corpus of a caller's tenant."""

    @asynccontextmanager
    async def begin(instance, caller):
        async with system_transaction(instance.services, UUID(caller.tenant_id)) as tx:
            yield tx.conn, Corpus(tx.readable)

    return begin
