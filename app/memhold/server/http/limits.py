"""How much of the server one caller may have: requests a second, and requests at once."""

import ipaddress
import math
from collections import Counter
from collections.abc import Hashable

from starlette.requests import Request

from memhold.authz.subject import Subject
from memhold.server.http.buckets import Buckets, SharedBuckets
from memhold.server.http.context import client_address, services_of
from memhold.server.http.responses import Refused
from memhold.settings.boot import Settings


class ConcurrencyLimit:
    """Nobody may hold more than are left free: one holder gets half, and a newcomer finds room."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._held: Counter[Hashable] = Counter()

    def take(self, request: Request, holder: Hashable, count: int = 1) -> None:
        """They are given back when the request ends."""
        if self._held[holder] >= self._free:
            raise Refused(
                503,
                "unavailable: the server has too many requests in hand. Retry, with fewer at once.",
                retry_after=1,
            )
        self._held[holder] += count
        self._free -= count
        request.state.on_leaving.callback(self._give_back, holder, count)

    def _give_back(self, holder: Hashable, count: int) -> None:
        self._free += count
        self._held[holder] -= count
        if not self._held[holder]:
            del self._held[holder]


class Limits:
    def __init__(self, settings: Settings) -> None:
        url = settings.rate_limit_storage_url
        self.buckets = SharedBuckets(url.get_secret_value()) if url else Buckets()
        self.callers = ConcurrencyLimit(settings.max_concurrent_requests)
        self.tenants = ConcurrencyLimit(settings.max_concurrent_requests)


async def limit_credential(request: Request, subject: Subject) -> None:
    """Once for each request whose credential was accepted."""
    # Sessions and OAuth grants are free to make, so those of one subject count together. The two
    # kinds count apart, so that a client gone wild cannot shut its person out of the console.
    kind = subject.credential_kind
    await _take_token(request, subject.credential if kind == "key" else f"{kind}s:{subject.id}")
    request.app.state.limits.tenants.take(request, subject.home)


async def limit_address(request: Request) -> None:
    """For a request with no credential, or a bad one."""
    await _take_token(request, f"address:{network_of(request)}")


def network_of(request: Request) -> str:
    """The client's address. In IPv6 one subscriber has a whole /64 to choose from."""
    text = client_address(request)
    try:
        address = ipaddress.IPv6Address(text)
    except ValueError:
        return text
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))


async def _take_token(request: Request, key: str) -> None:
    live = services_of(request).live.current
    if not (rate := live.rate_limit_rps) or not (burst := live.rate_limit_burst):
        return
    # A debt run up under one rate must not outlast a change to another.
    if wait := await request.app.state.limits.buckets.take(f"{key}@{rate}", rate=rate, burst=burst):
        raise Refused(
            429,
            f"unavailable: more than {rate:g} requests a second. "
            "Slow down, or have an admin raise the setting rate_limit_rps.",
            retry_after=math.ceil(min(wait, 86_400)),
        )
