"""Bases for what operations take and return."""

import json
import operator
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from itertools import islice
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args, get_origin
from uuid import UUID

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails, to_json

from memhold.errors import InvalidArguments
from memhold.sizes import BULKY_ITEMS, MAX_JSON_VALUES, has_too_many_values

T = TypeVar("T")

MAX_LIMIT = 100
MAX_NESTING = 20
EMAIL_PATTERN = r"^[^@\s]+@[^@\s]+$"
# More than any list argument takes.
_MAX_ITEMS = 50_000


def _in_utc(moment: datetime) -> datetime:
    if not 1000 <= moment.year <= 9000:
        raise ValueError("give a time between the years 1000 and 9000")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _not_blank(text: str) -> str:
    if not text or text.isspace():
        raise ValueError("must not be blank")
    return text


NotBlank = AfterValidator(_not_blank)
Limit = Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, MAX_LIMIT))]
Offset = Annotated[int, Field(ge=0, le=2**31 - 1)]
Version = Annotated[int, Field(ge=0, le=2**31 - 1)]
Time = Annotated[datetime, AfterValidator(_in_utc)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
# Taken exactly as it is: two ids that differ in a space or in case are two people.
EndUserId = Annotated[str, StringConstraints(max_length=256), NotBlank]
Reason = Annotated[str, StringConstraints(strip_whitespace=True, max_length=1000)]
Email = Annotated[
    str,
    StringConstraints(strip_whitespace=True, to_lower=True, max_length=320, pattern=EMAIL_PATTERN),
]

# A result field that is left out while it is None.
Maybe = Annotated[T | None, Field(exclude_if=partial(operator.is_, None))]
# A result field that is left out while it is empty or false.
IfSet = Annotated[T, Field(exclude_if=operator.not_)]


class Result(BaseModel):
    """Built from rows, whose other columns are ignored."""

    @classmethod
    def of(cls, source: object, /, **more: Any) -> Self:
        """From the like-named fields of a model, a dataclass or another result."""
        return cls(**{**vars(source), **more})


def reply_chars(value: Any) -> int:
    """Characters that the value takes in a reply."""
    return len(to_json(value).decode())


class Status(Result):
    status: str


class Arguments(BaseModel):
    """Forgiving about how agents spell a value, strict about what it means."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    # Optional arguments for which "" means "clear it" and not "left out".
    clearable: ClassVar[frozenset[str]] = frozenset()
    # Lists whose items the operation checks itself, one by one.
    checked_apart: ClassVar[frozenset[str]] = frozenset()

    @property
    def reads_use(self) -> bool:
        """Whether the call may look at counts of use or receipts, and so waits for the latest."""
        return True

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            found = error.errors()[:5]
            raise InvalidArguments([cls._describe(each) for each in found], found) from None

    @classmethod
    def takes_list(cls, name: str) -> bool:
        return _containers(cls).get(name) is list

    @classmethod
    def respelled(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Replies print `tenant` or `source_path`, where arguments have the names of ids."""
        fields = cls.model_fields
        for name in set(islice(given, BULKY_ITEMS)) - fields.keys():
            meant = str(name).removesuffix("_path").removesuffix("_name") + "_id"
            if meant in fields and meant not in given:
                given = {meant if key == name else key: value for key, value in given.items()}
        return given

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        if len(given) > BULKY_ITEMS:  # each unknown one would get an error of its own
            raise ValueError(f"{len(given):,} arguments are too many; send only the known ones")
        tidy, fields = {}, cls.model_fields
        for name, value in cls.respelled(given).items():
            if name in fields and not fields[name].is_required() and cls._is_unset(name, value):
                continue
            if isinstance(value, str) and (container := _containers(cls).get(name)):
                value = _decode(name, value, container)
            require_storable(name, "an argument's name")
            if name not in cls.checked_apart:
                require_storable(value, name)
            tidy[name] = value
        return tidy

    @classmethod
    def _is_unset(cls, name: str, value: Any) -> bool:
        return value is None or (value == "" and name not in cls.clearable)

    @classmethod
    def _describe(cls, problem: ErrorDetails) -> tuple[str, str]:
        name, *inside = [str(part)[:100] for part in problem["loc"]] or [""]
        path = "".join(f".{part}" for part in inside)
        if problem["type"] == "extra_forbidden" and not path:
            known = ", ".join(cls.model_fields)
            return "", f"unknown argument {name!r}; the known ones are {known}"
        if problem["type"] == "missing":
            return name, f"{path} is required"
        if not name and isinstance(cause := problem.get("ctx", {}).get("error"), _Unstorable):
            return cause.args
        message = problem["msg"].removeprefix("Value error, ")
        return name, f"{path}: {message}" if name else message


# `Operation.parse` has by then put the id in place of a name.
TenantId = Annotated[UUID, WithJsonSchema({"type": "string", "description": "Name or id"})]


class TenantArguments(Arguments):
    tenant_id: TenantId | None = None


class _Unstorable(ValueError):
    """Its `args` are a name, and the rest of the sentence about it."""

    def __str__(self) -> str:
        return "".join(self.args)


def as_uuid(value: Any) -> UUID | None:
    with suppress(ValueError):
        return UUID(str(value))
    return None


def require_storable(value: Any, name: str, depth: int = 0) -> None:
    """PostgreSQL cannot hold NUL or half a surrogate pair, and we never alter text to fit."""
    if depth > MAX_NESTING:
        raise _Unstorable(name, f" is nested more than {MAX_NESTING} deep")
    if isinstance(value, str):
        if "\0" in value:
            raise _Unstorable(name, " contains a NUL character; remove or escape it")
        try:
            value.isascii() or value.encode()
        except UnicodeEncodeError:
            raise _Unstorable(name, " contains half a surrogate pair; send valid Unicode") from None
    elif isinstance(value, list | dict):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            require_storable(item, name, depth + 1)


def _decode(name: str, text: str, container: type) -> Any:
    """Some clients send lists and objects as JSON text, or a list as items between commas."""
    if has_too_many_values(text.encode(errors="replace")) and text.lstrip()[0] in "[{":
        raise _Unstorable(name, f" has over {MAX_JSON_VALUES:,} JSON values; send fewer")
    with suppress(ValueError, RecursionError):
        if isinstance(decoded := json.loads(text), container):
            return decoded
    if container is list and not text.lstrip().startswith("["):
        return [item.strip() for item in text.split(",", _MAX_ITEMS) if item.strip()] or [text]
    return text


@cache
def _containers(model: type[BaseModel]) -> dict[str, type]:
    found = {name: _container(field.annotation) for name, field in model.model_fields.items()}
    return {name: container for name, container in found.items() if container}


def _container(annotation: Any) -> type | None:
    origin = get_origin(annotation) or annotation
    if origin is list:
        return list
    if origin is dict or (isinstance(origin, type) and issubclass(origin, BaseModel)):
        return dict
    return next(filter(None, map(_container, get_args(annotation))), None)
