"""The readable set: every tenant and document on which a subject has a relation."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple
from uuid import UUID

from cachetools import LRUCache

from memhold.authz.check import lent_to, usable_by
from memhold.authz.model import (
    MAX_DEPTH,
    MODEL,
    TUPLESETS,
    USERSET_TYPES,
    Computed,
    Direct,
    TupleToUserset,
)
from memhold.authz.subject import Subject
from memhold.authz.tuples import EVERYONE, SYSTEM, Ref, Tuple, end_users, of_row, user
from memhold.db.sql import Connection, FastUuid, Params, opaque_param
from memhold.sizes import by_bulk

# Sets are kept, up to about so many tenants and documents in all.
MOST_KEPT = 200_000
_SET_OVERHEAD = 20


def _held(start_id: str, start_type: str) -> str:
    return f"""WITH RECURSIVE held AS (
        SELECT *, xmin::text AS written FROM tuples
        WHERE subject_type = {start_type} AND subject_id IN ({start_id}, '*')
        UNION
        SELECT t.* FROM held h, LATERAL (
            SELECT *, xmin::text FROM tuples
            WHERE subject_type = h.object_type AND subject_id = h.object_id OFFSET 0
        ) t
        WHERE h.object_type = ANY (ARRAY{USERSET_TYPES}))"""


def _digest(named: str) -> str:
    """It leaves out the parents of what is held, which never change while a grant lasts."""
    is_there = f"EXISTS (SELECT FROM tuples WHERE (object_type, object_id) = ('tenant', {named}))"
    return f"""SELECT sha256(convert_to(concat(string_agg(held::text, ''), {is_there}), 'UTF8'))
               FROM held"""


# Parent links are fetched only upwards from what is held or named. So a tenant stands for all
# its documents, and a system admin reaches only the tenant that the call names, or its home.
_SUBGRAPH = f"""{_held("$1", "$2")}
SELECT *, ({_digest("$3")}) AS digest FROM (
    SELECT * FROM held
    UNION ALL
    SELECT t.*, NULL
    FROM (SELECT object_type, object_id FROM held UNION SELECT 'tenant', $3::text) o, LATERAL (
        SELECT * FROM tuples
        WHERE object_type = o.object_type AND object_id = o.object_id
          AND relation = ANY (ARRAY{TUPLESETS})
        OFFSET 0
    ) t
) subgraph
"""


@dataclass(frozen=True)
class SharedDocument:
    tenant_id: UUID
    relations: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class Readable:
    """Whole tenants with the relations held there, and single documents of other tenants."""

    tenants: Mapping[UUID, frozenset[str]]
    shared: Mapping[UUID, SharedDocument]
    categories: tuple[str, ...] | None
    system_admin: bool

    @cached_property
    def all_tenants(self) -> list[UUID]:
        """With the tenants of documents that are shared on their own."""
        return [*self.tenants, *{shared.tenant_id for shared in self.shared.values()}]

    def holding(self, relation: str) -> list[UUID]:
        return [tenant_id for tenant_id, held in self.tenants.items() if relation in held]

    def within(self, tenant_id: UUID | None) -> "Readable":
        if tenant_id is None:
            return self
        return replace(
            self,
            tenants={key: held for key, held in self.tenants.items() if key == tenant_id},
            shared={key: doc for key, doc in self.shared.items() if doc.tenant_id == tenant_id},
        )


class _Start(NamedTuple):
    """All that a set depends on, besides the tuples."""

    id: str
    type: str
    # The tenant that a system admin would reach. Empty for a credential that may not administer.
    named: str

    @classmethod
    def of(cls, subject: Subject, named: UUID | None) -> "_Start":
        who = end_users(subject.end_user.application) if subject.end_user else user(subject.id)
        return cls(who.id, who.type, str(named or subject.home) if subject.may_administer else "")


class Kept(NamedTuple):
    """A set that was built earlier. It counts only where `still_holds` is true."""

    start: _Start
    digest: bytes | None
    readable: Readable

    def still_holds(self, bind: Params) -> str:
        """A condition: none of the tuples that gave it has changed."""
        start_id, start_type, named = (opaque_param(bind, each, "text") for each in self.start)
        return f"({_held(start_id, start_type)} {_digest(named)}) = {bind(self.digest, 'bytea')}"


_kept = LRUCache[_Start, Kept](
    MOST_KEPT,
    lambda kept: min(
        _SET_OVERHEAD + len(kept.readable.tenants) + len(kept.readable.shared), MOST_KEPT
    ),
)


def kept_set(subject: Subject, named: UUID | None) -> Kept | None:
    """For a caller that can check it in a statement of its own, and so save one."""
    if subject.operator or subject.end_user or not (kept := _kept.get(_Start.of(subject, named))):
        return None
    return kept._replace(readable=replace(kept.readable, categories=subject.categories))


async def readable_set(conn: Connection, subject: Subject, named: UUID | None = None) -> Readable:
    if subject.operator:
        everything = {named or subject.home: frozenset(MODEL["tenant"])}
        return Readable(tenants=everything, shared={}, categories=None, system_admin=True)

    lent = await lent_to(conn, subject)
    granted = await _from_tuples(conn, subject, _Start.of(subject, named), lent)
    own = _tenants(holdings(lent, user(subject.id))) if lent else {}
    return replace(granted, tenants={**own, **granted.tenants}, categories=subject.categories)


async def _from_tuples(
    conn: Connection, subject: Subject, start: _Start, lent: list[Tuple]
) -> Readable:
    """Without an end user's own tenant, so that it is the same for all of an application's."""
    bind = Params()
    if (kept := _kept.get(start)) and await conn.fetchval(
        f"SELECT {kept.still_holds(bind)}", *bind
    ):
        return kept.readable
    rows = await conn.fetch(_SUBGRAPH, *start)
    shared_by_all = [each for each in lent if each.object.type != "tenant"]
    built = await by_bulk(rows, lambda: _built(subject, [*map(of_row, rows), *shared_by_all]))
    _kept[start] = Kept(start, rows[0]["digest"] if rows else None, built)
    return built


def _built(subject: Subject, subgraph: list[Tuple]) -> Readable:
    tuples = usable_by(subject, subgraph)
    held = holdings(tuples, user(subject.id))
    tenants = _tenants(held)
    shared: dict[UUID, SharedDocument] = {
        FastUuid(link.object.id): SharedDocument(host, frozenset(held[link.object]))
        for link in tuples
        if link.relation == "tenant"
        and "viewer" in held.get(link.object, ())
        and (host := FastUuid(link.subject.id)) not in tenants
    }
    return Readable(tenants=tenants, shared=shared, categories=None, system_admin=SYSTEM in held)


def _tenants(held: Mapping[Ref, set[str]]) -> dict[UUID, frozenset[str]]:
    return {
        FastUuid(ref.id): frozenset(relations)
        for ref, relations in held.items()
        if ref.type == "tenant" and "viewer" in relations
    }


def holdings(tuples: Iterable[Tuple], who: Ref) -> dict[Ref, set[str]]:
    """Every relation that these tuples give `who`, by object."""
    by_subject: defaultdict[Ref, list[Tuple]] = defaultdict(list)
    for item in tuples:
        by_subject[item.subject].append(item)

    held: dict[Ref, set[str]] = {}
    queue, seen = deque([(who, 0), (EVERYONE, 0)]), set()
    while queue:
        userset, depth = queue.popleft()
        if userset in seen:
            continue
        seen.add(userset)
        if userset.relation:
            held.setdefault(userset.via(""), set()).add(userset.relation)
            queue.extendleft((implied, depth) for implied in _implied(userset, by_subject))
        depth += bool(userset.relation)
        if depth <= MAX_DEPTH:
            queue.extend((granted, depth) for granted in _granted(userset, by_subject))
    return held


def _granted(userset: Ref, by_subject: Mapping[Ref, list[Tuple]]) -> Iterator[Ref]:
    for item in by_subject.get(userset, ()):
        rules = MODEL.get(item.object.type, {}).get(item.relation, ())
        if any(isinstance(rule, Direct) and userset.form in rule.forms for rule in rules):
            yield item.object.via(item.relation)


def _implied(userset: Ref, by_subject: Mapping[Ref, list[Tuple]]) -> Iterator[Ref]:
    for relation in _FOLLOWING.get((userset.type, Computed(userset.relation)), ()):
        yield userset.via(relation)
    for link in by_subject.get(userset.via(""), ()):
        rule = TupleToUserset(link.relation, userset.relation)
        for relation in _FOLLOWING.get((link.object.type, rule), ()):
            yield link.object.via(relation)


# The model read backwards: the relations that follow from each rule, by object type.
_FOLLOWING = {
    (object_type, rule): [relation for relation, others in relations.items() if rule in others]
    for object_type, relations in MODEL.items()
    for rules in relations.values()
    for rule in rules
}
