"""Notes, with their sections, versions and links."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from sqlalchemy import Column, Computed, Index, UniqueConstraint, false, func, text
from sqlalchemy.orm import Mapped, mapped_column

from memhold.attributes import ATTRIBUTES, STORED_TYPES, UNSET
from memhold.db.models.base import (
    TYPES,
    Base,
    CText,
    Flag,
    IntKey,
    Json,
    Now,
    RandomKey,
    TenantKey,
    UuidKey,
    belongs_to,
    partial_index,
)

_LIVE = "state = 'live'"


def _attribute_column(name: str) -> Column[Any]:
    """Its default is the attribute's unset value, or else the time of the write."""
    unset = UNSET.get(name, func.now())
    default = "{}" if unset in ([], {}) else false() if unset is False else unset
    key = "metadata_" if name == "metadata" else name  # SQLAlchemy keeps that name for itself
    kind = TYPES[STORED_TYPES[name]]
    return Column(name, kind, key=key, nullable=unset is None, server_default=default)


class DocumentRow(Base):
    """A note at its current version."""

    __tablename__ = "documents"
    __table_args__ = (
        *map(_attribute_column, ATTRIBUTES),
        partial_index("documents_by_path", "tenant_id", "path", where=_LIVE, unique=True),
        partial_index(
            "documents_by_category", "tenant_id", "category", where=_LIVE, postgresql_include=["id"]
        ),
        partial_index("documents_by_time", "tenant_id", "occurred_at", where=_LIVE),
        partial_index(
            "documents_retired", "tenant_id", "state", "updated_at", where="state <> 'live'"
        ),
        partial_index(
            "documents_expiring", "tenant_id", "expires_at", where="expires_at IS NOT NULL"
        ),
        partial_index("documents_pinned", "tenant_id", where="pinned"),
        # The condition is always true. It keeps look-ups by id from scanning this index.
        partial_index(
            "documents_by_origin", "tenant_id", "path", "created_at", where="path IS NOT NULL"
        ),
    )

    tenant_id: Mapped[TenantKey]
    id: Mapped[RandomKey]
    category: Mapped[CText]
    subcategory: Mapped[CText | None]
    slug: Mapped[CText]
    path: Mapped[CText] = mapped_column(
        Computed("category || coalesce('/' || subcategory, '') || '/' || slug", persisted=True)
    )
    state: Mapped[Literal["live", "archived", "deleted"]] = mapped_column(server_default="live")
    version: Mapped[int] = mapped_column(server_default="1")
    title: Mapped[str]
    doc_type: Mapped[str]
    content: Mapped[str]
    frequent_words: Mapped[list[str]]
    section_count: Mapped[int]
    sole_author: Mapped[str | None]  # the subject that made every version, if one did
    derived_by: Mapped[str | None]
    created_at: Mapped[Now]
    updated_at: Mapped[Now]


class Section(Base):
    """A heading of a note and the text under it."""

    __tablename__ = "sections"
    __table_args__ = (
        belongs_to("documents", "document_id"),
        # Not led by the tenant: with young statistics the planner would pick these for look-ups
        # by primary key, and read the whole tenant each time.
        Index(
            "sections_by_document", "document_id", "tenant_id", "ordinal", postgresql_include=["id"]
        ),
        Index("sections_by_digest", "digest", "tenant_id"),
    )

    tenant_id: Mapped[UuidKey]
    id: Mapped[UuidKey]
    document_id: Mapped[UUID]
    ordinal: Mapped[int]
    heading: Mapped[str | None]
    content: Mapped[str]
    digest: Mapped[bytes]
    verified_at: Mapped[datetime | None]
    created_at: Mapped[Now]
    updated_at: Mapped[Now]

    @property
    def checked_at(self) -> datetime:
        """When its text was last written or verified. Its age runs from here."""
        return self.verified_at or self.created_at


class DocumentVersion(Base):
    """A note as one write left it."""

    __tablename__ = "document_versions"
    __table_args__ = (belongs_to("documents", "document_id"),)

    tenant_id: Mapped[UuidKey]
    document_id: Mapped[UuidKey]
    version: Mapped[IntKey]
    operation: Mapped[str]
    actor: Mapped[str]
    title: Mapped[str]
    content: Mapped[str]
    attributes: Mapped[Json] = mapped_column(server_default="{}")
    # When each section was last written or verified, so that old text never passes for new.
    section_times: Mapped[list[datetime]] = mapped_column(server_default="{}")
    created_at: Mapped[Now]


class Link(Base):
    """A typed link from one note to another."""

    __tablename__ = "edges"
    __table_args__ = (
        belongs_to("documents", "source_id"),
        belongs_to("documents", "target_id"),
        UniqueConstraint("tenant_id", "source_id", "target_id", "edge_type"),
        Index("edges_by_target", "tenant_id", "target_id"),
    )

    tenant_id: Mapped[UuidKey]
    id: Mapped[RandomKey]
    source_id: Mapped[UUID]
    target_id: Mapped[UUID]
    edge_type: Mapped[str]
    strength: Mapped[float] = mapped_column(server_default=text("1"))
    label: Mapped[str | None]
    automatic: Mapped[Flag]
    created_at: Mapped[Now]


class Derivation(Base):
    """A source whose words a derived note repeats."""

    __tablename__ = "derivations"
    __table_args__ = (
        belongs_to("documents", "document_id"),
        belongs_to("documents", "source_id"),
        Index("derivations_by_source", "tenant_id", "source_id"),
    )

    tenant_id: Mapped[UuidKey]
    document_id: Mapped[UuidKey]
    source_id: Mapped[UuidKey]
