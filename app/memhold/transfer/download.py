"""A whole export as a stream of bytes: JSONL, or a zip of plain markdown."""

import asyncio
import io
import zipfile
import zlib
from collections import Counter
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Literal

from memhold.authz.subject import Subject
from memhold.core import Services
from memhold.transfer.exporting import Batch, ExportMemory, export_page
from memhold.transfer.formats.native import MANIFEST, DocumentLine, Line

ExportFormat = Literal["jsonl", "markdown"]


async def download(
    services: Services, subject: Subject, args: ExportMemory, kind: ExportFormat
) -> AsyncIterator[bytes]:
    """The first page is read at once, so that a refusal comes before the response starts."""

    async def chunks(page: Batch) -> AsyncIterator[bytes]:
        vault = _Vault() if kind == "markdown" else None
        while True:
            yield await asyncio.to_thread(vault.add if vault else _jsonl, page.lines)
            if not page.next_cursor:
                break
            following = args.model_copy(update={"cursor": page.next_cursor})
            page = await export_page.run(services, subject, following)
        if vault:
            yield await asyncio.to_thread(vault.close)

    return chunks(await export_page.run(services, subject, args))


def _jsonl(lines: list[Line]) -> bytes:
    return "".join(line.dump() for line in lines).encode()


class _Pipe(io.BytesIO):
    """Has no position, so that zipfile writes each byte once and in order."""

    def tell(self) -> int:
        raise io.UnsupportedOperation

    def drain(self) -> bytes:
        data = self.getvalue()
        self.truncate(self.seek(0))
        return data


class _Vault:
    """One file for each document, exactly its text. All else goes in the manifest, at the end."""

    def __init__(self) -> None:
        self._pipe = _Pipe()
        self._archive = zipfile.ZipFile(self._pipe, "w", zipfile.ZIP_DEFLATED)
        self._packer = zlib.compressobj()
        self._manifest: list[bytes] = []
        self._names: Counter[int] = Counter()

    def add(self, lines: list[Line]) -> bytes:
        for line in lines:
            listed = self._file(line) if isinstance(line, DocumentLine) else line
            if packed := self._packer.compress(listed.dump().encode()):
                self._manifest.append(packed)
        return self._pipe.drain()

    def close(self) -> bytes:
        unpacker = zlib.decompressobj()
        with self._archive.open(_entry(MANIFEST, None), "w", force_zip64=True) as manifest:
            for packed in [*self._manifest, self._packer.flush()]:
                manifest.write(unpacker.decompress(packed))
        self._archive.close()
        return self._pipe.drain()

    def _file(self, line: DocumentLine) -> DocumentLine:
        # No path starts with "_" or holds "~". Names that differ in case alone clash on most disks.
        stem = f"_archived/{line.path}" if line.archived else line.path
        self._names[key := hash(stem.lower())] += 1
        name = f"{stem}.md" if self._names[key] == 1 else f"{stem}~{self._names[key]}.md"
        text = line.markdown or ""
        # A reader drops one byte order mark, so text that starts with one needs a second.
        data = text.encode("utf-8-sig" if text.startswith("\ufeff") else "utf-8")
        self._archive.writestr(_entry(name, line.updated_at), data)
        return line.model_copy(update={"markdown": None, "file": name})


def _entry(name: str, modified_at: datetime | None) -> zipfile.ZipInfo:
    if modified_at is None or not 1980 <= modified_at.year <= 2107:
        modified_at = datetime.now(UTC)
    entry = zipfile.ZipInfo(name, modified_at.timetuple()[:6])
    entry.compress_type = zipfile.ZIP_DEFLATED
    entry.external_attr = 0o100644 << 16
    return entry
