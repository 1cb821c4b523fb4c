"""Background work on notes: what is due, and what it found."""

from datetime import date, datetime
from typing import Literal
from uuid import UUID

from sqlalchemy import Index, UniqueConstraint, func
from sqlalchemy.orm import Mapped, mapped_column

from memhold.db.models.base import (
    Base,
    Json,
    Now,
    RandomKey,
    TenantKey,
    TextKey,
    UuidKey,
    belongs_to,
)


class Schedule(Base):
    """When a recurring job last ran."""

    __tablename__ = "schedules"

    job: Mapped[TextKey]
    last_run_at: Mapped[datetime]


class BacklogTask(Base):
    """Work that is due after a write to a note."""

    __tablename__ = "backlog"
    __table_args__ = (belongs_to("documents", "document_id"), Index(None, "task", "queued_at"))

    tenant_id: Mapped[UuidKey]
    document_id: Mapped[UuidKey]
    task: Mapped[TextKey]
    subject_id: Mapped[str]  # who wrote the note; the task runs with their rights
    credential_id: Mapped[UUID | None]
    guidance: Mapped[str | None]
    queued_at: Mapped[datetime] = mapped_column(server_default=func.clock_timestamp())


class CleanupPair(Base):
    """Two notes that look alike. A resolved pair keeps its row, so it is never queued again."""

    __tablename__ = "cleanup_pairs"
    __table_args__ = (
        belongs_to("documents", "doc_a_id"),
        belongs_to("documents", "doc_b_id"),
        UniqueConstraint("tenant_id", "doc_a_id", "doc_b_id"),
        Index(None, "tenant_id", "doc_b_id"),
    )

    tenant_id: Mapped[UuidKey]
    id: Mapped[RandomKey]
    doc_a_id: Mapped[UUID]  # the lesser of the two ids
    doc_b_id: Mapped[UUID]
    similarity: Mapped[float]
    detected_at: Mapped[Now]
    resolved_at: Mapped[datetime | None]
    resolution: Mapped[Literal["merged", "ignored", "false_positive"] | None]
    resolution_note: Mapped[str | None]
    merged_into: Mapped[UUID | None]


class Merge(Base):
    """A note's latest merge: what it takes to undo it, or to redo it once it is undone."""

    __tablename__ = "merges"
    __table_args__ = (belongs_to("documents", "winner_id"),)

    tenant_id: Mapped[UuidKey]
    winner_id: Mapped[UuidKey]
    undone: Mapped[bool]
    version: Mapped[int]  # the winner's, as the merge or its undo left it
    attributes: Mapped[Json]  # the winner's, just before that version
    loser_id: Mapped[UUID]  # no foreign key, since the row outlives a purge of the loser
    loser_version: Mapped[int]  # as the merge left it
    link_ids: Mapped[list[UUID]]  # the winner's copies of the loser's links


class ScannedDocument(Base):
    """The version of a note that the cleanup scan has looked at."""

    __tablename__ = "scanned_documents"
    __table_args__ = (belongs_to("documents", "document_id"),)

    tenant_id: Mapped[UuidKey]
    document_id: Mapped[UuidKey]
    version: Mapped[int]


class Annotation(Base):
    """What was inferred from a note. A trigger deletes it when the note's text changes."""

    __tablename__ = "annotations"
    __table_args__ = (belongs_to("documents", "document_id"),)

    tenant_id: Mapped[UuidKey]
    document_id: Mapped[UuidKey]
    derived_by: Mapped[str]
    summary: Mapped[str | None]
    context: Mapped[str | None]
    keywords: Mapped[list[str]]
    tags: Mapped[list[str]]
    section_ids: Mapped[list[UUID]]


class LlmUsage(Base):
    """A tenant's calls to the language model on the last day that it made any."""

    __tablename__ = "llm_usage"

    tenant_id: Mapped[TenantKey]
    day: Mapped[date]
    calls: Mapped[int]
