"""Who made a change: their name, and from a name, label, email or id to their changes.

A change records its `actor` (a person's email, or a service's id) and the key or OAuth connection
that was used. Names are looked up when they are shown, among former people and keys too.
"""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field, StringConstraints

from memhold.core import Tx
from memhold.db.sql import Params, Row, fetch_all
from memhold.errors import InvalidInput, NotFound
from memhold.schemas import as_uuid

MAX_CHOICES = 10

ActorName = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=600),
    Field(description="A person's name or email, a key's label, a client's name, or an id"),
]


@dataclass(frozen=True)
class Actor:
    id: str
    name: str
    # As changes record it.
    actor: str
    # None for all of their keys and connections.
    credential_ids: list[UUID] | None
    created_at: datetime | None

    def made(self, bind: Params, row: str) -> str:
        """A condition on a row with `actor` and `credential_id`."""
        if self.credential_ids is None:
            return f"{row}.actor = {bind(self.actor)}"
        keys = bind(self.credential_ids, "uuid[]")
        return f"({row}.actor = {bind(self.actor)} AND {row}.credential_id = ANY ({keys}))"


def of_caller(tx: Tx, bind: Params) -> dict[str, str]:
    """The columns that record who makes a change."""
    return {
        "actor": bind(tx.signature.actor, "text"),
        "credential_id": bind(tx.signature.credential_id, "uuid"),
    }


async def named(tx: Tx, rows: Iterable[Row]) -> list[dict[str, Any]]:
    """Rows with an `actor` and a `credential_id`, which gives way to their name, `by`.

    A statement of its own, since on Citus the notes and the accounts lie on different machines.
    """
    found = [dict(row) for row in rows]
    bind, pairs = Params(), {(row["actor"], row["credential_id"]) for row in found}
    text = f"SELECT *, shown_name(actor, id) FROM {bind.table('actor text, id uuid', pairs)}"
    names = {row[:2]: row[2] for row in await tx.conn.fetch(text, *bind)} if pairs else {}
    for row in found:
        row["by"] = names[row["actor"], row.pop("credential_id")]
    return found


# A rotated key keeps its label, so the like-named keys of one service are one choice.
_NAMED = """
WITH used AS (
    SELECT c.id, c.label, c.created_at, coalesce(u.email, c.subject_id) AS actor,
           c.kind = 'key' AND u.id IS NULL AS of_service,
           c.id = $2 OR c.kind = 'key' AND u.id IS NULL AND named.id IS NOT NULL AS by_id
    FROM known_credentials c LEFT JOIN known_users u ON u.id::text = c.subject_id
    LEFT JOIN known_credentials named
        ON (named.id, named.subject_id, named.label) = ($2, c.subject_id, c.label)
    WHERE c.kind <> 'session'
      AND (named.id IS NOT NULL OR strpos(lower($1), lower(btrim(c.label))) > 0))
SELECT (array_agg(id::text ORDER BY created_at DESC))[1] AS id, name, actor,
       array_agg(id) AS credential_ids, max(created_at) AS created_at
FROM used, shown_name(actor, id) name
WHERE by_id OR lower($1) IN (lower(btrim(label)), lower(name))
GROUP BY actor, name, CASE WHEN NOT of_service THEN id END
UNION ALL
SELECT actor, shown_name(actor, NULL), actor, NULL, NULL FROM (
    SELECT email AS actor FROM known_users WHERE id = $2 OR lower(name) = lower($1)
    UNION SELECT lower($1)) whole
ORDER BY created_at DESC, id"""
# A client's name can fit a connection of every user, so only the tenant's writers are tried.
_WROTE = """SELECT who FROM unnest($2::text[]) who
WHERE EXISTS (SELECT FROM document_versions WHERE (actor, tenant_id) = (who, $1))
   OR EXISTS (SELECT FROM link_changes WHERE (actor, tenant_id) = (who, $1))"""


async def find(tx: Tx, wanted: str, is_known: Callable[[Actor], Awaitable[bool]]) -> Actor:
    """`is_known` says whether the caller can see a change of theirs. Nobody else is ever named."""
    fitting = await fetch_all(tx.conn, Actor, _NAMED, wanted, as_uuid(wanted))
    rows = await tx.conn.fetch(_WROTE, tx.tenant_id, [each.actor for each in fitting])
    writers, found = {who for (who,) in rows}, list[Actor]()
    for actor in fitting:
        if len(found) < MAX_CHOICES and actor.actor in writers and await is_known(actor):
            found.append(actor)
    if not found:
        raise NotFound(
            f"this tenant has no change on record by {wanted[:100]!r}. "
            "list_activity without an actor shows who has made some.",
            for_people="Nobody of that name has changed anything here.",
            actor=wanted,
        )
    # The exact id or email of one is never taken for the name or label of another.
    exact = [actor for actor in found if actor.id == wanted.lower()]
    if len(exact or found) > 1:
        choices = [{"id": actor.id, "name": _told_apart(actor)} for actor in found]
        listed = "; ".join(f"{choice['id']} for {choice['name']}" for choice in choices)
        raise InvalidInput(
            f"{wanted[:100]!r} fits several actors. Give one of these: {listed}.",
            for_people="That name fits several people or keys. Choose one on the Activity page.",
            choices=choices,
        )
    return (exact or found)[0]


def _told_apart(actor: Actor) -> str:
    if actor.created_at:
        return f"{actor.name}, made {actor.created_at:%Y-%m-%d %H:%M} UTC"
    return actor.name if actor.name == actor.actor else f"{actor.name}, {actor.actor}"
