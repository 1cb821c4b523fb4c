"""What a writer may say about a note, besides its text."""

import json
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from memhold.schemas import Arguments, Name, Time

MAX_TITLE = 500
MAX_LABELS = 20
MAX_SENSITIVITY_LABELS = 32
MAX_METADATA_BYTES = 8192
IMPORTANCE_LEVELS = {"low": 0.3, "medium": 0.6, "high": 1.0}
# What each attribute's column holds while it is not set.
UNSET: dict[str, Any] = {
    **dict.fromkeys(("memory_type", "importance", "owner", "project", "role", "session_id")),
    "tags": [],
    "keywords": [],
    "expires_at": None,
    "pinned": False,
    "sensitivity": [],
    "consent": False,
    "metadata": {},
}

MemoryType = Literal[
    "self",
    "belief",
    "profile",
    "preference",
    "constraint",
    "pattern",
    "episodic",
    "conversation",
    "semantic",
    "fact",
    "project",
    "reference",
]
Role = Literal["user", "assistant", "system", "summary"]


def _named_level(value: Any) -> Any:
    return IMPORTANCE_LEVELS.get(value.lower(), value) if isinstance(value, str) else value


def _flat(metadata: dict[str, Any]) -> dict[str, Any]:
    for key, value in metadata.items():
        if isinstance(value, dict) or (
            isinstance(value, list) and not all(isinstance(item, str) for item in value)
        ):
            raise ValueError(f"{key[:100]!r} must be text, a number, a boolean or a list of text")
    if len(json.dumps(metadata, ensure_ascii=False, allow_nan=False).encode()) > MAX_METADATA_BYTES:
        raise ValueError(f"keep it under {MAX_METADATA_BYTES} bytes; long text belongs in content")
    return metadata


def _distinct(labels: list[str]) -> list[str]:
    return list(dict.fromkeys(labels))


Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TITLE)]
Labels = Annotated[list[Name], Field(max_length=MAX_LABELS), AfterValidator(_distinct)]
Importance = Annotated[float, Field(ge=0, le=1), BeforeValidator(_named_level)]


class Attributes(Arguments):
    """None leaves an attribute as it is."""

    title: Title | None = None
    memory_type: MemoryType | None = None
    tags: Labels | None = None
    keywords: Labels | None = None
    importance: Importance | None = Field(None, description="0-1")
    owner: Name | None = None
    project: Name | None = None
    role: Role | None = Field(None, description="Who said it, for conversation turns")
    session_id: Name | None = None
    occurred_at: Time | None = Field(None, description="When it happened; default now")
    ttl_days: int | None = Field(None, ge=1, le=36_500, description="Erase after this long")
    pinned: bool | None = None
    sensitivity: Annotated[list[Name], Field(max_length=MAX_SENSITIVITY_LABELS)] | None = None
    consent: bool | None = None
    metadata: Annotated[dict[str, Any], AfterValidator(_flat)] | None = None

    def columns(self) -> dict[str, Any]:
        """The given attributes, as columns of `documents`."""
        given = self.model_dump(include=set(Attributes.model_fields), exclude_none=True)
        if days := given.pop("ttl_days", None):
            given["expires_at"] = datetime.now(UTC) + timedelta(days=days)
        return given
