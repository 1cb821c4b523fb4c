"""What a route can ask of its request."""

import ipaddress

from starlette.requests import Request

from memhold.core import Services


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


def client_address(request: Request) -> str:
    """Proxies append to X-Forwarded-For, so only entries counted from its right can be trusted."""
    if depth := services_of(request).live.current.rate_limit_trusted_proxy_depth:
        entries = ",".join(request.headers.getlist("x-forwarded-for")).split(",")
        if len(entries) >= depth and (entry := entries[-depth].strip()):
            return without_port(entry)[:64]
    return request.client.host if request.client else "unknown"


def network_of(request: Request) -> str:
    """The client's address. In IPv6 one subscriber has a whole /64 to choose from."""
    text = client_address(request)
    try:
        address = ipaddress.IPv6Address(text)
    except ValueError:
        return text
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))


def without_port(address: str) -> str:
    if address.startswith("["):
        return address[1:].partition("]")[0]
    return address.partition(":")[0] if address.count(":") == 1 else address
