"""Sends the parts of a `Writes` one by one. Of a whole, Citus would copy rows to every worker."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import asyncpg
from pydantic_core import to_json

_PARAMETER = re.compile(r"\$(\d+)")


async def send(
    conn: asyncpg.Connection,
    questions: Sequence[str],
    statements: Mapping[str, str],
    values: Sequence[Any],
) -> list[Any]:
    """Gives the answers, which are from before the writes. The statements are by name."""
    answers = [await conn.fetchval(*_alone(f"SELECT {each}", values)) for each in questions]
    values, waiting = list(values), dict(statements)
    for name in statements:
        text, *own = _alone(waiting.pop(name), values)
        rows = await conn.fetch(text, *own)
        if readers := [other for other, later in waiting.items() if re.search(rf"{name}\b", later)]:
            attributes = (await conn.prepare(text)).get_attributes()
            columns = ", ".join(f"{column.name} {column.type.name}" for column in attributes)
            values.append(to_json(list(map(dict, rows))).decode())
            returned = f"SELECT * FROM jsonb_to_recordset(${len(values)}::jsonb) AS r ({columns})"
            for other in readers:
                waiting[other] = re.sub(rf"{name}\b", f"({returned})", waiting[other])
    return answers


def _alone(text: str, values: Sequence[Any]) -> tuple[Any, ...]:
    """The text followed by the values that it uses, numbered anew."""
    used = list(dict.fromkeys(_PARAMETER.findall(text)))
    renumbered = _PARAMETER.sub(lambda match: f"${used.index(match[1]) + 1}", text)
    return renumbered, *(values[int(number) - 1] for number in used)
