"""Finds documents within what a caller can read."""

from collections.abc import Callable
from uuid import UUID

from memhold.core.tx import Tx
from memhold.db.sql import Params, Row
from memhold.errors import NotFound
from memhold.index.corpus import Corpus
from memhold.storage.paths import Path
from memhold.storage.results import State

LIVE: tuple[State, ...] = ("live",)
ANY_STATE: tuple[State, ...] = ("live", "archived", "deleted")

DOCUMENTS = "documents d JOIN tenants t ON t.id = d.tenant_id"
LABEL = "d.tenant_id, t.name AS tenant_name, t.type AS tenant_type, t.staleness_mode"
# Everything but the text, which can be large. Frequent words are left out too: they would
# repeat text that staleness withholds.
INFO = f"""{LABEL}, d.id, d.path, d.version, d.category, d.subcategory, d.slug, d.title, d.state,
    d.doc_type, d.occurred_at, d.created_at, d.updated_at, d.memory_type, d.tags, d.keywords,
    d.importance, d.owner, d.project, d.role, d.session_id, d.expires_at, d.pinned,
    d.sensitivity, d.consent, d.metadata, d.derived_by"""

_NO_DOCUMENT = "no such document. Find it with search_memory or list_documents."


async def by_id(tx: Tx, document_id: UUID, *, states: tuple[State, ...] = LIVE) -> Row:
    """A row of INFO, or NotFound."""
    return await _first(tx, lambda bind: f"d.id = {bind(document_id)}", states, _NO_DOCUMENT)


async def by_path(
    tx: Tx, path: Path, *, tenant_id: UUID | None = None, states: tuple[State, ...] = LIVE
) -> Row:
    """If the path is taken in several tenants, home wins."""

    def condition(bind: Params) -> str:
        only = f" AND d.tenant_id = {bind(tenant_id)}" if tenant_id else ""
        return f"d.path = {bind(str(path))}{only}"

    missing = f"no document at {path}. list_documents shows the paths in use."
    return await _first(tx, condition, states, missing)


async def by_section(tx: Tx, section_id: UUID, *, states: tuple[State, ...] = LIVE) -> Row:
    def condition(bind: Params) -> str:
        tenants = bind(Corpus(tx.readable).all_tenants, "uuid[]")
        return f"""(d.tenant_id, d.id) = (SELECT tenant_id, document_id FROM sections
                   WHERE tenant_id = ANY ({tenants}) AND id = {bind(section_id)})"""

    missing = "no such section. get_document shows a document's current section ids."
    return await _first(tx, condition, states, missing)


async def sections_of(tx: Tx, document: Row) -> list[Row]:
    return await tx.conn.fetch(
        "SELECT * FROM sections WHERE (tenant_id, document_id) = ($1, $2) ORDER BY ordinal",
        document["tenant_id"],
        document["id"],
    )


async def content_of(tx: Tx, document: Row) -> str:
    """The exact text, stale or not: for rewriting it, never for showing it."""
    content: str | None = await tx.conn.fetchval(
        "SELECT content FROM documents WHERE (tenant_id, id) = ($1, $2)",
        document["tenant_id"],
        document["id"],
    )
    if content is None:
        raise NotFound(_NO_DOCUMENT)
    return content


async def locked(tx: Tx, *, states: tuple[State, ...] = LIVE) -> Row:
    """The document that the operation was admitted to, held against other writers."""
    return await lock(tx, tx.document_id, states=states)


async def lock(tx: Tx, document_id: UUID, *, states: tuple[State, ...] = LIVE) -> Row:
    """A document of the operation's tenant. The caller has checked access to it."""
    row = await tx.conn.fetchrow(
        f"""SELECT {INFO} FROM {DOCUMENTS}
            WHERE (d.tenant_id, d.id) = ($1, $2) AND d.state = ANY ($3) FOR NO KEY UPDATE OF d""",
        tx.tenant_id,
        document_id,
        states,
    )
    if row is None:
        raise NotFound(_NO_DOCUMENT)
    return row


async def _first(
    tx: Tx, condition: Callable[[Params], str], states: tuple[State, ...], missing: str
) -> Row:
    bind = Params()
    row = await tx.conn.fetchrow(
        f"""SELECT {INFO} FROM {DOCUMENTS}
            WHERE {Corpus(tx.readable).documents(bind, states=states)} AND {condition(bind)}
            ORDER BY d.tenant_id <> {bind(tx.subject.home)}, d.state <> 'live', t.name,
                     d.updated_at DESC LIMIT 1""",
        *bind,
    )
    if row is None:
        raise NotFound(missing)
    return row


def document_at(tenant_id: str, document_id: str) -> str:
    """A FROM item named `d`: the document with this key, whether it may be read or not."""
    return f"""LATERAL (SELECT * FROM documents
        WHERE (tenant_id, id) = ({tenant_id}, {document_id}) OFFSET 0) d"""
