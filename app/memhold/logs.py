"""Logging, to standard error, as readable lines or as JSON."""

import logging
import sys
import traceback

import structlog

from memhold.errors import MemholdError

# Their routine messages would bury ours, and some quote URLs or request bodies.
_QUIET = ("alembic", "httpcore", "httpx", "httpx2", "huggingface_hub", "mcp", "pgqueuer", "uvicorn")
# These errors describe code or the system. Any other's message could quote a note or a secret.
_SAFE_TO_QUOTE = (
    MemholdError,
    AssertionError,
    AttributeError,
    ImportError,
    NameError,
    OSError,
    TypeError,
)
# What PostgreSQL says of a failure, apart from the rows and values involved.
_DATABASE_FIELDS = ("sqlstate", "table_name", "column_name", "constraint_name")
_LONGEST_CHAIN = 5
_TRACEBACKS = structlog.processors.ExceptionRenderer(lambda info: _without_data(info[1]))


def configure(*, level: str, as_json: bool) -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _TRACEBACKS,
    ]
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *shared,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    renderer: structlog.typing.Processor = (
        structlog.processors.JSONRenderer()
        if as_json
        else structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            exception_formatter=structlog.dev.plain_traceback,
            repr_native_str=True,  # so that a user's line break cannot forge a log line
        )
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared)
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.captureWarnings(True)
    set_level(level)


def defer_to_host() -> None:
    """Inside another program, log through its standard logging, unless it has set structlog up.

    Left alone, structlog would print to standard output, with the local variables of tracebacks.
    """
    if not structlog.is_configured():
        structlog.configure(
            processors=[
                structlog.stdlib.filter_by_level,
                _TRACEBACKS,
                structlog.processors.KeyValueRenderer(key_order=["event"]),
            ],
            logger_factory=structlog.stdlib.LoggerFactory(),
        )


def set_level(level: str) -> None:
    logging.getLogger("memhold").setLevel(level.upper())


def _without_data(error: BaseException | None, depth: int = 0) -> str:
    """A traceback, with its causes, that says where and what kind but shows no values."""
    if error is None or depth > _LONGEST_CHAIN:
        return ""
    if isinstance(error, _SAFE_TO_QUOTE):
        message = repr(str(error))
    else:
        fields = {name: getattr(error, name, None) for name in _DATABASE_FIELDS}
        message = " ".join(f"{name}={value}" for name, value in fields.items() if value)
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    parts = error.exceptions[:_LONGEST_CHAIN] if isinstance(error, BaseExceptionGroup) else [cause]
    return (
        "".join(_without_data(part, depth + 1) for part in parts)
        + "Traceback (most recent call last):\n"
        + "".join(traceback.format_tb(error.__traceback__))
        + f"{type(error).__name__}: {message or '(message withheld)'}\n"
    )
