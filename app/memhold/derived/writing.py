"""Writes derived notes. None lasts longer than its sources, or is shown to more readers."""

import secrets
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from memhold.core import Tx
from memhold.derived.passages import Passage
from memhold.errors import Conflict
from memhold.storage import links, queries, writer
from memhold.storage.document import Document
from memhold.storage.drafts import Draft
from memhold.storage.paths import Path

# `derived_by` of what was made without a language model.
BY_RULE = "memhold"


async def write(
    tx: Tx, kind: str, draft: Draft, cited: Sequence[Passage], *, by: str, **attributes: Any
) -> Document:
    """Raises Conflict or NotFound if a source has changed since its passage was read."""
    sources = await lock_sources(tx, cited)
    # It takes their category, so that a key which may not read them cannot read it either.
    (category,) = {source.category for source in sources}
    columns = {
        **_inherited(tx, sources),
        **attributes,
        "derived_by": by,
        "metadata": {"derived": kind, "source_sections": [str(p.section_id) for p in cited]},
    }
    path = Path(category, _shared(sources, "subcategory"), f"{kind}-{secrets.token_hex(8)}")
    # As old as its oldest passage, so that it is withheld no later than that is.
    draft = draft.dated([min(passage.fresh_at for passage in cited)])
    document = (await writer.save(tx, path, draft, columns, expected_version=0)).document
    await writer.add_sources(tx, document.id, [source.id for source in sources])
    for source in sources:
        await links.link(tx, document.id, source.id, "derived_from", automatic=True)
    return document


async def lock_sources(tx: Tx, cited: Sequence[Passage]) -> list[Document]:
    versions = {passage.document_id: passage.version for passage in cited}
    sources = [await queries.lock(tx, document_id) for document_id in sorted(versions)]
    if any(source.version != versions[source.id] for source in sources):
        raise Conflict("a source changed meanwhile. Run this again.")
    return sources


async def sources_in_use(tx: Tx, kind: str, ids: Sequence[UUID]) -> set[UUID]:
    """Which of these notes already have a live derived note of this kind."""
    rows = await tx.conn.fetch(
        """SELECT v.source_id FROM derivations v
           JOIN documents d ON (d.tenant_id, d.id) = (v.tenant_id, v.document_id)
           WHERE v.tenant_id = $1 AND v.source_id = ANY ($2) AND d.state = 'live'
             AND d.metadata ->> 'derived' = $3""",
        *(tx.tenant_id, ids, kind),
    )
    return {source_id for (source_id,) in rows}


def _inherited(tx: Tx, sources: Sequence[Document]) -> dict[str, Any]:
    # A journal is never withheld, whatever its threshold.
    days = tx.live.stale_after_days
    strictest = min(sources, key=lambda row: (row.doc_type == "journal", days[row.doc_type]))
    sensitivity = sorted({tag for source in sources for tag in source.sensitivity})
    return {
        "doc_type": strictest.doc_type,
        "occurred_at": max(source.occurred_at for source in sources),
        "expires_at": min(filter(None, (row.expires_at for row in sources)), default=None),
        "sensitivity": sensitivity,
        # Every sensitive source has consent, or it would not have been read.
        "consent": bool(sensitivity),
        "owner": _shared(sources, "owner"),
        "project": _shared(sources, "project"),
    }


def _shared(sources: Sequence[Document], column: str) -> str | None:
    values = {getattr(source, column) for source in sources}
    return values.pop() if len(values) == 1 else None
