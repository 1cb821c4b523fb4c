"""Which documents a read may touch, as SQL. Every list and search starts from here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from uuid import UUID

from memhold.authz.readable import Readable
from memhold.db.sql import Params, opaque_param

# Conditions on a `documents` row named `d`.
Narrowing = Callable[[Params], list[str]]


@dataclass(frozen=True)
class Corpus:
    """The live documents that a caller can read, less those that its selectors leave out."""

    readable: Readable
    narrowing: Narrowing = field(default=lambda _: [])

    @property
    def tenants(self) -> list[UUID]:
        return list(self.readable.tenants)

    @property
    def all_tenants(self) -> list[UUID]:
        """For look-ups by key."""
        return self.readable.all_tenants

    @cached_property
    def is_filtered(self) -> bool:
        return self.readable.categories is not None or bool(self.narrowing(Params()))

    def tenant_array(self, bind: Params) -> str:
        return opaque_param(bind, self.tenants, "uuid[]")

    def narrowed(self, more: Narrowing) -> "Corpus":
        return replace(self, narrowing=lambda bind: [*self.narrowing(bind), *more(bind)])

    def of_tenants(self, tenant_ids: Iterable[UUID]) -> "Corpus":
        """Of some of `tenants`. The documents that are shared on their own stay."""
        kept = {tenant_id: self.readable.tenants[tenant_id] for tenant_id in tenant_ids}
        return replace(self, readable=replace(self.readable, tenants=kept))

    def within(self, tenant_id: UUID | None) -> "Corpus":
        return replace(self, readable=self.readable.within(tenant_id))

    def documents(self, bind: Params, *, states: tuple[str, ...] = ("live",)) -> str:
        """A condition on `d`. Only a tenant's members see its archived and deleted documents."""
        if states == ("live",):
            conditions = [self._held(bind), "d.state = 'live'"]
        else:
            members = bind(self.readable.holding("member"), "uuid[]")
            conditions = [
                self._held(bind),
                f"d.state = ANY ({bind(states, 'text[]')})",
                f"(d.state = 'live' OR d.tenant_id = ANY ({members}))",
            ]
        conditions.append("(d.expires_at IS NULL OR d.expires_at > now())")
        if self.readable.categories is not None:
            conditions.append(f"d.category = ANY ({bind(self.readable.categories, 'text[]')})")
        return " AND ".join([*conditions, *self.narrowing(bind)])

    def admits(self, bind: Params, row: str) -> str:
        """A condition on an index row of one of `tenants`. The index holds only live documents."""
        tenants = f"tenant_id = ANY ({self.tenant_array(bind)})"
        if not self.is_filtered:
            expired = f"SELECT id FROM documents WHERE {tenants} AND expires_at <= now()"
            return f"{row}.document_id <> ALL (ARRAY({expired}))"
        chosen = f"SELECT d.id FROM documents d WHERE d.{tenants} AND {self.documents(bind)}"
        return f"{row}.document_id IN ({chosen})"

    def admits_few(self, bind: Params, row: str) -> str:
        """`admits`, for so few rows that reading each one's document is cheaper than a filter."""
        if not self.is_filtered:
            return self.admits(bind, row)
        own = f"(d.tenant_id, d.id) = ({row}.tenant_id, {row}.document_id)"
        return f"(SELECT {self.documents(bind)} FROM documents d WHERE {own})"

    def in_shared(self, bind: Params, row: str) -> str:
        """A condition on an index row: it is of a document that is shared on its own."""
        if not self.readable.shared:
            return "false"
        only_shared = self.of_tenants([])
        chosen = f"SELECT d.tenant_id, d.id FROM documents d WHERE {only_shared.documents(bind)}"
        return f"({row}.tenant_id, {row}.document_id) IN ({chosen})"

    def _held(self, bind: Params) -> str:
        whole = f"d.tenant_id = ANY ({bind(self.tenants, 'uuid[]')})"
        if not self.readable.shared:
            return whole
        hosts = bind(self.all_tenants[len(self.tenants) :], "uuid[]")
        ids = bind(list(self.readable.shared), "uuid[]")
        # A derived document repeats its sources, so sharing it alone must not reveal them.
        single = f"""d.tenant_id = ANY ({hosts}) AND d.id = ANY ({ids})
            AND (d.derived_by IS NULL OR NOT EXISTS (
                SELECT FROM derivations v WHERE (v.tenant_id, v.document_id) = (d.tenant_id, d.id)
                AND v.source_id <> ALL ({ids})))"""
        return f"({whole} OR {single})"
