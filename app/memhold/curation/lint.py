"""Checks of a memory's health. They change nothing."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal
from uuid import UUID

from pydantic import Field

from memhold.authz.model import COMMON_POOL
from memhold.authz.readable import readable_set
from memhold.core import Call, Effect, OnTenant, Tx, staged_operation
from memhold.curation import duplicates
from memhold.curation.similarity import COMPARED
from memhold.db.sql import Params, fetch_all
from memhold.index.corpus import Corpus
from memhold.index.models import Model
from memhold.schemas import Arguments, Maybe, Offset, Result, TenantArguments
from memhold.storage import queries

Check = Literal["near_duplicate", "unhelpful", "stale", "sparse", "empty_category"]

MAX_FINDINGS_PER_CHECK = 1000
UNHELPFUL_MISSES = 3


class Thresholds(Arguments):
    stale_days: int = Field(90, ge=0, le=36_500)
    sparse_min_sections: int = Field(2, ge=0, le=10**6)
    sparse_min_content_len: int = Field(100, ge=0, le=10**8)
    duplicate_similarity: float = Field(0.92, gt=0, le=1)
    duplicate_max_sections: int = Field(5000, ge=1, le=5000)
    duplicate_neighbors: int = Field(20, ge=1, le=20)
    duplicate_max_pairs: int = Field(1000, ge=1, le=MAX_FINDINGS_PER_CHECK)
    empty_category_min_docs: int = Field(2, ge=0, le=10**6)


class LintMemory(TenantArguments):
    checks: list[Check] = Field(default_factory=list, max_length=20, description="Default: all")
    thresholds: Thresholds = Field(default_factory=lambda: Thresholds.parse({}))
    offset: Offset = 0


class Finding(Result):
    check: Check
    severity: Literal["warning", "info"] = "info"
    document_path: str
    message: str
    tenant_id: UUID
    document_id: Maybe[UUID] = None
    other_document_id: Maybe[UUID] = None


@dataclass(frozen=True, kw_only=True)
class _Linting:
    tx: Tx
    model: Model
    limits: Thresholds

    def documents(self, bind: Params) -> str:
        return Corpus(self.tx.readable).documents(bind)

    async def report(self, check: Check, message: str, query: str, bind: Params) -> list[Finding]:
        """A finding for each row. Its columns give the fields, and fill in the message."""
        rows = await self.tx.conn.fetch(f"{query} LIMIT {MAX_FINDINGS_PER_CHECK}", *bind)
        return [Finding(**row, check=check, message=message.format(**row)) for row in rows]

    def each_document(self, bind: Params, facts: str, condition: str) -> str:
        """`facts` are aggregates over a document's sections `s`; `condition` may use them."""
        return f"""SELECT d.tenant_id, d.id AS document_id, d.path AS document_path, facts.*
            FROM documents d, LATERAL (
                SELECT {facts} FROM sections s
                WHERE (s.tenant_id, s.document_id) = (d.tenant_id, d.id)) facts
            WHERE {self.documents(bind)} AND {condition} ORDER BY d.path, d.tenant_id"""


@staged_operation(access=OnTenant("member"), effect=Effect.READ, toolset="curation")
async def lint_memory(call: Call, args: LintMemory) -> Sequence[Finding]:
    """Report duplicate, unhelpful, old and thin notes in a tenant and the common pool."""
    model = await call.services.models.active()
    async with call.transaction() as tx:
        await _cover_tenant_and_pool(tx)
        linting = _Linting(tx=tx, model=model, limits=args.thresholds)
        chosen = [check for name, check in _CHECKS.items() if name in (args.checks or _CHECKS)]
        findings = [finding for check in chosen for finding in await check(linting)]
    return findings[args.offset :]


async def _cover_tenant_and_pool(tx: Tx) -> None:
    """Naming a tenant has narrowed the readable set to it, which leaves out the pool."""
    readable = await readable_set(tx.conn, tx.subject, tx.tenant_id)
    tenants = {**readable.within(COMMON_POOL).tenants, **readable.within(tx.tenant_id).tenants}
    tx.readable = replace(readable, tenants=tenants, shared={})
    await tx.apply_scope()


async def _stale(linting: _Linting) -> list[Finding]:
    bind = Params()
    checked = "greatest(d.updated_at, min(coalesce(s.verified_at, s.created_at)))"
    facts = f"extract(day FROM now() - {checked})::integer AS days"
    old = f"d.doc_type <> 'journal' AND days >= {bind(linting.limits.stale_days)}"
    message = "Not updated or verified for {days} days."
    return await linting.report("stale", message, linting.each_document(bind, facts, old), bind)


async def _sparse(linting: _Linting) -> list[Finding]:
    bind, limits = Params(), linting.limits
    facts = "count(*) AS sections, max(length(s.content)) AS longest"
    thin = f"""(sections < {bind(limits.sparse_min_sections)}
                OR longest < {bind(limits.sparse_min_content_len)})"""
    message = "Sections: {sections}. Characters in the longest: {longest}."
    return await linting.report("sparse", message, linting.each_document(bind, facts, thin), bind)


async def _unhelpful(linting: _Linting) -> list[Finding]:
    bind = Params()
    query = f"""SELECT DISTINCT ON (d.path, d.tenant_id) o.*, d.path AS document_path
        FROM section_outcomes o
        JOIN documents d ON (d.tenant_id, d.id) = (o.tenant_id, o.document_id)
        WHERE {linting.documents(bind)}
          AND miss_count >= {UNHELPFUL_MISSES} AND miss_count > hit_count
        ORDER BY d.path, d.tenant_id, miss_count DESC"""
    message = "Section {section_id} was served in {miss_count} failed recalls, {hit_count} good."
    return await linting.report("unhelpful", message, query, bind)


async def _empty_category(linting: _Linting) -> list[Finding]:
    bind = Params()
    query = f"""SELECT d.tenant_id, d.category AS document_path, count(*) AS documents
        FROM documents d WHERE {linting.documents(bind)} GROUP BY 1, 2
        HAVING count(*) < {bind(linting.limits.empty_category_min_docs)} ORDER BY 2, 1"""
    message = "Documents in this category: {documents}."
    return await linting.report("empty_category", message, query, bind)


async def _near_duplicate(linting: _Linting) -> list[Finding]:
    tx, model, limits, bind = linting.tx, linting.model, linting.limits, Params()
    if not model.space.has_vectors:
        return [_remark(tx, "Not checked: it needs an embedding provider.")]
    most = limits.duplicate_max_sections
    newest = f"""SELECT d.tenant_id, d.id FROM documents d
        WHERE {linting.documents(bind)} AND {COMPARED}
        ORDER BY d.updated_at DESC LIMIT {most + 1}"""
    query = f"{duplicates.sections_of_documents(model.space, newest)} LIMIT {most + 1}"
    rows = await fetch_all(tx.conn, duplicates.SectionVector, query, *bind)
    threshold, keep = limits.duplicate_similarity, limits.duplicate_neighbors
    near = await asyncio.to_thread(duplicates.neighbours, model, rows[:most], threshold, keep)
    if near:
        await asyncio.to_thread(duplicates.offer, near, rows[:most])
    # Each pair is found from both ends, and two documents may share several sections.
    close = (await asyncio.to_thread(near.found))[: 10 * MAX_FINDINGS_PER_CHECK] if near else []
    pairs = await duplicates.confirm(tx.conn, model, close, threshold=threshold)
    best = sorted(pairs.items(), key=lambda pair: -pair[1])[: limits.duplicate_max_pairs]
    findings = await _describe(tx, dict(best))
    if len(rows) > most:
        findings.append(_remark(tx, f"Only the newest {most} sections were compared."))
    return findings


async def _describe(tx: Tx, pairs: duplicates.Pairs) -> list[Finding]:
    ids = [key for pair in pairs for key in pair]
    condition = "d.tenant_id = ANY ($1) AND d.id = ANY ($2)"
    by_id = {d.id: d for d in await queries.where(tx, condition, list(tx.readable.tenants), ids)}
    findings = []
    for pair, similarity in pairs.items():
        # The caller's own document comes first, since that is the one it can change.
        first, second = sorted(
            map(by_id.__getitem__, pair), key=lambda d: (d.tenant_id != tx.tenant_id, d.path)
        )
        where = "" if first.tenant_id == second.tenant_id else " in the common pool"
        findings.append(
            Finding(
                check="near_duplicate",
                severity="warning",
                document_path=first.path,
                message=f"Says much the same as {second.path}{where} ({similarity:.2f}).",
                tenant_id=first.tenant_id,
                document_id=first.id,
                other_document_id=second.id,
            )
        )
    return findings


def _remark(tx: Tx, text: str) -> Finding:
    return Finding(check="near_duplicate", document_path="", message=text, tenant_id=tx.tenant_id)


_CHECKS: dict[Check, Callable[[_Linting], Awaitable[list[Finding]]]] = {
    "near_duplicate": _near_duplicate,
    "unhelpful": _unhelpful,
    "stale": _stale,
    "sparse": _sparse,
    "empty_category": _empty_category,
}
