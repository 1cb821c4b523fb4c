"""Lists and overviews of documents."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, Field

from memhold.attributes import MAX_METADATA_BYTES
from memhold.core import AnyReader, Effect, Tx, operation
from memhold.db.sql import ByShard, Params, fetch_all
from memhold.schemas import IfSet, Limit, Maybe, Name, Offset, Result
from memhold.storage import masking, priority, queries, staleness
from memhold.storage.document import DocumentInfo, Label, State
from memhold.storage.queries import document_at
from memhold.storage.selectors import Selectors
from memhold.usage import briefing

MAX_BROWSED = 200
MAX_INDEX_ROWS = 2000
TITLES_PER_FOLDER = 40
LISTED_CHARS = 4000
MAX_TAGS = 200
VALUES_PER_PAGE = 200

_ORDERS = {
    "path": "d.path, t.name",
    "recent": "d.occurred_at DESC, d.created_at DESC",
    "priority": "priority DESC, d.path",
    "updated": "d.updated_at DESC",
    "created": "d.created_at",
}


class ListDocuments(Selectors):
    limit: Limit = 100
    offset: Offset = 0
    state: State = "live"
    order: Literal["path", "recent", "priority"] = "path"
    include_content: bool = False


class BrowseDocuments(ListDocuments):
    limit: Annotated[int, Field(ge=1), AfterValidator(lambda n: min(n, MAX_BROWSED))] = 50
    order: Literal["path", "recent", "priority", "updated", "created"] = "path"  # type: ignore[assignment]


class OnRequest(Result):
    """What `order=priority` and `include_content` add to a row."""

    priority: Maybe[float] = None
    content: Maybe[str] = None
    truncated: IfSet[bool] = False
    # Stands in for the content while any of it is withheld.
    status: Maybe[Literal["needs_verification"]] = None


class Browsed(OnRequest, DocumentInfo):
    # Of its text.
    bytes: int


class Listed(OnRequest, Label):
    id: UUID
    path: str
    title: str
    occurred_at: datetime
    updated_at: datetime
    memory_type: Maybe[str] = None
    tags: IfSet[list[str]] = Field(default_factory=list)
    role: Maybe[str] = None
    pinned: IfSet[bool] = False
    derived_by: Maybe[str] = None


class GenerateIndex(Selectors):
    depth: Literal["summary", "category", "full", "memory_md", "hot"] = "summary"
    offset: Offset = 0


class IndexRow(Result):
    tenant_id: UUID
    tenant_name: str
    category: str
    subcategory: Maybe[str] = None
    doc_count: int
    topics: str
    path: Maybe[str] = None


class TagCount(Result):
    tag: str
    # Of notes that have it.
    count: int


class ListMetadataValues(Selectors):
    key: Name
    after: str = Field(
        "", max_length=MAX_METADATA_BYTES, description="The last value of the page before"
    )


class ValueCount(Result):
    value: str
    # Of notes that have it.
    count: int


class IndexText(Result):
    text: str


@operation(access=AnyReader(), effect=Effect.READ, toolset="everyday")
async def list_documents(tx: Tx, args: ListDocuments) -> Sequence[Listed]:
    """List notes without a query. A full page means there may be more: raise offset."""
    return [Listed.of(document) for document in await _page(tx, args)]


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def browse_documents(tx: Tx, args: BrowseDocuments) -> Sequence[Browsed]:
    """List notes with all their attributes."""
    return await _page(tx, args)


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def list_tags(tx: Tx, args: Selectors) -> Sequence[TagCount]:
    """The tags that most notes have, commonest first."""
    bind = Params()
    query = f"""SELECT tag, count(*) FROM documents d, unnest(d.tags) tag
        WHERE {args.corpus(tx).documents(bind)}
        GROUP BY tag ORDER BY count(*) DESC, tag COLLATE "C" LIMIT {MAX_TAGS}"""
    return await fetch_all(tx.conn, TagCount, query, *bind)


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def list_metadata_values(tx: Tx, args: ListMetadataValues) -> Sequence[ValueCount]:
    """The texts that a key of metadata has, in the order of their bytes, 200 at a time."""
    bind = Params()
    key = bind(args.key, "text")
    value = f'(d.metadata ->> {key}) COLLATE "C"'
    query = f"""SELECT {value} AS value, count(*) FROM documents d
        WHERE {args.corpus(tx).documents(bind)}
          AND jsonb_typeof(d.metadata -> {key}) = 'string' AND {value} > {bind(args.after, "text")}
        GROUP BY 1 ORDER BY 1 LIMIT {VALUES_PER_PAGE}"""
    return await fetch_all(tx.conn, ValueCount, query, *bind)


@operation(access=AnyReader(), effect=Effect.READ, toolset="everyday")
async def generate_index(tx: Tx, args: GenerateIndex) -> Sequence[IndexRow] | IndexText:
    """See what the memory holds: a row per folder (summary) or note, or a briefing. Start here."""
    if args.depth == "hot":
        return IndexText(text=await briefing.hot_text(tx, args))
    if args.depth == "memory_md":
        return IndexText(text=await briefing.memory_md(tx, args))
    bind = Params()
    path = "NULL::text" if args.depth == "summary" else "d.path"
    query = f"""SELECT d.tenant_id, t.name AS tenant_name, d.category, d.subcategory,
               {path} AS path, count(*) AS doc_count,
               array_to_string((array_agg(d.title ORDER BY d.slug))[:{TITLES_PER_FOLDER}], ', ')
               || CASE WHEN count(*) > {TITLES_PER_FOLDER} THEN ', …' ELSE '' END AS topics,
               bool_or({masking.IS_ON}) AS masks
        FROM {queries.DOCUMENTS} WHERE {args.corpus(tx).documents(bind)}
        GROUP BY 1, 2, 3, 4, 5 ORDER BY 2, 3, 4 NULLS FIRST, 5
        LIMIT {MAX_INDEX_ROWS} OFFSET {bind(args.offset)}"""
    rows = await tx.conn.fetch(query, *bind)
    masked = await masking.shown([masking.whole(row["topics"], row["masks"]) for row in rows])
    return [IndexRow(**{**row, "topics": topics}) for row, topics in zip(rows, masked, strict=True)]


async def _page(tx: Tx, args: ListDocuments) -> list[Browsed]:
    bind = Params()
    columns = f"{queries.COLUMNS}, octet_length(d.content) AS bytes"
    if args.order == "priority":
        columns += f", round({priority.priority(tx, bind)}::numeric, 4) AS priority"
    page = await fetch_all(
        tx.conn,
        Browsed,
        f"""SELECT {columns} FROM {queries.DOCUMENTS}
            WHERE {args.corpus(tx).documents(bind, states=(args.state,))}
            ORDER BY {_ORDERS[args.order]}, d.id
            LIMIT {bind(args.limit)} OFFSET {bind(args.offset)}""",
        *bind,
    )
    if args.include_content:
        await _add_texts(tx, {document.id: document for document in page})
    return page


async def _add_texts(tx: Tx, documents: dict[UUID, Browsed]) -> None:
    bind = Params()
    tenant_ids = bind([document.tenant_id for document in documents.values()], "uuid[]")
    ids = bind(list(documents), "uuid[]")
    rows = await ByShard(tx.conn).fetch(
        f"""SELECT d.id, left(d.content, {LISTED_CHARS + 1}) AS content,
                   {staleness.any_withheld(bind, tx.live)} AS withheld
            FROM unnest({tenant_ids}, {ids}) listed (tenant_id, id),
                 {document_at("listed.tenant_id", "listed.id")}
            JOIN tenant_labels t ON t.id = d.tenant_id""",
        *bind,
    )
    for key, content, withheld in rows:
        if withheld:
            documents[key].status = "needs_verification"
        else:
            documents[key].content = content[:LISTED_CHARS]
            documents[key].truncated = len(content) > LISTED_CHARS
