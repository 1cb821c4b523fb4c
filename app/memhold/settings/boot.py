"""Settings that are read once, from the environment."""

import ipaddress
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from memhold.datadir import default_data_dir, generated_secret
from memhold.errors import SetupError

S = TypeVar("S", bound=BaseSettings)


def _split(value: Any) -> Any:
    return value.lower().replace(",", " ").split() if isinstance(value, str) else value


CommaSeparated = Annotated[frozenset[str], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True)

    database_url: SecretStr | None = Field(
        None, description="A PostgreSQL 15+ with pgvector 0.8+. Unset: the embedded one."
    )
    database_pool_size: int = Field(10, ge=2, le=500, description="Connections per process.")
    database_statement_cache: bool = Field(
        True, description="Set to false behind PgBouncer in transaction mode."
    )
    search_cache_mb: int = Field(
        160, ge=0, description="Memory per process for copies of small tenants' indexes; 0 is off."
    )
    memory_data_dir: Path = Field(
        default_factory=default_data_dir,
        description="Holds the embedded database and generated secrets.",
    )
    server_addr: str = Field(
        "127.0.0.1:8080", description="Where to listen. `:8080` means every interface."
    )
    public_base_url: str | None = Field(
        None, description="The origin that clients use, such as `https://mem.example.org`."
    )
    memory_master_key: SecretStr | None = Field(
        None,
        description="64 hex digits that encrypt signing keys; replicas must share it. "
        "Unset: generated in the data folder.",
    )
    memory_reset: bool = Field(
        False, description="At boot, remove all system admins and their keys, to bootstrap anew."
    )
    import_max_upload_bytes: int = Field(32 * 2**20, gt=0, description="Largest import upload.")
    import_worker_concurrency: int = Field(1, ge=1, le=64, description="Imports that run at once.")
    log_format: Literal["text", "json"] = Field("text", description="`text` or `json`.")
    slow_query_ms: int = Field(
        1000, ge=0, description="Statements that take longer are logged; 0 is off."
    )
    metrics_token: SecretStr | None = Field(
        None, description="The bearer token that opens `/~/metrics`. Unset: that route is 404."
    )
    allowed_hosts: CommaSeparated = Field(
        frozenset(), description="Host names to answer to, besides that of `PUBLIC_BASE_URL`."
    )
    allowed_origins: CommaSeparated = Field(
        frozenset(), description="Web origins whose pages may call `/mcp` and `/api`; `*` is any."
    )
    max_concurrent_requests: int = Field(
        512, ge=2, description="Concurrent requests per process; one caller or tenant gets half."
    )
    rate_limit_storage_url: SecretStr | None = Field(
        None, description="A Valkey or Redis through which processes share their rate limits."
    )

    @field_validator("server_addr")
    @classmethod
    def _has_a_port(cls, address: str) -> str:
        _, colon, port = address.rpartition(":")
        if not (colon and port.isascii() and port.isdigit() and 0 < int(port) < 65536):
            raise ValueError("write it as host:port, such as 127.0.0.1:8080")
        return address

    @field_validator("public_base_url")
    @classmethod
    def _is_an_origin(cls, url: str | None) -> str | None:
        return url and _origin(url)

    @field_validator("allowed_origins")
    @classmethod
    def _are_origins(cls, urls: frozenset[str]) -> frozenset[str]:
        return frozenset(url if url == "*" else _origin(url) for url in urls)

    @field_validator("allowed_hosts")
    @classmethod
    def _are_host_names(cls, hosts: frozenset[str]) -> frozenset[str]:
        if not all(re.fullmatch(r"\*|[\w.-]+(:\d+)?", host) for host in hosts):
            raise ValueError("give host names, such as mem.example.org, or * for any")
        return frozenset(host.partition(":")[0] for host in hosts)

    @field_validator("rate_limit_storage_url")
    @classmethod
    def _is_valkey(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not re.match("((valkey|redis)s?|unix)://", url.get_secret_value()):
            raise ValueError("give a URL such as valkey://host:6379 or redis://host:6379")
        return url

    @field_validator("memory_master_key")
    @classmethod
    def _is_64_hex(cls, key: SecretStr | None) -> SecretStr | None:
        if key and not re.fullmatch("[0-9a-fA-F]{64}", key.get_secret_value()):
            raise ValueError("give 64 hex digits, as from `openssl rand -hex 32`")
        return key

    @field_validator("memory_data_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @property
    def host(self) -> str:
        return self.server_addr.rpartition(":")[0].strip("[]") or "0.0.0.0"

    @property
    def port(self) -> int:
        return int(self.server_addr.rpartition(":")[2])

    @property
    def base_url(self) -> str | None:
        """The origin to advertise, if it can be known."""
        if self.public_base_url:
            return self.public_base_url
        return f"http://{self.server_addr}" if is_loopback(self.host) else None

    @property
    def display_url(self) -> str:
        """The origin to show the operator."""
        return self.base_url or f"http://localhost:{self.port}"

    def master_key(self) -> bytes:
        if self.memory_master_key:
            return bytes.fromhex(self.memory_master_key.get_secret_value())
        return bytes.fromhex(generated_secret(self.memory_data_dir, "master.key"))


def _origin(url: str) -> str:
    """As a browser would write it."""
    parts = urlsplit(url)
    extra = parts.path.strip("/") or parts.query or parts.fragment or parts.username
    if parts.scheme not in ("http", "https") or not parts.hostname or extra:
        raise ValueError("give an origin with no path, such as https://mem.example.org")
    default_port = {"http": ":80", "https": ":443"}[parts.scheme]
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(default_port)}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def from_environment(kind: type[S], **overrides: Any) -> S:
    """Reads one class of settings. An error names the variable, never its value."""
    try:
        return kind(**overrides)
    except ValidationError as error:
        raise setup_error(error) from None


def setup_error(error: ValidationError, variable: Callable[[str], str] = str.upper) -> SetupError:
    """`variable` gives the environment's name for a field."""
    problems = (
        f"{variable(str(problem['loc'][0])) if problem['loc'] else 'A setting'} is invalid: "
        f"{problem['msg'].removeprefix('Value error, ')}"
        for problem in error.errors()
    )
    return SetupError("; ".join(problems))
