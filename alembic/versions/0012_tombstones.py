"""Tombstones of purged notes, which sync used to look up in the audit log."""

from memhold.db.revisions import execute

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    execute("""
CREATE TABLE tombstones (
    tenant_id uuid NOT NULL REFERENCES tenants ON DELETE CASCADE,
    document_id uuid NOT NULL,
    PRIMARY KEY (tenant_id, document_id)
);
CALL protect_table('tombstones');

-- A job's purge is expiry or retention. The join leaves out the logs of deleted tenants.
INSERT INTO tombstones
SELECT DISTINCT a.tenant_id, split_part(a.target, ':', 2)::uuid
FROM audit_log a JOIN tenants t ON t.id = a.tenant_id
WHERE a.action = 'purge_document' AND a.credential <> 'job';

DROP INDEX audit_log_purges;

-- An import could date a section in the future, which kept it fresh until then.
UPDATE sections SET created_at = now() WHERE created_at > now();
""")
