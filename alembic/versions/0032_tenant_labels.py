"""What lets the same statements run on Citus."""

from memhold.db.revisions import execute

revision = "0032"
down_revision = "0031"


def upgrade() -> None:
    execute("""
-- What statements about notes need to know of a tenant. `memhold distribute` makes it a table.
CREATE VIEW tenant_labels AS
SELECT id, name, type, staleness_mode, secrets, llm_enabled, application_id FROM tenants;

-- A trigger's condition is evaluated at once, and only its function waits for the commit.
DROP TRIGGER relink ON note_links;
CREATE CONSTRAINT TRIGGER relink AFTER INSERT OR UPDATE ON note_links INITIALLY DEFERRED
FOR EACH ROW WHEN (queue_relink(NEW.tenant_id, NEW.document_id)) EXECUTE FUNCTION relink();
CREATE CONSTRAINT TRIGGER unlink AFTER DELETE ON note_links INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION relink();
""")
