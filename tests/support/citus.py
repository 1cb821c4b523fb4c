"""Databases on a Citus cluster, if the environment names one.

TEST_DATABASE_URL is its coordinator, and TEST_CITUS_WORKERS lists the workers as HOST:PORT,...
"""

import os
from urllib.parse import urlsplit

import pytest

from memhold.db import address
from memhold.db.citus import cluster
from memhold.db.citus.cluster import Node

SERVER_URL = os.environ.get("TEST_DATABASE_URL")
WORKERS = [Node.parse(each) for each in os.environ.get("TEST_CITUS_WORKERS", "").split(",") if each]
SHARDS = 4


def needed(test):
    return pytest.mark.may_skip(pytest.mark.skipif(not WORKERS, reason="no Citus cluster")(test))


def unless_distributed(reason):
    return pytest.mark.skipif(bool(WORKERS), reason=reason)


def coordinator_of(url):
    return Node(urlsplit(url).hostname, urlsplit(url).port or 5432)


async def distribute(url, workers=WORKERS):
    async with connected(SERVER_URL, node := coordinator_of(url)) as conn:
        await conn.execute("SELECT pg_advisory_lock(0)")  # each changes the same roles
        await cluster.distribute(url, coordinator=node, workers=workers, shards=SHARDS)


def connected(url, node):
    return address.connected(address.connect_arguments(url) | node._asdict())


async def on_every_node(url, *statements):
    for node in (coordinator_of(url), *WORKERS):
        async with connected(url, node) as conn:
            for statement in statements:
                await conn.execute(statement)


async def freeze(server_url, template):
    """Citus keeps a connection to each database, and one with a connection cannot be copied."""
    await on_every_node(
        server_url,
        f"ALTER DATABASE {template} ALLOW_CONNECTIONS false",
        f"SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity "
        f"WHERE datname = '{template}'",
    )


async def copy(server_url, template, name):
    """Much faster than distributing."""
    settings = [f"ALTER DATABASE {name} SET {k} = '{v}'" for k, v in cluster.SETTINGS.items()]
    create = f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy"
    await on_every_node(server_url, create, *settings)
