"""Who wrote each text and section, and when."""

from memhold.db.revisions import execute

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    execute(COLUMNS)
    # The trigger takes any update of a retired or sensitive note for a reason to drop annotations.
    execute("ALTER TABLE documents DISABLE TRIGGER discard_inferences")
    for step in (PAST_NAMES, PAST_TEXTS, FILL_DOCUMENTS, FILL_VERSIONS, FILL_SECTIONS):
        execute(step)
    execute("ALTER TABLE documents ENABLE TRIGGER discard_inferences")
    execute(FROM_NOW_ON)


COLUMNS = """
ALTER TABLE documents
    ADD author text NOT NULL DEFAULT 'unknown',
    ADD text_version integer NOT NULL DEFAULT 1,
    ADD rewritten_at timestamptz,
    ADD dated_version integer NOT NULL DEFAULT 1;

ALTER TABLE sections
    ADD author text NOT NULL DEFAULT 'unknown',
    ADD text_version integer NOT NULL DEFAULT 1;

ALTER TABLE document_versions
    ADD author text NOT NULL DEFAULT 'unknown',
    ADD text_version integer NOT NULL DEFAULT 1,
    ADD rewritten_at timestamptz,
    ADD text_date timestamptz NOT NULL DEFAULT now();
"""

FROM_NOW_ON = """
CREATE INDEX documents_rewritten ON documents (tenant_id, rewritten_at)
    WHERE rewritten_at IS NOT NULL;

-- A person's email, or else the label of the key behind the credential. The operator and the
-- system's jobs have neither. In PL/pgSQL, which keeps its plans from one write to the next.
CREATE FUNCTION author_name(subject text, credential uuid) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (SELECT email FROM users WHERE id::text = subject),
        (SELECT nullif(btrim(coalesce(key.label, c.label)), '')
         FROM credentials c LEFT JOIN credentials key ON key.id = c.parent_id
         WHERE c.id = credential),
        CASE WHEN credential IS NULL THEN subject ELSE 'unnamed key' END);
END $$;

-- A new or changed section belongs to the text that its document has just been given.
CREATE FUNCTION credit_section() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    SELECT author, text_version INTO NEW.author, NEW.text_version FROM documents
    WHERE (tenant_id, id) = (NEW.tenant_id, NEW.document_id);
    RETURN NEW;
END $$;
CREATE TRIGGER credit_section BEFORE INSERT OR UPDATE OF digest ON sections
FOR EACH ROW EXECUTE FUNCTION credit_section();
"""

# History names an email or a subject, but no key. Of a service's keys, the newest then counts.
PAST_NAMES = """
CREATE FUNCTION past_name(actor text, at timestamptz) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (SELECT email FROM users WHERE id::text = actor),
        (SELECT coalesce(nullif(btrim(label), ''), 'unnamed key') FROM credentials
         WHERE subject_id = actor AND parent_id IS NULL
         ORDER BY created_at > at, abs(extract(epoch FROM created_at - at)) LIMIT 1),
        CASE WHEN actor LIKE '%@%' OR actor IN ('operator', 'system') THEN actor END,
        'unknown');
END $$;
"""

# Each run of kept versions that share a text. While history was off nothing was kept, so a run
# may begin with a change of attributes, whose actor did not write the text.
PAST_TEXTS = """
CREATE TEMPORARY TABLE past_texts ON COMMIT DROP AS
SELECT tenant_id, document_id, version, created_at,
       lead(version) OVER (PARTITION BY tenant_id, document_id ORDER BY version) AS next_version,
       CASE WHEN operation NOT IN ('update_title', 'update_attributes', 'archive', 'delete')
            THEN past_name(actor, created_at) END AS author
FROM (SELECT tenant_id, document_id, version, created_at, operation, actor,
             content = lag(content) OVER (PARTITION BY tenant_id, document_id ORDER BY version)
                 AS same
      FROM document_versions) v
WHERE same IS NOT TRUE;
CREATE INDEX ON past_texts (document_id, version);
ANALYZE past_texts;
"""

# Where history lacks the write of the current text, its newest section tells when that was.
# No version recorded a change of `occurred_at`. If it lies after the note's creation, the first
# write from then on is taken to have set it.
FILL_DOCUMENTS = """
UPDATE documents d SET (author, text_version, rewritten_at, dated_version) = (
    SELECT coalesce(kept.author, past_name(d.sole_author, coalesce(edit.at, d.created_at))),
           coalesce(kept.version, CASE WHEN edit.at IS NULL THEN 1 ELSE d.version END),
           CASE WHEN kept.version IS NULL THEN edit.at
                WHEN kept.version > 1 THEN kept.created_at END,
           CASE WHEN d.occurred_at <= d.created_at THEN 1 ELSE coalesce(
               (SELECT min(version) FROM document_versions
                WHERE (tenant_id, document_id) = (d.tenant_id, d.id) AND version > 1
                  AND created_at >= d.occurred_at), d.version) END
    FROM (SELECT max(least(updated_at, now())) AS at FROM sections
          WHERE (tenant_id, document_id) = (d.tenant_id, d.id) AND d.version > 1
            AND updated_at > d.created_at) edit
    LEFT JOIN (past_texts kept JOIN document_versions v USING (tenant_id, document_id, version))
      ON (kept.tenant_id, kept.document_id) = (d.tenant_id, d.id) AND kept.next_version IS NULL
     AND kept.author IS NOT NULL AND v.content = d.content);
"""

FILL_VERSIONS = """
UPDATE document_versions v
SET author = coalesce(p.author, past_name(d.sole_author, p.created_at)),
    text_version = p.version,
    rewritten_at = CASE WHEN p.version > 1 THEN p.created_at END,
    text_date = CASE WHEN p.version = d.dated_version THEN d.occurred_at
                     WHEN p.version = d.text_version AND p.version < d.dated_version
                         THEN d.occurred_at
                     WHEN p.version = 1 THEN least(d.occurred_at, d.created_at)
                     ELSE p.created_at END
FROM past_texts p JOIN documents d ON (d.tenant_id, d.id) = (p.tenant_id, p.document_id)
WHERE (v.tenant_id, v.document_id) = (p.tenant_id, p.document_id)
  AND v.version >= p.version AND (v.version < p.next_version OR p.next_version IS NULL);
"""

# A section bears the time of the write that changed it. Imports and sync bring earlier times.
FILL_SECTIONS = """
UPDATE sections s SET (author, text_version) = (
    SELECT coalesce(kept.author, d.author),
           coalesce(kept.version,
                    CASE WHEN s.updated_at > d.created_at THEN d.text_version ELSE 1 END)
    FROM documents d LEFT JOIN LATERAL (
        SELECT author, version FROM past_texts p
        WHERE (p.tenant_id, p.document_id) = (d.tenant_id, d.id) AND d.text_version > 1
          AND p.author IS NOT NULL AND p.created_at >= s.updated_at
          AND (p.version = 1 OR s.updated_at > d.created_at)
        ORDER BY p.version LIMIT 1) kept ON true
    WHERE (d.tenant_id, d.id) = (s.tenant_id, s.document_id));

DROP FUNCTION past_name;
"""
