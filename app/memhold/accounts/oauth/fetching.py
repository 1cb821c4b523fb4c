"""Fetches a small document from an address that a stranger chose."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx

from memhold.errors import InvalidInput

MAX_BYTES = 16_384
TIMEOUT_SECONDS = 5

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_GLOBAL_UNICAST = ipaddress.IPv6Network("2000::/3")
# A DNS look-up cannot be cancelled, so slow ones get their own threads and block no other work.
_LOOK_UPS = ThreadPoolExecutor(4, thread_name_prefix="client-look-up")


def is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        # The rest of IPv6 includes forms that wrap an IPv4 address, which may be a private one.
        return address in _GLOBAL_UNICAST and address.is_global and not address.sixtofour
    return address.is_global and not address.is_multicast


async def resolve(host: str) -> list[Address]:
    found = await asyncio.wrap_future(
        _LOOK_UPS.submit(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    )
    return [ipaddress.ip_address(address[0]) for *_, address in found]


@dataclass(frozen=True, kw_only=True)
class Fetcher:
    resolve: Callable[[str], Awaitable[list[Address]]] = resolve
    permits: Callable[[Address], bool] = is_public
    verify: ssl.SSLContext | bool = True

    async def get(self, url: str) -> bytes:
        """Follows no redirect. Raises InvalidInput for whatever goes wrong."""
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return await self._get(httpx.URL(url))
        except TimeoutError:
            raise InvalidInput(f"it did not answer within {TIMEOUT_SECONDS} seconds") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, OverflowError, UnicodeError):
            raise InvalidInput("it cannot be reached over https") from None

    async def _get(self, url: httpx.URL) -> bytes:
        host = url.raw_host.decode()
        addresses = await self.resolve(host)
        if not addresses or not all(map(self.permits, addresses)):
            raise InvalidInput("its host does not have a public address")
        # We connect to the address that was checked: a second look-up could give another.
        pinned = url.copy_with(host=str(min(addresses, key=lambda address: address.version)))
        headers = {
            "Host": url.netloc.decode(),
            "Accept": "application/json",
            "Accept-Encoding": "identity",
        }
        async with (
            httpx.AsyncClient(verify=self.verify, trust_env=False) as http,
            http.stream("GET", pinned, headers=headers, extensions={"sni_hostname": host}) as reply,
        ):
            if reply.status_code != 200:
                raise InvalidInput(f"it answered with status {reply.status_code}")
            body = b""
            async for chunk in reply.aiter_raw():
                if len(body := body + chunk) > MAX_BYTES:
                    raise InvalidInput(f"it is over {MAX_BYTES} bytes")
            return body
