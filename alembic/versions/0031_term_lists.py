"""Packed lists of the common terms of large tenants. The job `align_lists` fills them."""

from memhold.db.revisions import execute

revision = "0031"
down_revision = "0030"


def upgrade() -> None:
    execute("""
CREATE TABLE listed_tenants (
    tenant_id uuid PRIMARY KEY REFERENCES tenants ON DELETE CASCADE,
    sections bigint NOT NULL DEFAULT 0,
    added bigint NOT NULL DEFAULT 0
);
CALL protect_table('listed_tenants');

CREATE TABLE term_lists (
    tenant_id uuid NOT NULL REFERENCES tenants ON DELETE CASCADE,
    term text COLLATE "C" NOT NULL,
    entries bytea NOT NULL,
    added bytea NOT NULL DEFAULT '',
    PRIMARY KEY (tenant_id, term)
);
-- Random ids do not compress.
ALTER TABLE term_lists ALTER entries SET STORAGE EXTERNAL, ALTER added SET STORAGE EXTERNAL;
CALL protect_table('term_lists');

CREATE TABLE unlisted_sections (
    tenant_id uuid NOT NULL REFERENCES tenants ON DELETE CASCADE,
    written_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    section_id uuid NOT NULL,
    PRIMARY KEY (tenant_id, written_at, section_id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 200);
CALL protect_table('unlisted_sections');
""")
