import asyncio
import socket

import pytest
from starlette.requests import Request
from starlette.responses import Response

from memhold.server.process.protocol import MAX_HEAD_BYTES
from memhold.server.process.serve import Server


async def echo(scope, receive, send):
    await Response(await Request(scope, receive).body())(scope, receive, send)


@pytest.fixture
async def exchange():
    """Sends bytes to a server with little patience, and returns all that it says."""
    server = Server(echo)
    server.config.lifespan, server.config.timeout_keep_alive = "off", 1

    async def send(data):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(data)
        answer = await reader.read()
        writer.close()
        return answer

    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        yield send
        server.should_exit = True
        await serving


async def test_a_head_is_held_to_its_size_and_a_body_is_not(exchange):
    head = b"POST / HTTP/1.1\r\nConnection: close\r\nContent-Length: 300000\r\nPadding: "
    answer = await exchange(head.ljust(MAX_HEAD_BYTES - 4, b"a") + b"\r\n\r\n" + b"b" * 300_000)
    assert answer.endswith(b"b" * 300_000)
    assert b"headers are over" in await exchange(head.ljust(MAX_HEAD_BYTES + 1, b"a"))


async def test_a_head_that_never_ends_is_hung_up_on(exchange):
    assert await asyncio.gather(exchange(b""), exchange(b"GET / HTTP/1.1\r\nHo")) == [b"", b""]


async def test_an_offer_of_http2_does_not_cost_the_body(exchange):
    body = b"a\r\nUpgrade: h2c\r\nb"
    answer = await exchange(
        b"POST / HTTP/1.1\r\nConnection: Upgrade, HTTP2-Settings\r\nHTTP2-Settings: AAEAAEAA\r\n"
        b"Content-Length: %d\r\nUpgrade: h2c\r\n\r\n%s" % (len(body), body)
    )
    assert answer.endswith(b"\r\n\r\n" + body)
