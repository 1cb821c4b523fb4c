"""A note's title and attributes as the console shows and edits them, from their declaration."""

from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json, to_jsonable_python

from memhold.attributes import ATTRIBUTES, Title
from memhold.server.console.request import ConsoleRequest

# Agents and imports set these. The console only shows them.
_READ_ONLY = {"occurred_at", "keywords", "role", "session_id", "sensitivity", "consent", "metadata"}
_ACCEPTS = {"title": Title} | {name: each.accepts for name, each in ATTRIBUTES.items()}

# The fields of the Details form, each with the JSON schema that decides its control.
FIELDS = {
    name: TypeAdapter(accepts).json_schema()
    for name, accepts in _ACCEPTS.items()
    if accepts and name not in _READ_ONLY
}


def field_text(value: Any) -> str:
    """On one line, since a browser would drop the line breaks and so seem to change it."""
    value = to_jsonable_python(value)
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    elif value is not None and not isinstance(value, str):
        value = to_json(value).decode()
    return " ".join((value or "").splitlines())


def changed(console: ConsoleRequest) -> dict[str, str]:
    """The fields that differ from what the form showed.

    The others are not read back: a tag may hold a comma, and a guest may not set every attribute.
    """
    sent = {name: console.given(name) for name in FIELDS if name in console.form}
    return {name: text for name, text in sent.items() if text != console.form.get(f"shown_{name}")}
