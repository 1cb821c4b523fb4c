"""What it takes to undo a merge in one step."""

from memhold.db.revisions import execute

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    execute("""
CREATE TABLE merges (
    tenant_id uuid NOT NULL,
    winner_id uuid NOT NULL,
    undone boolean NOT NULL,
    version integer NOT NULL,
    attributes jsonb NOT NULL,
    loser_id uuid NOT NULL,
    loser_version integer NOT NULL,
    link_ids uuid[] NOT NULL,
    PRIMARY KEY (tenant_id, winner_id),
    FOREIGN KEY (tenant_id, winner_id) REFERENCES documents ON DELETE CASCADE
);
CALL protect_table('merges');

-- Earlier merges are pieced together: all that one wrote bears the time of its transaction.
INSERT INTO merges
SELECT won.tenant_id, won.document_id, false, won.version, '{}', lost.document_id, lost.version,
       ARRAY(SELECT id FROM edges e
             WHERE e.tenant_id = won.tenant_id AND e.created_at = won.created_at
               AND (e.source_id = won.document_id OR e.target_id = won.document_id))
FROM documents d
JOIN document_versions won
  ON (won.tenant_id, won.document_id, won.version) = (d.tenant_id, d.id, d.version)
JOIN document_versions lost
  ON (lost.tenant_id, lost.created_at, lost.actor) = (won.tenant_id, won.created_at, won.actor)
WHERE won.operation = 'merge' AND lost.operation = 'delete'
ON CONFLICT DO NOTHING;
""")
