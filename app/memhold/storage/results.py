"""How documents and sections appear in results."""

from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar
from uuid import UUID

from pydantic import Field

from memhold.core.tx import Tx
from memhold.db.sql import Row
from memhold.schemas import Maybe, Result
from memhold.settings.live import DocType
from memhold.storage import queries, staleness

T = TypeVar("T")

State = Literal["live", "archived", "deleted"]

# A result field that is left out while it is empty or false.
IfSet = Annotated[T, Field(exclude_if=lambda value: not value)]


class Label(Result):
    tenant_id: UUID
    tenant_name: str
    tenant_type: str


class SectionText(Result):
    """Content, or what stands in for it while it is stale."""

    heading: Maybe[str] = None
    content: Maybe[str] = None
    truncated: IfSet[bool] = False
    verified_at: Maybe[datetime] = None
    age_days: Maybe[int] = None
    threshold_days: Maybe[int] = None
    status: Maybe[Literal["stale", "needs_verification"]] = None
    preview: Maybe[str] = None
    verify_hints: Maybe[list[str]] = None


class SectionView(SectionText):
    id: UUID
    document_id: UUID
    ordinal: int
    created_at: datetime
    updated_at: datetime


class DocumentInfo(Label):
    """A document without its text."""

    id: UUID
    path: str
    version: int
    category: str
    subcategory: Maybe[str] = None
    slug: str
    title: str
    doc_type: DocType
    occurred_at: datetime
    created_at: datetime
    updated_at: datetime

    memory_type: Maybe[str] = None
    tags: IfSet[list[str]] = Field(default_factory=list)
    keywords: IfSet[list[str]] = Field(default_factory=list)
    importance: Maybe[float] = None
    owner: Maybe[str] = None
    project: Maybe[str] = None
    role: Maybe[str] = None
    session_id: Maybe[str] = None
    expires_at: Maybe[datetime] = None
    pinned: IfSet[bool] = False
    sensitivity: IfSet[list[str]] = Field(default_factory=list)
    consent: IfSet[bool] = False
    metadata: IfSet[dict[str, Any]] = Field(default_factory=dict)
    derived_by: Maybe[str] = None


class DocumentView(DocumentInfo):
    """Has `sections`, or the exact markdown as `content`; while any of it is withheld, sections."""

    sections: Maybe[list[SectionView]] = None
    content: Maybe[str] = None


def show_section(tx: Tx, section: Row, document: Row, *, force: bool = False) -> SectionView:
    return SectionView(**{**section, **staleness.shown(section, document, tx.live, force=force)})


async def show(
    tx: Tx, document: Row, *, markdown: bool = False, force: bool = False
) -> DocumentView:
    rows = await queries.sections_of(tx, document)
    sections = [show_section(tx, row, document, force=force) for row in rows]
    if markdown and all(section.content is not None for section in sections):
        return DocumentView(**document, content=await queries.content_of(tx, document))
    return DocumentView(**document, sections=sections)
