"""Storing a text, as one document or as one for each of its parts."""

import asyncio
import re
import secrets
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple, Self
from uuid import UUID

from pydantic import Field, model_validator

from memhold.attributes import GivenAttributes
from memhold.core import Call, Effect, OnTenant, Tx, staged_operation
from memhold.curation import guard
from memhold.derived.assistant import Guidance, assistant_for
from memhold.errors import InvalidInput
from memhold.index.models import Model
from memhold.schemas import Maybe, Result, TenantArguments, Version
from memhold.storage import backlog, drafts, indexing, parts, writer
from memhold.storage.backlog import Task
from memhold.storage.conversations import current_session
from memhold.storage.drafts import Content, Draft
from memhold.storage.paths import Category, Path, Segment
from memhold.text.terms import keywords

MAX_PARTS = 50
MAX_SPLIT_CHARS = 200_000
_FEW_WINDOWS = 2


class Note(TenantArguments):
    content: Content = Field(description="Markdown. Each `## ` section is found on its own")
    category: Category | None = Field(None, description="Such as projects, learnings, preferences")
    subcategory: Segment | None = None
    slug: Segment | None = Field(None, description="Reusing a path overwrites its note")
    expected_version: Version | None = Field(None, description="Fail if changed since; 0 = new")


class StoreMemory(guard.Force, GivenAttributes, Note):
    split: bool = Field(False, description="A note per list item or paragraph")
    extract: bool = Field(False, description="A note per fact")
    guidance: Guidance | None = Field(None, description="For extract, with an LLM")

    @model_validator(mode="after")
    def _one_way_to_divide(self) -> Self:
        if self.split and self.extract:
            raise ValueError("give split or extract, not both")
        if (self.split or self.extract) and self.expected_version:
            raise ValueError("split and extract make new notes, so leave expected_version out")
        return self

    @cached_property
    def chosen_category(self) -> str:
        return self.category or ("journal" if self.of_new_note().role else "notes")

    def path(self, slug: str) -> Path:
        return Path(self.chosen_category, self.subcategory, slug)


class StoredPart(Result):
    id: UUID
    path: str


class Stored(Result):
    """Of a text that was split, this tells of the first part, and `documents` lists them all."""

    status: Literal["ok"] = "ok"
    id: UUID
    path: str
    version: int
    sections: int
    keywords: list[str]
    session_id: Maybe[str] = None
    expires_at: Maybe[datetime] = None
    documents: Maybe[list[StoredPart]] = None
    embedding: Maybe[Literal["pending"]] = None
    extraction: Maybe[Literal["pending"]] = None


class _Ready(NamedTuple):
    path: Path
    draft: Draft
    title: str | None


@staged_operation(
    access=OnTenant("member"), effect=Effect.WRITE, toolset="everyday", begins_in_transaction=True
)
async def store_memory(call: Call, args: StoreMemory) -> Stored | guard.SimilarExists:
    """Save a note, word for word. Only content is required. Store decisions, facts and
    preferences that will matter later; search first, and update a note that exists."""
    async with call.transaction() as tx:
        writer.require_category(tx, args.chosen_category)
        extracts = args.extract and await _may_extract(tx, args)
        splits = args.split or (args.extract and not extracts)
        if not splits and (model := tx.services.models.at_hand) and (draft := await _short(args)):
            async with drafts.embedding(draft, model, title=args.title) as under_way:
                return await _store(tx, args, model, [_whole(args, under_way)], extracts=extracts)
        current = (
            None if splits or not args.slug else await writer.at_path(tx, args.path(args.slug))
        )
        known = await indexing.embedded_digests(tx, current)

    model = await call.services.models.active()
    notes = await _parts(args) if splits else [_whole(args, await drafts.prepare(args.content))]
    notes = [
        note._replace(draft=await drafts.embed(note.draft, model, title=note.title, known=known))
        for note in notes
    ]
    async with call.transaction() as tx:
        return await _store(tx, args, model, notes, extracts=extracts)


async def _may_extract(tx: Tx, args: StoreMemory) -> bool:
    note = args.of_new_note()
    return (note.consent or not note.sensitivity) and await assistant_for(tx) is not None


async def _short(args: StoreMemory) -> Draft | None:
    """The draft of a text that is embedded so fast that its transaction can wait for it."""
    if len(args.content) >= _FEW_WINDOWS * drafts.WINDOW_CHARS:
        return None
    draft = await drafts.prepare(args.content)
    return draft if draft.windows <= _FEW_WINDOWS else None


def _whole(args: StoreMemory, draft: Draft) -> _Ready:
    return _Ready(args.path(args.slug or new_slug(args.title, draft)), draft, args.title)


async def _parts(args: StoreMemory) -> list[_Ready]:
    """Each gets a new path, so that a part never overwrites a note. `slug` is how they begin."""
    if len(args.content) > MAX_SPLIT_CHARS:
        raise InvalidInput(
            f"at most {MAX_SPLIT_CHARS:,} characters can be split; send it in pieces"
        )
    found = await asyncio.to_thread(parts.split, args.content)
    if len(found) > MAX_PARTS:
        raise InvalidInput(
            f"the text has {len(found)} list items and paragraphs, and at most {MAX_PARTS} can be "
            "split; send it in pieces, or store it whole"
        )
    ready = []
    for part in found:
        draft = await drafts.prepare(part.content)
        ready.append(_Ready(args.path(new_slug(args.slug, draft)), draft, part.title or args.title))
    return ready


async def _store(
    tx: Tx, args: StoreMemory, model: Model, notes: Sequence[_Ready], *, extracts: bool
) -> Stored | guard.SimilarExists:
    for note in notes:
        if refusal := await guard.inspect(tx, model, note.path, note.draft, args):
            return refusal
    saved = await _save(tx, args, notes)
    first, draft = saved[0].document, notes[0].draft
    if extracts:
        await backlog.add(tx, Task.EXTRACT, first.id, guidance=args.guidance)
    splits = args.split or (args.extract and not extracts)
    return Stored.of(
        first,
        keywords=first.keywords or draft.frequent_words,
        sections=len(draft.sections),
        documents=[StoredPart.of(each.document) for each in saved] if splits else None,
        embedding="pending" if any(each.pending for each in saved) else None,
        extraction="pending" if extracts else None,
    )


async def _save(tx: Tx, args: StoreMemory, notes: Sequence[_Ready]) -> list[writer.Saved]:
    columns = args.columns()
    if "role" in columns and "session_id" not in columns:
        columns["session_id"] = await current_session(tx)
    all_saved = []
    for path, draft, title in notes:
        titled = columns | {"title": title} if title else columns
        saved = await writer.save(
            tx, path, draft, titled, expected_version=args.expected_version, linked=True
        )
        await guard.audit_forced(tx, args, saved.document)
        all_saved.append(saved)
    return all_saved


def new_slug(title: str | None, draft: Draft) -> str:
    """Readable, and with a random end so that it never overwrites another note."""
    words = title or draft.title or " ".join(keywords(draft.content[:500], 4))
    stem = "-".join(re.findall("[a-z0-9]+", words.lower()))[:50].strip("-")
    return f"{stem or 'note'}-{secrets.token_hex(5)}"
