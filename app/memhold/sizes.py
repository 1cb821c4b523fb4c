"""Keeps work on large texts, arguments and replies off the event loop."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from pydantic import BaseModel

T = TypeVar("T")

# The largest sync push has a time for each of about 230,000 sections.
MAX_JSON_VALUES = 250_000
# Below so many characters or items, a hop to a thread costs more than the work.
THREAD_WORTHY = 8000
BULKY_ITEMS = 1000
# So long a thread waits for the GIL while another computes: the event loop after each read or
# write of a socket, and a model after each run. At Python's 5 ms these waits would add up.
SWITCH_SECONDS = 0.0002
_CHARS_PER_ITEM = 200
_CHUNK = 2**16


async def by_size(chars: int, work: Callable[[], T]) -> T:
    """Analyses a text of this length: in a thread, if that is worth the hop."""
    return await asyncio.to_thread(work) if chars > THREAD_WORTHY else work()


async def by_bulk(value: object, work: Callable[[], T]) -> T:
    """Like `by_size`, for lighter work: checking, copying or serialising `value`."""
    return await asyncio.to_thread(work) if _is_bulky(value) else work()


def has_too_many_values(json: bytes, most: int = MAX_JSON_VALUES) -> bool:
    """Counts them without parsing, since a JSON parser holds the GIL even in a thread."""
    values, in_string, escape = 0, False, b""
    for start in range(0, len(json) if len(json) > most else 0, _CHUNK):
        chunk = (escape + json[start : start + _CHUNK]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" * chunk.endswith(b"\\")
        parts = chunk.split(b'"')
        outside = b"".join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0
        if (values := values + sum(map(outside.count, b",[{"))) > most:
            return True
    return False


def _is_bulky(value: object) -> bool:
    """Looks at no more than `BULKY_ITEMS` of it."""
    waiting, room = [value], BULKY_ITEMS
    while waiting and room > 0:
        item = waiting.pop()
        if isinstance(item, str | bytes):
            room -= len(item) // _CHARS_PER_ITEM
        elif isinstance(item, list | tuple | dict):
            if (room := room - len(item)) > 0:
                waiting += item.values() if isinstance(item, dict) else item
        elif isinstance(item, BaseModel):
            waiting.append(vars(item))
    return room <= 0
