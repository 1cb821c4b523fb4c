from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import Field

from memhold.core.schemas import Maybe, Name, Result
from memhold.transfer.reading.items import Options
from memhold.transfer.records import Problem


class ImportOptions(Options):
    on_conflict: Literal["skip", "overwrite"] = Field(
        "overwrite", description="What to do where a different note has the path"
    )
    owner: Name | None = Field(None, description="The `owner` label for every note")
    dry_run: bool = Field(False, description="Report what would happen, and store nothing")

    def only_options(self) -> dict[str, object]:
        return self.model_dump(include=set(ImportOptions.model_fields))


class ImportJob(Result):
    id: UUID
    tenant_id: UUID
    name: str
    status: Literal["queued", "running", "succeeded", "failed"]
    dry_run: bool
    total: int
    imported: int = Field(description="Records stored, the overwritten ones included")
    overwritten: int
    skipped: int
    failed: int
    pending_embeddings: Maybe[int] = None
    problem_count: int = 0
    problems: list[Problem] = Field(default_factory=list)
    error: Maybe[str] = None
    created_at: datetime
    updated_at: datetime

    @property
    def finished(self) -> bool:
        return self.status in ("succeeded", "failed")

    @property
    def done(self) -> int:
        return self.imported + self.skipped + self.failed
