"""Documents as a caller sees them."""

from memhold.core.tx import Tx
from memhold.db.sql import Row
from memhold.storage import queries, staleness
from memhold.storage.results import Document, Section


def show_section(tx: Tx, section: Row, document: Row, *, force: bool = False) -> Section:
    return Section(**{**section, **staleness.shown(section, document, tx.live, force=force)})


async def show(tx: Tx, document: Row, *, markdown: bool = False, force: bool = False) -> Document:
    rows = await queries.sections_of(tx, document)
    sections = [show_section(tx, row, document, force=force) for row in rows]
    if markdown and all(section.content is not None for section in sections):
        return Document(**document, content=await queries.content_of(tx, document))
    return Document(**document, sections=sections)
