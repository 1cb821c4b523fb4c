from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


@pytest.fixture(params=["auto", "legacy"])
def official_client(request):
    """Connects with a caller's key: at the newest revision, and through the older handshake."""

    @asynccontextmanager
    async def connect(caller):
        url = str(caller.http.base_url.join("/mcp"))
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {caller.key}"}) as http,
            Client(streamable_http_client(url, http_client=http), mode=request.param) as client,
        ):
            yield client

    return connect
