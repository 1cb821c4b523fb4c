"""Limits a request body's size and its pauses, whether or not it declares its length."""

import asyncio
import sys

from starlette.requests import Request
from starlette.types import Message, Receive

from memhold.server.http.context import services_of
from memhold.server.http.responses import Refused

SILENCE_SECONDS = 30
_MULTIPART_OVERHEAD = 64 * 1024


class LimitedBody:
    """Stands in for ASGI's `receive`."""

    def __init__(self, request: Request, receive: Receive, headers: dict[bytes, bytes]) -> None:
        services = services_of(request)
        is_multipart = headers.get(b"content-type", b"").lower().startswith(b"multipart/")
        if is_multipart and request.scope["path"].endswith("/import"):
            self._limit = services.settings.import_max_upload_bytes
            self._remaining = self._limit + _MULTIPART_OVERHEAD
            self._remedy = "Use `memhold import`, or have an admin raise IMPORT_MAX_UPLOAD_BYTES."
        else:
            self._remaining = self._limit = services.live.current.max_request_bytes or sys.maxsize
            self._remedy = "Send less, or have an admin raise the setting max_request_bytes."
        self._receive = receive
        self._complete = False
        self.declared = int(headers.get(b"content-length", 0))
        if self.declared > self._remaining:
            raise self._too_large()

    async def __call__(self) -> Message:
        if self._complete:  # only a disconnect can follow, which may take any time
            return await self._receive()
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                message = await self._receive()
        except TimeoutError:
            raise Refused(408, "invalid input: the body stopped arriving. Send it again.") from None
        self._complete = not message.get("more_body")
        self._remaining -= len(message.get("body", b""))
        if self._remaining < 0:
            raise self._too_large()
        return message

    def _too_large(self) -> Refused:
        return Refused(
            413, f"invalid input: the body is over {self._limit:,} bytes. {self._remedy}"
        )
