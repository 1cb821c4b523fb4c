"""Finds the stored passages that are near a new text, in two statements of bounded cost.

The first reads who else holds the text's words. The second adds the closest in meaning, by the
vectors that the write has made anyway, and loads them all.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest
from math import sqrt
from typing import NamedTuple
from uuid import UUID

import numpy as np
from pgvector import HalfVector

from memhold.core import Tx
from memhold.db.sql import Params, by_key, opaque_param
from memhold.embeddings.base import Vectors
from memhold.index import graphs, nearest, packed
from memhold.index.corpus import Corpus
from memhold.index.spaces import Space
from memhold.storage import masking, previews, selectors, staleness
from memhold.storage.masking import Cut

MAX_TERMS = 96
PASSAGE_CHARS = 1200
# A term with so many holders is common, and finds nothing. More are read if words are all there
# is, or if some holders may be hidden.
COMMON, _MOST_READ = 30, 300
# Past so many pieces, a tenant without a graph is searched by words alone.
_MOST_SCANNED = 5 * graphs.WORTH_A_GRAPH
_TERMS_IN_A_PIECE = 30
# For each vector, and for each statement.
_BY_MEANING, _BY_WORDS = 6, 3
_MOST_BY_WORDS = 16
# So many times as many are offered, since some will be derived, or of another project.
_SPARE = 4
_FIRST_PIECES = 64


class Holders(NamedTuple):
    """What the index says of a text's terms."""

    # For each term that is not common, the sections that hold it.
    sections: Mapping[str, Sequence[UUID]]
    walks: bool
    scans: bool

    def weight(self, term: str) -> float:
        """From 1 for the rarest."""
        count = len(self.sections[term]) if term in self.sections else COMMON
        return 1 / sqrt(min(max(count, 1), COMMON))

    def best(self, terms: Collection[str], limit: int) -> list[UUID]:
        scores = defaultdict[UUID, float](float)
        for term in sorted(terms):
            held = self.sections.get(term, ())
            for section_id in held:
                scores[section_id] += 1 / sqrt(len(held))
        return sorted(scores, key=scores.__getitem__, reverse=True)[:limit]


class Neighbour(NamedTuple):
    """A piece of a stored section."""

    path: str
    title: str | None
    heading: str | None
    text: str
    vector: Vectors | None
    is_journal: bool
    # False for a sensitive note without consent.
    is_quotable: bool
    is_withheld: bool
    # What `text` was cut from.
    cut: Cut


async def holders(
    tx: Tx, space: Space, terms: Sequence[str], *, without: Sequence[UUID], has_vectors: bool
) -> Holders:
    """`without` are the documents to leave out."""
    bind, corpus = Params(), _readable(tx)
    tenant, most = bind(tx.tenant_id, "uuid"), COMMON if has_vectors else _MOST_READ
    categories = bind(tx.readable.categories, "text[]")
    if corpus.is_filtered:
        # What a walk finds depends on every note in the graph, those of hidden categories too.
        has_graph, read = "false", _MOST_READ
        admitted = f"""(SELECT category = ANY ({categories}) FROM documents
                        WHERE (tenant_id, id) = ({tenant}, document_id))"""
    else:
        has_graph, read, admitted = graphs.exists(bind, space, tx.tenant_id), most, "true"
    ((walks, pieces, lists, _),) = await tx.conn.fetch(
        f"""SELECT {has_graph},
                (SELECT greatest(sum(sections), sum(length) / {_TERMS_IN_A_PIECE}, 0)::bigint
                 FROM term_totals
                 WHERE tenant_id = {tenant} AND coalesce(category = ANY ({categories}), true)),
                ARRAY(
                    SELECT wanted || ' ' || coalesce((
                        SELECT encode(string_agg(uuid_send(section_id), ''), 'hex')
                        FROM unnest(sections, notes) p (section_id, document_id)
                        WHERE {admitted}), '')
                    FROM unnest({opaque_param(bind, terms[:MAX_TERMS], "text[]")}) wanted, LATERAL (
                        SELECT array_agg(section_id) AS sections, array_agg(document_id) AS notes
                        FROM (SELECT section_id, document_id FROM postings
                              WHERE (tenant_id, term) = ({tenant}, wanted)
                                AND document_id <> ALL ({opaque_param(bind, without, "uuid[]")})
                              ORDER BY section_id LIMIT {read}) p
                        HAVING count(*) < {read}) held),
                set_config('hnsw.ef_search', '{nearest.GLANCE}', true)""",
        *bind,
    )
    pairs = (each.rpartition(" ")[::2] for each in lists)
    held = {term: packed.to_uuids(packed.ids_from(bytes.fromhex(ids))) for term, ids in pairs}
    rare = {term: ids for term, ids in held.items() if len(ids) < most}
    return Holders(rare, walks, scans=pieces <= _MOST_SCANNED)


async def near(
    tx: Tx,
    space: Space,
    found: Holders,
    statements: Sequence[Collection[str]],
    probes: Sequence[Vectors],
    *,
    without: Sequence[UUID],
) -> list[Neighbour]:
    """Those that share rare terms with one of the `statements`, or are closest to a probe."""
    wanted = min(1 + _BY_WORDS * len(statements), _MOST_BY_WORDS)
    in_turn = zip_longest(*(found.best(terms, _SPARE * wanted) for terms in statements))
    by_words = list(dict.fromkeys(key for turn in in_turn for key in turn if key))
    if not (by_words or probes):
        return []

    bind = Params()
    tenant = bind(tx.tenant_id, "uuid")
    # A turn of a conversation records what was said, and no later note replaces that.
    eligible = f"""{selectors.in_scope(tx).within(tx.tenant_id).documents(bind)}
        AND d.derived_by IS NULL AND d.role IS NULL
        AND d.id <> ALL ({opaque_param(bind, without, "uuid[]")})"""
    offered = opaque_param(bind, by_words[: _SPARE * wanted], "uuid[]")
    chosen = [
        f"""(SELECT s.id, NULL::integer AS piece FROM unnest({offered}) offered (id),
                 {by_key("sections", tenant, "offered.id")} s,
                 {by_key("documents", tenant, "s.document_id")} d
             WHERE {eligible} LIMIT {opaque_param(bind, wanted, "integer")})"""
    ]
    vectors = [bind(probe, "halfvec") for probe in probes]
    for vector in vectors if found.walks or found.scans else ():
        closest = nearest.shortlist(bind, _readable(tx), space, vector, walks=found.walks)
        chosen.append(
            f"""(SELECT section_id, piece FROM (
                     SELECT * FROM (SELECT DISTINCT ON (document_id) * FROM {closest} v
                                    ORDER BY document_id, distance) v
                     ORDER BY distance OFFSET 0) v,
                     {by_key("documents", tenant, "v.document_id")} d
                 WHERE {eligible} LIMIT {_BY_MEANING})"""
        )
    piece = "SELECT 0 AS start_at, 0 AS end_at, NULL AS embedding WHERE false"
    if vectors:
        piece = f"""SELECT start_at, end_at, embedding FROM {space.table}
            WHERE (tenant_id, section_id) = ({tenant}, c.id)
              AND piece BETWEEN coalesce(c.piece, 0) AND coalesce(c.piece, {_FIRST_PIECES})
            ORDER BY least({", ".join(f"embedding <#> {vector}" for vector in vectors)}) LIMIT 1"""
    cut = masking.cut(
        "s.content",
        start="coalesce(v.start_at, 0)",
        chars=f"least(v.end_at - v.start_at, {PASSAGE_CHARS})",
        masks=bind((await tx.settings()).secrets != "off", "boolean"),
    )
    rows = await tx.conn.fetch(
        f"""SELECT d.path, nullif(d.title, d.slug), s.heading, {cut},
                   v.embedding, d.doc_type = 'journal', {previews.QUOTABLE},
                   {staleness.withheld(bind, tx.live)}
            FROM ({" UNION ALL ".join(chosen)}) c
                CROSS JOIN {by_key("sections", tenant, "c.id")} s
                CROSS JOIN {by_key("documents", tenant, "s.document_id")} d
                CROSS JOIN (SELECT {bind(_staleness_mode(tx), "text")} AS staleness_mode) t
                LEFT JOIN LATERAL ({piece}) v ON true""",
        *bind,
    )
    neighbours = (_neighbour(*row) for row in rows)
    return list({(each.path, each.heading, each.text): each for each in neighbours}.values())


def _neighbour(
    path: str,
    title: str | None,
    heading: str | None,
    cut: Cut,
    vector: HalfVector | None,
    *flags: bool,
) -> Neighbour:
    cut, (is_journal, is_quotable, is_withheld) = Cut(*cut), flags
    return Neighbour(
        path,
        title,
        heading,
        cut.plain,
        _as_array(vector),
        is_journal,
        is_quotable,
        is_withheld,
        cut,
    )


def _readable(tx: Tx) -> Corpus:
    return Corpus(tx.readable).within(tx.tenant_id)


def _staleness_mode(tx: Tx) -> str:
    assert tx.held_tenant, "neighbours are those of a write"
    return tx.held_tenant.staleness_mode


def _as_array(vector: HalfVector | None) -> Vectors | None:
    return None if vector is None else vector.to_numpy().astype(np.float32)
