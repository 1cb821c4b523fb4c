"""Redirect URIs: which a client may register, and how they are matched."""

import re
from collections.abc import Mapping
from urllib.parse import urlencode, urlsplit

MAX_LENGTH = 2000

_LOOPBACK = re.compile(r"(http://(?:localhost|127\.0\.0\.1|\[::1\]))(?::[0-9]{1,5})?([/?].*)?")
# Browsers read a backslash as a slash, and so would find another host than we do.
_PLAIN = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:[!-\"$-\[\]-~]+")
_BROWSER_SCHEMES = frozenset(
    {"about", "blob", "data", "file", "filesystem", "ftp", "http", "javascript", "vbscript"}
    | {"view-source", "ws", "wss"}
)


def checked(uri: str) -> str:
    """Allows https, http on loopback, and an app's own scheme."""
    if len(uri) > MAX_LENGTH or not _PLAIN.fullmatch(uri):
        raise ValueError(f"give an absolute URI of at most {MAX_LENGTH} characters, with no #")
    parts = urlsplit(uri)
    if parts.scheme in _BROWSER_SCHEMES and not _LOOPBACK.fullmatch(uri):
        raise ValueError("use https, http on localhost, or your app's own scheme")
    if parts.scheme == "https" and (not parts.hostname or "@" in parts.netloc):
        raise ValueError("name a host, with no user before it")
    return uri


def matches(registered: str, asked: str) -> bool:
    """Exactly, but for a loopback port, which a native app learns only when it runs."""
    ours, theirs = _LOOPBACK.fullmatch(registered), _LOOPBACK.fullmatch(asked)
    return ours.groups() == theirs.groups() if ours and theirs else registered == asked


def stays_on_device(uri: str) -> bool:
    """Only loopback is sure to. A custom scheme may be a browser's, which opens any web address."""
    return _LOOPBACK.fullmatch(uri) is not None


def destination(uri: str) -> str:
    """The part that tells a person who will get their access."""
    parts = urlsplit(uri)
    return parts.netloc if parts.scheme in ("http", "https") else uri


def with_parameters(uri: str, parameters: Mapping[str, str]) -> str:
    return uri + ("&" if "?" in uri else "?") + urlencode(parameters)
