"""Checks of a memory's health. They change nothing."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from string import Template
from typing import Literal
from uuid import UUID

from pydantic import Field

from memhold.authz.model import COMMON_POOL
from memhold.authz.readable import readable_set
from memhold.core import Call, Effect, OnTenant, Tx, staged_operation
from memhold.curation import duplicates, queue, secret_scan
from memhold.curation.similarity import COMPARED
from memhold.db.sql import ByShard, Params, fetch_all
from memhold.index.corpus import Corpus
from memhold.index.models import Model
from memhold.schemas import Arguments, Maybe, Offset, Result, TenantArguments
from memhold.storage import queries, sources

Check = Literal[
    "secret", "mirror_conflict", "near_duplicate", "unhelpful", "stale", "sparse", "empty_category",
    "set_aside",
]  # fmt: skip

MAX_FINDINGS_PER_CHECK = 1000
UNHELPFUL_MISSES = 3

_WITH_SECTIONS = """SELECT d.tenant_id, d.id AS document_id, d.path AS document_path, facts.*
    FROM documents d, LATERAL (
        SELECT {facts} FROM sections s WHERE (s.tenant_id, s.document_id) = (d.tenant_id, d.id)
    ) facts WHERE $readable AND {condition} ORDER BY d.path, d.tenant_id"""
# The checks that are one query: a message, and SQL whose columns fill in it and the finding.
# In the SQL, $readable is the condition on documents `d`, and any other $name is a threshold.
_QUERIES: dict[Check, tuple[str, str]] = {
    "set_aside": (
        "{work} failed. Tries so far: {failures}. The next is at {retry_at:%Y-%m-%d %H:%M} UTC.",
        f"""SELECT w.*, d.path AS document_path, 'warning' AS severity FROM (
                SELECT tenant_id, document_id, section_id, 'Embedding a section' AS work,
                       failures, retry_at FROM pending_embeddings
                UNION ALL
                SELECT tenant_id, document_id, NULL, 'The task ' || task, failures, retry_at
                FROM backlog
            ) w, {queries.document_at("w.tenant_id", "w.document_id")}
            WHERE retry_at IS NOT NULL AND $readable ORDER BY d.path, d.tenant_id, work""",
    ),
    "unhelpful": (
        "Section {section_id} was served in {miss_count} failed recalls, {hit_count} good.",
        f"""SELECT DISTINCT ON (d.path, d.tenant_id) o.*, d.path AS document_path
            FROM section_outcomes o
            JOIN documents d ON (d.tenant_id, d.id) = (o.tenant_id, o.document_id)
            WHERE $readable AND miss_count >= {UNHELPFUL_MISSES} AND miss_count > hit_count
            ORDER BY d.path, d.tenant_id, miss_count DESC""",
    ),
    "stale": (
        "Not updated or verified for {days} days.",
        _WITH_SECTIONS.format(
            facts="""extract(day FROM now() - greatest(
                d.updated_at, min(coalesce(s.verified_at, s.created_at))))::integer AS days""",
            condition="d.doc_type <> 'journal' AND days >= $stale_days",
        ),
    ),
    "sparse": (
        "Sections: {sections}. Characters in the longest: {longest}.",
        _WITH_SECTIONS.format(
            facts="count(*) AS sections, max(length(s.content)) AS longest",
            condition="(sections < $sparse_min_sections OR longest < $sparse_min_content_len)",
        ),
    ),
    "empty_category": (
        "Documents in this category: {documents}.",
        """SELECT d.tenant_id, d.category AS document_path, count(*) AS documents
           FROM documents d WHERE $readable GROUP BY 1, 2
           HAVING count(*) < $empty_category_min_docs ORDER BY 2, 1""",
    ),
}


class Thresholds(Arguments):
    stale_days: int = Field(90, ge=0, le=36_500)
    sparse_min_sections: int = Field(2, ge=0, le=10**6)
    sparse_min_content_len: int = Field(100, ge=0, le=10**8)
    duplicate_similarity: float | None = Field(None, gt=0, le=1)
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
    section_id: Maybe[UUID] = None
    other_document_id: Maybe[UUID] = None


@staged_operation(access=OnTenant("member"), effect=Effect.READ, toolset="curation")
async def lint_memory(call: Call, args: LintMemory) -> Sequence[Finding]:
    """Report duplicate, unhelpful, old and thin notes in a tenant and the common pool, and the
    tenant's notes that hold a secret or are in conflict with a mirrored file."""
    model = await call.services.models.active()
    findings = []
    async with call.transaction() as tx:
        await _cover_tenant_and_pool(tx)
        if not args.checks or "secret" in args.checks:
            findings += await _secrets(tx)
        if not args.checks or "mirror_conflict" in args.checks:
            findings += await _mirror_conflicts(tx)
        if not args.checks or "near_duplicate" in args.checks:
            findings += await _near_duplicates(tx, model, args.thresholds)
        for check in _QUERIES:
            if not args.checks or check in args.checks:
                findings += await _run_query(tx, check, args.thresholds)
    return findings[args.offset :]


async def _cover_tenant_and_pool(tx: Tx) -> None:
    """Naming a tenant has narrowed the readable set to it, which leaves out the pool."""
    readable = await readable_set(tx.conn, tx.subject, tx.tenant_id)
    tenants = {**readable.within(COMMON_POOL).tenants, **readable.within(tx.tenant_id).tenants}
    tx.readable = replace(readable, tenants=tenants, shared={})
    await tx.apply_scope()


async def _secrets(tx: Tx) -> list[Finding]:
    flagged, waiting = await secret_scan.flagged(tx, limit=MAX_FINDINGS_PER_CHECK)
    findings = []
    for document_id, state, scan in flagged:
        subject = "This note" if state == "live" else f"This {state} note"
        kinds = ", ".join(scan.kinds or scan.past_kinds)
        findings.append(
            Finding(
                check="secret",
                severity="warning",
                document_path=scan.shown_path or "",
                message=f"{subject if scan.kinds else 'An earlier version'} seems to hold a "
                f"secret ({kinds}).",
                tenant_id=tx.tenant_id,
                document_id=document_id,
            )
        )
    if waiting:
        text = f"Notes not checked yet: {waiting:,}. They are scanned every 15 minutes."
        findings.append(_remark(tx, text, "secret"))
    return findings


async def _mirror_conflicts(tx: Tx) -> list[Finding]:
    return [
        Finding(
            check="mirror_conflict",
            severity="warning",
            document_path=each.path,
            message=f"In the mirror {each.mirror}, {sources.CONFLICTS[each.conflict]}: {each.file}",
            tenant_id=tx.tenant_id,
            document_id=each.document_id,
        )
        for each in await sources.conflicts(tx, limit=MAX_FINDINGS_PER_CHECK)
    ]


async def _run_query(tx: Tx, check: Check, limits: Thresholds) -> list[Finding]:
    message, query = _QUERIES[check]
    template, bind = Template(f"{query} LIMIT {MAX_FINDINGS_PER_CHECK}"), Params()
    used = {name: bind(value) for name, value in limits if name in template.get_identifiers()}
    query = template.substitute(used, readable=Corpus(tx.readable).documents(bind))
    rows = await tx.conn.fetch(query, *bind)
    return [Finding(**row, check=check, message=message.format(**row)) for row in rows]


async def _near_duplicates(tx: Tx, model: Model, limits: Thresholds) -> list[Finding]:
    if not model.space.has_vectors:
        return [_remark(tx, "Not checked: it needs an embedding provider.")]
    most, bind = limits.duplicate_max_sections, Params()
    newest = await tx.conn.fetch(
        f"""SELECT d.tenant_id, d.id FROM documents d
            WHERE {Corpus(tx.readable).documents(bind)} AND {COMPARED}
            ORDER BY d.updated_at DESC LIMIT {most + 1}""",
        *bind,
    )
    places, bind = {key: place for place, (_, key) in enumerate(newest)}, Params()
    listed = f"SELECT * FROM {bind.table('tenant_id uuid, id uuid', map(tuple, newest))}"
    query = f"{duplicates.sections_of_documents(model.space, listed)} LIMIT {most + 1}"
    in_order = ByShard(tx.conn, lambda row: places[row["document_id"]])
    rows = await fetch_all(in_order, duplicates.SectionVector, query, *bind)
    threshold = limits.duplicate_similarity or await tx.duplicate_threshold()
    keep = limits.duplicate_neighbors
    near = await asyncio.to_thread(duplicates.neighbours, model, rows[:most], threshold, keep)
    if near:
        await asyncio.to_thread(duplicates.offer, near, rows[:most])
    # Each pair is found from both ends, and two documents may share several sections.
    close = (await asyncio.to_thread(near.found))[: 10 * MAX_FINDINGS_PER_CHECK] if near else []
    pairs = await duplicates.confirm(tx.conn, model, close, threshold=threshold)
    settled = await queue.settled(tx)
    pairs = {pair: score for pair, score in pairs.items() if frozenset(pair) not in settled}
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


def _remark(tx: Tx, text: str, check: Check = "near_duplicate") -> Finding:
    return Finding(check=check, document_path="", message=text, tenant_id=tx.tenant_id)
