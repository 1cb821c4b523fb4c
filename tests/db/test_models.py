import re
from typing import Literal, get_args, get_origin

import asyncpg
import pytest
from sqlalchemy import create_mock_engine

from memhold.db.address import connect_arguments
from memhold.db.migrate import migrate
from memhold.db.models import Base
from tests.support import postgres

# One line for each table, column, constraint and index of the current schema.
CATALOG = """
WITH tables AS (
    SELECT oid, relname FROM pg_class
    WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'
      AND relname <> 'alembic_version' AND relname NOT LIKE 'pgqueuer%'
)
SELECT relname::text, 'table' FROM tables
UNION ALL
SELECT relname, concat_ws(' ', attname, format_type(atttypid, atttypmod),
    nullif(attcollation, 0)::regcollation, CASE WHEN attnotnull THEN 'NOT NULL' END,
    attgenerated, attidentity, pg_get_expr(adbin, adrelid))
FROM tables JOIN pg_attribute ON attrelid = tables.oid AND attnum > 0 AND NOT attisdropped
LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
UNION ALL
SELECT relname, conname || ' ' || pg_get_constraintdef(c.oid)
FROM tables JOIN pg_constraint c ON conrelid = tables.oid AND contype IN ('p', 'u', 'f', 'x')
UNION ALL
SELECT relname, pg_get_indexdef(indexrelid, 0, true)
FROM tables JOIN pg_index ON indrelid = tables.oid
"""


@pytest.fixture(scope="module")
async def migrated(postgres_url):
    arguments = connect_arguments(await postgres.create_database(postgres_url, empty=True))
    await migrate(arguments)
    conn = await asyncpg.connect(**arguments)
    yield conn
    await conn.close()


@pytest.fixture
async def conn(migrated):
    await migrated.execute("BEGIN")
    yield migrated
    await migrated.execute("ROLLBACK")


async def differences(conn):
    """What only the database has, and what only the models have."""
    in_database = {tuple(row) for row in await conn.fetch(CATALOG)}
    statements = ["CREATE SCHEMA from_models", "SET LOCAL search_path = from_models"]
    engine = create_mock_engine(
        "postgresql+asyncpg://",
        lambda ddl, *_, **__: statements.append(str(ddl.compile(dialect=engine.dialect))),
    )
    Base.metadata.create_all(engine, checkfirst=False)
    await conn.execute(";".join(statements))
    in_models = {tuple(row) for row in await conn.fetch(CATALOG)}
    return in_database - in_models, in_models - in_database


async def test_the_models_match_a_migrated_database(conn):
    assert await differences(conn) == (set(), set())


@pytest.mark.parametrize(
    "change",
    [
        "CREATE TABLE extra ()",
        "DROP TABLE servers",
        "ALTER TABLE servers ADD extra text",
        "ALTER TABLE servers ALTER space_id TYPE bigint",
        'ALTER TABLE servers ALTER name TYPE text COLLATE "C"',
        "ALTER TABLE servers ALTER name DROP NOT NULL",
        "ALTER TABLE servers ALTER seen_at SET DEFAULT clock_timestamp()",
        "ALTER TABLE servers DROP CONSTRAINT servers_pkey, ADD PRIMARY KEY (id, name)",
        "ALTER TABLE documents ALTER path DROP EXPRESSION",
        "ALTER TABLE groups DROP CONSTRAINT groups_name_key",
        "ALTER TABLE users DROP CONSTRAINT users_tenant_id_fkey,"
        " ADD FOREIGN KEY (tenant_id) REFERENCES tenants",
        "DROP INDEX documents_pinned;"
        " CREATE INDEX documents_pinned ON documents (tenant_id) WHERE NOT pinned",
    ],
)
async def test_a_difference_is_noticed(conn, change):
    await conn.execute(change)
    only_database, only_models = await differences(conn)
    (table,) = {table for table, _ in only_database | only_models}
    assert table in change


def literal_values(annotation):
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return {value for part in get_args(annotation) for value in literal_values(part)}


async def test_literal_types_list_what_the_checks_allow(conn):
    checks = await conn.fetch(
        "SELECT conrelid::regclass::text, pg_get_constraintdef(oid) FROM pg_constraint"
        " WHERE contype = 'c'"
    )
    allowed = {
        (table, match[1]): set(re.findall(r"'(\w+)'", match[2]))
        for table, check in checks
        if (match := re.match(r"CHECK \(\((\w+) = ANY (.*)", check))
    }
    declared = {
        (mapper.local_table.name, name): values
        for mapper in Base.registry.mappers
        for name, annotation in mapper.class_.__annotations__.items()
        if (values := literal_values(annotation))
    }
    assert declared == allowed
    assert allowed["tenants", "type"] == {"personal", "shared"}
