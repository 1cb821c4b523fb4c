"""Who wrote a text and when it became true, as SQL on a document `d` and its section `s`.

The name is stored with the text, so it outlasts the key, the person's account and the history,
and whoever may read the note can read it.
"""

from collections.abc import Iterable
from typing import Any

from memhold.core import Tx
from memhold.db.sql import Row

# The note's `occurred_at`, unless the section was edited after that was last changed.
DATE = "(CASE WHEN s.text_version > d.dated_version THEN s.updated_at ELSE d.occurred_at END)"

# Who said it, if it is a turn of a conversation: a name, or else the role.
SPEAKER = """(CASE WHEN d.role IS NOT NULL
                   THEN coalesce(left(d.metadata ->> 'speaker', 200), d.role) END)"""

# DATE for the note's text as a whole, which goes by its last change.
TEXT_DATE = (
    "(CASE WHEN d.text_version > d.dated_version THEN d.rewritten_at ELSE d.occurred_at END)"
)


async def as_shown(tx: Tx, rows: Iterable[Row], *columns: str) -> list[dict[str, Any]]:
    """The rows, with the stored authors in these columns as the caller is to see them now.

    A statement of its own, since on Citus the notes and the accounts lie on different machines.
    """
    found = [dict(row) for row in rows]
    names = {row[column] for row in found for column in columns} - {None}
    if names and (tx.subject.end_user or any("@" in name for name in names)):
        text = "SELECT name, author_now(name) FROM unnest($1::text[]) name"
        shown = dict(map(tuple, await tx.conn.fetch(text, list(names))))
        for row in found:
            row.update((column, shown.get(row[column])) for column in columns)
    return found
