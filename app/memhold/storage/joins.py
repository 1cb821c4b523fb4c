"""A join to `documents` whose speed does not depend on the planner's statistics.

Those are out of date after an import, and a plain join then scans the tenant once for each row.
"""


def document_at(tenant_id: str, document_id: str) -> str:
    """A FROM item named `d`: the document with this key, whether it may be read or not."""
    return f"""LATERAL (SELECT * FROM documents
        WHERE (tenant_id, id) = ({tenant_id}, {document_id}) OFFSET 0) d"""
