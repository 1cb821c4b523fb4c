"""Tenants, people, their credentials and rights, and the audit log."""

from datetime import datetime, timedelta
from typing import Literal
from uuid import UUID

from sqlalchemy import Index, Uuid, func, text, true
from sqlalchemy.orm import Mapped, mapped_column

from memhold.db.models.base import (
    Base,
    CText,
    CTextKey,
    Flag,
    Json,
    Now,
    RandomKey,
    TextKey,
    UuidKey,
    partial_index,
    references,
)

TenantType = Literal["personal", "shared"]
Role = Literal["member", "admin", "owner"]


class InstanceConfig(Base):
    """The instance's stored settings, in a single row."""

    __tablename__ = "instance_config"

    only_row: Mapped[bool] = mapped_column(primary_key=True, server_default=true())
    settings: Mapped[Json]


class Tenant(Base):
    """One person's or one team's memory, with its settings."""

    __tablename__ = "tenants"

    id: Mapped[RandomKey]
    name: Mapped[str] = mapped_column(unique=True)
    email: Mapped[str | None]
    type: Mapped[TenantType]
    staleness_mode: Mapped[str] = mapped_column(server_default="off")
    duplicate_guard: Mapped[Flag]
    duplicate_threshold: Mapped[float | None]
    cleanup_scan_enabled: Mapped[bool] = mapped_column(server_default=true())
    self_service_policy: Mapped[str | None]
    guidance: Mapped[str | None]
    llm_enabled: Mapped[Flag]
    created_at: Mapped[Now]
    updated_at: Mapped[Now]


class User(Base):
    """A person, with their home tenant."""

    __tablename__ = "users"
    __table_args__ = (Index("users_by_subject_id", text("(id::text)"), unique=True),)

    id: Mapped[RandomKey]
    email: Mapped[str] = mapped_column(unique=True)
    tenant_id: Mapped[UUID] = mapped_column(Uuid, references("tenants.id"), index=True)
    role: Mapped[Role]
    created_at: Mapped[Now]


class BarredEmail(Base):
    """A revoked person, who may not sign up again until an admin grants them anew."""

    __tablename__ = "barred_emails"

    email: Mapped[TextKey]
    created_at: Mapped[Now]


class Group(Base):
    """A named set of people. Its members are relation tuples."""

    __tablename__ = "groups"

    id: Mapped[RandomKey]
    name: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[Now]


class Credential(Base):
    """An API key, an OAuth grant or a console session."""

    __tablename__ = "credentials"
    __table_args__ = (partial_index(None, "parent_id", where="parent_id IS NOT NULL"),)

    id: Mapped[RandomKey]
    kind: Mapped[Literal["key", "grant", "session"]]
    tenant_id: Mapped[UUID] = mapped_column(Uuid, references("tenants.id"), index=True)
    subject_id: Mapped[str] = mapped_column(index=True)
    parent_id: Mapped[UUID | None] = mapped_column(Uuid, references("credentials.id"))
    secret_hash: Mapped[bytes | None] = mapped_column(unique=True)
    label: Mapped[str]
    prefix: Mapped[str | None]
    read_only: Mapped[Flag]
    categories: Mapped[list[str] | None]
    may_administer: Mapped[bool] = mapped_column(server_default=true())
    created_at: Mapped[Now]
    lifetime: Mapped[timedelta | None]  # kept for rotation, whose grace period moves expires_at
    expires_at: Mapped[datetime | None]
    revoked_at: Mapped[datetime | None]
    last_used_at: Mapped[datetime | None]


class RelationTuple(Base):
    """A relation that a subject has to an object."""

    __tablename__ = "tuples"
    __table_args__ = (Index("tuples_by_subject", "subject_type", "subject_id"),)

    object_type: Mapped[CTextKey]
    object_id: Mapped[CTextKey]
    relation: Mapped[CTextKey]
    subject_type: Mapped[CTextKey]
    subject_id: Mapped[CTextKey]
    subject_relation: Mapped[CText] = mapped_column(primary_key=True, server_default="")


class AuditEntry(Base):
    """An action that someone took. It has no foreign key, so that it outlives its tenant."""

    __tablename__ = "audit_log"

    tenant_id: Mapped[UuidKey]
    at: Mapped[datetime] = mapped_column(primary_key=True, server_default=func.clock_timestamp())
    id: Mapped[RandomKey]
    actor: Mapped[str]
    credential: Mapped[str]
    action: Mapped[str]
    target: Mapped[str]
    reason: Mapped[str | None]
