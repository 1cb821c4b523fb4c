"""Finds documents within what a caller can read."""

from collections.abc import Callable, Iterable
from typing import Any
from uuid import UUID

from sqlalchemy import select

from memhold.core import Tx
from memhold.db import orm, sql
from memhold.db.models.notes import Section
from memhold.db.sql import Params
from memhold.errors import InvalidInput, NotFound
from memhold.index.corpus import Corpus
from memhold.storage.document import Document, State
from memhold.storage.paths import Path

LIVE: tuple[State, ...] = ("live",)
ANY_STATE: tuple[State, ...] = ("live", "archived", "deleted")

DOCUMENTS = "documents d JOIN tenant_labels t ON t.id = d.tenant_id"
LABEL = "d.tenant_id, t.name AS tenant_name, t.type AS tenant_type, t.staleness_mode"
_IN_LABEL = ("tenant_id", "tenant_name", "tenant_type", "staleness_mode")
# The fields of a Document, from DOCUMENTS.
COLUMNS = ", ".join([LABEL, *(f"d.{n}" for n in Document.model_fields if n not in _IN_LABEL)])

_TENANTS_NAMED = 5

NO_SECTION = "no such section. get_document shows a document's current section ids."
_NO_DOCUMENT = "no such document. Find it with search_memory or list_documents."


async def where(tx: Tx, condition: str, *values: Any) -> list[Document]:
    """`condition` is on `d` and its tenant `t`, and may go on to order, limit or lock."""
    text = f"SELECT {COLUMNS} FROM {DOCUMENTS} WHERE {condition}"
    return await sql.fetch_all(tx.conn, Document, text, *values)


async def by_id(tx: Tx, document_id: UUID, *, states: tuple[State, ...] = LIVE) -> Document:
    return await _first(tx, lambda bind: f"d.id = {bind(document_id)}", states, _NO_DOCUMENT)


async def by_path(
    tx: Tx, path: Path, *, tenant_id: UUID | None = None, states: tuple[State, ...] = LIVE
) -> Document:
    """If the path is taken in several tenants, home wins. A write does not guess among others."""
    chosen = await at_path(tx, path, tenant_id=tenant_id, states=states)
    if not chosen:
        hint = "list_documents shows the paths in use."
        if tenant_id and (elsewhere := await at_path(tx, path, states=states)):
            hint = f"For the one in another tenant, give {tenants_of(elsewhere)} as tenant_id."
        raise NotFound(f"no document at {path}. {hint}")
    first, *others = chosen
    # An edit by this path would have gone to the live note, so its history and undo could too.
    hides_live = first.state != "live" and any(each.state == "live" for each in others)
    if hides_live or (tx.writes and others and first.tenant_id != tx.subject.home):
        raise InvalidInput(f"{path} is in several tenants. Give {tenants_of(chosen)} as tenant_id.")
    return first


async def at_path(
    tx: Tx, path: Path, *, tenant_id: UUID | None = None, states: tuple[State, ...] = LIVE
) -> list[Document]:
    """The readable notes there, home's first. In each tenant the live one, or else the latest."""
    bind = Params()
    text = f"""SELECT * FROM (
                   SELECT DISTINCT ON (d.tenant_id) {COLUMNS} FROM {DOCUMENTS}
                   WHERE {Corpus(tx.readable).within(tenant_id).documents(bind, states=states)}
                     AND d.path = {bind(str(path))}
                   ORDER BY d.tenant_id, d.state <> 'live', d.updated_at DESC) d
               ORDER BY tenant_id <> {bind(tx.subject.home)}, state <> 'live', tenant_name
               LIMIT {_TENANTS_NAMED}"""
    return await sql.fetch_all(tx.conn, Document, text, *bind)


def tenants_of(documents: Iterable[Document]) -> str:
    return " or ".join(repr(document.tenant_name) for document in documents)


async def by_reference(
    tx: Tx, reference: UUID | Path, *, states: tuple[State, ...] = LIVE
) -> Document:
    """Once the operation has its tenant, a path means a note of that tenant."""
    if isinstance(reference, UUID):
        return await by_id(tx, reference, states=states)
    return await by_path(tx, reference, tenant_id=tx.target.tenant_id, states=states)


async def ids_of(tx: Tx, references: Iterable[UUID | Path]) -> list[UUID]:
    """An id is passed on unchecked."""
    return [
        each if isinstance(each, UUID) else (await by_reference(tx, each)).id for each in references
    ]


async def by_section(tx: Tx, section_id: UUID, *, states: tuple[State, ...] = LIVE) -> Document:
    def condition(bind: Params) -> str:
        tenants = bind(Corpus(tx.readable).all_tenants, "uuid[]")
        return f"""(d.tenant_id, d.id) = (SELECT tenant_id, document_id FROM sections
                   WHERE tenant_id = ANY ({tenants}) AND id = {bind(section_id)})"""

    return await _first(tx, condition, states, NO_SECTION)


async def sections_of(tx: Tx, document: Document) -> list[Section]:
    own = select(Section).filter_by(tenant_id=document.tenant_id, document_id=document.id)
    return await orm.fetch_all(tx.conn, own.order_by(Section.ordinal))


async def content_of(tx: Tx, document: Document) -> str:
    """The exact text, stale or not: for rewriting it, never for showing it."""
    content: str | None = await tx.conn.fetchval(
        "SELECT content FROM documents WHERE (tenant_id, id) = ($1, $2)", *document.key
    )
    if content is None:
        raise NotFound(_NO_DOCUMENT)
    return content


async def message_of(tx: Tx, document: Document) -> str | None:
    """The JSON of the message that the note was made from, if that has more than the note."""
    message: str | None = await tx.conn.fetchval(
        "SELECT message FROM documents WHERE (tenant_id, id) = ($1, $2)", *document.key
    )
    return message


async def locked(tx: Tx, *, states: tuple[State, ...] = LIVE) -> Document:
    """The document that the operation was admitted to, held against other writers."""
    return await lock(tx, tx.document_id, states=states)


async def lock(tx: Tx, document_id: UUID, *, states: tuple[State, ...] = LIVE) -> Document:
    """A document of the operation's tenant. The caller has checked access to it."""
    condition = "(d.tenant_id, d.id) = ($1, $2) AND d.state = ANY ($3) FOR NO KEY UPDATE OF d"
    if found := await where(tx, condition, tx.tenant_id, document_id, states):
        return found[0]
    raise NotFound(_NO_DOCUMENT)


def document_at(tenant_id: str, document_id: str) -> str:
    """A FROM item named `d`: the document with this key, whether it may be read or not."""
    return f"{sql.by_key('documents', tenant_id, document_id)} d"


async def _first(
    tx: Tx, condition: Callable[[Params], str], states: tuple[State, ...], missing: str
) -> Document:
    bind = Params()
    readable = Corpus(tx.readable).documents(bind, states=states)
    home_first = f"ORDER BY d.tenant_id <> {bind(tx.subject.home)} LIMIT 1"
    if found := await where(tx, f"{readable} AND {condition(bind)} {home_first}", *bind):
        return found[0]
    raise NotFound(missing)
