"""What a route can ask of its request."""

from starlette.requests import Request

from memhold.core.services import Services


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


def without_port(address: str) -> str:
    if address.startswith("["):
        return address[1:].partition("]")[0]
    return address.partition(":")[0] if address.count(":") == 1 else address
