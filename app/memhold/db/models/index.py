"""The search index: terms, their statistics, and embedding spaces."""

from datetime import datetime
from typing import Literal
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.orm import Mapped, mapped_column

from memhold.db.models.base import (
    Base,
    BigInt,
    Count,
    CText,
    CTextKey,
    IntKey,
    Now,
    RandomKey,
    SmallInt,
    TenantKey,
    UuidKey,
    belongs_to,
    partial_index,
    references,
)


class SectionTerms(Base):
    """The terms of one section, and how often each occurs."""

    __tablename__ = "section_terms"
    __table_args__ = (sa.Index(None, "section_id", "tenant_id"),)

    tenant_id: Mapped[UuidKey]
    document_id: Mapped[UuidKey]
    section_id: Mapped[UuidKey] = belongs_to("sections")
    length: Mapped[int]
    terms: Mapped[list[str]] = mapped_column(ARRAY(sa.Text(collation="C")))
    counts: Mapped[list[int]]
    heading_terms: Mapped[SmallInt]  # so many of the terms, from the first, are the heading's
    tokeniser: Mapped[SmallInt]
    stretches: Mapped[list[int]] = mapped_column(server_default="{}")
    followers: Mapped[list[int]] = mapped_column(server_default="{}")
    # If the section has since been extended: its length when it was cut into stretches.
    measured_chars: Mapped[int | None]


class Posting(Base):
    """One term in one section. A foreign key here would double the cost of a write."""

    __tablename__ = "postings"
    __table_args__ = (
        sa.PrimaryKeyConstraint(
            "tenant_id",
            "term",
            "section_id",
            postgresql_include=[
                "document_id",
                "count",
                "length",
                "heading_terms",
                "stretches",
                "followers",
            ],
        ),
    )

    tenant_id: Mapped[UUID]
    section_id: Mapped[UUID]
    document_id: Mapped[UUID]
    count: Mapped[int]
    length: Mapped[int]
    heading_terms: Mapped[SmallInt]  # how many terms the heading has, if this is one; else 0
    term: Mapped[CText]
    stretches: Mapped[int] = mapped_column(server_default="2147483647")
    followers: Mapped[int] = mapped_column(server_default="0")


class TermTotal(Base):
    """A change to a category's totals. Rows are summed, so that writers share no counter."""

    __tablename__ = "term_totals"

    tenant_id: Mapped[TenantKey]
    category: Mapped[CTextKey]
    id: Mapped[RandomKey]
    documents: Mapped[BigInt]
    sections: Mapped[BigInt]
    length: Mapped[BigInt]


class ListedTenant(Base):
    """A tenant that is large enough for packed lists of its common terms."""

    __tablename__ = "listed_tenants"

    tenant_id: Mapped[TenantKey]
    # How many sections it had when they were built, and how many were added to them since.
    sections: Mapped[BigInt] = mapped_column(server_default=sa.text("0"))
    added: Mapped[BigInt] = mapped_column(server_default=sa.text("0"))


class TermList(Base):
    """The sections that hold a common term. `index/lists.py` gives the format."""

    __tablename__ = "term_lists"

    tenant_id: Mapped[TenantKey]
    term: Mapped[CTextKey]
    entries: Mapped[bytes]
    # Apart, so that adding to a list does not write all of it again.
    added: Mapped[bytes] = mapped_column(server_default="")


class UnlistedSection(Base):
    """A section of a listed tenant, whose terms have yet to be added to the lists."""

    __tablename__ = "unlisted_sections"

    tenant_id: Mapped[TenantKey]
    written_at: Mapped[datetime] = mapped_column(
        primary_key=True, server_default=sa.func.clock_timestamp()
    )
    section_id: Mapped[UuidKey]


class EmbeddingSpace(Base):
    """An embedding model whose vectors are, were or will be in use."""

    __tablename__ = "embedding_spaces"
    __table_args__ = (partial_index(None, "state", where="state <> 'retired'", unique=True),)

    id: Mapped[IntKey]
    provider: Mapped[str]
    model: Mapped[str]
    dimension: Mapped[int]
    state: Mapped[Literal["active", "building", "retired"]]
    created_at: Mapped[Now]
    # Set while a replaced model's vectors still exist, for the requests that were under way.
    drop_vectors_at: Mapped[datetime | None]


class PendingEmbedding(Base):
    """A live section that still lacks its vectors in a space."""

    __tablename__ = "pending_embeddings"
    __table_args__ = (partial_index(None, "retry_at", where="retry_at IS NOT NULL"),)

    tenant_id: Mapped[UuidKey]
    section_id: Mapped[UuidKey] = belongs_to("sections")
    space_id: Mapped[IntKey] = mapped_column(references("embedding_spaces.id"))
    document_id: Mapped[UUID]
    failures: Mapped[Count]
    retry_at: Mapped[datetime | None]  # set once it has failed


class Server(Base):
    """A running server, and whether it can embed with the model that is being built."""

    __tablename__ = "servers"

    id: Mapped[UuidKey]
    name: Mapped[str]
    space_id: Mapped[int]
    next_model: Mapped[str | None]
    problem: Mapped[str | None]
    seen_at: Mapped[Now]
