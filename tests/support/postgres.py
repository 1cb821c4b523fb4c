"""The PostgreSQL that tests make their databases in."""

import os
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit
from uuid import uuid4

from memhold.db.address import connect_arguments, connected
from memhold.db.embedded import embedded_database
from memhold.db.embedded.server import _REQUIRED
from tests.support import citus

created = []
_templates = {}


@contextmanager
def open_folder():
    """A temporary folder that PostgreSQL can enter when, under root, it runs as another user."""
    folder = Path(tempfile.mkdtemp(prefix="memhold-test-"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def server():
    """The URL of a user who may create databases: embedded, unless TEST_DATABASE_URL is set."""
    url = os.environ.get("TEST_DATABASE_URL")
    if url == "testcontainers":
        from testcontainers.postgres import PostgresContainer

        with PostgresContainer("pgvector/pgvector:pg18", driver=None) as container:
            yield container.get_connection_url()
    elif url:
        yield url
    else:
        with open_folder() as folder, ExitStack() as stack:
            # No test cuts this server's power, and flushing a hundred databases takes a minute.
            with mock.patch.dict(_REQUIRED, fsync="off", full_page_writes="off"):
                url = stack.enter_context(embedded_database(folder / "data"))
            yield url


async def create_database(server_url, *, empty=False):
    """On a Citus cluster it is migrated and distributed, unless it is to be `empty`."""
    name = f"test_{uuid4().hex}"
    if citus.WORKERS and not empty:
        await citus.copy(server_url, await _template(server_url), name)
    else:
        async with connected(connect_arguments(server_url)) as conn:
            await conn.execute(f"CREATE DATABASE {name}")
    created.append(name)
    parts = urlsplit(server_url)
    return f"{parts.scheme}://{parts.netloc}/{name}" + (f"?{parts.query}" if parts.query else "")


async def _template(server_url):
    if server_url not in _templates:
        await citus.distribute(await create_database(server_url, empty=True))
        _templates[server_url] = created.pop()
        await citus.freeze(server_url, _templates[server_url])
    return _templates[server_url]


async def drop_from_cluster(server_url, *, keep=0):
    """All but the first databases. Each has a background process on every node."""
    while len(created) > keep:
        await citus.on_every_node(server_url, f"DROP DATABASE IF EXISTS {created.pop()} (FORCE)")
