"""Checks each part that the server depends on, and says how to fix those that fail."""

import asyncio
import json
import shutil
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Literal

from pydantic import BaseModel

from memhold import logs
from memhold.accounts import admins
from memhold.authz.identity import signing
from memhold.cli.output import plain
from memhold.core import Services, open_services, system_transaction
from memhold.db.citus import cluster
from memhold.db.disk import ROOMY_BYTES
from memhold.db.health import read_health, read_lock_holders
from memhold.db.migrate import latest_revision
from memhold.errors import MemholdError
from memhold.server.http.rates import SharedRates
from memhold.settings.boot import Settings, from_environment, is_loopback
from memhold.settings.live import VARIABLES, initial_settings, variables_given
from memhold.usage.gauges import read_backlog

LOW_DISK_BYTES = 2**30
LONG_WAIT_SECONDS = 600

Verdict = tuple[Literal["ok", "warn", "fail"], str]


def report(*, as_json: bool) -> bool:
    """Prints each finding as it is made, or all of them as JSON. Returns whether any failed."""
    findings = []

    def found(check: str, status: str, message: str) -> None:
        findings.append({"check": check, "status": status, "message": message})
        if not as_json:
            print(f"{status:5} {check:15} {plain(message)}", flush=True)

    async def examine() -> None:
        async with open_services(from_environment(Settings)) as services:
            for name, check in _CHECKS.items():
                try:
                    found(name, *await check(services))
                except MemholdError as error:
                    found(name, "fail", str(error))

    logs.configure(level="error", as_json=False)
    try:
        asyncio.run(examine())
    except MemholdError as error:
        found("start-up", "fail", str(error))
    if as_json:
        print(json.dumps(findings, indent=2))
    return any(finding["status"] == "fail" for finding in findings)


async def _database(services: Services) -> Verdict:
    db = await read_health(services.db)
    if not db.durable:
        return "warn", "A crash can lose acknowledged writes. Turn fsync and synchronous_commit on."
    versions = f"PostgreSQL {db.postgres}, pgvector {db.pgvector}, schema {latest_revision()}"
    return "ok", f"{versions}, {db.size}."


async def _workers(services: Services) -> Verdict:
    if not services.db.is_distributed:
        return "ok", "None: the database is on one server."
    if fault := await cluster.find_fault(services.db):
        return "fail", fault
    return "ok", f"{', '.join(map(str, await cluster.workers_of(services.db)))}."


async def _locks(services: Services) -> Verdict:
    if not (holders := await read_lock_holders(services.db)):
        return "ok", "Nothing is kept waiting."
    said = " ".join(f"{holder}, and {holder.waiting} wait for it." for holder in holders)
    return "warn", f"{said} If it is stuck, run: SELECT pg_terminate_backend({holders[0].pid})"


async def _row_security(services: Services) -> Verdict:
    if not (await read_health(services.db)).row_security:
        return "fail", "It is off for a table that has policies. ENABLE and FORCE it there again."
    return "ok", "Enforced on every table that has policies."


async def _disk(services: Services) -> Verdict:
    folder = services.settings.memory_data_dir
    if services.db.disk.is_low():
        return "fail", (
            f"The disk of {folder} is full, so only reads and deletes work. "
            f"Writes resume once {ROOMY_BYTES // 2**20} MiB are free."
        )
    if services.settings.database_url:
        return "ok", "The notes are on the database's host, which is not looked at."
    free = shutil.disk_usage(folder).free
    if free < LOW_DISK_BYTES:
        return "warn", f"Only {free // 2**20} MiB are free in {folder}. Make room."
    return "ok", f"{free / 2**30:.0f} GiB are free in {folder}."


async def _embeddings(services: Services) -> Verdict:
    model = await services.models.active()
    if not model.space.has_vectors:
        return "ok", "None: search goes by keywords alone."
    await model.embedder.embed_query("a check of health")
    return "ok", f"{model.space.identity} answers."


class _Pong(BaseModel):
    word: str


async def _language_model(services: Services) -> Verdict:
    if services.llm is None:
        return "ok", "None is configured, and none is needed."
    await services.llm.ask(_Pong, instructions="Repeat the word.", prompt="pong", max_tokens=32)
    return "ok", f"{services.llm.model} answers."


async def _jobs(services: Services) -> Verdict:
    backlog = await read_backlog(services)
    state = (
        f"{sum(backlog.jobs.values())} queued; "
        f"{backlog.pending_embeddings} sections wait for their vectors."
    )
    if backlog.longest_wait_seconds > LONG_WAIT_SECONDS:
        waited = f"One has waited {backlog.longest_wait_seconds / 60:.0f} minutes."
        return "warn", f"{state} {waited} Start `memhold serve`, or read its log."
    if backlog.set_aside:
        aside = f"Set aside after a failure: {backlog.set_aside}."
        return "warn", f"{state} {aside} Lint names the notes, and the log the cause."
    return "ok", state


async def _admin(services: Services) -> Verdict:
    if services.settings.memory_reset:
        return "warn", "MEMORY_RESET will remove every system admin at the next start. Unset it."
    async with services.db.connection() as conn:
        if not await admins.any_exists(conn):
            return "warn", "There is no system admin. Run `memhold bootstrap`."
    return "ok", "A system admin exists."


async def _sign_in(services: Services) -> Verdict:
    settings, provider = services.settings, services.sign_in.provider()
    if not settings.base_url or (provider and not settings.public_base_url):
        return "fail" if provider else "warn", "OAuth is off until PUBLIC_BASE_URL is set."
    async with system_transaction(services) as tx:
        await signing.current(tx.conn, settings.master_key())
    if provider and not services.live.current.signup_allowed_domains:
        return "warn", f"Anyone at {provider.name} can sign up. Set signup_allowed_domains."
    return "ok", f"At {settings.base_url}, with {provider.name if provider else 'API keys'}."


async def _rate_limits(services: Services) -> Verdict:
    settings, live = services.settings, services.live.current
    if url := settings.rate_limit_storage_url:
        async with aclosing(SharedRates(url.get_secret_value())) as rates:
            answers = await rates.answers()
        if not answers:
            return "fail", "The store does not answer. Start it, or correct RATE_LIMIT_STORAGE_URL."
    if not (live.rate_limit_rps and live.rate_limit_burst):
        return "ok" if is_loopback(settings.host) else "warn", "They are off: see rate_limit_rps."
    if (settings.base_url or "").startswith("https:") and not live.rate_limit_trusted_proxy_depth:
        return "warn", (
            "All who sign in through the proxy share its address. "
            "Run `memhold config set rate_limit_trusted_proxy_depth=1`."
        )
    return "ok", f"{live.rate_limit_rps:g} a second, {'shared' if url else 'for each process'}."


async def _live_settings(services: Services) -> Verdict:
    wished, stored = initial_settings(), services.live.current
    ignored = [name for name in variables_given() if getattr(wished, name) != getattr(stored, name)]
    if ignored:
        return "warn", (
            f"Stored values win over {', '.join(VARIABLES[name] for name in ignored)}. "
            f"To change them, run `memhold config set {ignored[0]}=...`."
        )
    return "ok", "No variable is overridden by a stored value."


_CHECKS: dict[str, Callable[[Services], Awaitable[Verdict]]] = {
    "database": _database,
    "workers": _workers,
    "locks": _locks,
    "row security": _row_security,
    "disk": _disk,
    "embeddings": _embeddings,
    "language model": _language_model,
    "jobs": _jobs,
    "admin": _admin,
    "sign-in": _sign_in,
    "rate limits": _rate_limits,
    "live settings": _live_settings,
}
