"""Turns a filter into a condition on `d`. What is missing or of another type never matches.

The language has no NOT, so a NULL anywhere behaves as false.
"""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter, ValidationError

from memhold.attributes import ATTRIBUTES, IMPORTANCE_LEVELS, STORED_TYPES
from memhold.core import Tx
from memhold.db.sql import Params
from memhold.schemas import Time
from memhold.storage import previews, priority
from memhold.storage.filters.parser import Comparison, Filter, Joined, Value

# Any other name is a key of `metadata`.
_COLUMNS = {"title", *ATTRIBUTES} - {"metadata"}
_COMPUTED: dict[str, Callable[[Tx, Params], str]] = {
    "importance": priority.importance,
    "priority": priority.priority,
    "keywords": previews.keywords,
}
# JSON has no type for ids and times, so the filter gives them as text, which is parsed.
_SPELLED: dict[str | None, TypeAdapter[Any]] = {
    None: TypeAdapter(UUID),
    **{name: TypeAdapter(Time) for name, kind in STORED_TYPES.items() if kind is datetime},
}


def condition(tx: Tx, bind: Params, tree: Filter) -> str:
    if isinstance(tree, Joined):
        parts = (condition(tx, bind, part) for part in tree.parts)
        return f"({f' {tree.joiner} '.join(parts)})"
    if tree.name in _SPELLED:
        return _compare_spelled(bind, tree)
    name, value = str(tree.name), tree.value
    if name == "importance" and isinstance(value, str) and value.lower() in IMPORTANCE_LEVELS:
        value = Decimal(str(IMPORTANCE_LEVELS[value.lower()]))
    if tree.operator == "CONTAINS":
        return f"{_as_json(tx, bind, name)} @> jsonb_build_array({_bound(bind, value)})"
    # Strict, so that a list is not unwrapped; silent, so that unlike types give no match.
    operator = "==" if tree.operator == "=" else tree.operator
    return f"""jsonb_path_exists({_as_json(tx, bind, name)}, 'strict $ ? (@ {operator} $value)',
        jsonb_build_object('value', {_bound(bind, value)}), true)"""


def _as_json(tx: Tx, bind: Params, name: str) -> str:
    column = "memory_type" if name == "memoryType" else name
    if name in _COMPUTED:
        return f"to_jsonb({_COMPUTED[name](tx, bind)})"
    if column in _COLUMNS:
        return f"to_jsonb(d.{column})"
    return f"nullif(d.metadata -> {bind(name, 'text')}, 'null')"


def _bound(bind: Params, value: Value) -> str:
    return bind(value, {str: "text", Decimal: "numeric", bool: "boolean"}[type(value)])


def _compare_spelled(bind: Params, comparison: Comparison) -> str:
    if comparison.operator == "CONTAINS" or not isinstance(comparison.value, str):
        return "false"
    try:
        value = _SPELLED[comparison.name].validate_python(comparison.value)
    except ValidationError:
        return "false"
    return f"d.{comparison.name or 'id'} {comparison.operator} {bind(value)}"
