"""Refusals in OAuth's own terms."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from memhold.errors import InvalidInput

# RFC 6749 allows a description only printable ASCII, without quotes or backslashes.
_NOT_ALLOWED = re.compile(r'[^ -~]|["\\]')


class OAuthError(InvalidInput):
    def __init__(self, error: str, message: str) -> None:
        super().__init__(message)
        self.error = error

    @staticmethod
    def of(error: InvalidInput) -> "OAuthError":
        if isinstance(error, OAuthError):
            return error
        return OAuthError("invalid_request", error.message)

    def parameters(self) -> dict[str, str]:
        return {"error": self.error, "error_description": _NOT_ALLOWED.sub("?", self.message)}


@contextmanager
def refusing_as(code: str) -> Iterator[None]:
    """Gives that OAuth error code to bad input found inside the block."""
    try:
        yield
    except InvalidInput as error:
        raise OAuthError(code, error.message) from None
