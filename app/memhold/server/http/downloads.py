"""An export, as a file for a browser or curl to save."""

from collections.abc import AsyncIterator

from starlette.responses import Response, StreamingResponse

from memhold.transfer.download import ExportFormat

MEDIA_TYPES = {"jsonl": "application/x-ndjson", "markdown": "application/zip"}
_SUFFIXES = {"jsonl": ".jsonl", "markdown": ".zip"}


def attachment(chunks: AsyncIterator[bytes], kind: ExportFormat, *, stem: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{stem}{_SUFFIXES[kind]}"'}
    return StreamingResponse(chunks, media_type=MEDIA_TYPES[kind], headers=headers)
