"""The PostgreSQL that tests make their databases in."""

import os
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit
from uuid import uuid4

import asyncpg

from memhold.db.address import connect_arguments
from memhold.db.embedded import embedded_database
from memhold.db.embedded.server import _REQUIRED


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


async def create_database(server_url):
    name = f"test_{uuid4().hex}"
    conn = await asyncpg.connect(**connect_arguments(server_url))
    try:
        await conn.execute(f"CREATE DATABASE {name}")
    finally:
        await conn.close()
    parts = urlsplit(server_url)
    return f"{parts.scheme}://{parts.netloc}/{name}" + (f"?{parts.query}" if parts.query else "")
