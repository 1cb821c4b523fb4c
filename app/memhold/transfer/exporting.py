"""A tenant as lines of our own format, a page at a time. Access is checked for every page."""

import asyncio
import base64
import io
import zipfile
import zlib
from collections import Counter
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

from pydantic import Field, StringConstraints, TypeAdapter
from pydantic_core import to_json

from memhold.authz.subject import Subject
from memhold.core import Effect, OnTenant, Services, Tx, operation
from memhold.db.sql import Params, for_cursor
from memhold.errors import Forbidden, InvalidInput
from memhold.schemas import Maybe, Result, require_storable
from memhold.storage import staleness
from memhold.storage.selectors import Selectors
from memhold.storage.staleness import ForceRead
from memhold.transfer.formats import native
from memhold.transfer.formats.native import MANIFEST, DocumentLine, Header, Line

# What an agent's context takes in one reply, and what a download fetches at once.
TOOL_PAGE = 35_000
STREAM_PAGE = 2**20

_ROWS = 500
_EXPORTED = ("live", "archived")
_ORIGIN = "d.path, d.created_at, d.id"
# The number of a part of the export, and the sort key of the last line given.
_cursors = TypeAdapter[tuple[int, tuple[Any, ...]]](
    tuple[Literal[0], tuple[str]]
    | tuple[Literal[1], tuple[str, datetime, UUID]]
    | tuple[Literal[2], tuple[str, datetime, UUID, str, datetime, UUID, str]]
)

ExportFormat = Literal["jsonl", "markdown"]


class ExportMemory(ForceRead, Selectors):
    include_links: bool = True
    include_sessions: bool = True
    cursor: Annotated[str, StringConstraints(max_length=4000)] | None = Field(
        None, description="next_cursor of the page before"
    )


class Batch(NamedTuple):
    lines: list[Line]
    next_cursor: str | None


class Exported(Result):
    data: str
    next_cursor: Maybe[str] = None


@operation(access=OnTenant("viewer"), effect=Effect.READ, toolset="transfer")
async def export_memory(tx: Tx, args: ExportMemory) -> Exported:
    """A page of a tenant's notes and links, as JSONL that import_memory reads. Call again with
    next_cursor until there is none."""
    page = await _page(tx, args, TOOL_PAGE)
    # Pages are imported one by one, so none may promise the whole export's count.
    lines = [Header() if isinstance(line, Header) else line for line in page.lines]
    return Exported(data=_jsonl(lines).decode(), next_cursor=page.next_cursor)


@operation(access=OnTenant("viewer"), effect=Effect.READ, toolset=None)
async def export_page(tx: Tx, args: ExportMemory) -> Batch:
    """A larger page, for a download."""
    return await _page(tx, args, STREAM_PAGE)


async def download(
    services: Services, subject: Subject, args: ExportMemory, kind: ExportFormat
) -> AsyncIterator[bytes]:
    """A whole export as JSONL, or as a zip of plain markdown.

    The first page is read at once, so that a refusal comes before the response starts.
    """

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


async def _page(tx: Tx, args: ExportMemory, budget: int) -> Batch:
    first, after = _decode(args.cursor) if args.cursor else (0, ())
    lines: list[Line] = [] if args.cursor else [await _begin(tx, args)]
    wanted = (args.include_sessions, True, args.include_links)
    size, last, overridden = 0, None, False
    for number, (query, make_line) in enumerate(_PARTS):
        if number < first or not wanted[number]:
            continue
        bind, count = Params(), 0
        text = query(tx, args, bind, ", ".join(map(bind, after if number == first else ())))
        text = await for_cursor(tx.conn, f"{text} LIMIT {_ROWS + 1}", *bind)
        # A few at a time, since one row may hold 10 MiB.
        async for row in tx.conn.cursor(text, *bind, prefetch=16):
            (_, key), (_, withheld), *columns = row.items()
            line = make_line(**dict(columns))
            size += len(line.dump())
            if last and (size > budget or count == _ROWS):
                return Batch(lines, base64.urlsafe_b64encode(to_json(last)).decode())
            if withheld and not overridden:
                _require_force(args)
                target = f"tenant:{tx.tenant_id}"
                await tx.audit("force_read", target, reason=args.reason)
                overridden = True
            lines.append(line)
            last, count = (number, key), count + 1
    return Batch(lines, None)


async def _begin(tx: Tx, args: ExportMemory) -> Header:
    bind = Params()
    ((documents, withheld),) = await tx.conn.fetch(
        f"""SELECT count(*), bool_or({staleness.any_withheld(bind, tx.live)})
            FROM documents d JOIN tenant_labels t ON t.id = d.tenant_id
            WHERE {_chosen(tx, args, bind)}""",
        *bind,
    )
    if withheld:
        _require_force(args)
    await tx.audit("export", f"tenant:{tx.tenant_id}")
    return Header(documents=documents)


def _require_force(args: ExportMemory) -> None:
    if not args.force_read:
        raise Forbidden(
            "this tenant withholds stale text, and the export would hold some. "
            "Verify those notes, or set force_read with a reason.",
            for_people="This tenant withholds stale text, and the export would hold some. "
            "Verify those notes, or give a reason to include it.",
        )


def _chosen(tx: Tx, args: ExportMemory, bind: Params) -> str:
    readable = args.corpus(tx).within(tx.tenant_id).documents(bind, states=_EXPORTED)
    return f"d.tenant_id = {bind(tx.tenant_id)} AND {readable}"


def _later(key: str, after: str) -> str:
    """The path is also compared alone, since only that comparison can use an index."""
    if not after:
        return "d.path >= ''"
    return f"d.path >= {after.partition(',')[0]} AND ({key}) > ({after})"


def _sessions(tx: Tx, args: ExportMemory, bind: Params, after: str) -> str:
    return f"""
        SELECT jsonb_build_array(d.session_id), false, d.session_id,
               min(d.occurred_at) AS started_at, max(d.occurred_at) AS ended_at
        FROM documents d WHERE {_chosen(tx, args, bind)}
        AND d.session_id {f"> {after}" if after else "IS NOT NULL"} GROUP BY 3 ORDER BY 3"""


def _documents(tx: Tx, args: ExportMemory, bind: Params, after: str) -> str:
    return f"""
        SELECT jsonb_build_array({_ORIGIN}), {staleness.any_withheld(bind, tx.live)},
               {native.DOCUMENT_COLUMNS},
               sources.*
        FROM documents d JOIN tenant_labels t ON t.id = d.tenant_id, LATERAL (
            SELECT array_agg(path) AS source_paths, array_agg(created_at) AS source_times FROM (
                SELECT source.* FROM derivations v,
                LATERAL (SELECT d.path, d.created_at FROM documents d
                         WHERE d.id = v.source_id AND {_chosen(tx, args, bind)}) source
                WHERE d.derived_by IS NOT NULL
                  AND (v.tenant_id, v.document_id) = (d.tenant_id, d.id)
                ORDER BY source.path, source.created_at) source) sources
        WHERE {_chosen(tx, args, bind)} AND {_later(_ORIGIN, after)} ORDER BY {_ORIGIN}"""


def _links(tx: Tx, args: ExportMemory, bind: Params, after: str) -> str:
    key = f"{_ORIGIN}, target.path, target.created_at, target.id, e.edge_type"
    return f"""
        SELECT jsonb_build_array({key}), false, e.edge_type, e.strength, e.label, e.automatic,
               d.path AS source_path, d.created_at AS source_time,
               target.path AS target_path, target.created_at AS target_time
        FROM documents d JOIN edges e ON (e.tenant_id, e.source_id) = (d.tenant_id, d.id),
        LATERAL (SELECT {_ORIGIN} FROM documents d
                 WHERE d.id = e.target_id AND {_chosen(tx, args, bind)}) target
        WHERE NOT e.in_text AND {_chosen(tx, args, bind)} AND {_later(key, after)}
        ORDER BY {key}"""


# Each query selects its sort key, whether the row has withheld text, and then the line's fields.
_PARTS: list[tuple[Callable[..., str], Callable[..., Line]]] = [
    (_sessions, native.SessionLine),
    (_documents, native.document_line),
    (_links, native.link_line),
]


def _decode(cursor: str) -> tuple[int, tuple[Any, ...]]:
    try:
        part, key = _cursors.validate_json(base64.urlsafe_b64decode(cursor))
        require_storable(list(key), "cursor")
        return part, key
    except ValueError:
        raise InvalidInput(
            "cursor: pass next_cursor exactly as it was given, or leave it out"
        ) from None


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
