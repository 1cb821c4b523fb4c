"""Storing a text, as one document or as one for each of its parts."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self
from uuid import UUID

from pydantic import Field, model_validator

from memhold.attributes import Attributes
from memhold.core.operation import Call, Effect, staged_operation
from memhold.core.rules import OnTenant
from memhold.core.tx import Tx
from memhold.curation import guard
from memhold.derived.assistant import Guidance, assistant_for
from memhold.errors import InvalidInput
from memhold.index.models import Model
from memhold.schemas import Maybe, Result, TenantArguments, Version
from memhold.storage import backlog, drafts, indexing, parts, writer
from memhold.storage.conversations import current_session
from memhold.storage.drafts import Content, Draft
from memhold.storage.paths import Category, Path, Segment
from memhold.text.terms import keywords

MAX_PARTS = 50
MAX_SPLIT_CHARS = 200_000
# Embedding this little costs less than asking which sections are already stored.
_FEW_WINDOWS = 2


class Note(TenantArguments):
    content: Content = Field(description="Markdown. Each `## ` section is found on its own")
    category: Category | None = Field(None, description="Such as projects, learnings, preferences")
    subcategory: Segment | None = None
    slug: Segment | None = Field(None, description="Reusing a path overwrites its note")
    expected_version: Version | None = Field(None, description="Fail if changed since; 0 = new")


class StoreMemory(guard.Force, Attributes, Note):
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

    def path(self, slug: str) -> Path:
        return Path(self.category or ("journal" if self.role else "notes"), self.subcategory, slug)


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


@staged_operation(access=OnTenant("member"), effect=Effect.WRITE, toolset="everyday")
async def store_memory(call: Call, args: StoreMemory) -> Stored | guard.SimilarExists:
    """Save a note, word for word. Only content is required. Store decisions, facts and
    preferences that will matter later; search first, and update a note that exists."""
    extracts = args.extract and await _may_extract(call, args)
    splits = args.split or (args.extract and not extracts)
    model = await call.services.models.active()
    preparing = _in_parts(model, args) if splits else _whole(call, model, args)
    async with preparing as notes, call.transaction() as tx:
        for note in notes:
            if refusal := await guard.inspect(tx, model, note.path, note.draft, args):
                return refusal
        saved = await _save(tx, args, notes)
        first, draft = saved[0].document, notes[0].draft
        if extracts:
            await backlog.add(tx, "extract_facts", first["id"], guidance=args.guidance)
    return Stored(
        **{**first, "keywords": first["keywords"] or draft.frequent_words},
        sections=len(draft.sections),
        documents=[StoredPart(**each.document) for each in saved] if splits else None,
        embedding="pending" if any(each.pending for each in saved) else None,
        extraction="pending" if extracts else None,
    )


async def _may_extract(call: Call, args: StoreMemory) -> bool:
    if args.sensitivity and not args.consent:
        return False
    async with call.transaction() as tx:
        return await assistant_for(tx) is not None


@asynccontextmanager
async def _whole(call: Call, model: Model, args: StoreMemory) -> AsyncIterator[list[_Ready]]:
    draft = (await drafts.prepare(args.content)).titled(args.title)
    path = args.path(args.slug or new_slug(args.title, draft))
    is_short = draft.windows <= _FEW_WINDOWS
    if is_short and model.embedder.answers_at_once:
        async with drafts.embedding(draft, model) as under_way:
            yield [_Ready(path, under_way, args.title)]
    else:
        known = set() if is_short else await _stored_digests(call, path)
        yield [_Ready(path, await drafts.embed(draft, model, known=known), args.title)]


@asynccontextmanager
async def _in_parts(model: Model, args: StoreMemory) -> AsyncIterator[list[_Ready]]:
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
        draft, title = await drafts.prepare(part.content), part.title or args.title
        path = args.path(new_slug(args.slug, draft))
        ready.append(_Ready(path, await drafts.embed(draft.titled(title), model), title))
    yield ready


async def _save(tx: Tx, args: StoreMemory, notes: Sequence[_Ready]) -> list[writer.Saved]:
    columns: dict[str, Any] = args.columns()
    if args.role and not args.session_id:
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


async def _stored_digests(call: Call, path: Path) -> set[bytes]:
    async with call.transaction() as tx:
        document = await writer.at_path(tx, path)
        rows = await indexing.stored_sections(tx, document) if document else []
        return {row["digest"] for row in rows}
