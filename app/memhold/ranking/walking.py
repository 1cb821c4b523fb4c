"""Notes and their links as a walker meets them: only those that the caller can read."""

from collections.abc import Sequence
from typing import Literal
from uuid import UUID

from memhold.core.schemas import Maybe
from memhold.core.tx import Tx
from memhold.db.sql import Params, Row
from memhold.index.corpus import Corpus
from memhold.storage import previews, queries
from memhold.storage.links import EdgeType
from memhold.storage.results import IfSet, Label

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
    edge_type: EdgeType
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
