"""The public Python API. Every other module of the package may change between releases.

async with connect("https://mem.example.org", token) as memory:
    await memory.store("We deploy on Tuesdays.")
    answer = await memory.recall("when do we ship?")
"""

from memhold.client.memory import Memory, connect, open_local
from memhold.client.results import Document, Hit, Listed, Passage, Recalled, Section, Stored
from memhold.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    MemholdError,
    NotFound,
    SetupError,
    Unavailable,
)

__all__ = [
    "Conflict",
    "Document",
    "Forbidden",
    "Hit",
    "InvalidInput",
    "Listed",
    "MemholdError",
    "Memory",
    "NotFound",
    "Passage",
    "Recalled",
    "Section",
    "SetupError",
    "Stored",
    "Unavailable",
    "connect",
    "open_local",
]
