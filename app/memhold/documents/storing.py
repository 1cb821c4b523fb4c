"""Storing a text, as one document or as one for each of its parts."""

import asyncio
import re
from collections.abc import Container, Sequence
from datetime import datetime
from secrets import token_hex
from typing import Any, Literal, NamedTuple, Self
from uuid import UUID

from pydantic import Field, model_validator

from memhold.attributes import GivenAttributes
from memhold.core import Call, Effect, OnTenant, Tx, staged_operation
from memhold.curation import guard, related
from memhold.curation.related import Related
from memhold.derived.assistant import Guidance, assistant_for
from memhold.documents import retries, superseding, warnings
from memhold.documents.retries import Ready
from memhold.documents.superseding import MAX_SUPERSEDED
from memhold.errors import Conflict, InvalidInput
from memhold.index.models import Model
from memhold.schemas import IfSet, Maybe, Result, TenantArguments, Version
from memhold.storage import (
    backlog,
    drafts,
    indexing,
    masking,
    parts,
    secret_checks,
    write_rules,
    writer,
)
from memhold.storage.backlog import Task
from memhold.storage.conversations import with_session
from memhold.storage.document import Document
from memhold.storage.drafts import Content, Draft
from memhold.storage.paths import Category, Path, Segment
from memhold.storage.references import NotePath, Reference
from memhold.text import secrets
from memhold.text.terms import keywords

MAX_PARTS = 50
MAX_SPLIT_CHARS = 200_000
_FEW_WINDOWS = 2
_SLUG_AMONG_CHARS = 500


class Note(TenantArguments):
    content: Content = Field(description="Markdown. Each `## ` section is found on its own")
    path: NotePath | None = Field(None, description="category/slug. Overwrites the note there")
    category: Category | None = Field(None, description="Such as projects, learnings, preferences")
    subcategory: Segment | None = None
    slug: Segment | None = None
    supersedes: list[Reference] = Field(
        default_factory=list, max_length=MAX_SUPERSEDED, description="Paths of notes to archive"
    )
    expected_version: Version | None = Field(None, description="Fail if changed since; 0 = new")

    @model_validator(mode="after")
    def _path_in_parts(self) -> Self:
        for name, part in self.path._asdict().items() if self.path else ():
            if getattr(self, name) not in (None, part):
                raise ValueError(f"path and {name} disagree; give path alone")
            setattr(self, name, part)
        return self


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

    @property
    def reads_use(self) -> bool:
        return False

    @property
    def is_turn(self) -> bool:
        return getattr(self, "role") is not None  # noqa: B009 - the attributes are made at run time

    @property
    def chosen_category(self) -> str:
        return self.category or ("journal" if self.is_turn else "notes")

    def at(self, slug: str) -> Path:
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
    related: list[Related]
    superseded: IfSet[list[str]]
    warnings: IfSet[list[str]]


class Written(NamedTuple):
    reply: Stored
    related: "asyncio.Task[list[Related]] | None"


class Plan(NamedTuple):
    """How a store goes about its text."""

    splits: bool
    extracts: bool
    # The path that the caller chose. Without one, the store makes only new notes.
    path: Path | None
    masks: bool
    names_related: bool


@staged_operation(
    access=OnTenant("member"), effect=Effect.WRITE, toolset="everyday", begins_in_transaction=True
)
async def store_memory(call: Call, args: StoreMemory) -> Stored | guard.SimilarExists:
    """Save a decision, fact or preference that will matter later, word for word. Only content is
    required. The reply's `related` names notes that it may replace or repeat."""
    outcome = await committed(call, args)
    if isinstance(outcome, Written):
        return Stored.of(outcome.reply, related=await outcome.related if outcome.related else [])
    return outcome


async def committed(
    call: Call, args: StoreMemory, *, names_related: bool = True
) -> Written | guard.SimilarExists:
    async with call.transaction() as tx:
        plan = await plan_of(tx, args, names_related=names_related)
        model = None if plan.splits else tx.services.models.at_hand
        if model and (draft := await _short(args)):
            async with drafts.embedding(draft, model, title=args.title) as under_way:
                return await write(tx, args, plan, model, [await whole(args, plan, under_way)])
        # What would be refused is refused before the model is asked.
        await superseding.find(tx, args.supersedes, plan.path)
        current = await writer.at_path(tx, plan.path) if plan.path else None
        if current:
            _require_own_project(tx, args, current)
        await secret_checks.refuse_early(tx, args.content, args.columns(), current)
        known = await indexing.embedded_digests(tx, current)

    model = await call.services.models.active()
    if plan.splits:
        notes = await _parts(args, plan)
    else:
        notes = [await whole(args, plan, await drafts.prepare(args.content))]
    notes = [
        note._replace(draft=await drafts.embed(note.draft, model, title=note.title, known=known))
        for note in notes
    ]
    async with call.transaction() as tx:
        return await write(tx, args, plan, model, notes, known)


async def plan_of(tx: Tx, args: StoreMemory, *, names_related: bool) -> Plan:
    write_rules.require_category(tx, args.chosen_category)
    extracts = args.extract and await _may_extract(tx, args)
    splits = args.split or (args.extract and not extracts)
    path = args.at(args.slug) if args.slug and not splits else None
    return Plan(splits, extracts, path, (await tx.settings()).secrets != "off", names_related)


async def _may_extract(tx: Tx, args: StoreMemory) -> bool:
    note = args.of_new_note()
    return (note.consent or not note.sensitivity) and await assistant_for(tx) is not None


async def _short(args: StoreMemory) -> Draft | None:
    """The draft of a text that is embedded so fast that its transaction can wait for it."""
    if len(args.content) >= _FEW_WINDOWS * drafts.WINDOW_CHARS:
        return None
    draft = await drafts.outline(args.content)
    return draft if draft.windows <= _FEW_WINDOWS else None


async def whole(args: StoreMemory, plan: Plan, draft: Draft) -> Ready:
    return Ready(args.at(args.slug or await _new_slug(args.title, draft, plan)), draft, args.title)


async def _parts(args: StoreMemory, plan: Plan) -> list[Ready]:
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
        path = args.at(await _new_slug(args.slug, draft, plan))
        ready.append(Ready(path, draft, part.title or args.title))
    return ready


async def write(
    tx: Tx,
    args: StoreMemory,
    plan: Plan,
    model: Model,
    notes: Sequence[Ready],
    known: Container[bytes] = (),
) -> Written | guard.SimilarExists:
    columns = args.columns()
    earlier = None
    if may_be_retry(args, plan):
        earlier = await retries.earlier(tx, notes, columns, forced=args.force)
    old = await superseding.hold(tx, args.supersedes, plan.path)
    old_ids = [note.id for note in old]
    for path, draft, _ in () if earlier else notes:
        if refusal := await guard.inspect(tx, model, path, draft, args, superseded=old_ids):
            return refusal
    overwritten = await _sizes_at(tx, plan.path) if plan.path else {}
    search = None
    if plan.names_related:
        titled = [(note.title, note.draft) for note in notes]
        without = [*old_ids, *overwritten, *(note.id for note in earlier or ())]
        search = await related.begin(tx, model, titled, known=known, without=without)
    if earlier:
        documents, pending = earlier, await retries.are_pending(tx, model.space, earlier)
        of_secrets = await secret_checks.check(tx, args.content, columns, may_refuse=False)
    else:
        saved = await _save(tx, args, columns, notes, seems_free=not overwritten)
        documents, pending = [each.document for each in saved], any(each.pending for each in saved)
        of_secrets = list(dict.fromkeys(warning for each in saved for warning in each.warnings))
    first = documents[0]
    superseded = await superseding.apply(tx, documents, old)
    if plan.extracts:
        await backlog.add(tx, Task.EXTRACT, first.id, guidance=args.guidance)

    sent = warnings.Write(args.content, columns.get("occurred_at"), sum(overwritten.values()))
    reply = await reply_to(
        sent,
        first,
        notes[0].draft,
        of_secrets,
        pending=pending,
        documents=[StoredPart.of(each) for each in documents] if plan.splits else None,
        extraction="pending" if plan.extracts else None,
        superseded=superseded,
    )
    if "project" in columns:
        reply.warnings += await warnings.about_project(tx, first)
    return Written(reply, await search.finish(tx, documents) if search else None)


def may_be_retry(args: StoreMemory, plan: Plan) -> bool:
    """A turn of a conversation may well be said twice."""
    return not (plan.path or args.expected_version or args.is_turn)


async def reply_to(
    sent: warnings.Write,
    note: Document,
    draft: Draft,
    of_secrets: Sequence[str],
    *,
    pending: bool,
    **more: Any,
) -> Stored:
    return Stored.of(
        note,
        keywords=await _keywords(note, draft, has_secrets=bool(of_secrets)),
        sections=len(draft.sections),
        embedding="pending" if pending else None,
        warnings=[*of_secrets, *await warnings.about(sent)],
        **{"related": [], "superseded": [], **more},
    )


async def _keywords(note: Document, draft: Draft, *, has_secrets: bool) -> list[str]:
    if note.keywords or not has_secrets:
        return note.keywords or draft.frequent_words
    words, text = draft.frequent_words, draft.content[: drafts.FREQUENT_AMONG_CHARS + secrets.REACH]
    hidden = await secrets.run(len(text), lambda: secrets.hidden(words, text))
    return [word for word in words if word not in hidden]


async def _sizes_at(tx: Tx, path: Path) -> dict[UUID, int]:
    """The bytes of the note that is there, if one is, by its id."""
    text = """SELECT id, octet_length(content) FROM documents WHERE (tenant_id, path) = ($1, $2)
              AND state = 'live' AND coalesce(expires_at > now(), true)"""
    return dict(map(tuple, await tx.conn.fetch(text, tx.tenant_id, str(path))))


async def _save(
    tx: Tx, args: StoreMemory, columns: dict[str, Any], notes: Sequence[Ready], *, seems_free: bool
) -> list[writer.Saved]:
    columns, all_saved = await with_session(tx, columns), []
    for path, draft, title in notes:
        titled = columns | {"title": title} if title else columns
        saved = None
        if seems_free and not args.expected_version:  # spares looking at the path again
            saved = await writer.create(tx, path, draft, titled, linked=True)
        saved = saved or await writer.save(
            tx, path, draft, titled, expected_version=args.expected_version, linked=True
        )
        # Only now is the note surely the one that was overwritten. The error undoes the write.
        _require_own_project(tx, args, saved.document)
        await guard.audit_forced(tx, args, saved.document)
        all_saved.append(saved)
    return all_saved


def _require_own_project(tx: Tx, args: StoreMemory, note: Document) -> None:
    """Two projects easily choose one path, such as decisions/database."""
    scope = tx.subject.project
    if not (scope and note.project) or note.project.lower() == scope.lower():
        return
    if "project" not in args.columns():
        raise Conflict(
            f"{note.path} belongs to the project {note.project!r}, and this connection is for "
            f"{scope!r}. Choose another path, or to overwrite that note give "
            f"project={note.project!r}."
        )


async def _new_slug(title: str | None, draft: Draft, plan: Plan) -> str:
    """Readable, and with a random end so that it never overwrites another note."""
    named = title or draft.title
    around = named or draft.content[: _SLUG_AMONG_CHARS + secrets.REACH]
    (text,) = await masking.shown([masking.Cut(around, 0, _SLUG_AMONG_CHARS, plan.masks)])
    words = text if named else " ".join(keywords(text, 4))
    stem = "-".join(re.findall("[a-z0-9]+", words.lower()))[:50].strip("-")
    return f"{stem or 'note'}-{token_hex(5)}"
