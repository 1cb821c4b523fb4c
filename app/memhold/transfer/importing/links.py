"""Finds the two ends of an imported link, and joins them."""

import hashlib
from collections.abc import Iterable
from uuid import UUID

from memhold.core.tx import Tx
from memhold.storage import links, writer
from memhold.transfer.importing.notes import Outcome
from memhold.transfer.records import MAX_LINK_LABEL, End, Link, Note


async def remember(tx: Tx, import_id: UUID, note: Note, document_id: UUID, position: int) -> None:
    await tx.conn.execute(
        """INSERT INTO import_names SELECT $1, $2, name, rank, $3, $4
           FROM unnest($5::bytea[]) WITH ORDINALITY given (name, rank)""",
        *(tx.tenant_id, import_id, position, document_id),
        _digests([*note.names, f"at:{note.location}"]),
    )


async def forget_names(tx: Tx, import_id: UUID) -> None:
    """Their last use is to tie each problem to the document that came from the same place."""
    await tx.conn.execute(
        """UPDATE import_problems p SET document_id = (
               SELECT d.id FROM import_names n
               JOIN documents d ON (d.tenant_id, d.id) = (n.tenant_id, n.document_id)
               WHERE (n.tenant_id, n.import_id) = ($1, $2)
                 AND n.name = sha256(convert_to('at:' || p.location, 'UTF8'))
               LIMIT 1 FOR KEY SHARE OF d)
           WHERE (tenant_id, import_id) = ($1, $2)""",
        *(tx.tenant_id, import_id),
    )
    query = "DELETE FROM import_names WHERE (tenant_id, import_id) = ($1, $2)"
    await tx.conn.execute(query, tx.tenant_id, import_id)


async def store(tx: Tx, import_id: UUID, link: Link, *, dry_run: bool) -> Outcome:
    ends = []
    for end in (link.source, link.target):
        if (found := await _find(tx, import_id, end)) is None:
            reason = f"its link leads nowhere: no imported note is called {end.shown!r:.200}"
            return Outcome("skipped", reason=reason)
        ends.append(found)
    source, target = ends
    if source == target:
        return Outcome("skipped", reason="a note cannot be linked to itself")
    if link.edge_type == "derivation":
        if not dry_run:
            await writer.add_sources(tx, source, [target])
        return Outcome("created")
    if await tx.conn.fetchval(
        """SELECT true FROM edges
           WHERE (tenant_id, source_id, target_id, edge_type) = ($1, $2, $3, $4)
             AND ($5 OR NOT automatic)""",
        *(tx.tenant_id, source, target, link.edge_type, link.automatic),
    ):
        return Outcome("skipped")
    if not dry_run:
        await links.link(
            tx,
            source,
            target,
            link.edge_type,
            strength=link.strength,
            label=link.label and link.label[:MAX_LINK_LABEL],
            automatic=link.automatic,
        )
    return Outcome("created")


async def _find(tx: Tx, import_id: UUID, end: End) -> UUID | None:
    found: UUID | None = await tx.conn.fetchval(
        """SELECT n.document_id FROM unnest($3::bytea[]) WITH ORDINALITY wanted (name, choice),
           LATERAL (SELECT document_id FROM import_names
                    WHERE (tenant_id, import_id, name) = ($1, $2, wanted.name)
                    ORDER BY rank, position LIMIT 1) n
           ORDER BY choice LIMIT 1""",
        *(tx.tenant_id, import_id, _digests(end.names)),
    )
    if found is None and end.path and tx.subject.may_use(end.path.partition("/")[0]):
        found = await tx.conn.fetchval(
            """SELECT id FROM documents
               WHERE (tenant_id, path) = ($1, $2) AND (state = 'live' OR
                     state = 'archived' AND created_at = $3)
               ORDER BY created_at IS DISTINCT FROM $3 LIMIT 1""",
            *(tx.tenant_id, end.path, end.created_at),
        )
    return found


def _digests(names: Iterable[str]) -> list[bytes]:
    return [hashlib.sha256(name.encode()).digest() for name in names]
