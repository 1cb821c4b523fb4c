import asyncio
import datetime
import ipaddress
import itertools
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit

import asyncpg
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given, settings
from hypothesis import strategies as st

from memhold.db.address import connect_arguments, verify_database
from memhold.db.embedded import programs
from memhold.errors import SetupError
from tests.support.process import free_port

PASSWORD = "s3cret/@:?#% &+é"
OLD_POSTGRESQL = Path(__file__).parents[2] / ".peers/postgresql-14"
NAMES = (f"db{number}" for number in itertools.count())


@dataclass
class Cluster:
    port: int
    folder: Path

    def url(self, database="postgres", *, user="postgres", host="127.0.0.1"):
        return f"postgresql://{user}:{quote(PASSWORD, safe='')}@{host}:{self.port}/{database}"

    async def database(self, *statements, options=""):
        """The name of a new database, in which an administrator ran the statements."""
        name = next(NAMES)
        await run(self.url(), f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
        await run(self.url(), f"CREATE DATABASE {name} OWNER {name} {options}")
        for statement in statements:
            await run(self.url(name), statement.format(name=name))
        return name


@contextmanager
def loopback_cluster(bin_dir, *, tls=False):
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()

        def call(program, *arguments):
            options = {"cwd": folder, "env": programs.environment(), **programs._account()}
            subprocess.run([bin_dir / program, "-D", "data", *arguments], check=True, **options)

        (folder / "password").write_text(PASSWORD)
        write_certificate(folder)
        programs.hand_over(folder)
        call("initdb", "-Upostgres", "-EUTF8", "-Ascram-sha-256", "--pwfile=password", "--no-sync")
        options = f"-p {port} -h 127.0.0.1 -k {folder} -c fsync=off"
        if tls:
            options += " -c ssl=on -c ssl_cert_file=../server.crt -c ssl_key_file=../server.key"
        call("pg_ctl", "start", "--log=log", "-o", options)
        try:
            yield Cluster(port, folder)
        finally:
            call("pg_ctl", "stop", "--mode=immediate")


def write_certificate(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test database")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(loopback, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (folder / "server.crt").write_bytes(certificate.public_bytes(pem))
    (folder / "server.key").write_bytes(key.private_bytes(pem, pkcs8, serialization.NoEncryption()))
    (folder / "server.key").chmod(0o600)


@pytest.fixture(scope="module")
def cluster():
    with loopback_cluster(programs._runnable_bin_dir()) as running:
        yield running


@pytest.fixture(scope="module")
def old_cluster_with_tls():
    if not OLD_POSTGRESQL.exists():
        pytest.skip("PostgreSQL 14 is absent: run .ci/peers/postgresql-14.sh")
    # Under root, the server's account may not be able to reach the checkout.
    with tempfile.TemporaryDirectory() as name:
        shutil.copytree(OLD_POSTGRESQL, name, symlinks=True, dirs_exist_ok=True)
        with loopback_cluster(Path(name, "bin"), tls=True) as running:
            yield running


async def run(url, statement):
    connection = await asyncpg.connect(**connect_arguments(url))
    try:
        return await connection.fetchval(statement)
    finally:
        await connection.close()


async def refusal(url):
    with pytest.raises(SetupError) as caught:
        await verify_database(url)
    assert "s3cret" not in str(caught.value)
    assert caught.value.__cause__ is None
    return str(caught.value)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+asyncpg"])
@pytest.mark.parametrize(
    "query",
    [
        "",
        "?sslmode=disable&connect_timeout=5",
        "?sslmode=prefer&channel_binding=prefer&gssencmode=disable&keepalives=1",
        "?pgbouncer=true&connection_limit=1&schema=public&supa=base-pooler.x",
        "?ssl=false&",
    ],
)
async def test_urls_as_hosts_hand_them_out_connect(cluster, scheme, query):
    url = cluster.url().replace("postgresql", scheme) + query
    assert await run(url, "SHOW application_name") == "memhold"


async def test_quotes_and_blanks_from_an_env_file_are_dropped(cluster):
    assert await run(f' "{cluster.url()}"\r\n', "SELECT 1") == 1


async def test_options_and_the_application_name_reach_the_server(cluster):
    url = cluster.url() + "?options=-c%20work_mem%3D7MB&application_name=my%20app"
    assert await run(url, "SHOW work_mem") == "7MB"
    assert await run(url, "SHOW application_name") == "my app"


async def test_a_socket_can_be_named_in_each_of_libpqs_ways(cluster):
    folder, port = quote(str(cluster.folder), safe=""), cluster.port
    for url in (
        cluster.url(host=folder),
        cluster.url(host="") + f"?host={cluster.folder}",
        cluster.url() + f"?host={folder}",
        f"postgresql://?host={folder}&port={port}&user=postgres&password={quote(PASSWORD)}",
    ):
        assert await run(url, "SELECT inet_server_addr() IS NULL")


async def test_the_second_host_is_tried_when_the_first_is_down(cluster):
    assert await run(cluster.url(host=f"127.0.0.1:{free_port()},127.0.0.1"), "SELECT 1") == 1


async def test_pg_variables_do_not_override_the_url(cluster, monkeypatch):
    shell = {"PGSSLMODE": "require", "PGSSLNEGOTIATION": "direct", "PGUSER": "other"}
    for name, value in (shell | {"PGTARGETSESSIONATTRS": "standby"}).items():
        monkeypatch.setenv(name, value)
    assert await run(cluster.url() + "?sslmode=disable", "SELECT current_user") == "postgres"


def test_pgbouncer_turns_the_statement_cache_off():
    assert connect_arguments("postgres://h/d?pgbouncer=true")["statement_cache_size"] == 0
    assert "statement_cache_size" not in connect_arguments("postgres://h/d?pgbouncer=false")


def password_in(url):
    return dict(parse_qsl(urlsplit(connect_arguments(url)["dsn"]).query))["password"]


@settings(derandomize=True)
@given(st.text(min_size=1))
def test_any_encoded_password_arrives_unchanged(password):
    assert password_in(f"postgres://u:{quote(password, safe='')}@[::1]:5432/d") == password


def test_a_password_needs_no_encoding_where_the_url_is_unambiguous():
    assert password_in("postgres://u:p@ss#w?rd+[1]:@h/d") == "p@ss#w?rd+[1]:"


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("", "must look like"),
        ("mysql://u:s3cret@h/d", "must look like"),
        ("host=h password=s3cret", "must look like"),
        ("postgres://u:s3cret/x@h/d", "percent-encode"),
        ("postgres://u:12/s3cret@h/d", "percent-encode"),
        ("postgres://u:s3cret", "percent-encode"),
        ("postgres://u:s3cret@h:99999/d", "Check the port"),
        ("postgres://u:s3cret@[::1/d", "cannot be read"),
        ("postgres://h/d?password=x&s3cret", "percent-encode"),
        ("postgres://u:s3cret@h/d?sslmod=require", "unknown parameter, sslmod"),
        ("postgres://u:s3cret@h/d?connect_timeout=soon", "whole number"),
        ("postgres://u:s3cret@h/d?sslrootcert=/no/ca.pem", "/no/ca.pem as its sslrootcert"),
    ],
)
def test_a_bad_url_is_refused_without_showing_the_password(url, advice):
    with pytest.raises(SetupError, match=advice) as caught:
        connect_arguments(url)
    assert "s3cret" not in str(caught.value)


async def test_a_value_that_the_driver_refuses_is_named(cluster):
    assert "verify-full. Correct it" in await refusal(cluster.url() + "?sslmode=yes")


async def test_a_port_parameter_applies_to_a_host_without_one(cluster):
    url = cluster.url().replace(f":{cluster.port}/", "/") + f"?port={cluster.port}"
    assert await run(url, "SELECT inet_server_port()") == cluster.port


async def test_racing_replicas_all_pass_and_pgvector_is_created(cluster):
    url = cluster.url(await cluster.database())
    await asyncio.gather(*(verify_database(url) for _ in range(8)))
    assert await run(url, "SELECT '[1]'::vector::text") == "[1]"


async def test_an_ordinary_owner_passes_once_they_followed_the_advice(cluster):
    name = await cluster.database()
    problem, _, advice = (await refusal(cluster.url(name, user=name))).rpartition(": ")
    assert "may not enable pgvector" in problem
    await run(cluster.url(name), advice)
    await verify_database(cluster.url(name, user=name))


@pytest.mark.parametrize(
    ("statements", "advice"),
    [
        (["ALTER DATABASE {name} SET extension_control_path = '/none'"], "postgresql-18-pgvector"),
        (
            ["CREATE EXTENSION vector", "UPDATE pg_extension SET extversion = '0.7.4'"],
            "ALTER EXTENSION vector UPDATE",
        ),
        (["CREATE SCHEMA away", "CREATE EXTENSION vector SCHEMA away"], "= public, away"),
        (["ALTER DATABASE {name} OWNER TO postgres"], "GRANT USAGE, CREATE ON SCHEMA public"),
        (["ALTER DATABASE {name} SET default_transaction_read_only = on"], "the primary"),
    ],
)
async def test_an_unfit_database_is_refused_with_the_fix(cluster, statements, advice):
    name = await cluster.database(*statements)
    assert advice in await refusal(cluster.url(name, user=name))


async def test_a_database_in_another_encoding_is_refused(cluster):
    name = await cluster.database(options="ENCODING LATIN1 TEMPLATE template0")
    assert "encoded in LATIN1" in await refusal(cluster.url(name))


async def test_a_wrong_password_a_missing_one_and_a_missing_database_are_told_apart(cluster):
    assert "refused the user or the password" in await refusal(cluster.url().replace("@", "x@"))
    assert "password" in await refusal(f"postgres://postgres@127.0.0.1:{cluster.port}/postgres")
    assert "CREATE DATABASE" in await refusal(cluster.url("absent"))


async def test_a_server_that_is_down_is_named():
    address = f"127.0.0.1:{free_port()}"
    assert f"{address}: it is not answering" in await refusal(f"postgres://u:s3cret@{address}/d")


async def test_an_unknown_host_is_named(monkeypatch):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert "db.invalid: the host name is unknown" in await refusal("postgres://db.invalid/d")


async def test_a_silent_server_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgres://127.0.0.1:{silent.getsockname()[1]}/d?connect_timeout=1"
        assert "did not answer in time" in await refusal(url)


@pytest.mark.parametrize("sslmode", ["disable", "prefer"])
async def test_the_port_of_some_other_service_is_refused(sslmode):
    async def web_server(reader, writer):
        await reader.read(8)
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(web_server, "127.0.0.1", 0) as other:
        port = other.sockets[0].getsockname()[1]
        assert "port" in await refusal(f"postgres://127.0.0.1:{port}/d?sslmode={sslmode}")


@pytest.mark.parametrize("query", ["sslmode=require", "channel_binding=require", "ssl=true"])
async def test_tls_is_never_silently_dropped(cluster, query):
    assert "does not offer TLS" in await refusal(f"{cluster.url()}?{query}")


async def test_postgresql_14_is_too_old(old_cluster_with_tls):
    assert "runs PostgreSQL 14" in await refusal(old_cluster_with_tls.url())


async def test_tls_connects_with_or_without_verification(old_cluster_with_tls, monkeypatch):
    authority = old_cluster_with_tls.folder / "server.crt"
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    for query in (
        "sslmode=require&channel_binding=require",
        f"sslmode=verify-full&sslrootcert={authority}",
        "sslmode=verify-full",
        "sslrootcert=system",
    ):
        encrypted = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        assert await run(f"{old_cluster_with_tls.url()}?{query}", encrypted)


async def test_a_certificate_that_cannot_be_verified_is_refused(old_cluster_with_tls):
    server = old_cluster_with_tls
    trusting = f"?sslmode=verify-full&sslrootcert={server.folder}"
    assert "self-signed" in await refusal(server.url() + "?sslmode=verify-full")
    assert "mismatch" in await refusal(server.url(host="localhost") + trusting + "/server.crt")
    assert "certificate files" in await refusal(server.url() + trusting + "/password")
