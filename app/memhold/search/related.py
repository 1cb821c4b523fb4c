"""Going from one note to others."""

from collections.abc import Sequence
from typing import Literal, Self
from uuid import UUID

import numpy as np
from pydantic import Field, model_validator

from memhold.core.operation import Call, Effect, staged_operation
from memhold.core.rules import AnyReader
from memhold.index.corpus import Corpus
from memhold.index.models import Model
from memhold.ranking import association
from memhold.ranking.association import Associated, Linked, Walk
from memhold.ranking.query import prepare_query
from memhold.ranking.similar import Related, similar_to
from memhold.schemas import Limit, TenantArguments
from memhold.storage import queries
from memhold.storage.selectors import QueryText


class GetRelated(TenantArguments):
    document_id: UUID | None = None
    limit: Limit = 5
    mode: Literal["similar", "links", "associate"] = "similar"
    text: QueryText | None = None
    temperature: float = Field(0.5, ge=0, le=1, description="How far associate strays")
    random_seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.mode != "associate" and (self.text or not self.document_id):
            raise ValueError(f"mode {self.mode} needs document_id; text is for mode associate")
        if self.document_id and self.text:
            raise ValueError("give document_id or text, not both")
        return self


@staged_operation(access=AnyReader(), effect=Effect.READ, toolset="everyday")
async def get_related(call: Call, args: GetRelated) -> Sequence[Related | Linked | Associated]:
    """Find notes similar or linked to one. associate roams from a note, from text or at random."""
    model = await call.services.models.active()
    if args.mode == "associate" or args.document_id is None:
        return await _associate(call, args, model)
    async with call.transaction() as tx:
        note = await queries.by_id(tx, args.document_id)
        if args.mode == "links":
            return await association.linked(tx, note.tenant_id, note.id, limit=args.limit)
        return await similar_to(tx, model, note, Corpus(tx.readable), limit=args.limit)


async def _associate(call: Call, args: GetRelated, model: Model) -> list[Associated]:
    texts = [args.text] if args.text else []
    async with prepare_query(call, texts, lambda tx: Corpus(tx.readable)) as (tx, asked):
        random = np.random.default_rng(args.random_seed)
        walk = Walk(tx=tx, model=model, temperature=args.temperature, random=random)
        if args.document_id:
            starts = [(await queries.by_id(tx, args.document_id)).id]
        else:
            starts = await (walk.starts_for(*asked) if asked else walk.random_starts())
        return await walk.associate(starts, limit=args.limit)
