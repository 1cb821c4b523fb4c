"""Whole documents as vectors, and groups of documents that are close in meaning."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple
from uuid import UUID

import numpy as np

from memhold.core import Tx
from memhold.db.sql import ByShard
from memhold.embeddings.base import Vectors
from memhold.index.corpus import Corpus
from memhold.index.models import Model

PIECES_AVERAGED = 256


class Cluster(NamedTuple):
    leader: UUID
    # With their calibrated similarity to the leader, closest first.
    others: dict[UUID, float]


async def of_documents(tx: Tx, model: Model, ids: Sequence[UUID]) -> dict[UUID, Vectors]:
    """The mean of each one's pieces, in the order given. The caller has checked access."""
    if not model.space.has_vectors:
        return {}
    rows = await ByShard(tx.conn, itemgetter("place")).fetch(
        f"""SELECT id, mean, place
            FROM unnest($2::uuid[]) WITH ORDINALITY chosen (id, place), LATERAL (
                SELECT avg(embedding) AS mean FROM (
                    SELECT embedding FROM {model.space.table}
                    WHERE tenant_id = ANY ($1) AND document_id = chosen.id
                    ORDER BY piece, section_id LIMIT {PIECES_AVERAGED}) pieces) v
            WHERE mean IS NOT NULL ORDER BY place""",
        Corpus(tx.readable).all_tenants,
        ids,
    )
    return {key: unit(mean.to_numpy()) for key, mean, _ in rows}


def unit(vector: Vectors) -> Vectors:
    wide = vector.astype(np.float32)
    return wide / np.float32(np.linalg.norm(wide) or 1)


def clusters(model: Model, vectors: Mapping[UUID, Vectors], *, least: float) -> list[Cluster]:
    """Each document in turn leads those near it that no earlier one took. Takes CPU time.

    Similarity is to the leader, so a chain of small steps never joins unlike documents.
    """
    ids, matrix = list(vectors), np.array(list(vectors.values()))
    free = np.ones(len(ids), bool)
    calibrated = model.embedder.calibration.all_between_notes
    found = []
    for leader in range(len(ids)):
        if not free[leader]:
            continue
        free[leader] = False
        similarities = calibrated(matrix @ matrix[leader]).round(3)
        near = np.flatnonzero(free & (similarities >= least))
        free[near] = False
        if len(near):
            closest = near[np.argsort(-similarities[near], kind="stable")]
            others = {ids[at]: float(similarities[at]) for at in closest}
            found.append(Cluster(ids[leader], others))
    return found
