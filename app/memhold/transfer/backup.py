"""A whole instance in one file, and back into any PostgreSQL.

The file is a zip: `manifest.json`, and each table's rows in COPY's text form. Tables are found in
the catalogue, so one that a migration adds is backed up without anyone having to remember it.
"""

import hashlib
import zipfile
import zlib
from contextlib import nullcontext
from datetime import datetime
from graphlib import TopologicalSorter
from pathlib import Path
from typing import BinaryIO, Literal, cast
from uuid import uuid4

import asyncpg
from pydantic import BaseModel

from memhold.db.address import connect_arguments, connected, verify_database
from memhold.db.citus import layout
from memhold.db.citus.snapshots import one_moment
from memhold.db.migrate import latest_revision, migrate, schema_revision
from memhold.db.revisions import upgrade
from memhold.db.sql import SCHEMA_LOCK, Connection, fetch_all
from memhold.embeddings.base import Identity
from memhold.errors import Conflict, InvalidInput
from memhold.index import spaces
from memhold.transfer.files import whole_file
from memhold.transfer.sync.entries import RESTART_FEEDS

MANIFEST = "manifest.json"
VERSION = 1

# Makes COPY's text the same on every server. The operator flag lifts row-level security.
SESSION = """SET LOCAL memhold.operator = 'on'; SET LOCAL statement_timeout = 0;
    SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres;
    SET LOCAL extra_float_digits = 3"""
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, asyncpg.DataError)


class Table(BaseModel):
    name: str
    columns: list[str]
    rows: int = 0

    @property
    def entry(self) -> str:
        return f"tables/{self.name}.copy"


class Manifest(BaseModel):
    format: Literal["memhold-backup"] = "memhold-backup"
    version: int = VERSION
    created_at: datetime
    schema_revision: str
    master_key_digest: str
    spaces: dict[int, Identity]
    tables: list[Table]

    def summary(self) -> str:
        rows = {table.name: table.rows for table in self.tables}
        return (
            f"{rows['documents']:,} documents of {rows['tenants']:,} tenants "
            f"({sum(rows.values()):,} rows in all)"
        )

    def was_made_with(self, master_key: bytes) -> bool:
        return self.master_key_digest == _key_digest(master_key)


async def back_up(url: str, path: Path, *, master_key: bytes) -> Manifest:
    """Reads one snapshot, so servers can go on working."""
    await verify_database(url)
    arguments = connect_arguments(url)
    async with connected(arguments) as conn:
        is_distributed = await layout.is_distributed(conn)
        async with conn.transaction(isolation="repeatable_read", readonly=True):
            await conn.execute(SESSION)
            with (
                whole_file(path) as file,
                zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            ):
                async with one_moment(conn, arguments) if is_distributed else nullcontext():
                    described = await _describe(conn, master_key)
                    for table in described.tables:
                        await _copy_out(conn, table, archive)
                archive.writestr(MANIFEST, described.model_dump_json(indent=2))
    return described


async def restore(url: str, path: Path, *, replace: bool) -> Manifest:
    """One transaction loads it into the schema that it came from, which is then migrated."""
    backup = read_manifest(path)
    await verify_database(url)
    arguments = connect_arguments(url)
    conn = await asyncpg.connect(**arguments)
    try:
        current, wanted = await schema_revision(conn) or "", backup.schema_revision
        if current > wanted:
            raise Conflict(
                f"the backup has schema {wanted}, and this database already has {current}. "
                "Restore into a new database or data folder, before a server has run on it."
            )
        if current < wanted:
            await upgrade(arguments, wanted)
        async with conn.transaction():
            await conn.execute(SCHEMA_LOCK)
            await conn.execute(SESSION)
            await _make_room(conn, backup, replace=replace)
            with zipfile.ZipFile(path) as archive:
                for table in await _parents_first(conn, backup.tables):
                    await _copy_in(conn, table, archive)
            await _reset_counters(conn, backup)
    except (*_DAMAGED, asyncpg.IntegrityConstraintViolationError) as error:
        raise InvalidInput(
            f"{path} is damaged, so nothing was restored. Use another copy."
        ) from error
    except asyncpg.InsufficientPrivilegeError as error:
        raise InvalidInput(
            f"{error.args[0]}. The user in DATABASE_URL must own the database and its tables."
        ) from error
    finally:
        await conn.close()
    await migrate(arguments)
    return backup


def read_manifest(path: Path) -> Manifest:
    try:
        with zipfile.ZipFile(path) as archive:
            found = Manifest.model_validate_json(archive.read(MANIFEST))
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from error
    except (*_DAMAGED, ValueError) as error:
        raise InvalidInput(
            f"{path} is not a whole memhold backup. If it is an export, use `memhold import`."
        ) from error
    if found.version > VERSION or found.schema_revision > latest_revision():
        raise InvalidInput(f"{path} was written by a newer memhold. Upgrade this one first.")
    return found


async def _describe(conn: asyncpg.Connection, master_key: bytes) -> Manifest:
    if (revision := await schema_revision(conn)) is None:
        raise InvalidInput("this database holds no memhold; check DATABASE_URL and MEMORY_DATA_DIR")
    known = await spaces.in_state(cast(Connection, conn), *spaces.STATES)
    return Manifest(
        created_at=await conn.fetchval("SELECT now()"),
        schema_revision=revision,
        master_key_digest=_key_digest(master_key),
        spaces={space.id: space.identity for space in known},
        tables=await _tables(conn),
    )


async def _copy_out(conn: asyncpg.Connection, table: Table, archive: zipfile.ZipFile) -> None:
    query = f"SELECT {', '.join(map(_quoted, table.columns))} FROM {_quoted(table.name)}"
    with archive.open(table.entry, "w", force_zip64=True) as entry:
        status = await conn.copy_from_query(query, output=cast(BinaryIO, entry))
    table.rows = int(status.split()[-1])


async def _make_room(conn: asyncpg.Connection, backup: Manifest, *, replace: bool) -> None:
    await conn.execute("LOCK documents, credentials")
    in_use = "SELECT EXISTS (SELECT id FROM documents) OR EXISTS (SELECT id FROM credentials)"
    if not replace and await conn.fetchval(in_use):
        raise Conflict("this database holds notes or keys. Pass --replace to erase them.")
    pooled = cast(Connection, conn)
    for space in await spaces.in_state(pooled, *spaces.STATES):
        await spaces.drop(pooled, space)
    names = {table.name for table in backup.tables}
    for number, identity in backup.spaces.items():
        if (space := spaces.Space(number, identity)).table in names:
            await spaces.create_table(pooled, space)
    if unknown := names - {table.name for table in await _tables(conn)}:
        raise InvalidInput(
            f"the backup has tables that are not memhold's: {', '.join(sorted(unknown))}. "
            "Create them here first."
        )
    if await layout.is_distributed(conn):
        names.add("tenant_labels")
    await conn.execute(f"TRUNCATE {', '.join(map(_quoted, names))}")


async def _parents_first(conn: asyncpg.Connection, tables: list[Table]) -> list[Table]:
    by_name = {table.name: table for table in tables}
    order = TopologicalSorter[str](dict.fromkeys(by_name, ()))
    order.add("tenant_labels", "tenants")
    for child, parent in await conn.fetch(
        """SELECT conrelid::regclass::text, confrelid::regclass::text FROM pg_constraint
           WHERE contype = 'f' AND conrelid <> confrelid"""
    ):
        order.add(child, parent)
    return [by_name[name] for name in order.static_order() if name in by_name]


async def _copy_in(conn: asyncpg.Connection, table: Table, archive: zipfile.ZipFile) -> None:
    name = _quoted(table.name)
    # COPY refuses a table under row-level security. NO FORCE exempts only the owner.
    forced = await conn.fetchval(
        "SELECT relforcerowsecurity FROM pg_class WHERE oid = $1::text::regclass", name
    )
    await conn.execute(f"ALTER TABLE {name} NO FORCE ROW LEVEL SECURITY")
    if table.name != "tenants":  # on Citus a trigger there fills `tenant_labels`
        await conn.execute(f"ALTER TABLE {name} DISABLE TRIGGER USER")
    with archive.open(table.entry) as entry:
        rows = cast(BinaryIO, entry)
        status = await conn.copy_to_table(table.name, source=rows, columns=table.columns)
    if int(status.split()[-1]) != table.rows:
        raise zipfile.BadZipFile(f"{table.name} lacks rows")
    await conn.execute(f"ALTER TABLE {name} ENABLE TRIGGER USER")
    if forced:
        await conn.execute(f"ALTER TABLE {name} FORCE ROW LEVEL SECURITY")
    await conn.execute(f"ANALYZE {name}")


async def _reset_counters(conn: asyncpg.Connection, backup: Manifest) -> None:
    for table in backup.tables:
        for column, sequence in await conn.fetch(
            """SELECT name, sequence FROM unnest($2::text[]) name,
               pg_get_serial_sequence($1, name) sequence WHERE sequence IS NOT NULL""",
            _quoted(table.name),
            table.columns,
        ):
            await conn.execute(
                f"SELECT setval($1::text, max({_quoted(column)})) FROM {_quoted(table.name)}",
                sequence,
            )
    # Syncing clients may have seen changes that this instance no longer has.
    if any(table.name == "feeds" for table in backup.tables):
        await conn.execute(RESTART_FEEDS, uuid4())


def _key_digest(master_key: bytes) -> str:
    return hashlib.sha256(b"memhold backup\0" + master_key).hexdigest()[:16]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


async def _tables(conn: asyncpg.Connection) -> list[Table]:
    """All but the schema's revision, which the manifest holds, and the list of running servers."""
    return await fetch_all(
        cast(Connection, conn),
        Table,
        """SELECT c.relname AS name, array_agg(a.attname::text ORDER BY a.attnum) AS columns
           FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
           WHERE c.relnamespace = quote_ident(current_schema)::regnamespace AND c.relkind = 'r'
             AND c.relname NOT IN ('alembic_version', 'servers') AND c.relname !~ $1
             AND pg_has_role(c.relowner, 'USAGE')
             AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
             AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e')
           GROUP BY 1 ORDER BY 1""",
        layout.OWN_TABLES,
    )
