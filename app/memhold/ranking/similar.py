"""Documents that are close in meaning to a given one."""

from uuid import UUID

import numpy as np

from memhold.core.tx import Tx
from memhold.db.sql import Params
from memhold.index import nearest
from memhold.index.corpus import Corpus
from memhold.index.models import Model
from memhold.schemas import Maybe
from memhold.storage import queries
from memhold.storage.document import Document, Label

_PIECES_THAT_STAND_FOR_A_DOCUMENT = 256


class Related(Label):
    document_id: UUID
    path: str
    category: str
    subcategory: Maybe[str] = None
    slug: str
    doc_title: str
    similarity: float


async def similar_to(
    tx: Tx, model: Model, document: Document, corpus: Corpus, *, limit: int
) -> list[Related]:
    """By the other documents' closest piece to the mean of this one's. Empty without vectors."""
    if not model.space.has_vectors:
        return []
    own = await nearest.vectors_of(
        tx.conn,
        model.space,
        document.tenant_id,
        document.id,
        limit=_PIECES_THAT_STAND_FOR_A_DOCUMENT,
    )
    if not own:
        return []
    mean = np.mean([vector for _, vector in own], axis=0)
    others = Corpus(
        corpus.readable, lambda bind: [*corpus.narrowing(bind), f"d.id <> {bind(document.id)}"]
    )
    near = await nearest.by_meaning(
        tx.conn, others, model.space, mean / (np.linalg.norm(mean) or 1), limit=limit * 20
    )
    cosines = {match.document_id: match.cosine for match in reversed(near)}
    bind = Params()
    rows = await tx.conn.fetch(
        f"""SELECT {queries.COLUMNS}, d.id AS document_id, d.title AS doc_title
            FROM {queries.DOCUMENTS}
            WHERE {corpus.documents(bind)} AND d.id = ANY ({bind(list(cosines), "uuid[]")})""",
        *bind,
    )
    rows.sort(key=lambda row: (-cosines[row["id"]], row["path"]))
    return [
        Related(**row, similarity=round(model.embedder.calibrate(cosines[row["id"]]), 3))
        for row in rows[:limit]
    ]
