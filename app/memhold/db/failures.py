"""The ways in which the database fails a call, each with its true cause."""

import time

import asyncpg
import structlog

from memhold.errors import Unavailable

LOG_EVERY_SECONDS = 10

AWAY = "the database cannot be reached. Try again shortly."
BUSY = "the database is busy. Try again shortly."
SILENT = "the database does not answer. Try again shortly."
TOO_LONG = "the database took too long. Ask for less at once, or try again later."
UNKNOWN = (
    "the database went away while it was saving, so the change may or may not have been made. "
    "Look before you repeat it."
)

log = structlog.get_logger(__name__)
_logged_at: dict[str, float] = {}


class Collided(Unavailable):
    """The transaction was taken back, and is likely to pass if it is run again at once."""

    def __init__(self) -> None:
        super().__init__("another write got in the way. Retry.")


class Locked(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            "something else holds a lock that this call needs. Try again shortly; "
            "if it lasts, `memhold doctor` names the holder."
        )


class DiskFull(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            "the database's disk is full. Have the operator make room on it, then try again."
        )


def refusal_for(error: Exception) -> Unavailable | None:
    """For what PostgreSQL says of its own state. None for any other error."""
    match error:
        case asyncpg.TransactionRollbackError():
            return Collided()
        case asyncpg.LockNotAvailableError():
            return Locked()
        case asyncpg.DiskFullError():
            warn("the database's disk is full", cause=error.args[0])
            return DiskFull()
        case asyncpg.QueryCanceledError():
            warn("a statement took too long, and was cancelled")
            return Unavailable(TOO_LONG)
        # Citus gives these two no code of their own.
        case asyncpg.InternalServerError() if "valid entry for shard" in str(error):
            return Collided()  # it has just been split
        case asyncpg.InternalServerError() if "failure on connection" in str(error):
            warn("a connection to a Citus worker was lost")
            return Unavailable(AWAY)
        case asyncpg.InsufficientResourcesError():
            warn("the database is out of memory or connections", cause=type(error).__name__)
            return Unavailable("the database is out of memory or connections. Try again shortly.")
    return None


def is_broken_off(error: Exception) -> bool:
    """Whether the error itself says that the connection is at its end."""
    return not isinstance(error, asyncpg.QueryCanceledError) and isinstance(
        error,
        asyncpg.PostgresConnectionError
        | asyncpg.OperatorInterventionError
        | asyncpg.IdleInTransactionSessionTimeoutError,
    )


def warn(event: str, **fields: object) -> None:
    """One trouble fails many calls, and their lines must not fill the disk."""
    now = time.monotonic()
    if event not in _logged_at or now - _logged_at[event] >= LOG_EVERY_SECONDS:
        _logged_at[event] = now
        log.warning(event, **fields)
