"""Returns freed memory to the operating system."""

import ctypes
from contextlib import suppress


def malloc_trim() -> None:
    """Call it after work that needed a lot, since glibc keeps what was freed unless asked."""
    with suppress(AttributeError, OSError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
