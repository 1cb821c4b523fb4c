"""Clients whose id is a URL. The resolver is injected, and names nothing but loopback."""

import asyncio
import json
import socket
import ssl
import threading
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from memhold.accounts.oauth import clients, fetching
from tests.support.signin import CALLBACK, accepted, set_sign_in

HOST = "client.test"


@dataclass
class Site:
    """Serves one document over TLS."""

    url: str = ""
    status: str = "200 OK"
    changes: dict = field(default_factory=dict)
    requests: int = 0

    async def answer(self, reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        self.requests += 1
        if self.status:
            document = {"client_id": self.url, "client_name": "Editor", "redirect_uris": [CALLBACK]}
            head = f"HTTP/1.1 {self.status}\r\nLocation: {self.url}\r\n\r\n"
            writer.write((head + json.dumps(document | self.changes)).encode())
        else:
            await reader.read()
        writer.close()


def resolving_to(*addresses):
    async def resolve(host):
        return list(map(ip_address, addresses))

    return resolve


@pytest.fixture
def certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={HOST}")
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1)
    ).add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
    pem, path = serialization.Encoding.PEM, tmp_path / "site.pem"
    path.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        + builder.sign(key, hashes.SHA256()).public_bytes(pem)
    )
    return path


@pytest.fixture
async def site(app, certificate, monkeypatch):
    """The site of `app`'s client, with loopback let through as if it were public."""
    tls, site = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Site()
    tls.load_cert_chain(certificate)
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.load_verify_locations(certificate)
    fetcher = fetching.Fetcher(
        resolve=resolving_to("127.0.0.1"), permits=lambda ip: ip.is_loopback, verify=trusting
    )
    monkeypatch.setattr(clients, "FETCHER", fetcher)
    async with await asyncio.start_server(site.answer, "127.0.0.1", ssl=tls) as server:
        site.url = app.client_id = f"https://{HOST}:{server.sockets[0].getsockname()[1]}/app.json"
        yield site


async def refusal(app):
    response = await app.authorize()
    assert response.status_code == 400
    return response.text


async def test_a_client_connects_without_registering(instance, app, site):
    assert f"comes from <strong>{HOST}" in (await app.authorize()).text
    tokens = (await app.refresh(await app.tokens())).json()
    assert await accepted(instance, tokens["access_token"])
    assert site.requests == 1


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "::ffff:127.0.0.1"])
async def test_a_host_that_is_not_public_is_never_contacted(app, site, monkeypatch, address):
    guarded = fetching.Fetcher(resolve=resolving_to(address), verify=clients.FETCHER.verify)
    monkeypatch.setattr(clients, "FETCHER", guarded)
    assert "does not have a public address" in await refusal(app)
    assert site.requests == 0


async def test_one_forbidden_address_among_several_is_enough(app, site, monkeypatch):
    mixed = replace(
        clients.FETCHER, resolve=resolving_to("127.0.0.1", "::1"), permits=lambda a: a.version == 4
    )
    monkeypatch.setattr(clients, "FETCHER", mixed)
    assert "does not have a public address" in await refusal(app)


async def test_the_certificate_must_be_for_the_named_host(app, site):
    site.url = app.client_id = site.url.replace(HOST, "other.test")
    assert "cannot be reached" in await refusal(app)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"client_id": "https://other.test/app.json"}, "not its own URL"),
        ({"redirect_uris": ["http://localhost/other"]}, "did not register"),
        ({"client_secret": "shared"}, "public client"),
        ({"token_endpoint_auth_method": "client_secret_basic"}, "public client"),
        ({"padding": "x" * fetching.MAX_BYTES}, "bytes"),
    ],
)
async def test_an_unsound_document_is_refused(app, site, changes, cause):
    site.changes = changes
    assert cause in await refusal(app)


async def test_a_redirect_is_not_followed_and_a_failure_is_not_kept(app, site):
    site.status = "302 Found"
    assert "status 302" in await refusal(app)
    assert site.requests == 1
    site.status = "200 OK"
    assert (await app.authorize()).status_code == 200


async def test_a_silent_site_is_given_up_on(app, site, monkeypatch):
    monkeypatch.setattr(fetching, "TIMEOUT_SECONDS", 0.3)
    site.status = ""
    assert "did not answer" in await refusal(app)


async def test_a_server_with_no_internet_can_turn_documents_off(instance, app, site, monkeypatch):
    set_sign_in(instance, monkeypatch, OAUTH_CLIENT_METADATA_DOCUMENTS="false")
    offered = (await instance.http.get("/.well-known/oauth-authorization-server")).json()
    assert offered["client_id_metadata_document_supported"] is False
    assert "not registered" in await refusal(app)


async def test_names_that_resolve_slowly_hold_up_no_other_work(monkeypatch):
    answered, real = threading.Event(), socket.getaddrinfo

    def slow(host, *args, **options):
        if host == HOST:
            answered.wait()
        return real("127.0.0.1" if host == HOST else host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", slow)
    waiting = asyncio.gather(*(fetching.resolve(HOST) for _ in range(40)))
    try:
        await asyncio.sleep(0)
        await asyncio.wait_for(asyncio.to_thread(int), 30)
    finally:
        answered.set()
    assert await waiting == [[ip_address("127.0.0.1")]] * 40
