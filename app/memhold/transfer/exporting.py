"""A tenant as lines of our own format, a page at a time. Access is checked for every page."""

import base64
from collections.abc import AsyncIterable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field, StringConstraints, TypeAdapter

from memhold.core.operation import Effect, operation
from memhold.core.rules import OnTenant
from memhold.core.tx import Tx
from memhold.db.sql import Params, Row, fetch_row
from memhold.errors import Forbidden, InvalidInput
from memhold.schemas import Maybe, Result, require_storable
from memhold.storage import staleness
from memhold.storage.selectors import Selectors
from memhold.storage.staleness import ForceRead
from memhold.transfer.columns import DOCUMENT_LINE, line_of
from memhold.transfer.formats.native import Header, Line, LinkLine, Reference, SessionLine

# What an agent's context takes in one reply, and what a download fetches at once.
TOOL_PAGE = 35_000
STREAM_PAGE = 2**20

_ROWS = 500
_EXPORTED = ("live", "archived")
_ORIGIN = "d.path, d.created_at, d.id"
_Origin = (str, datetime, UUID)


class ExportMemory(ForceRead, Selectors):
    include_links: bool = True
    include_sessions: bool = True
    cursor: Annotated[str, StringConstraints(max_length=4000)] | None = Field(
        None, description="next_cursor of the page before"
    )


@dataclass(frozen=True)
class Batch:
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
    return Exported(data="".join(line.dump() for line in lines), next_cursor=page.next_cursor)


@operation(access=OnTenant("viewer"), effect=Effect.READ, toolset=None)
async def export_page(tx: Tx, args: ExportMemory) -> Batch:
    """A larger page, for a download."""
    return await _page(tx, args, STREAM_PAGE)


@dataclass(frozen=True)
class _Part:
    """One kind of line. `query` orders its rows by their first columns, of the types in `key`."""

    query: Callable[[Tx, ExportMemory, Params, str | None], str]
    key: tuple[type, ...]
    line: Callable[[Row], Line]

    def after(self, values: list[Any]) -> tuple[Any, ...]:
        return tuple(
            TypeAdapter(kind).validate_python(value)
            for kind, value in zip(self.key, values, strict=True)
        )


async def _page(tx: Tx, args: ExportMemory, budget: int) -> Batch:
    first, after = _decode(args.cursor) if args.cursor else (0, None)
    lines: list[Line] = [] if args.cursor else [await _begin(tx, args)]
    wanted = (args.include_sessions, True, args.include_links)
    size, cursor, overridden = 0, None, False
    for number, part in enumerate(_PARTS):
        if number < first or not wanted[number]:
            continue
        count = 0
        async for row in _rows(tx, args, part, after if number == first else None):
            line = part.line(row)
            size += len(line.dump())
            if cursor and (size > budget or count == _ROWS):
                return Batch(lines, cursor)
            if row.get("withheld") and not overridden:
                await _override(tx, args)
                overridden = True
            lines.append(line)
            cursor, count = _encode(number, list(row)[: len(part.key)]), count + 1
    return Batch(lines, None)


def _rows(
    tx: Tx, args: ExportMemory, part: _Part, after: tuple[Any, ...] | None
) -> AsyncIterable[Row]:
    bind = Params()
    query = part.query(tx, args, bind, ", ".join(map(bind, after)) if after else None)
    # A few at a time, since one row may hold 10 MiB.
    return tx.conn.cursor(f"{query} LIMIT {_ROWS + 1}", *bind, prefetch=16)


async def _begin(tx: Tx, args: ExportMemory) -> Header:
    bind = Params()
    documents, withheld = await fetch_row(
        tx.conn,
        f"""SELECT count(*), bool_or({staleness.any_withheld(bind, tx.live)})
            FROM documents d JOIN tenants t ON t.id = d.tenant_id
            WHERE {_chosen(tx, args, bind)}""",
        *bind,
    )
    if withheld:
        _require_force(args)
    await tx.audit("export", f"tenant:{tx.tenant_id}", tenant_id=tx.tenant_id)
    return Header(documents=documents)


async def _override(tx: Tx, args: ExportMemory) -> None:
    _require_force(args)
    target = f"tenant:{tx.tenant_id}"
    await tx.audit("force_read", target, tenant_id=tx.tenant_id, reason=args.reason)


def _require_force(args: ExportMemory) -> None:
    if not args.force_read:
        raise Forbidden(
            "this tenant withholds stale text, and the export would hold some. "
            "Verify those notes, or set force_read with a reason."
        )


def _chosen(tx: Tx, args: ExportMemory, bind: Params) -> str:
    readable = args.corpus(tx).documents(bind, states=_EXPORTED)
    return f"d.tenant_id = {bind(tx.tenant_id)} AND {readable}"


def _later(key: str, after: str | None) -> str:
    """The comparison of the path alone is the one that an index can use."""
    if after is None:
        return "d.path >= ''"
    return f"d.path >= {after.partition(',')[0]} AND ({key}) > ({after})"


def _sessions(tx: Tx, args: ExportMemory, bind: Params, after: str | None) -> str:
    return f"""SELECT d.session_id, min(d.occurred_at) AS started_at, max(d.occurred_at) AS ended_at
               FROM documents d WHERE {_chosen(tx, args, bind)}
               AND d.session_id {f"> {after}" if after else "IS NOT NULL"} GROUP BY 1 ORDER BY 1"""


def _documents(tx: Tx, args: ExportMemory, bind: Params, after: str | None) -> str:
    return f"""
        SELECT {_ORIGIN}, {DOCUMENT_LINE}, {staleness.any_withheld(bind, tx.live)} AS withheld,
               CASE WHEN d.derived_by IS NOT NULL THEN ({_sources(tx, args, bind)}) END AS sources
        FROM documents d JOIN tenants t ON t.id = d.tenant_id
        WHERE {_chosen(tx, args, bind)} AND {_later(_ORIGIN, after)}
        ORDER BY {_ORIGIN}"""


def _sources(tx: Tx, args: ExportMemory, bind: Params) -> str:
    return f"""SELECT jsonb_agg(source ORDER BY source.path, source.created_at)
               FROM derivations v, LATERAL (SELECT d.path, d.created_at FROM documents d
                   WHERE d.id = v.source_id AND {_chosen(tx, args, bind)}) source
               WHERE (v.tenant_id, v.document_id) = (d.tenant_id, d.id)"""


def _links(tx: Tx, args: ExportMemory, bind: Params, after: str | None) -> str:
    key = f"{_ORIGIN}, target.path, target.created_at, target.id, e.edge_type"
    return f"""
        SELECT {key}, e.strength, e.label, e.automatic
        FROM documents d JOIN edges e ON (e.tenant_id, e.source_id) = (d.tenant_id, d.id),
        LATERAL (SELECT {_ORIGIN} FROM documents d
                 WHERE d.id = e.target_id AND {_chosen(tx, args, bind)}) target
        WHERE {_chosen(tx, args, bind)} AND {_later(key, after)} ORDER BY {key}"""


def _document_line(row: Row) -> Line:
    sources = [Reference(**source) for source in row["sources"] or ()]
    return line_of(row).model_copy(update={"sources": sources or None})


def _link_line(row: Row) -> Line:
    return LinkLine(
        source=Reference(path=row[0], created_at=row[1]),
        target=Reference(path=row[3], created_at=row[4]),
        **{name: row[name] for name in ("edge_type", "strength", "label", "automatic")},
    )


_PARTS = (
    _Part(_sessions, (str,), lambda row: SessionLine(**row)),
    _Part(_documents, _Origin, _document_line),
    _Part(_links, (*_Origin, *_Origin, str), _link_line),
)
_cursors = TypeAdapter(tuple[Annotated[int, Field(ge=0, lt=len(_PARTS))], list[Any]])


def _encode(part: int, key: list[Any]) -> str:
    return base64.urlsafe_b64encode(_cursors.dump_json((part, key))).decode()


def _decode(cursor: str) -> tuple[int, tuple[Any, ...]]:
    try:
        part, key = _cursors.validate_json(base64.urlsafe_b64decode(cursor))
        require_storable(key, "cursor")
        return part, _PARTS[part].after(key)
    except ValueError:
        raise InvalidInput(
            "cursor: pass next_cursor exactly as it was given, or leave it out"
        ) from None
