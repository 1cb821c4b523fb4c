"""Uvicorn's HTTP protocol, made safe.

The stock one takes an endless header, never times out an unfinished head, and drops the body after
an h2c offer.
"""

import asyncio
import re

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 128 * 1024
# The parser takes no longer one, and would not say why.
MAX_URL_BYTES = 65_535

_END_OF_HEAD = b"\r\n\r\n"
_H2C_OFFER = re.compile(rb"\r\nupgrade: *h2c(?=\r\n|$)", re.IGNORECASE)


class BoundedHttp(HttpToolsProtocol):
    # Bytes of the next head so far; None while a body arrives.
    _head_bytes: int | None = 0
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            head, end, body = data.partition(_END_OF_HEAD)
            self._head_bytes += len(head)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"The URL and headers are over {MAX_HEAD_BYTES:,} bytes.")
                return
            # Java's client offers HTTP/2 unasked, and the parser would then drop the body.
            data = _H2C_OFFER.sub(b"", head) + end + body
        super().data_received(data)
        if self._head_bytes:
            self._await_head()

    def send_400_response(self, msg: str) -> None:
        if self._head_bytes is None and len(self.url) > MAX_URL_BYTES:
            msg = f"The URL is over {MAX_URL_BYTES:,} bytes. Send long arguments in a POST's body."
        super().send_400_response(msg)

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_waiting()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def _await_head(self) -> None:
        if self._head_timer is None:
            self._head_timer = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None
