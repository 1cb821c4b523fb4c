"""Where in a section each term stands, and which terms follow it."""

from memhold.db.revisions import execute

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    execute("""
-- Until the terms are renewed after the start, a term counts as everywhere in its section.
ALTER TABLE postings
    ADD stretches integer NOT NULL DEFAULT 2147483647,
    ADD followers integer NOT NULL DEFAULT 0,
    DROP CONSTRAINT postings_pkey,
    ADD PRIMARY KEY (tenant_id, term, section_id)
        INCLUDE (document_id, count, length, heading_terms, stretches, followers);

ALTER TABLE section_terms
    ADD stretches integer[] NOT NULL DEFAULT '{}',
    ADD followers integer[] NOT NULL DEFAULT '{}';
""")
