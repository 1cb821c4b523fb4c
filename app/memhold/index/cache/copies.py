"""A copy of one tenant's index: its sections' places, postings and vectors, and no text."""

from dataclasses import dataclass, field
from functools import cached_property
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from memhold.db.sql import Connection, Params, by_key
from memhold.embeddings.base import Vectors
from memhold.index import packed
from memhold.index.candidates import ASKS, DAY, Placed
from memhold.index.keywords import EVERYWHERE
from memhold.index.packed import Columns, Ids, Indexes, Integers, Longs, Rows
from memhold.index.postings import PostingRows
from memhold.index.spaces import Space
from memhold.sizes import by_size
from memhold.text import terms

# What a posting takes in memory, with the hash of its term.
POSTING_BYTES = 64
_SECTION_BYTES, _EMPTY_BYTES = 300, 8000

# Of a document `d`. Every write that a search could notice makes a new version.
_STAMP = "uuid_hash_extended(d.id, d.version + (extract(epoch FROM d.updated_at) * 1e6)::bigint)"
# So many bytes are copied in the time that one character of a text is analysed.
_COPIED_PER_CHAR = 1000


class TooLarge(Exception):
    pass


class _Stamps(Columns):
    document_id: Ids
    stamp: Longs


class Sections(Placed):
    """Those of a document stand together, in their order."""

    # Its document's, or 0 if a job has yet to change the section's terms or vectors.
    stamp: Longs
    microsecond: Longs  # of `occurred_at`
    asks: Integers


class PieceRows(Rows):
    start_at: Integers
    end_at: Integers


@dataclass(frozen=True, kw_only=True, eq=False)
class Copy:
    """It never changes, so searches that began at different moments can each use their own."""

    space: Space
    sections: Sections = field(default_factory=Sections)
    # Of each section's document.
    paths: NDArray[np.object_] = field(default_factory=lambda: np.empty(0, object))
    postings: PostingRows = field(default_factory=PostingRows)
    # The hash of each posting's term, in rising order.
    terms: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    pieces: PieceRows = field(default_factory=PieceRows)
    vectors: Vectors

    @classmethod
    def empty(cls, space: Space) -> "Copy":
        return cls(space=space, vectors=np.empty((0, space.identity.dimension), np.float32))

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        arrays = POSTING_BYTES * len(self.terms) + self.vectors.nbytes
        return _EMPTY_BYTES + _SECTION_BYTES * len(self.sections) + arrays

    def find(self, sections: packed.Keys) -> tuple[Indexes, packed.Mask]:
        """Where each is among `self.sections`, and whether it is there at all."""
        order, ordered = self._by_key
        at = np.minimum(ordered.searchsorted(sections), len(order) - 1)
        return order[at], ordered[at] == sections

    @cached_property
    def owners(self) -> Indexes:
        """Where each piece's section is."""
        return self.find(self.pieces.sections)[0]

    @cached_property
    def _by_key(self) -> tuple[Indexes, packed.Keys]:
        order = self.sections.sections.argsort()
        return order, self.sections.sections[order]

    def changed(self, dropped: packed.Keys, added: "Copy") -> "Copy":
        """Takes CPU time. `dropped` are documents."""
        sections, postings, pieces = (
            ~np.isin(rows.documents, dropped)
            for rows in (self.sections, self.postings, self.pieces)
        )
        hashes = np.concatenate([self.terms[postings], added.terms])
        order = hashes.argsort(kind="stable")
        return Copy(
            space=self.space,
            sections=self.sections.where(sections) + added.sections,
            paths=np.concatenate([self.paths[sections], added.paths]),
            postings=(self.postings.where(postings) + added.postings).take(order),
            terms=hashes[order],
            pieces=self.pieces.where(pieces) + added.pieces,
            vectors=np.concatenate([self.vectors[pieces], added.vectors]),
        )


def hashed(terms: list[str]) -> NDArray[np.int64]:
    """The hash has a key that only this process knows, so no two terms can be made to collide."""
    return np.fromiter(map(hash, terms), np.int64, len(terms))


async def refreshed(conn: Connection, old: Copy, tenant_id: UUID, *, most_bytes: int) -> Copy:
    """As the transaction's snapshot has the tenant. Only the documents that differ are read."""
    stamps = _Stamps(
        await conn.fetchval(
            f"""SELECT {_Stamps.aggregate} FROM (
                    SELECT id AS document_id, {_STAMP} AS stamp FROM documents d
                    WHERE tenant_id = $1 AND state = 'live') live""",
            tenant_id,
        )
    )
    dropped = np.unique(old.sections.documents[~np.isin(old.sections.stamp, stamps.stamp)])
    is_new = ~np.isin(stamps.stamp, old.sections.stamp)
    wanted = stamps.document_id[is_new | np.isin(packed.keys(stamps.document_id), dropped)]
    added = await _load(conn, old.space, tenant_id, wanted, most_bytes)
    size = old.size + added.size
    new = await by_size(size // _COPIED_PER_CHAR, lambda: old.changed(dropped, added))
    if max(added.size, new.size) > most_bytes:
        raise TooLarge
    return new


async def _load(
    conn: Connection, space: Space, tenant_id: UUID, documents: Ids, most_bytes: int
) -> Copy:
    """Its postings are in no order. It is incomplete if it has over `most_bytes`."""
    bind, dimension = Params(), space.identity.dimension
    tenant, room = bind(tenant_id, "uuid"), bind(most_bytes, "bigint")
    each = f"unnest({packed.uuid_array(bind, documents)}) chosen (id)"

    def of_each(table: str) -> str:
        own = f"(tenant_id, document_id) = ({tenant}, chosen.id)"
        return f"LATERAL (SELECT * FROM {table} WHERE {own} OFFSET 0)"

    pieces = "SELECT NULL::bytea, NULL::bytea"
    if space.has_vectors:
        pieces = f"""SELECT {PieceRows.aggregate}, string_agg(halfvec_send(embedding), '') FROM (
            SELECT v.* FROM {each}, {of_each(space.table)} v
            LIMIT {room} / {4 * dimension} + 1) pieces"""
    ((sections, paths, postings, held, ranges, embeddings),) = await conn.fetch(
        f"""SELECT * FROM (
                SELECT {Sections.aggregate}, array_agg(path) FROM (
                    SELECT s.id AS section_id, s.document_id, s.tenant_id, ordinal, section_count,
                           path, {DAY} AS day, {ASKS} AS asks,
                           extract(epoch FROM d.occurred_at) * 1e6 AS microsecond,
                           CASE WHEN (SELECT true FROM pending_embeddings
                                      WHERE (tenant_id, section_id, space_id)
                                          = ({tenant}, s.id, {space.id}))
                                  OR (SELECT tokeniser < {terms.VERSION} FROM section_terms
                                      WHERE (tenant_id, document_id, section_id)
                                          = ({tenant}, d.id, s.id))
                                THEN 0 ELSE {_STAMP} END AS stamp
                    FROM {each}, {of_each("sections")} s,
                         {by_key("documents", tenant, "chosen.id")} d
                    ORDER BY s.document_id, ordinal) sections
            ) sections, (
                SELECT {PostingRows.aggregate}, string_agg(term, chr(10)) FROM (
                    SELECT section_id, document_id, 0 AS place, term, count, length,
                           CASE WHEN at <= heading_terms THEN heading_terms ELSE 0 END
                               AS heading_terms,
                           coalesce(t.stretches, {EVERYWHERE}) AS stretches,
                           coalesce(t.followers, 0) AS followers
                    FROM {each}, {of_each("section_terms")} s,
                         unnest(terms, counts, s.stretches, s.followers)
                         WITH ORDINALITY t (term, count, stretches, followers, at)
                    LIMIT {room} / {POSTING_BYTES} + 1) postings
            ) postings, ({pieces}) pieces""",
        *bind,
    )
    return await by_size(
        len(postings or b"") // POSTING_BYTES,
        lambda: Copy(
            space=space,
            sections=Sections(sections),
            paths=np.array(paths or [], object),
            postings=PostingRows(postings),
            terms=hashed(held.split("\n") if held else []),
            pieces=PieceRows(ranges),
            vectors=packed.half_vectors(embeddings, dimension),
        ),
    )
