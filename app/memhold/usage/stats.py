"""Counts over the notes that a caller can read."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import partial

from pydantic import Field

from memhold.core import AnyReader, Effect, Tx, operation
from memhold.db.sql import Params, fetch_all, fetch_one
from memhold.index.corpus import Corpus
from memhold.schemas import IfSet, Maybe, Result
from memhold.storage import masking, previews
from memhold.storage.masking import Cut
from memhold.storage.queries import document_at
from memhold.storage.selectors import Selectors
from memhold.usage import counts, hot

MAX_GROUPS = 100
TOP_KEYWORDS = 15


class Keyword(Result):
    keyword: str
    # Of notes that have it.
    count: int
    last_seen_at: datetime


class Stats(Result):
    documents: int
    sections: int
    links: int
    sessions: int
    content_bytes: int
    oldest: Maybe[datetime] = None
    newest: Maybe[datetime] = None
    by_category: dict[str, int]
    by_type: dict[str, int]
    by_role: dict[str, int]
    # How each category's `about` note begins.
    about: IfSet[dict[str, str]]
    top_keywords: list[Keyword]
    hot_count: int
    pending_embeddings: int


class MemoryActivity(Selectors):
    days: int = Field(30, ge=1, le=counts.DAILY_DAYS)


class Day(Result):
    day: date
    notes: int
    recalls: int


@operation(access=AnyReader(), effect=Effect.READ, toolset="curation")
async def memory_stats(tx: Tx, args: Selectors) -> Stats:
    """Count notes, sections, links and sessions, by category, type and role, with top keywords."""
    corpus = args.corpus(tx)
    stats = partial(
        Stats,
        about=await _about(tx, corpus),
        top_keywords=await top_keywords(tx, corpus),
        hot_count=len(await hot.items(tx, args)),
    )
    return await _with_totals(tx, corpus, stats)


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def memory_activity(tx: Tx, args: MemoryActivity) -> Sequence[Day]:
    """Notes stored and recalled on each UTC day, oldest first. Other people's recalls count only
    in tenants of which the caller is a member."""
    bind = Params()
    corpus = args.corpus(tx).documents(bind)
    today = "(now() AT TIME ZONE 'UTC')::date"
    query = f"""WITH stored AS (
            SELECT (d.created_at AT TIME ZONE 'UTC')::date AS day, count(*) AS notes
            FROM documents d WHERE {corpus} GROUP BY 1
        ), recalled AS (
            SELECT (u.used_at AT TIME ZONE 'UTC')::date AS day, sum(u.uses) AS recalls
            FROM document_uses u, {document_at("u.tenant_id", "u.document_id")}
            WHERE {corpus} AND (u.subject_id = {bind(tx.subject.id)}
                OR u.tenant_id = ANY ({bind(tx.readable.holding("member"), "uuid[]")}))
            GROUP BY 1
        )
        SELECT day, coalesce(notes, 0) AS notes, coalesce(recalls, 0) AS recalls
        FROM (SELECT {today} - generate_series(0, {bind(args.days, "integer")} - 1) AS day) days
        LEFT JOIN stored USING (day) LEFT JOIN recalled USING (day) ORDER BY day"""
    return await fetch_all(tx.conn, Day, query, *bind)


async def top_keywords(tx: Tx, corpus: Corpus) -> list[Keyword]:
    bind = Params()
    query = f"""SELECT keyword, count(*), max(d.occurred_at) AS last_seen_at,
               (array_agg(d.id))[1] AS example
        FROM documents d, unnest({previews.keywords(tx, bind)}) keyword
        WHERE {corpus.documents(bind)} AND {previews.QUOTABLE}
        GROUP BY keyword ORDER BY count(*) DESC, keyword COLLATE "C" LIMIT {TOP_KEYWORDS}"""
    rows = await tx.conn.fetch(query, *bind)
    hidden = await masking.secret_keywords(tx, [(row["example"], row["keyword"]) for row in rows])
    return [Keyword(**row) for row in rows if row["keyword"] not in hidden]


async def count_pending(tx: Tx, corpus: Corpus) -> int:
    """Sections that wait to be embedded."""
    bind = Params()
    count: int = await tx.conn.fetchval(_pending(corpus.documents(bind)), *bind)
    return count


def _pending(condition: str) -> str:
    return f"""SELECT count(*) FROM pending_embeddings p,
                    {document_at("p.tenant_id", "p.document_id")}
        WHERE {condition}
          AND p.space_id = (SELECT id FROM embedding_spaces WHERE state = 'active')"""


def links_of(chosen: str, condition: str) -> str:
    """What follows FROM: the links `e` from documents in `chosen` to ones that meet `condition`."""
    return f"""{chosen} source, LATERAL (
            SELECT * FROM edges
            WHERE (tenant_id, source_id) = (source.tenant_id, source.id) OFFSET 0
        ) e, {document_at("e.tenant_id", "e.target_id")} WHERE {condition}"""


async def _with_totals(tx: Tx, corpus: Corpus, stats: Callable[..., Stats]) -> Stats:
    bind = Params()
    selected = corpus.documents(bind)
    own = f"(SELECT d.tenant_id, d.id FROM documents d WHERE {selected})"
    query = f"""WITH chosen AS (
            SELECT d.tenant_id, d.id, d.category, d.memory_type, d.role, d.session_id,
                   d.occurred_at, octet_length(d.content) AS bytes, (
                       SELECT count(*) FROM sections s
                       WHERE (s.tenant_id, s.document_id) = (d.tenant_id, d.id)
                   ) AS sections
            FROM documents d WHERE {selected}
        )
        SELECT count(*) AS documents, coalesce(sum(bytes), 0) AS content_bytes,
               min(occurred_at) AS oldest, max(occurred_at) AS newest,
               count(DISTINCT (tenant_id, session_id)) FILTER (WHERE session_id IS NOT NULL)
                   AS sessions,
               coalesce(sum(sections), 0) AS sections,
               (SELECT count(*) FROM {links_of(own, selected)}) AS links,
               ({_pending(selected)}) AS pending_embeddings,
               {_count_by("category")} AS by_category, {_count_by("memory_type")} AS by_type,
               {_count_by("role")} AS by_role
        FROM chosen"""
    return await fetch_one(tx.conn, stats, query, *bind)


def _count_by(column: str) -> str:
    return f"""(SELECT coalesce(jsonb_object_agg(name, count), '{{}}') FROM (
        SELECT {column} AS name, count(*) FROM chosen WHERE {column} IS NOT NULL
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {MAX_GROUPS}) largest)"""


async def _about(tx: Tx, corpus: Corpus) -> dict[str, str]:
    bind = Params()
    rows = await tx.conn.fetch(
        f"""SELECT DISTINCT ON (d.category) d.category, {previews.opening(tx, bind)} AS opening
            FROM documents d WHERE {corpus.documents(bind)} AND {previews.QUOTABLE}
              AND d.slug = 'about' AND d.subcategory IS NULL
            ORDER BY d.category, d.tenant_id <> {bind(tx.subject.home)}, d.tenant_id
            LIMIT {MAX_GROUPS}""",
        *bind,
    )
    cuts = {category: Cut(*opening) for category, opening in rows if opening}
    texts = await masking.shown(list(cuts.values()))
    return {category: text for category, text in zip(cuts, texts, strict=True) if text}
