"""What the memory held at an earlier time. The search index has only live notes' current texts.

A note's first text counts from its `occurred_at`, and each later one from when it was written.
Access and selectors go by the note as it is now. As with get_document_history, old versions and
archived notes are only for the tenant's members.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple
from uuid import UUID

from memhold.core import Tx
from memhold.db.sql import ByShard, Params, opaque_param
from memhold.index.corpus import Corpus
from memhold.storage import authorship, links, masking, queries, staleness, versions
from memhold.storage.masking import Cut

# The notes looked through: the likely ones, and then those that changed last.
MAX_NOTES = 2000
# A note's history is followed back this many versions, whether they changed its text or not.
MAX_VERSIONS = 10_000
# The earlier texts looked through, newest first. Notes that are not likely share MAX_TEXTS evenly.
MAX_TEXTS_PER_NOTE = 100
MAX_TEXTS = 10_000
# So much is read of short texts, and as much again of long ones, which so cannot crowd them out.
MAX_BYTES_READ = 12 * 2**20
MAX_WORDS = 16
# A longer text is cut to this, from a little before its rarest word.
MAX_CHARS = 2**16
LEAD_CHARS = MAX_CHARS // 4
# Being likely counts as much as holding this share of the words.
LIKELY_WEIGHT = 0.5

# From Thai on come the scripts whose words may begin anywhere in a line.
_SPACED_SCRIPT = re.compile(r"[\0-\u0dff\u1e00-\u1fff]")
_OWN_VERSIONS = "(v.tenant_id, v.document_id) = (d.tenant_id, d.id)"

Span = tuple[datetime, datetime]


@dataclass(frozen=True, kw_only=True)
class PastText:
    tenant_id: UUID
    tenant_name: str
    document_id: UUID
    path: str
    title: str
    # Markdown. Of a very long text, a part.
    cut: Cut
    # Of the text's last change.
    date: datetime
    by: str
    # The version that wrote this text.
    version: int
    # None: it was the note's current text at `as_of`.
    status: Literal["superseded", "archived", "earlier_version"] | None
    # The path of a readable note that had superseded this one by then.
    newer: str | None

    @property
    def content(self) -> str:
        return self.cut.plain


class _Key(NamedTuple):
    tenant_id: UUID
    id: UUID


def standing_at(corpus: Corpus, as_of: datetime) -> Corpus:
    """The live notes whose current text already stood then: what the index can search."""

    def conditions(bind: Params) -> list[str]:
        then = bind(as_of, "timestamptz")
        members = bind(corpus.readable.holding("member"), "uuid[]")
        # That a note was once archived or deleted is part of its history.
        live_then = f"(d.tenant_id <> ALL ({members}) OR {_state_at(then)} = 'live')"
        return [_current_text_stood(then), live_then]

    return corpus.narrowed(conditions)


async def texts(
    tx: Tx,
    corpus: Corpus,
    *,
    as_of: datetime | None,
    history: bool,
    words: Sequence[str],
    likely: Collection[UUID],
    span: Span | None,
    limit: int,
) -> list[PastText]:
    """The texts that the index lacks, the most promising first.

    With `as_of`, those that stood then and have since been rewritten or archived. With `history`,
    also the earlier ones, and the notes archived by then. A text is promising if it holds `words`,
    which are lower-case word beginnings, or if its note is `likely`. `span` includes both ends.
    """
    notes = await _changed_notes(tx, corpus, as_of, history, likely)
    if not notes:
        return []
    bind = Params()
    then = f"coalesce({bind(as_of, 'timestamptz')}, 'infinity')"
    statement = f"""
        WITH notes AS MATERIALIZED ({_notes(tx, bind, notes, then, likely)}),
             candidates AS ({_candidates(tx, bind, then, history, span, len(notes))}),
             searched AS MATERIALIZED ({_searched(bind, words)}),
             best AS ({_best(bind, limit)})
        {_loaded(tx, bind, then)}"""
    best = ByShard(tx.conn, lambda row: (-row["promise"], -row["date"].timestamp()), limit)
    rows = await best.fetch(statement, *bind)
    return [_past_text(**row) for row in await authorship.as_shown(tx, rows, "by")]


def _current_text_stood(then: str) -> str:
    """A derived note has its sources' `occurred_at`, but may repeat a later text of theirs."""
    return f"""(coalesce(d.rewritten_at, d.occurred_at) <= {then}
        AND (d.derived_by IS NULL OR d.created_at <= {then}))"""


def _state_at(then: str) -> str:
    """Of `d`. To have been retired and changed again, a note needs three versions."""
    return f"""CASE WHEN d.updated_at <= {then} THEN d.state WHEN d.version < 3 THEN 'live'
        ELSE coalesce((
            SELECT CASE v.operation WHEN 'archive' THEN 'archived' WHEN 'delete' THEN 'deleted' END
            FROM document_versions v WHERE {_OWN_VERSIONS} AND v.created_at <= {then}
              AND v.version > d.version - {MAX_VERSIONS}
            ORDER BY v.version DESC LIMIT 1), 'live') END"""


async def _changed_notes(
    tx: Tx, corpus: Corpus, as_of: datetime | None, history: bool, likely: Collection[UUID]
) -> list[_Key]:
    """Those that may have a text for the caller. Mostly none, which two small indexes tell."""
    members = corpus.readable.holding("member")
    if not members or not (as_of or history):
        return []
    bind = Params()
    tenants = opaque_param(bind, members, "uuid[]")
    since = "'-infinity'" if history else opaque_param(bind, as_of, "timestamptz")
    kinds = [f"rewritten_at > {since}", f"state = 'archived' AND updated_at > {since}"]
    if history and as_of:  # it may have been archived then, and restored since
        kinds.append(f"version > 2 AND updated_at > {bind(as_of)}")
    changed = " UNION ".join(
        f"SELECT tenant_id, id FROM documents WHERE tenant_id = ANY ({tenants}) AND {kind}"
        for kind in kinds
    )
    statement = f"""SELECT d.tenant_id, d.id,
            d.id <> ALL ({opaque_param(bind, list(likely), "uuid[]")}), now() - d.updated_at
        FROM ({changed}) changed, {queries.document_at("changed.tenant_id", "changed.id")}
        WHERE {corpus.documents(bind, states=("live", "archived"))}
        ORDER BY 3, 4 LIMIT {MAX_NOTES}"""
    rows = await ByShard(tx.conn, lambda row: row[2:], MAX_NOTES).fetch(statement, *bind)
    return [_Key(*row[:2]) for row in rows]


def _notes(tx: Tx, bind: Params, notes: list[_Key], then: str, likely: Collection[UUID]) -> str:
    """Each note with its state then. If any section is withheld, so is all of its past."""
    tenant_ids, ids = (bind(list(column), "uuid[]") for column in zip(*notes, strict=True))
    # An undone merge repeats the words of another note, which may since have been erased.
    undone_merges = f"""ARRAY(
        SELECT hashtextextended({versions.TEXT}, 0) FROM document_versions v
        JOIN document_versions undo ON (undo.tenant_id, undo.document_id, undo.version)
                                     = (v.tenant_id, v.document_id, v.version + 1)
        WHERE {_OWN_VERSIONS} AND v.operation = 'merge' AND undo.operation = 'restore'
          AND EXISTS (SELECT FROM merges m WHERE (m.tenant_id, m.winner_id) = (d.tenant_id, d.id)))
    """
    return f"""SELECT d.tenant_id, d.id, d.path, d.title, d.doc_type, d.state, d.version,
            d.text_version, d.rewritten_at, octet_length(d.content) AS bytes,
            d.author, {authorship.TEXT_DATE} AS text_date,
            {_state_at(then)} AS state_then, {_current_text_stood(then)} AS text_stood,
            d.id = ANY ({bind(list(likely), "uuid[]")}) AS likely, {undone_merges} AS undone_merges
        FROM unnest({tenant_ids}, {ids}) chosen (tenant_id, id),
             {queries.document_at("chosen.tenant_id", "chosen.id")}, tenant_labels t
        WHERE t.id = d.tenant_id AND NOT {staleness.any_withheld(bind, tx.live)}"""


def _candidates(
    tx: Tx, bind: Params, then: str, history: bool, span: Span | None, notes: int
) -> str:
    """The texts of `notes` that had been written by then, still without their content.

    `kept_in` is the version that has the content, or NULL if the note itself does. `stood` says
    that it was the note's text then, which is unknown if the next version was not kept.
    """
    in_span = f"text_date BETWEEN {bind(span[0])} AND {bind(span[1])}" if span else "true"
    if history:
        share = bind(min(MAX_TEXTS_PER_NOTE, MAX_TEXTS // notes), "integer")
        most = f"CASE WHEN d.likely THEN {MAX_TEXTS_PER_NOTE} ELSE {share} END"
        wanted = "d.state_then <> 'deleted'"
    else:
        most, wanted = "1", "d.state_then = 'live' AND x.stood"
    return f"""SELECT d.tenant_id, d.id, d.path, t.name AS tenant_name, d.state_then, d.likely,
            d.text_stood, d.undone_merges, {masking.IS_ON} AS masks, x.*,
            row_number() OVER (PARTITION BY d.id ORDER BY x.text_version DESC) AS recency
        FROM notes d JOIN tenant_labels t ON t.id = d.tenant_id, LATERAL (
            SELECT NULL::integer AS kept_in, d.title, d.bytes, d.author, d.text_version,
                   d.text_date, true AS stood
            WHERE d.text_stood AND 'archived' IN (d.state, d.state_then) AND {in_span}
            UNION ALL
            (SELECT version, title, bytes, author, text_version, text_date,
                    next_text = version + 1 AND next_at > {then}
             FROM (SELECT version, title, {versions.BYTES} AS bytes, author, text_version,
                          text_date, rewritten_at, section_times, path,
                          lag(text_version, 1, d.text_version) OVER newest_first AS next_text,
                          lag(rewritten_at, 1, d.rewritten_at) OVER newest_first AS next_at
                   FROM document_versions v
                   WHERE {_OWN_VERSIONS} AND v.version < d.text_version
                     AND v.version > d.version - {MAX_VERSIONS}
                   WINDOW newest_first AS (ORDER BY version DESC)) v
             WHERE next_text <> text_version AND {in_span}
               AND least(coalesce(rewritten_at, text_date), next_at) <= {then}
               AND NOT {_withheld_version(tx, bind)} AND {versions.readable(tx, bind)}
             ORDER BY version DESC LIMIT {most})
        ) x WHERE {wanted}"""


def _withheld_version(tx: Tx, bind: Params) -> str:
    """True if any section of version `v` is withheld."""
    return f"""(t.staleness_mode = 'hard' AND EXISTS (
        SELECT FROM unnest(v.section_times, v.section_times) s (created_at, verified_at)
        WHERE {staleness.withheld(bind, tx.live)}))"""


def _content(row: str) -> str:
    return f"""coalesce(
        (SELECT {versions.TEXT} FROM document_versions v
         WHERE (tenant_id, document_id, version) = ({row}.tenant_id, {row}.id, {row}.kept_in)),
        (SELECT content FROM documents WHERE (tenant_id, id) = ({row}.tenant_id, {row}.id)))"""


def _searched(bind: Params, words: Sequence[str]) -> str:
    """The distinct `candidates` that fit the budget, each with the patterns that it matches."""
    chosen = list(dict.fromkeys(filter(None, words)))[:MAX_WORDS]
    pairs = f"unnest({bind(chosen, 'text[]')}, {bind(list(map(_pattern, chosen)), 'text[]')})"
    # OFFSET 0 has a value computed once. strpos rules out most words faster than a pattern.
    return f"""SELECT DISTINCT ON (c.id, own.digest) c.*, ARRAY(
            SELECT pattern FROM {pairs} w (word, pattern)
            WHERE CASE WHEN strpos(own.lowered, word) > 0 THEN own.lowered ~ pattern END) AS matched
        FROM (SELECT *, sum(bytes) OVER (PARTITION BY bytes > {MAX_CHARS}
                                         ORDER BY recency, likely DESC, text_date DESC, id) AS read
              FROM candidates) c,
             LATERAL (SELECT {_content("c")} AS content OFFSET 0) body,
             LATERAL (SELECT hashtextextended(body.content, 0) AS digest,
                             lower(c.title || ' ' || body.content) AS lowered OFFSET 0) own
        WHERE c.read - c.bytes < {MAX_BYTES_READ}
          AND (c.kept_in IS NULL OR own.digest <> ALL (c.undone_merges) AND NOT (
               c.text_stood AND body.content = (
                   SELECT content FROM documents WHERE (tenant_id, id) = (c.tenant_id, c.id))))
        ORDER BY c.id, own.digest, c.recency"""


def _pattern(word: str) -> str:
    start = "(?:^|[^[:alnum:]])" if _SPACED_SCRIPT.match(word) else ""
    return start + re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", word)


def _best(bind: Params, limit: int) -> str:
    """Rare words count more. A note's further texts count less, so that others get their turn."""
    return f"""WITH weights AS MATERIALIZED (
            SELECT pattern, ln(1 + (SELECT count(*) FROM searched)::numeric / count(*)) AS weight
            FROM searched, unnest(matched) pattern GROUP BY pattern)
        SELECT *,
               score / row_number() OVER (PARTITION BY id ORDER BY score DESC, recency) AS promise
        FROM searched, LATERAL (
            SELECT coalesce(sum(weight) / (SELECT sum(weight) FROM weights), 0)
                       + likely::integer * {LIKELY_WEIGHT} AS score,
                   (array_agg(pattern ORDER BY weight DESC, pattern))[1] AS rarest
            FROM weights WHERE pattern = ANY (matched)) scored
        ORDER BY promise DESC, text_date DESC, id, recency LIMIT {bind(limit)}"""


def _loaded(tx: Tx, bind: Params, then: str) -> str:
    """The arguments of `_past_text`. A link from a note that the caller cannot read is not told."""
    return f"""SELECT b.tenant_id, b.tenant_name, b.id AS document_id, b.path, b.title,
            b.text_date AS date, b.author AS by, b.text_version AS version, b.promise,
            newer.path AS newer,
            CASE WHEN NOT b.stood THEN 'earlier_version' WHEN b.state_then = 'live' THEN NULL
                 WHEN newer.path IS NULL THEN 'archived' ELSE 'superseded' END AS status,
            {masking.cut("body.content", start="(start - 1)", chars=MAX_CHARS, masks="b.masks")}
                AS cut,
            start > 1 AS cut_before, start + {MAX_CHARS} <= chars AS cut_after
        FROM best b
        CROSS JOIN LATERAL (SELECT {_content("b")} AS content OFFSET 0) body
        CROSS JOIN LATERAL length(body.content) chars
        CROSS JOIN LATERAL (
            SELECT CASE WHEN chars <= {MAX_CHARS} OR b.rarest IS NULL THEN 1
                   ELSE greatest(1, regexp_instr(lower(body.content), b.rarest) - {LEAD_CHARS})
                   END AS start OFFSET 0) part
        LEFT JOIN LATERAL (
            SELECT source.path FROM edges e, {links.readable_end(tx, bind, "e.source_id")} source
            WHERE (e.tenant_id, e.target_id, e.edge_type) = (b.tenant_id, b.id, 'supersedes')
              AND e.created_at <= {then}
            ORDER BY source.state <> 'live', e.created_at DESC LIMIT 1) newer ON true
        ORDER BY b.promise DESC, b.text_date DESC, b.id, b.recency"""


def _past_text(*, cut: Cut, cut_before: bool, cut_after: bool, **fields: Any) -> PastText:
    """A part is trimmed to whole lines, unless they are so long that the match could be lost."""
    del fields["promise"]
    around, start, end, masks = cut
    if cut_after:
        end = around.rfind("\n", end - LEAD_CHARS, end) + 1 or end
    if cut_before:
        start = around.find("\n", start, start + LEAD_CHARS + 1) + 1 or start
    return PastText(cut=Cut(around, start, end, masks), **fields)
