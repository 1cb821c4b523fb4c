"""Stores one imported link, once all the notes are in."""

from uuid import UUID

from memhold.core import Tx
from memhold.storage import links, text_links, writer
from memhold.storage.edges import LinkType
from memhold.transfer.importing import ledger, notices, queue
from memhold.transfer.importing.ledger import Run
from memhold.transfer.importing.storing import Outcome, moved_from
from memhold.transfer.records import MAX_LINK_LABEL, End, Link


async def store_link(tx: Tx, run: Run, link: Link) -> Outcome:
    if link.edge_type == "mention":
        return await _check_mention(tx, run.id, link.target)
    ends = []
    for end in (link.source, link.target):
        if (found := await _find(tx, run.id, end)) is None:
            reason = f"its link leads nowhere: no imported note is called {end.shown!r:.200}"
            return Outcome("skipped", reason=reason)
        ends.append(found)
    source, target = ends
    if source == target:
        return Outcome("skipped", reason="a note cannot be linked to itself")
    if link.edge_type == "derivation":
        if not run.options.dry_run:
            await writer.add_sources(tx, source, [target])
        return Outcome("created")
    return await _link(tx, run, link, source, target, link.edge_type)


async def _link(
    tx: Tx, run: Run, link: Link, source: UUID, target: UUID, edge_type: LinkType
) -> Outcome:
    key = ledger.link_key(source, target, edge_type)
    ends = "(tenant_id, source_id, target_id, edge_type) = ($1, $2, $3, $4)"
    # A link whose history starts with its removal is older than the ledger.
    query = f"""SELECT
        EXISTS (SELECT FROM edges WHERE {ends} AND ($5 OR NOT (automatic OR in_text))),
        EXISTS (SELECT FROM imported_keys WHERE (tenant_id, key) = ($1, $6)),
        EXISTS (SELECT FROM link_changes WHERE {ends} AND version = 1 AND new IS NULL),
        ARRAY(SELECT (SELECT state FROM documents WHERE (tenant_id, id) = ($1, wanted))
              FROM unnest(ARRAY[$2, $3]) wanted)"""
    values = (tx.tenant_id, source, target, edge_type, link.automatic, key)
    ((linked, imported, removed, states),) = await tx.conn.fetch(query, *values)
    if not linked and "deleted" in states:
        return Outcome("skipped", reason=notices.LINK_END_DELETED)
    if not linked and (imported or removed) and not run.forced:
        return Outcome("skipped", reason=notices.LINK_REMOVED)
    archives = edge_type == "supersedes" and not linked
    if archives and not run.forced and await ledger.is_edited(tx, target):
        return Outcome("skipped", reason=notices.LINK_WOULD_ARCHIVE)
    if not (imported or run.options.dry_run):
        await ledger.remember_link(tx, key)
    if not (linked or run.options.dry_run):
        await links.link(
            tx,
            source,
            target,
            edge_type,
            strength=link.strength,
            label=link.label and link.label[:MAX_LINK_LABEL],
            automatic=link.automatic,
        )
        if edge_type == "supersedes":
            await ledger.superseded(tx, target)
    return Outcome("skipped" if linked else "created")


async def _check_mention(tx: Tx, import_id: UUID, end: End) -> Outcome:
    if any(await queue.named(tx, import_id, [end])) or await text_links.is_named(tx, end.names):
        return Outcome("created")
    reason = f"its link leads nowhere yet: no note is called {end.shown!r:.200}"
    return Outcome("skipped", reason=reason)


async def _find(tx: Tx, import_id: UUID, end: End) -> UUID | None:
    (found,) = await queue.named(tx, import_id, [end])
    if found is None and end.path and tx.subject.may_use(end.path.partition("/")[0]):
        query = """SELECT id, created_at FROM documents
                   WHERE (tenant_id, path) = ($1, $2) AND (state = 'live' OR
                         state = 'archived' AND created_at = $3)
                   ORDER BY created_at IS DISTINCT FROM $3 LIMIT 1"""
        row = await tx.conn.fetchrow(query, tx.tenant_id, end.path, end.created_at)
        found, created_at = row or (None, None)
        if created_at != end.created_at and (
            moved := await moved_from(tx, end.path, end.created_at)
        ):
            return moved.id
    return found
