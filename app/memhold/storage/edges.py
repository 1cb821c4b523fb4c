"""Writes the table of links, and their history. Unlike `links`, it checks and archives nothing."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple
from uuid import UUID

from pydantic_core import to_jsonable_python

from memhold.core import Tx
from memhold.db.sql import Params, Row, by_key
from memhold.storage import actors
from memhold.storage.versions import Reverting

LinkType = Literal[
    "supersedes", "relates_to", "derived_from", "supports", "contradicts", "causes", "depends_on",
    "refines", "example_of",
]  # fmt: skip


# A deliberate link's strength and label, of an `edges` row named `e`. NULL for any other.
DETAILS = """CASE WHEN NOT (e.automatic OR e.in_text)
                  THEN jsonb_build_object('strength', e.strength, 'label', e.label) END"""
_RETURNED = "e.id, source_id, target_id, edge_type, strength, label, automatic, in_text"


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
    reverting: Reverting | None = None,
) -> UUID:
    """An existing link changes only with `overwrite`, or by becoming deliberate."""
    key = (tx.tenant_id, source_id, target_id, edge_type)
    held = "FROM edges e WHERE (tenant_id, source_id, target_id, edge_type) = ($1, $2, $3, $4)"
    old = await tx.conn.fetchrow(f"SELECT {_RETURNED} {held}", *key)
    new = await tx.conn.fetchrow(
        f"""INSERT INTO edges AS e
                (tenant_id, source_id, target_id, edge_type, strength, label, automatic)
            VALUES ($1, $2, $3, $4, $5, $6, $7)
            ON CONFLICT (tenant_id, source_id, target_id, edge_type) DO UPDATE
            SET strength = $5, label = $6, automatic = $7, in_text = false
            WHERE $8 OR (e.automatic OR e.in_text) AND NOT $7
            RETURNING {_RETURNED}""",
        *(*key, strength, label, automatic, overwrite),
    )
    await _record(tx, [_change(old, new)] if new else [], reverting)
    edge_id: UUID = new["id"] if new else await tx.conn.fetchval(f"SELECT id {held}", *key)
    return edge_id


async def remove(tx: Tx, *edge_ids: UUID, reverting: Reverting | None = None) -> None:
    """A link that the source's text makes stays, or comes back in place of a deliberate one."""
    chosen = "FROM edges e WHERE tenant_id = $1 AND id = ANY ($2) AND NOT in_text"
    await tx.conn.execute(
        f"SELECT queue_relink(tenant_id, source_id) {chosen} AND NOT automatic",
        *(tx.tenant_id, edge_ids),
    )
    rows = await tx.conn.fetch(f"DELETE {chosen} RETURNING {_RETURNED}", tx.tenant_id, edge_ids)
    await _record(tx, [_change(row, None) for row in rows], reverting)


async def remove_superseding(tx: Tx, tenant_id: UUID, target_id: UUID) -> None:
    query = f"""DELETE FROM edges e WHERE (tenant_id, target_id, edge_type) = ($1, $2, 'supersedes')
                RETURNING {_RETURNED}"""
    rows = await tx.conn.fetch(query, tenant_id, target_id)
    await _record(tx, [_change(row, None) for row in rows])


async def relabel(tx: Tx, document_id: UUID, rewrite: Callable[[str], str]) -> bool:
    """For erasing secrets, so it rewrites the history of the note's links too. True if any."""
    own, key = "tenant_id = $1 AND (source_id = $2 OR target_id = $2)", (tx.tenant_id, document_id)
    rows = await tx.conn.fetch(
        f"""SELECT label FROM edges WHERE {own} UNION
            SELECT unnest(ARRAY[old ->> 'label', new ->> 'label', project])
            FROM link_changes WHERE {own}""",
        *key,
    )
    pairs = await asyncio.to_thread(lambda: [(old, rewrite(old)) for (old,) in rows if old])
    changes = [(*key, old, new) for old, new in pairs if new != old]
    statements = [
        f"UPDATE edges SET label = $4 WHERE {own} AND label = $3",
        f"UPDATE link_changes SET project = $4 WHERE {own} AND project = $3",
        *(
            f"""UPDATE link_changes SET {side} = {side} || jsonb_build_object('label', $4::text)
                WHERE {own} AND {side} ->> 'label' = $3"""
            for side in ("old", "new")
        ),
    ]
    for statement in statements if changes else ():
        await tx.conn.executemany(statement, changes)
    return bool(changes)


async def relate(tx: Tx, source_id: UUID, strengths: Mapping[UUID, float], *, most: int) -> None:
    """Adds automatic links to the closest notes, except derived or already linked ones."""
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


async def copy(tx: Tx, *, old_id: UUID, new_id: UUID) -> list[UUID]:
    """Gives one document the deliberate links of another, except `supersedes`. Returns the new."""
    added = await tx.conn.fetch(
        f"""INSERT INTO edges AS e (tenant_id, source_id, target_id, edge_type, strength, label)
           SELECT $1, CASE WHEN source_id = $2 THEN $3 ELSE source_id END,
                  CASE WHEN target_id = $2 THEN $3 ELSE target_id END, edge_type, strength, label
           FROM edges
           WHERE tenant_id = $1 AND (source_id = $2 OR target_id = $2)
             AND $3 NOT IN (source_id, target_id) AND edge_type <> 'supersedes'
             AND NOT (automatic OR in_text)
           ON CONFLICT (tenant_id, source_id, target_id, edge_type) DO UPDATE
           SET strength = excluded.strength, label = excluded.label, in_text = false WHERE e.in_text
           RETURNING {_RETURNED}""",
        tx.tenant_id,
        old_id,
        new_id,
    )
    await _record(tx, [_change(None, row) for row in added])
    return [row["id"] for row in added]


class _Change(NamedTuple):
    source_id: UUID
    target_id: UUID
    edge_type: LinkType
    # As `DETAILS` gives them.
    old: dict[str, Any] | None
    new: dict[str, Any] | None


def _change(old: Row | None, new: Row | None) -> _Change:
    def details(row: Row | None) -> dict[str, Any] | None:
        if row and not (row["automatic"] or row["in_text"]):
            return {"strength": row["strength"], "label": row["label"]}
        return None

    link = old or new
    assert link
    ends = link["source_id"], link["target_id"], link["edge_type"]
    return _Change(*ends, details(old), details(new))


async def _record(tx: Tx, made: Sequence[_Change], reverting: Reverting | None = None) -> None:
    """Keeps the history of deliberate links. The lock on each edge orders its versions."""
    changes = [each._asdict() for each in made if each.old != each.new]
    if not (changes and tx.live.history_enabled):
        return
    bind = Params()
    tenant = bind(tx.tenant_id, "uuid")
    columns = {
        "tenant_id": tenant,
        **{name: f"c.{name}" for name in _Change._fields},
        "version": f"""(SELECT coalesce(max(version), 0) + 1 FROM link_changes
                        WHERE (tenant_id, source_id, target_id, edge_type)
                            = ({tenant}, c.source_id, c.target_id, c.edge_type))""",
        "project": f"(SELECT project FROM {by_key('documents', tenant, 'c.source_id')} d)",
        **actors.of_caller(tx, bind),
        **{name: bind(value) for name, value in (reverting._asdict() if reverting else {}).items()},
    }
    given = bind(to_jsonable_python(changes), "jsonb")
    await tx.conn.execute(
        f"""INSERT INTO link_changes ({", ".join(columns)}) SELECT {", ".join(columns.values())}
            FROM jsonb_to_recordset({given})
                 AS c (source_id uuid, target_id uuid, edge_type text, old jsonb, new jsonb)""",
        *bind,
    )
