"""Embedding spaces: each model's vectors live apart, so that they are never mixed."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field
from datetime import timedelta
from typing import Any

from memhold.db.citus import layout
from memhold.db.sql import Connection, fetch_all
from memhold.embeddings.base import Identity

STATES = ("active", "building", "retired")
# Beyond this many dimensions a row does not fit a page, so the vector is stored out of line.
_LARGEST_INLINE = 3500
_COLUMNS = "id AS key, provider, model, dimension, state"
_LOCK = "hashtext('memhold.spaces')"
HELD = f"""(SELECT jsonb_agg(jsonb_build_array(id, provider, model, dimension, state))
            FROM hold_spaces({_LOCK}))"""


@dataclass(frozen=True)
class Space:
    id: int
    identity: Identity
    # As it was when read. Equality ignores it.
    state: str = field(default="active", compare=False)

    @property
    def table(self) -> str:
        return f"vectors_{self.id}"

    @property
    def has_vectors(self) -> bool:
        return self.identity.dimension > 0


async def in_state(conn: Connection, *states: str) -> list[Space]:
    text = f"SELECT {_COLUMNS} FROM embedding_spaces WHERE state = ANY ($1) ORDER BY id"
    return await fetch_all(conn, _space, text, states)


async def in_use(conn: Connection) -> list[Space]:
    """The spaces that a write must keep up to date. They stay so until its transaction ends."""
    return with_vectors(await conn.fetchval(f"SELECT {HELD}"))


def with_vectors(held: Iterable[Sequence[Any]] | None) -> list[Space]:
    """`in_use`, from the value of `HELD`."""
    return [space for row in held or () if (space := _space(*row)).has_vectors]


async def lock(conn: Connection) -> None:
    """Waits for writes under way and holds back new ones, for adding or switching a space."""
    await conn.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")


async def create(conn: Connection, identity: Identity, *, state: str) -> Space:
    """Needs the tables' owner, and `lock`."""
    text = """INSERT INTO embedding_spaces (id, provider, model, dimension, state)
              SELECT coalesce(max(id), 0) + 1, $1, $2, $3, $4 FROM embedding_spaces RETURNING id"""
    space = Space(await conn.fetchval(text, *astuple(identity), state), identity, state)
    if space.has_vectors:
        await create_table(conn, space)
    return space


async def create_table(conn: Connection, space: Space) -> None:
    storage = "PLAIN" if space.identity.dimension <= _LARGEST_INLINE else "EXTERNAL"
    await conn.execute(f"""
        CREATE TABLE {space.table} (
            tenant_id uuid NOT NULL,
            section_id uuid NOT NULL,
            document_id uuid NOT NULL,
            piece integer NOT NULL,
            start_at integer NOT NULL,
            end_at integer NOT NULL,
            embedding halfvec({space.identity.dimension}) NOT NULL,
            PRIMARY KEY (tenant_id, section_id, piece),
            FOREIGN KEY (tenant_id, section_id) REFERENCES sections ON DELETE CASCADE
        ) WITH (autovacuum_vacuum_scale_factor = 0.02,
                autovacuum_vacuum_insert_scale_factor = 0.02,
                -- A parallel graph build needs more shared memory than a container has.
                parallel_workers = 0);
        ALTER TABLE {space.table} ALTER embedding SET STORAGE {storage};
        CREATE INDEX ON {space.table} (document_id, tenant_id);
        CALL protect_table('{space.table}', 'document_id');
    """)
    await layout.shard_new_tables(conn)


async def replace_all(conn: Connection, identity: Identity) -> Space:
    """For a database with no notes. Needs `lock`."""
    await conn.execute("UPDATE embedding_spaces SET state = 'retired'")
    space = await create(conn, identity, state="active")
    # Dropped only now, so that the new space cannot take an id that a running server knows.
    for unused in await in_state(conn, "retired"):
        await drop(conn, unused)
    return space


async def activate(conn: Connection, space: Space, *, keep_old: timedelta) -> None:
    """Retires the active space, whose vectors stay for `keep_old`. Needs `lock`."""
    await conn.execute(
        """UPDATE embedding_spaces SET state = 'retired', drop_vectors_at = now() + $1
           WHERE state = 'active'""",
        keep_old,
    )
    await conn.execute("UPDATE embedding_spaces SET state = 'active' WHERE id = $1", space.id)


async def drop_old_vectors(conn: Connection) -> None:
    """The space's row stays, so that a server with the previous settings still boots."""
    due = f"""UPDATE embedding_spaces SET drop_vectors_at = NULL
              WHERE drop_vectors_at <= now() AND id NOT IN (SELECT space_id FROM servers)
              RETURNING {_COLUMNS}"""
    for space in await fetch_all(conn, _space, due):
        await conn.execute(f"DROP TABLE IF EXISTS {space.table}")


async def drop(conn: Connection, space: Space) -> None:
    await conn.execute(f"DROP TABLE IF EXISTS {space.table}")
    await conn.execute("DELETE FROM embedding_spaces WHERE id = $1", space.id)


def _space(key: int, provider: str, model: str, dimension: int, state: str) -> Space:
    return Space(key, Identity(provider, model, dimension), state)
