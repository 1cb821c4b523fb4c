"""Association: a short random walk to notes that are related, but not the obvious ones.

The temperature, from 0 to 1, says how far it strays.
"""

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import ceil
from typing import Literal, NamedTuple
from uuid import UUID

import numpy as np

from memhold.core.tx import Tx
from memhold.db.sql import Params, Row
from memhold.index import nearest, postings
from memhold.index.corpus import Corpus
from memhold.index.models import Model
from memhold.ranking import grouping, ranking
from memhold.ranking.query import Query, of_terms
from memhold.schemas import IfSet, Maybe, Result
from memhold.storage import previews, queries, staleness
from memhold.storage.document import Label
from memhold.storage.edges import LinkType
from memhold.text.terms import MAX_QUERY_TERMS, terms

_NOTE = f"""{queries.LABEL}, d.id AS document_id, d.path, d.category, d.subcategory, d.slug,
    d.title AS doc_title, d.derived_by"""


class Neighbour(Label):
    document_id: UUID
    path: str
    category: str
    subcategory: Maybe[str] = None
    slug: str
    doc_title: str
    derived_by: Maybe[str] = None


class Linked(Neighbour):
    edge_id: UUID
    edge_type: LinkType
    direction: Literal["outgoing", "incoming"]
    strength: float
    label: Maybe[str] = None
    automatic: IfSet[bool] = False


async def linked(tx: Tx, tenant_id: UUID, document_id: UUID, *, limit: int) -> list[Linked]:
    """The live notes one link away: deliberate links first, then the strongest."""
    bind = Params()
    own = bind(document_id, "uuid")
    rows = await tx.conn.fetch(
        f"""SELECT {_NOTE}, e.id AS edge_id, e.edge_type, e.strength, e.label, e.automatic,
                   CASE e.source_id WHEN {own} THEN 'outgoing' ELSE 'incoming' END AS direction
            FROM {queries.DOCUMENTS} JOIN edges e ON e.tenant_id = d.tenant_id
             AND d.id = CASE e.source_id WHEN {own} THEN e.target_id ELSE e.source_id END
            WHERE e.tenant_id = {bind(tenant_id)} AND (e.source_id = {own} OR e.target_id = {own})
              AND {Corpus(tx.readable).documents(bind)}
            ORDER BY e.automatic, e.strength DESC, d.path, e.edge_type LIMIT {bind(limit)}""",
        *bind,
    )
    return [Linked(**row) for row in rows]


async def describe(tx: Tx, ids: Sequence[UUID]) -> list[Row]:
    """Rows for `Neighbour`, with `role` and `keywords`, in the order given."""
    bind = Params()
    wanted = bind(ids, "uuid[]")
    return await tx.conn.fetch(
        f"""SELECT {_NOTE}, d.role, {previews.keywords(tx, bind)} AS keywords
            FROM {queries.DOCUMENTS}
            WHERE {Corpus(tx.readable).documents(bind)} AND d.id = ANY ({wanted})
            ORDER BY array_position({wanted}, d.id)""",
        *bind,
    )


STARTS, STEPS, WALKERS = 3, 3, 3
THEME_TERMS = 10
KEYWORD_JUMPS, VECTOR_JUMPS, LINKS_SEEN = 3, 2, 20
# Sections asked for at each jump, since those of notes already met are passed over.
SECTIONS_SEEN = 30
MMR_LAMBDA = 0.7

Via = Literal["link", "keywords", "meaning"]


class Step(Result):
    from_id: UUID
    via: Via


class Associated(Neighbour):
    score: float
    discovery_path: list[Step]


class _Scored(NamedTuple):
    note: Associated
    keywords: frozenset[str]


@dataclass(kw_only=True)
class Walk:
    tx: Tx
    model: Model
    temperature: float
    random: np.random.Generator
    # How each note was reached. Those that it started from have no steps.
    paths: dict[UUID, list[Step]] = field(default_factory=dict)

    @property
    def corpus(self) -> Corpus:
        return Corpus(self.tx.readable)

    async def starts_for(self, query: Query) -> list[UUID]:
        hits = await ranking.rank(self.tx, query, limit=SECTIONS_SEEN)
        return self._new((hit.document_id for hit in hits), STARTS)

    async def random_starts(self) -> list[UUID]:
        bind = Params()
        rows = await self.tx.conn.fetch(
            f"""SELECT d.id FROM documents d WHERE {self.corpus.documents(bind)}
                ORDER BY hashtextextended(d.path, {bind(int(self.random.integers(2**62)))}), d.id
                LIMIT {STARTS}""",
            *bind,
        )
        return [row["id"] for row in rows]

    async def associate(self, start_ids: Sequence[UUID], *, limit: int) -> list[Associated]:
        starts = await describe(self.tx, start_ids)
        self.paths = {note["document_id"]: [] for note in starts}
        theme = await self._theme(start_ids)
        met, walkers = list[Row](), starts
        for _ in range(STEPS):
            found = await describe(self.tx, await self._step(walkers, theme))
            met += found
            walkers = [found[at] for at in self.random.permutation(len(found))[:WALKERS]]
        roles = {note["role"] for note in starts}
        return _varied([self._scored(note, theme, roles) for note in met], limit)

    async def _theme(self, ids: Sequence[UUID]) -> list[str]:
        """The starting notes' most telling terms, by TF-IDF over what the caller can read."""
        bind = Params()
        rows = await self.tx.conn.fetch(
            f"""SELECT concat(s.heading, ' ', left(s.content, 2000)) FROM {queries.DOCUMENTS}
                JOIN sections s ON (s.tenant_id, s.document_id) = (d.tenant_id, d.id)
                WHERE {self.corpus.documents(bind)} AND d.id = ANY ({bind(ids, "uuid[]")})
                  AND NOT {staleness.withheld(bind, self.tx.live)}
                ORDER BY s.ordinal, d.path LIMIT {SECTIONS_SEEN}""",
            *bind,
        )
        counts = dict(
            Counter(t for row in rows for t in terms(row[0])).most_common(MAX_QUERY_TERMS)
        )
        known = await postings.gather(self.tx.conn, self.corpus, list(counts))
        # A term that only one section holds leads nowhere, however telling it is.
        worth = dict(
            zip(counts, known.idf * list(counts.values()) * (known.holders > 1), strict=True)
        )
        return sorted(worth, key=lambda term: (-worth[term], term))[:THEME_TERMS]

    async def _step(self, walkers: Sequence[Row], theme: Sequence[str]) -> list[UUID]:
        found = []
        async for origin, via, ids in self._moves(walkers, theme):
            for key in ids:
                self.paths[key] = [*self.paths[origin], Step(from_id=origin, via=via)]
            found += ids
        return found

    async def _moves(
        self, walkers: Sequence[Row], theme: Sequence[str]
    ) -> AsyncIterator[tuple[UUID, Via, list[UUID]]]:
        for note in walkers:
            yield note["document_id"], "link", await self._along_links(note)
        if walkers and theme:
            yield walkers[0]["document_id"], "keywords", await self._by_keywords(theme)
        ids = [note["document_id"] for note in walkers]
        for origin, vector in (await grouping.of_documents(self.tx, self.model, ids)).items():
            noise = grouping.unit(self.random.standard_normal(len(vector), np.float32))
            blurred = grouping.unit(vector + np.float32(0.3 * self.temperature) * noise)
            near = await nearest.by_meaning(
                self.tx.conn, self.corpus, self.model.space, blurred, limit=SECTIONS_SEEN
            )
            yield origin, "meaning", self._new((hit.document_id for hit in near), VECTOR_JUMPS)

    async def _along_links(self, note: Row) -> list[UUID]:
        links = await linked(self.tx, note["tenant_id"], note["document_id"], limit=LINKS_SEEN)
        strong = 0.7 - 0.4 * self.temperature
        followed = (
            link.document_id
            for link in links
            if link.strength >= strong or self.random.random() < self.temperature
        )
        return self._new(followed, LINKS_SEEN)

    async def _by_keywords(self, theme: Sequence[str]) -> list[UUID]:
        count = ceil(len(theme) * (0.3 + 0.7 * self.temperature))
        chosen = [theme[at] for at in self.random.permutation(len(theme))[:count]]
        query = await of_terms(self.tx, self.corpus, self.model, chosen)
        hits = await ranking.rank(self.tx, query, limit=SECTIONS_SEEN)
        return self._new((hit.document_id for hit in hits), KEYWORD_JUMPS)

    def _new(self, ids: Iterable[UUID], count: int) -> list[UUID]:
        return list(islice((key for key in dict.fromkeys(ids) if key not in self.paths), count))

    def _scored(self, note: Row, theme: Sequence[str], roles: set[str | None]) -> _Scored:
        keywords = frozenset(note["keywords"])
        shared = sum(not set(terms(word)).isdisjoint(theme) for word in keywords)
        path = self.paths[note["document_id"]]
        worth = score(
            overlap=shared / max(1, len(keywords)),
            steps=len(path),
            temperature=self.temperature,
            new_role=note["role"] is not None and note["role"] not in roles,
        )
        return _Scored(Associated(**note, score=round(worth, 3), discovery_path=path), keywords)


def score(*, overlap: float, steps: int, temperature: float, new_role: bool) -> float:
    """Best for a note that shares some of its keywords with the theme, and lies some way off."""
    fit = 0.3 if overlap < 0.1 else 0.4 if overlap > 0.6 else 1.05 - 0.5 * abs(overlap - 0.3)
    distance = min(1, 0.3 + 0.2 * steps)
    blend = fit * (0.5 + 0.3 * temperature) + distance * (0.3 + 0.2 * temperature)
    return min(1, blend + 0.2 * new_role)


def _varied(scored: Sequence[_Scored], limit: int) -> list[Associated]:
    """Maximal marginal relevance, with likeness as the Jaccard index of keywords."""
    likeness: Mapping[int, float] = dict.fromkeys(range(len(scored)), 0)
    picked: list[Associated] = []
    while likeness and len(picked) < limit:
        gains = {
            at: MMR_LAMBDA * scored[at].note.score - (1 - MMR_LAMBDA) * alike
            for at, alike in likeness.items()
        }
        best = max(gains, key=gains.__getitem__)
        picked.append(scored[best].note)
        likeness = {
            at: max(alike, _jaccard(scored[at].keywords, scored[best].keywords))
            for at, alike in likeness.items()
            if at != best
        }
    return picked


def _jaccard(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / max(1, len(first | second))
