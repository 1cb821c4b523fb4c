"""Explains an empty read: which of its selectors match no note, and what is in use instead."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import UTC
from difflib import get_close_matches
from typing import Any

from memhold.core import Tx
from memhold.db.sql import ByShard, Params
from memhold.index.corpus import Corpus
from memhold.storage import filters
from memhold.storage.selectors import Selectors

MAX_WARNINGS = 5
VALUES_SHOWN = 5
VALUES_COMPARED = 300
# A longer value is cut.
VALUE_CHARS = 80

_DATES = {"date_from": ("later", "latest", "max"), "date_to": ("earlier", "earliest", "min")}


async def unmatched(tx: Tx, selectors: Selectors) -> list[str]:
    """Warnings, or none if the selectors match a note. It scans, so call it after an empty read."""
    if not selectors.selecting or await _matches(tx, selectors.corpus(tx)):
        return []
    if selectors.tenant_id and not await _matches(tx, Corpus(tx.readable)):
        return ["No note that you can read is in that tenant."]
    warnings = []
    for name, value in _given(selectors):
        alone: dict[str, Any] = {name: [value] if name == "tags" else value}
        if not await _matches(tx, Selectors.model_construct(**alone).corpus(tx)):
            warnings.append(await _warning(tx, name, value))
            if len(warnings) == MAX_WARNINGS:
                break
    names = ", ".join(name for name in selectors.selecting if name != "tenant_id")
    return warnings or [f"No note matches all of these together: {names}. Leave one out."]


def _given(selectors: Selectors) -> Iterator[tuple[str, Any]]:
    """Each tag counts on its own. The tenant has narrowed the transaction already."""
    for name in selectors.selecting:
        if name == "tags":
            yield from ((name, tag) for tag in selectors.tags or ())
        elif name != "tenant_id":
            yield name, getattr(selectors, name)


async def _matches(tx: Tx, corpus: Corpus) -> bool:
    bind = Params()
    text = f"SELECT EXISTS (SELECT FROM documents d WHERE {corpus.documents(bind)})"
    return bool(await tx.conn.fetchval(text, *bind))


async def _warning(tx: Tx, name: str, value: Any) -> str:
    bind = Params()
    if name in _DATES:
        side, extreme, aggregate = _DATES[name]
        readable = Corpus(tx.readable).documents(bind)
        text = f"SELECT {aggregate}(occurred_at) FROM documents d WHERE {readable}"
        nearest = await tx.conn.fetchval(text, *bind)
        hint = f" The {extreme} is dated {nearest.astimezone(UTC).date()}." if nearest else ""
        return f"No note is dated {value.astimezone(UTC).date()} or {side}.{hint}"
    if name == "filter":
        warning = f"No note matches the filter {_cut(value)}."
        sought = filters.text_sought(tx, bind, filters.parse(value))
        return warning + (await _in_use(tx, bind, *sought) if sought else "")
    label, values = ("tag", "d.tags") if name == "tags" else (name, f"ARRAY[d.{name}]")
    quoted = json.dumps(_cut(value), ensure_ascii=False)
    return f"No note has {label} {quoted}.{await _in_use(tx, bind, values, value)}"


async def _in_use(tx: Tx, bind: Params, values: str, given: str) -> str:
    """The nearest values, then the commonest. `values` is SQL for an array of those of `d`."""
    given = given.lower()[:VALUE_CHARS]
    # Where there are too many to compare, those that start or end alike are the likeliest.
    start, end = bind(given[:3], "text"), bind(given[-3:], "text")
    rows = await ByShard(tx.conn).fetch(
        f"""SELECT left(value, {VALUE_CHARS + 1}), count(*) FROM documents d, unnest({values}) value
            WHERE {Corpus(tx.readable).documents(bind)} AND value IS NOT NULL GROUP BY value
            ORDER BY starts_with(lower(value), {start})::int
                     + (right(lower(value), 3) = {end})::int DESC, 2 DESC, value
            LIMIT {VALUES_COMPARED}""",
        *bind,
    )
    counts = Counter[str]()
    for value, count in rows:
        counts[value] += count
    commonest = [value for value, _ in counts.most_common()]
    by_lower = {value.lower(): value for value in reversed(commonest)}
    near = [by_lower[each] for each in get_close_matches(given, by_lower, VALUES_SHOWN)]
    within = [value for value in commonest if given in value.lower()]
    ordered = list(dict.fromkeys([*near, *within, *commonest]))
    shown = ", ".join(map(_cut, ordered[:VALUES_SHOWN]))
    return f" In use: {shown}{' and others' * (len(ordered) > VALUES_SHOWN)}." if shown else ""


def _cut(value: str) -> str:
    return value if len(value) <= VALUE_CHARS else f"{value[:VALUE_CHARS]}…"
