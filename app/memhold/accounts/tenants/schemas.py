from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field

from memhold.core.schemas import Arguments, Maybe, Result
from memhold.settings.live import SelfServicePolicy, StalenessMode

TenantType = Literal["personal", "shared"]

_INHERITING = (("duplicate_threshold", 0), ("self_service_policy", "inherit"))


class Tenant(Result):
    id: UUID
    name: str
    email: Maybe[str] = None
    type: TenantType
    staleness_mode: StalenessMode
    duplicate_guard: bool
    duplicate_threshold: Maybe[float] = None
    cleanup_scan_enabled: bool
    guidance: Maybe[str] = None
    llm_enabled: bool
    self_service_policy: SelfServicePolicy | None
    effective_self_service_policy: SelfServicePolicy
    created_at: datetime
    updated_at: datetime


class TenantSettings(Arguments):
    """None leaves a setting as it is."""

    clearable = frozenset({"guidance"})

    staleness_mode: StalenessMode | None = None
    duplicate_guard: bool | None = None
    duplicate_threshold: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None, description="0 follows the server's"
    )
    cleanup_scan_enabled: bool | None = None
    guidance: Annotated[str, Field(max_length=4000)] | None = Field(
        None, description="Tells agents what belongs in this memory"
    )
    llm_enabled: bool | None = Field(None, description="Let the server's LLM read this tenant")

    @property
    def changes(self) -> dict[str, Any]:
        """As columns of `tenants`, where null follows the live setting."""
        given = self.model_dump(exclude={"tenant_id"}, exclude_none=True)
        return given | {name: None for name in given if (name, given[name]) in _INHERITING}
