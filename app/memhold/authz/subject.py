"""The caller, with the limits of the credential that it used."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from memhold.authz.model import COMMON_POOL


@dataclass(frozen=True, kw_only=True)
class Subject:
    id: str
    home: UUID
    credential_id: UUID | None = None
    credential_kind: str = "none"
    read_only: bool = False
    categories: tuple[str, ...] | None = None
    # False for a limited key, and for a token without the `admin` scope.
    may_administer: bool = True
    # When the key behind the credential expires, if there is such a key.
    expires_at: datetime | None = None
    operator: bool = False
    # In the console, which searches at every pause in typing. What it shows counts as no use.
    browsing: bool = False

    @property
    def limited(self) -> bool:
        return self.read_only or self.categories is not None

    @property
    def credential(self) -> str:
        """How the audit log names the credential."""
        kind = self.credential_kind
        return f"{kind}:{self.credential_id}" if self.credential_id else kind

    def may_use(self, category: str) -> bool:
        return self.categories is None or category in self.categories


# These two have direct access to the database, so they pass every check without a tuple.
OPERATOR = Subject(id="operator", home=COMMON_POOL, credential_kind="cli", operator=True)
SYSTEM_JOB = Subject(id="system", home=COMMON_POOL, credential_kind="job", operator=True)
