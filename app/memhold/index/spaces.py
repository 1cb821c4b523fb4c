"""Embedding spaces: each model's vectors live apart, so that they are never mixed."""

from dataclasses import dataclass, field

from memhold.db.sql import Connection, Row, fetch_row
from memhold.embeddings.base import Identity

# Beyond this a row no longer fits a page, and PostgreSQL must be free to move the vector out.
_LARGEST_INLINE = 3500
_LOCK = "hashtext('memhold.spaces')"


@dataclass(frozen=True)
class Space:
    id: int
    identity: Identity
    # When it was read. It is the same space in every state.
    state: str = field(default="active", compare=False)

    @property
    def table(self) -> str:
        return f"vectors_{self.id}"

    @property
    def has_vectors(self) -> bool:
        return self.identity.dimension > 0

    @classmethod
    def from_row(cls, row: Row) -> "Space":
        identity = Identity(row["provider"], row["model"], row["dimension"])
        return cls(row["id"], identity, row["state"])


async def in_state(conn: Connection, *states: str) -> list[Space]:
    rows = await conn.fetch(
        "SELECT * FROM embedding_spaces WHERE state = ANY ($1) ORDER BY id", states
    )
    return [Space.from_row(row) for row in rows]


async def in_use(conn: Connection) -> list[Space]:
    """The spaces that a write must keep up. They stay so until its transaction ends."""
    held = map(Space.from_row, await conn.fetch(f"SELECT * FROM hold_spaces({_LOCK})"))
    return [space for space in held if space.has_vectors]


async def lock(conn: Connection) -> None:
    """Waits for writes under way and holds back new ones, for adding or switching a space."""
    await conn.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")


async def create(conn: Connection, identity: Identity, *, state: str) -> Space:
    """Needs the tables' owner, and `lock`."""
    row = await fetch_row(
        conn,
        """INSERT INTO embedding_spaces (id, provider, model, dimension, state)
           SELECT coalesce(max(id), 0) + 1, $1, $2, $3, $4 FROM embedding_spaces RETURNING *""",
        identity.provider,
        identity.model,
        identity.dimension,
        state,
    )
    space = Space.from_row(row)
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


async def drop(conn: Connection, space: Space) -> None:
    await conn.execute(f"DROP TABLE IF EXISTS {space.table}")
    await conn.execute("DELETE FROM embedding_spaces WHERE id = $1", space.id)
