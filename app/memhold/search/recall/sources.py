"""Loads the sections that recall quotes from, with their dates and writers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from operator import itemgetter
from typing import Any, Literal
from uuid import UUID

from memhold.core import Tx
from memhold.db.sql import ByShard, Params, by_key
from memhold.embeddings.base import Vectors
from memhold.index import keywords
from memhold.index.corpus import Corpus
from memhold.ranking.ranking import Ranked, Relevance
from memhold.search.recall.past import PastText, Span
from memhold.storage import authorship, masking, staleness
from memhold.storage.document import real_title
from memhold.storage.masking import Cut
from memhold.storage.sources import CITATION
from memhold.text import secrets
from memhold.text.sections import split

# Of a longer section, only the stretch that matches best is read.
WHOLE_BYTES = 100_000
# Enough for the rest of a passage that starts in that stretch, and for its lead-in.
_MARGIN = 2000
_LABELS = ("title", "heading", "speaker", "session_id")

Status = Literal["superseded", "archived", "earlier_version", "stale", "needs_verification"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Source:
    """A section, as it is or as it was."""

    tenant_id: UUID
    tenant_name: str
    document_id: UUID
    path: str
    title: str | None
    heading: str | None
    labels: str
    content: str
    date: datetime
    by: str
    # Of a conversation's turn: a name, or else its role.
    speaker: str | None = None
    session_id: str | None = None
    status: Status | None = None
    # Where its file is, if the note is mirrored.
    citation: str | None = None
    # Only of a text that the index lacks.
    version: int | None = None
    newer: str | None = None
    # What the ranking knows of it. `closest` is where in `content` the closest piece is.
    score: float = 0.0
    relevance: Relevance = "low"
    similarity: float | None = None
    vector: Vectors | None = None
    closest: tuple[int, int] | None = None
    # What `content` was cut from, until it is `masked`.
    cut: Cut | None = None

    @property
    def place(self) -> tuple[UUID, str | None]:
        """The same for all versions of a section."""
        return self.document_id, self.heading

    @property
    def is_retired(self) -> bool:
        return self.status in ("superseded", "archived", "earlier_version")

    def masked(self) -> "Source":
        """Takes CPU time."""
        if not (self.cut and self.cut.masks):
            return self
        labels = {name: text for name in _LABELS if (text := getattr(self, name))}
        masked: dict[str, Any] = {name: secrets.mask(text) for name, text in labels.items()}
        return replace(self, **masked, content=self.cut.shown(), cut=None)


def all_masked(sources: Sequence[Source]) -> list[Source]:
    """Takes CPU time. There is seldom a secret, and one scan takes a tenth as long as many."""
    texts = (
        text or ""
        for each in sources
        if each.cut and each.cut.masks
        for text in (*(getattr(each, name) for name in _LABELS), each.cut.around)
    )
    return list(map(Source.masked, sources) if secrets.find("\n\n".join(texts)) else sources)


async def of_ranked(tx: Tx, ranked: Sequence[Ranked]) -> list[Source]:
    """In the same order, less any section that has been deleted meanwhile."""

    def source(at: int, skipped: int, **columns: Any) -> Source:
        item = ranked[at]
        return _source(
            **columns,
            score=item.score,
            relevance=item.relevance,
            similarity=item.similarity,
            vector=item.vector if item.piece else None,
            closest=item.piece and (item.piece[0] - skipped, item.piece[1] - skipped),
        )

    if not ranked:
        return []
    bind = Params()
    chosen = [
        bind([item.tenant_id for item in ranked], "uuid[]"),
        bind([item.section_id for item in ranked], "uuid[]"),
        bind([item.stretch for item in ranked], "integer[]"),
        bind([item.piece[0] if item.piece else 0 for item in ranked], "integer[]"),
    ]
    # The last stretch also has the lines that were appended since the section was measured.
    chars = f"""CASE WHEN size IS NULL OR stretch = {keywords.BITS - 1} THEN octet_length(s.content)
                     ELSE size + {2 * _MARGIN} END"""
    statement = f"""
        SELECT place - 1 AS at, skipped, {_columns(tx, bind, "skipped", chars)}
        FROM unnest({", ".join(chosen)}) WITH ORDINALITY c (tenant, section, stretch, piece, place),
             {by_key("sections", "tenant", "section")} s,
             {by_key("documents", "tenant", "s.document_id")} d,
             LATERAL (SELECT * FROM tenant_labels WHERE id = tenant OFFSET 0) t,
             LATERAL (SELECT CASE WHEN octet_length(s.content) > {WHOLE_BYTES} THEN coalesce(
                          (SELECT measured_chars FROM section_terms
                           WHERE (tenant_id, section_id) = (tenant, section)), length(s.content)
                      ) / {keywords.BITS} END AS size
                      OFFSET 0) cut,
             LATERAL (SELECT CASE WHEN size IS NULL THEN 0
                             ELSE greatest(0, coalesce(stretch * size, piece) - {_MARGIN})
                             END AS skipped) start
        ORDER BY place"""
    rows = await ByShard(tx.conn, itemgetter("at")).fetch(statement, *bind)
    return [source(**row) for row in await authorship.as_shown(tx, rows, "by")]


def during(corpus: Corpus, span: Span) -> Corpus:
    """The notes with a section whose date is in the span."""

    def conditions(bind: Params) -> list[str]:
        start, end = (bind(moment, "timestamptz") for moment in span)
        return [
            f"""(d.occurred_at BETWEEN {start} AND {end} OR d.rewritten_at >= {start} AND EXISTS (
                    SELECT FROM sections s WHERE (s.tenant_id, s.document_id) = (d.tenant_id, d.id)
                    AND {authorship.DATE} BETWEEN {start} AND {end}))"""
        ]

    return corpus.narrowed(conditions)


async def by_date(
    tx: Tx, corpus: Corpus, span: Span, *, oldest_first: bool, limit: int
) -> list[Source]:
    """The start of each note's first section with a date in the span."""
    bind, order = Params(), "ASC" if oldest_first else "DESC"
    start, end = (bind(moment, "timestamptz") for moment in span)
    statement = f"""
        SELECT {_columns(tx, bind, "0", str(_MARGIN))}
        FROM (SELECT * FROM documents d WHERE {during(corpus, span).documents(bind)}
              ORDER BY least({authorship.TEXT_DATE}, {end}) {order}, d.path LIMIT {bind(limit)}) d
        JOIN tenant_labels t ON t.id = d.tenant_id, LATERAL (
            SELECT * FROM sections s WHERE (s.tenant_id, s.document_id) = (d.tenant_id, d.id)
              AND {authorship.DATE} BETWEEN {start} AND {end}
            ORDER BY s.content = '', {authorship.DATE} {order}, s.ordinal LIMIT 1) s
        ORDER BY date {order}, d.path"""
    sign = 1 if oldest_first else -1
    in_order = ByShard(tx.conn, lambda row: (sign * row["date"].timestamp(), row["path"]), limit)
    rows = await in_order.fetch(statement, *bind)
    return [_source(**row) for row in await authorship.as_shown(tx, rows, "by")]


def of_past(text: PastText) -> Iterator[Source]:
    """Takes CPU time."""
    title = real_title(text.title, text.path.rpartition("/")[2])
    labels = keywords.labels(text.path, None, (), ())
    whole = Source(**vars(text), content=text.content, heading=None, labels=labels)
    whole = replace(whole, title=title).masked()
    for section in split(whole.content).sections:
        yield replace(whole, cut=None, heading=section.heading, content=section.content)


def _columns(tx: Tx, bind: Params, start: str, chars: str) -> str:
    """Of withheld text there is the same preview as in a search."""
    withheld = staleness.withheld(bind, tx.live)
    return f"""d.tenant_id, t.name AS tenant_name, d.id AS document_id, d.path, d.title, d.slug,
        d.project, d.tags, d.keywords, s.heading, {authorship.DATE} AS date, s.author AS by,
        {CITATION} AS citation, {authorship.SPEAKER} AS speaker,
        CASE WHEN d.role IS NOT NULL THEN d.session_id END AS session_id,
        CASE WHEN {withheld} THEN {masking.cut("s.content", chars=staleness.PREVIEW_CHARS)}
             ELSE {masking.cut("s.content", start=start, chars=chars)} END AS cut,
        CASE WHEN {withheld} THEN 'needs_verification'
             WHEN t.staleness_mode <> 'off' AND {staleness.overdue(bind, tx.live)} THEN 'stale'
             END AS status"""


def _source(
    *, path: str, title: str, slug: str, project: str | None, tags: list[str], **rest: Any
) -> Source:
    labels = keywords.labels(path, project, tags, rest.pop("keywords"))
    cut, own_title = Cut(*rest.pop("cut")), real_title(title, slug)
    return Source(path=path, title=own_title, labels=labels, content=cut.plain, cut=cut, **rest)
