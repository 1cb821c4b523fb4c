"""Settings that the database holds, so that one edit reaches every replica without a restart."""

import asyncio
import os
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
)

from memhold.db.sql import Connection
from memhold.settings.boot import setup_error

StalenessMode = Literal["off", "advisory", "hard"]
SelfServicePolicy = Literal["open", "admin_only"]
DocType = Literal[
    "project_state", "audit", "learning", "preference", "tool", "journal", "reference"
]

STALE_AFTER_DAYS: dict[DocType, int] = {
    "project_state": 14,
    "audit": 30,
    "learning": 180,
    "preference": 365,
    "tool": 90,
    "journal": 10,
    "reference": 90,
}


def _words(value: Any) -> Any:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list):
        return value
    words = (word.strip().lower() for item in items for word in str(item).split(","))
    return list(filter(None, words))


def _pairs(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return {
        name.strip(): text.strip() for name, _, text in (w.partition("=") for w in _words(value))
    }


def _hours(value: Any) -> Any:
    per_hour = {"s": 3600, "m": 60, "h": 1, "d": 1 / 24}
    if isinstance(value, str) and value[-1:] in per_hour:
        return float(value[:-1]) / per_hour[value[-1]]
    return value


def _fits_a_settings_change(size: int) -> int:
    """A smaller limit would refuse the request that raises it again."""
    if 0 < size < 1024:
        raise ValueError("give at least 1024, or 0 for no limit")
    return size


def _level_name(value: Any) -> Any:
    name = str(value).lower()
    return "warning" if name == "warn" else name


LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(_level_name)]
Words = Annotated[list[str], BeforeValidator(_words), Field(max_length=1000)]
Days = Annotated[int, Field(ge=0, le=36_500)]


class TenantDefaults(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    staleness: StalenessMode = "off"
    duplicate_guard: bool = False
    cleanup_scan_enabled: bool = True


def _setting(default: Any, description: str, variable: str | None = None, **limits: Any) -> Any:
    extra: dict[str, Any] | None = {"variable": variable} if variable else None
    return Field(default, description=description, json_schema_extra=extra, **limits)


class LiveSettings(BaseModel):
    """A setting's variable only gives its first value; from then on the stored one wins."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    mmr_lambda: float = _setting(
        0.9, "Lower values favour varied hits; 1 is off.", "MEMORY_MMR_LAMBDA", gt=0, le=1
    )
    fusion: Literal["score", "rrf"] = _setting(
        "score", "How keywords and meaning combine: by score, or by reciprocal rank."
    )
    snippet_chars: int = _setting(400, "Longest snippet.", "MEMORY_SNIPPET_CHARS", ge=20, le=10_000)
    default_opts: Annotated[TenantDefaults, BeforeValidator(_pairs)] = _setting(
        TenantDefaults(), "Settings of new tenants.", "MEMORY_DEFAULT_OPTS"
    )
    self_service_policy: SelfServicePolicy = _setting(
        "open",
        "Who edits a tenant's settings and makes own keys: managers, or only admins.",
        "MEMORY_SELF_SERVICE_POLICY",
    )
    signup_allowed_domains: Words = _setting(
        [], "Email domains that may sign up; empty lets anyone.", "SIGNUP_ALLOWED_DOMAINS"
    )
    admin_allowed_emails: Words = _setting(
        [], "Users who are made system admins at the next boot.", "ADMIN_ALLOWED_EMAILS"
    )
    log_level: LogLevel = _setting("info", "Least severe level that is logged.", "LOG_LEVEL")
    rate_limit_rps: float = _setting(
        20, "Steady requests a second per caller; 0 is off.", "RATE_LIMIT_RPS", ge=0, le=1e6
    )
    rate_limit_burst: int = _setting(
        40, "Requests allowed in a burst.", "RATE_LIMIT_BURST", ge=0, le=10**6
    )
    rate_limit_trusted_proxy_depth: int = _setting(
        0,
        "The client is the Nth X-Forwarded-For entry from the right; 0 ignores the header.",
        "RATE_LIMIT_TRUSTED_PROXY_DEPTH",
        ge=0,
        le=20,
    )
    max_request_bytes: Annotated[int, AfterValidator(_fits_a_settings_change)] = _setting(
        12 * 2**20,
        "Largest request body, imports aside; 0 is off.",
        "MAX_REQUEST_BYTES",
        ge=0,
        le=2**40,
    )
    cleanup_enabled: bool = _setting(True, "Whether the cleanup scan runs.", "CLEANUP_ENABLED")
    cleanup_interval_hours: float = _setting(
        24, "Time between cleanup runs.", "CLEANUP_INTERVAL_HOURS", gt=0, le=24 * 365
    )
    cleanup_webhook_url: str = _setting(
        "", "Receives a summary of each cleanup run.", pattern=r"^(https?://\S+)?$", max_length=2000
    )
    dead_key_ttl_days: Days = _setting(
        7, "How long revoked and expired keys stay listed; 0 is for ever.", "DEAD_KEY_TTL_DAYS"
    )
    recall_receipts: bool = _setting(
        True, "Whether searches can be reported on.", "MEMORY_RECALL_RECEIPTS"
    )
    recall_receipt_ttl_hours: Annotated[float, BeforeValidator(_hours)] = _setting(
        72, "How long a search can be reported on.", "MEMORY_RECALL_RECEIPT_TTL", gt=0, le=24 * 365
    )
    duplicate_threshold: float = _setting(
        0.85, "Similarity from which notes count as duplicates.", gt=0, le=1
    )
    history_enabled: bool = _setting(True, "Whether every version of a document is kept.")
    deleted_retention_days: Days = _setting(30, "How long a deleted document can be restored.")
    stale_after_days: Annotated[dict[DocType, Days], BeforeValidator(_pairs)] = _setting(
        STALE_AFTER_DAYS, "Age at which a section is stale, by document type."
    )

    @field_validator("stale_after_days")
    @classmethod
    def _for_every_type(cls, days: dict[DocType, int]) -> dict[DocType, int]:
        return STALE_AFTER_DAYS | days


VARIABLES: dict[str, str] = {
    name: str(field.json_schema_extra["variable"])
    for name, field in LiveSettings.model_fields.items()
    if isinstance(field.json_schema_extra, dict)
}


def variables_given() -> dict[str, str]:
    return {name: os.environ[var] for name, var in VARIABLES.items() if os.environ.get(var)}


def initial_settings() -> LiveSettings:
    try:
        return LiveSettings.model_validate(variables_given())
    except ValidationError as error:
        raise setup_error(error, lambda name: VARIABLES[name]) from None


class Live:
    """This process's copy of the live settings."""

    def __init__(self, initial: LiveSettings) -> None:
        self.current = initial
        # Without it, a slow refresh could overwrite the result of a later one.
        self._reading = asyncio.Lock()

    async def seed(self, conn: Connection) -> None:
        """Stores first values for the settings that have none yet, and loads the rest."""
        stored = await conn.fetchval(
            """INSERT INTO instance_config AS old (settings) VALUES ($1)
               ON CONFLICT (only_row) DO UPDATE SET settings = excluded.settings || old.settings
               RETURNING settings""",
            self.current.model_dump(mode="json"),
        )
        self.current = LiveSettings.model_validate(stored)

    async def refresh(self, conn: Connection) -> None:
        async with self._reading:
            self.current = await read_stored(conn)


async def read_stored(conn: Connection) -> LiveSettings:
    return LiveSettings.model_validate(await conn.fetchval("SELECT settings FROM instance_config"))


async def store(conn: Connection, values: dict[str, Any]) -> None:
    await conn.execute("UPDATE instance_config SET settings = settings || $1", values)
