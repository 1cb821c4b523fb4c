"""Turns any name into a document path. The result is stable, and distinct names never collide."""

import base64
import hashlib
import re
import unicodedata
from collections.abc import Sequence

from memhold.storage.paths import MAX_CATEGORY, MAX_SEGMENT, SEGMENT


def path_of(parts: Sequence[str]) -> str:
    """The path for some folders and a name. Folders below the second join the slug."""
    if len(parts) == 1:
        parts = ["misc", *parts]
    category, *rest = parts
    if len(rest) > 2:
        rest = [rest[0], "/".join(rest[1:])]
    return "/".join([segment(category, MAX_CATEGORY), *map(segment, rest)])


def segment(name: str, length: int = MAX_SEGMENT) -> str:
    """The name if it is a valid segment, else its ASCII letters and digits plus a digest."""
    name = unicodedata.normalize("NFC", name)
    if len(name) <= length and SEGMENT.fullmatch(name):
        return name
    return marked(name, name, length)


def marked(name: str, mark: str, length: int = MAX_SEGMENT) -> str:
    """A segment that reads like `name` and differs for each `mark`."""
    suffix = digest(mark)
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", name[:1000]) if not unicodedata.combining(c)
    )
    legible = "-".join(re.findall(r"[A-Za-z0-9]+", letters))[: length - len(suffix) - 1]
    return f"{legible.rstrip('-')}-{suffix}" if legible else suffix


def digest(text: str, length: int = 8) -> str:
    hashed = hashlib.sha256(text.encode(errors="surrogatepass")).digest()
    return base64.b32encode(hashed).decode().lower()[:length]


def is_path(path: str) -> bool:
    return path_of(path.split("/")) == path
