"""What travels between two instances."""

import hashlib
import json
from dataclasses import replace
from functools import cached_property
from typing import Literal, Self
from uuid import UUID

from pydantic import BaseModel, Field, model_validator

from memhold.schemas import Time
from memhold.text.sections import MAX_SECTIONS
from memhold.transfer.formats.native import DocumentLine, LinkLine, note_of
from memhold.transfer.records import Note

Kind = Literal["document", "link"]
# `gone` is deleted, expired or never there; `purged` is erased on purpose.
State = Literal["live", "archived", "gone", "purged"]


class Change(BaseModel):
    """The whole present state of one document or link."""

    key: UUID
    kind: Kind
    state: State
    document: DocumentLine | None = None
    link: LinkLine | None = None
    # Not in `document`, where 0.1.0 would count them into the digest.
    section_times: list[Time] | None = Field(None, max_length=MAX_SECTIONS)

    @model_validator(mode="after")
    def _carries_what_it_says(self) -> Self:
        carried = {"document": self.document, "link": self.link}
        if [kind for kind, line in carried.items() if line] != [self.kind] * (not self.absent):
            raise ValueError(f"a {self.state} {self.kind} does not match what the change carries")
        if self.document and not self.document.created_at:
            raise ValueError("a document needs its created_at")
        if self.document and self.document.attributes.get("derived_by"):
            raise ValueError("a derived document is not synced")
        return self

    @property
    def absent(self) -> bool:
        return self.state in ("gone", "purged")

    @property
    def characters(self) -> int:
        return len(self.document.markdown or "") if self.document else 0

    def note(self) -> Note:
        assert self.document, "only a change with a document has a note"
        return replace(note_of(self.document, self.document.path), section_times=self.section_times)

    @cached_property
    def digest(self) -> str:
        """`<state>:<hash of the line>`, or only the state if there is no line."""
        if not (line := self.document or self.link):
            return self.state
        body = line.model_dump(mode="json", exclude={"updated_at", "archived"}, exclude_none=True)
        hashed = hashlib.sha256(json.dumps(body, sort_keys=True).encode())
        return f"{self.state}:{hashed.hexdigest()[:32]}"


def hash_of(digest: str) -> str:
    return digest.partition(":")[2]


class FeedPage(BaseModel):
    tenant_id: UUID
    changes: list[Change]
    cursor: str
    more: bool
    # The cursor was not one of this feed's, as after a restore, so the feed starts over.
    restarted: bool


class Proposal(BaseModel):
    change: Change
    # The digest that the sender believes the receiver to hold.
    expected: str


class Verdict(BaseModel):
    status: Literal["done", "stale", "refused"]
    reason: str | None = None
