"""Edges between the documents of one tenant. Callers have checked access to both ends."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal
from uuid import UUID

from memhold.core.tx import Tx
from memhold.db.sql import Params, Row
from memhold.errors import Conflict, InvalidInput
from memhold.index.corpus import Corpus
from memhold.schemas import Maybe, Result
from memhold.storage import drafts, queries, writer
from memhold.storage.paths import Path
from memhold.storage.results import IfSet, State

LinkType = Literal[
    "supersedes", "relates_to", "derived_from", "supports", "contradicts", "causes", "depends_on",
    "refines", "example_of",
]  # fmt: skip

# A deleted document's edges are hidden, and come back with it.
LINKABLE: tuple[State, ...] = ("live", "archived")


class Linked(Result):
    id: UUID
    source_id: UUID
    target_id: UUID
    edge_type: LinkType
    target_archived: bool


class LinkView(Result):
    id: UUID
    source_id: UUID
    target_id: UUID
    edge_type: LinkType
    strength: float
    label: Maybe[str] = None
    automatic: IfSet[bool] = False
    created_at: datetime
    source_path: str
    source_title: str
    source_archived: IfSet[bool] = False
    target_path: str
    target_title: str
    target_archived: IfSet[bool] = False


async def link(
    tx: Tx,
    source_id: UUID,
    target_id: UUID,
    edge_type: LinkType,
    *,
    strength: float = 1,
    label: str | None = None,
    automatic: bool = False,
) -> Linked:
    """Repeating a link changes nothing, except that an automatic one becomes deliberate."""
    if source_id == target_id:
        raise InvalidInput("a document cannot be linked to itself; give two different ids")
    if edge_type == "supersedes":
        await one_superseder_at_a_time(tx)
    _, target = await lock_both(tx, source_id, target_id, states=LINKABLE)
    if edge_type == "supersedes":
        await _require_replaceable(tx, source_id, target_id)
        if target["state"] == "live":
            target = await writer.retire(tx, target, "archived")
    edge_id = await put(
        tx, source_id, target_id, edge_type, strength=strength, label=label, automatic=automatic
    )
    return Linked(
        id=edge_id,
        source_id=source_id,
        target_id=target_id,
        edge_type=edge_type,
        target_archived=target["state"] == "archived",
    )


async def unlink(tx: Tx, edge: Row) -> bool:
    """Says whether the target came back, as it does if nothing else supersedes it."""
    target_id = edge["target_id"]
    target = await queries.lock(tx, target_id, states=queries.ANY_STATE)
    await remove(tx, edge["id"])
    if edge["edge_type"] != "supersedes" or target["state"] != "archived":
        return False
    path = Path.parse(target["path"])
    if await _is_superseded(tx, target_id) or await writer.at_path(tx, path):
        return False
    draft = await drafts.prepare(await queries.content_of(tx, target))
    await writer.revise(tx, target, draft, {"state": "live"}, change="restore")
    return True


async def put(
    tx: Tx,
    source_id: UUID,
    target_id: UUID,
    edge_type: LinkType,
    *,
    strength: float,
    label: str | None,
    automatic: bool = False,
    overwrite: bool = False,
) -> UUID:
    """Just the row: unlike `link`, it checks nothing and archives nothing."""
    key = (tx.tenant_id, source_id, target_id, edge_type)
    edge_id: UUID = await tx.conn.fetchval(
        """INSERT INTO edges AS e
               (tenant_id, source_id, target_id, edge_type, strength, label, automatic)
           VALUES ($1, $2, $3, $4, $5, $6, $7)
           ON CONFLICT (tenant_id, source_id, target_id, edge_type) DO UPDATE
           SET strength = $5, label = $6, automatic = $7 WHERE $8 OR e.automatic AND NOT $7
           RETURNING id""",
        *(*key, strength, label, automatic, overwrite),
    ) or await tx.conn.fetchval(
        """SELECT id FROM edges
           WHERE (tenant_id, source_id, target_id, edge_type) = ($1, $2, $3, $4)""",
        *key,
    )
    return edge_id


async def remove(tx: Tx, edge_id: UUID) -> None:
    """Just the row: unlike `unlink`, it brings nothing back."""
    query = "DELETE FROM edges WHERE (tenant_id, id) = ($1, $2)"
    await tx.conn.execute(query, tx.tenant_id, edge_id)


async def relate(tx: Tx, source_id: UUID, strengths: Mapping[UUID, float], *, most: int) -> None:
    """Adds automatic edges to the strongest originals, unless the two are linked in any way."""
    await tx.conn.execute(
        """INSERT INTO edges (tenant_id, source_id, target_id, edge_type, strength, automatic)
           SELECT $1, $2, id, 'relates_to', strength, true FROM (
               SELECT d.id, strength FROM unnest($3::uuid[], $4::float8[]) near (id, strength)
               JOIN documents d ON (d.tenant_id, d.id) = ($1, near.id) WHERE d.derived_by IS NULL
               ORDER BY strength DESC, d.path LIMIT $5 FOR KEY SHARE OF d SKIP LOCKED
           ) n WHERE NOT EXISTS (SELECT FROM edges e WHERE e.tenant_id = $1
                                 AND (e.source_id, e.target_id) IN (($2, n.id), (n.id, $2)))
           ON CONFLICT DO NOTHING""",
        *(tx.tenant_id, source_id, list(strengths), list(strengths.values()), most),
    )


async def of_document(tx: Tx, document: Row, *, limit: int, offset: int) -> list[LinkView]:
    """In both directions, deliberate ones first. Those to an unreadable document are left out."""
    bind = Params()
    own = bind(document["id"])
    rows = await tx.conn.fetch(
        f"""SELECT e.*, source.path AS source_path, source.title AS source_title,
                   source.state = 'archived' AS source_archived, target.path AS target_path,
                   target.title AS target_title, target.state = 'archived' AS target_archived
            FROM edges e, {readable_end(tx, bind, "e.source_id")} source,
                 {readable_end(tx, bind, "e.target_id")} target
            WHERE e.tenant_id = {bind(document["tenant_id"])}
              AND (e.source_id = {own} OR e.target_id = {own})
            ORDER BY e.automatic, e.created_at, e.id LIMIT {bind(limit)} OFFSET {bind(offset)}""",
        *bind,
    )
    return [LinkView(**row) for row in rows]


def readable_end(tx: Tx, bind: Params, column: str, states: tuple[State, ...] = LINKABLE) -> str:
    """For a FROM list: the document that `column` of row `e` names, if the caller can read it."""
    return f"""LATERAL (SELECT d.path, d.title, d.state FROM documents d
        WHERE (d.tenant_id, d.id) = (e.tenant_id, {column})
          AND {Corpus(tx.readable).documents(bind, states=states)})"""


async def copy(tx: Tx, *, old_id: UUID, new_id: UUID) -> None:
    """Gives one document the deliberate edges of another, `supersedes` aside."""
    await tx.conn.execute(
        """INSERT INTO edges (tenant_id, source_id, target_id, edge_type, strength, label)
           SELECT $1, CASE source_id WHEN $2 THEN $3 ELSE source_id END,
                  CASE target_id WHEN $2 THEN $3 ELSE target_id END, edge_type, strength, label
           FROM edges
           WHERE tenant_id = $1 AND (source_id = $2 OR target_id = $2)
             AND $3 NOT IN (source_id, target_id) AND edge_type <> 'supersedes' AND NOT automatic
           ON CONFLICT DO NOTHING""",
        tx.tenant_id,
        old_id,
        new_id,
    )


async def lock_both(
    tx: Tx, first: UUID, second: UUID, *, states: tuple[State, ...] = queries.LIVE
) -> tuple[Row, Row]:
    """Always in the same order, so that two callers cannot deadlock."""
    locked = {key: await queries.lock(tx, key, states=states) for key in sorted([first, second])}
    return locked[first], locked[second]


async def one_superseder_at_a_time(tx: Tx) -> None:
    """Two edges that are each harmless could close a cycle together.

    Call it before locking any document, as every superseder does.
    """
    await tx.conn.execute("SELECT pg_advisory_xact_lock(hashtext($1))", f"edges:{tx.tenant_id}")


async def _require_replaceable(tx: Tx, source_id: UUID, target_id: UUID) -> None:
    cycle, derived = await tx.conn.fetchval(
        """WITH RECURSIVE older (id) AS (
               SELECT $3::uuid UNION SELECT target_id FROM older JOIN edges
               ON (tenant_id, source_id, edge_type) = ($1, older.id, 'supersedes')
           ), sources (id) AS (
               SELECT $2::uuid UNION SELECT source_id FROM sources JOIN derivations
               ON (tenant_id, document_id) = ($1, sources.id))
           SELECT ARRAY[$2 IN (SELECT id FROM older), $3 IN (SELECT id FROM sources)]""",
        tx.tenant_id,
        source_id,
        target_id,
    )
    if cycle:
        raise InvalidInput(
            "that would make a cycle: the target already supersedes the source. "
            "Remove that edge with unlink_documents first."
        )
    if derived:
        raise Conflict(
            "the source is derived from the target, and would be erased with it. "
            "Store its text as a note of your own, and link that."
        )


async def _is_superseded(tx: Tx, document_id: UUID) -> bool:
    return bool(
        await tx.conn.fetchval(
            """SELECT true FROM edges e
               JOIN documents d ON (d.tenant_id, d.id) = (e.tenant_id, e.source_id)
               WHERE (e.tenant_id, e.target_id, e.edge_type) = ($1, $2, 'supersedes')
                 AND d.state <> 'deleted' LIMIT 1""",
            tx.tenant_id,
            document_id,
        )
    )
