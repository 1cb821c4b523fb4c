from datetime import datetime
from uuid import UUID

from memhold.core.schemas import Maybe, Result


class Key(Result):
    id: UUID
    tenant_id: UUID
    label: str
    prefix: str
    subject_id: str
    read_only: bool
    categories: Maybe[list[str]] = None
    created_at: datetime
    expires_at: Maybe[datetime] = None
    revoked_at: Maybe[datetime] = None
    last_used_at: Maybe[datetime] = None


class NewKey(Result):
    """The only time that the secret is shown."""

    id: UUID
    tenant_id: UUID
    label: str
    prefix: str
    key: str
    expires_at: datetime | None
