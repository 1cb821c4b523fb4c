"""What an overview may repeat of a note, as SQL on a `documents` row named `d`."""

from memhold.core import Tx
from memhold.db.sql import Params
from memhold.storage import masking, staleness

OPENING_CHARS = 150

# A search finds a sensitive note, but overviews and prompts leave it out unless it has consent.
QUOTABLE = "(d.sensitivity = '{}' OR d.consent)"
PINNED_BY = "CASE WHEN d.pinned THEN coalesce(d.pinned_by, 'unknown') END"
# Of a section `s`. If nothing stands under its heading, the heading is all that it says.
SECTION_TEXT = "coalesce(nullif(s.content, ''), s.heading, '')"


def keywords(tx: Tx, bind: Params) -> str:
    """The note's own keywords, or else its most frequent words, unless any of it is withheld."""
    withheld = staleness.any_withheld(bind, tx.live)
    return f"""CASE WHEN d.keywords <> '{{}}' THEN d.keywords
        WHEN EXISTS (SELECT FROM tenant_labels t WHERE t.id = d.tenant_id AND {withheld})
        THEN '{{}}'
        ELSE d.frequent_words END"""


def opening(tx: Tx, bind: Params) -> str:
    """A `Cut`: the start of the first section that is not withheld. NULL if all of them are."""
    return _of_opening(tx, bind, masking.cut(SECTION_TEXT, chars=OPENING_CHARS))


def opening_by(tx: Tx, bind: Params) -> str:
    """Who wrote it, which need not be who last changed the note."""
    return _of_opening(tx, bind, "s.author")


def _of_opening(tx: Tx, bind: Params, value: str) -> str:
    return f"""(SELECT {value}
        FROM sections s JOIN tenant_labels t ON t.id = s.tenant_id
        WHERE (s.tenant_id, s.document_id) = (d.tenant_id, d.id)
          AND NOT {staleness.withheld(bind, tx.live)}
        ORDER BY s.content = '', s.ordinal LIMIT 1)"""
