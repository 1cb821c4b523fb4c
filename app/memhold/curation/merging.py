"""Making one document of two."""

from collections.abc import Sequence
from typing import Self
from uuid import UUID

from pydantic import Field, model_validator

from memhold.core.operation import Call, Effect, staged_operation
from memhold.core.tx import Tx
from memhold.curation import queue
from memhold.db.models.documents import Section
from memhold.errors import InvalidInput
from memhold.schemas import Result, TenantArguments
from memhold.storage import drafts, edges, links, queries, writer
from memhold.storage.document import Document
from memhold.storage.drafts import Draft
from memhold.storage.results import DocumentView, show
from memhold.storage.rules import OnDocument
from memhold.text import front_matter
from memhold.text.sections import MAX_SECTIONS, replace_title


class MergeDocuments(TenantArguments):
    winner_id: UUID
    loser_id: UUID
    sections_to_keep: list[UUID] = Field(
        min_length=1, max_length=MAX_SECTIONS, description="Section ids from either, in order"
    )

    @model_validator(mode="after")
    def _names_nothing_twice(self) -> Self:
        if self.winner_id == self.loser_id:
            raise ValueError("winner_id and loser_id are the same document; give two")
        if len(set(self.sections_to_keep)) < len(self.sections_to_keep):
            raise ValueError("sections_to_keep names a section twice; list each once")
        return self


class Merged(Result):
    winner: DocumentView


async def _winner(tx: Tx, args: MergeDocuments) -> Document:
    return await queries.by_id(tx, args.winner_id)


@staged_operation(
    access=OnDocument("member", _winner, of_tenant=True), effect=Effect.DESTROY, toolset="curation"
)
async def merge_documents(call: Call, args: MergeDocuments) -> Merged:
    """Make the winner hold just the listed sections, and delete the loser. restore_document
    on each undoes it."""
    model = await call.services.models.active()
    async with call.transaction() as tx:
        seen = await _both(tx, args)
        own, others = [await queries.sections_of(tx, document) for document in seen]
    kept = _chosen([*own, *others], args.sections_to_keep)
    draft = (await _compose(*seen, kept)).dated([section.checked_at for section in kept])
    draft = await drafts.embed(draft, model, known={section.digest for section in own})

    async with call.transaction() as tx:
        winner, loser = await _both(tx, args)
        for document, before in zip((winner, loser), seen, strict=True):
            writer.require_version(document, before.version)
        saved = await writer.revise(
            tx,
            winner,
            draft,
            {"title": winner.title, **_protection(winner, loser, kept)},
            change="merge",
        )
        await writer.retire(tx, loser, "deleted")
        await edges.copy(tx, old_id=loser.id, new_id=winner.id)
        await queue.note_merge(tx, winner_id=winner.id, loser_id=loser.id)
        target = f"document:{winner.id} document:{loser.id}"
        await tx.audit("merge_documents", target, tenant_id=tx.tenant_id)
        return Merged(winner=await show(tx, saved.document))


async def _both(tx: Tx, args: MergeDocuments) -> tuple[Document, Document]:
    if (await queries.by_id(tx, args.loser_id)).tenant_id != tx.tenant_id:
        raise InvalidInput("the two documents are in different tenants; merge within one")
    both = await links.lock_both(tx, args.winner_id, args.loser_id)
    if any(document.derived_by for document in both):
        raise InvalidInput("a derived document cannot be merged; merge its sources, or delete it")
    return both


def _chosen(sections: Sequence[Section], ids: Sequence[UUID]) -> list[Section]:
    by_id = {section.id: section for section in sections}
    if unknown := [key for key in ids if key not in by_id]:
        raise InvalidInput(
            f"sections_to_keep: {unknown[0]} is in neither document. "
            "get_document_by_id shows their current section ids."
        )
    return [by_id[key] for key in ids]


async def _compose(winner: Document, loser: Document, kept: Sequence[Section]) -> Draft:
    """A section without a heading takes its document's title as one, unless it comes first."""
    titles = {winner.id: winner.title, loser.id: loser.title}
    parts = [] if winner.title == winner.slug else [_title_line(winner.title)]
    for number, section in enumerate(kept):
        content = section.content
        if number or section.heading:
            parts += ["#" + _title_line(section.heading or titles[section.document_id])]
            parts += [content]
        else:
            top = front_matter.span(content)[1]
            parts = [content[:top].strip(), *parts, content[top:].strip()]
    draft = await drafts.prepare("\n\n".join(filter(None, parts)) + "\n")
    if len(draft.sections) != len(kept):
        raise InvalidInput(
            "one of the sections would swallow the next; close its code fence, or put it last"
        )
    return draft


def _title_line(text: str) -> str:
    return replace_title("", " ".join(text.split())).strip()


def _protection(winner: Document, loser: Document, kept: Sequence[Section]) -> writer.Columns:
    """Sensitive text stays marked as such in its new place."""
    if not loser.sensitivity or all(row.document_id == winner.id for row in kept):
        return {}
    return {
        "sensitivity": list(dict.fromkeys(winner.sensitivity + loser.sensitivity)),
        "consent": loser.consent and (winner.consent or not winner.sensitivity),
    }
