"""Ways to call the REST API that an ordinary client does not offer."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import quote, urlsplit


async def send(caller, endpoint, arguments):
    """Calls an endpoint with its operation's arguments."""
    outer = endpoint.aliases
    given = {outer.get(name, name): value for name, value in arguments.items()}
    path = re.sub(r"{(\w+)}", lambda match: quote(str(given.pop(match[1]))), endpoint.path)
    if endpoint.method not in ("GET", "DELETE"):
        return await caller.request(endpoint.method, path, content=json.dumps(given, default=str))
    query = {name: json.dumps(v) if isinstance(v, dict | list) else v for name, v in given.items()}
    return await caller.request(endpoint.method, path, params=query)


_NOTE = b'{"content": "Sent slowly."}'


@dataclass
class Unfinished:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def status(self):
        return int((await self.reader.readuntil(b"\r\n\r\n")).split()[1])

    async def finish(self):
        self.writer.write(_NOTE)
        return await self.status()


@asynccontextmanager
async def unfinished_store(server, caller):
    """A request that the server has admitted, and whose body it is waiting for."""
    address = urlsplit(server.url)
    request = Unfinished(*await asyncio.open_connection(address.hostname, address.port))
    request.writer.write(
        f"POST /api/documents HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {caller.key}\r\n"
        f"Content-Length: {len(_NOTE)}\r\nExpect: 100-continue\r\n\r\n".encode()
    )
    try:
        assert await request.status() == 100
        yield request
    finally:
        request.writer.close()
