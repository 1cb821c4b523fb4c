"""A note without its text, which can be large and is read apart."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from memhold.attributes import Attributes
from memhold.schemas import Maybe, Result
from memhold.settings.live import DocType

State = Literal["live", "archived", "deleted"]


class Label(Result):
    tenant_id: UUID
    tenant_name: str
    tenant_type: str


class DocumentInfo(Attributes, Label):
    """A document without its text."""

    id: UUID
    path: str
    version: int
    category: str
    subcategory: Maybe[str] = None
    slug: str
    title: str
    doc_type: DocType
    created_at: datetime
    updated_at: datetime
    derived_by: Maybe[str] = None


class Document(DocumentInfo):
    """What the code works with. Results show the fields of DocumentInfo."""

    state: State
    # Of its tenant.
    staleness_mode: str

    @property
    def key(self) -> tuple[UUID, UUID]:
        return self.tenant_id, self.id


def real_title(title: str, slug: str) -> str | None:
    """A title that only repeats the slug counts as no title."""
    return None if title == slug else title
