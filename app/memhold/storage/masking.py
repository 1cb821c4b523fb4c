"""Masks secrets in what is repeated from notes, as it is read. So it holds for notes of any age."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from uuid import UUID

from memhold.core import Tx
from memhold.db.sql import Params
from memhold.index.corpus import Corpus
from memhold.storage.drafts import FREQUENT_AMONG_CHARS
from memhold.text import secrets

# Of a tenant `t`, and of a document `d`.
IS_ON = "(t.secrets <> 'off')"
IS_ON_FOR_NOTE = f"(SELECT {IS_ON} FROM tenant_labels t WHERE t.id = d.tenant_id)"


class Cut(NamedTuple):
    """A part of a text, with enough around it to see a secret that its ends cut in two."""

    around: str
    start: int
    end: int
    masks: bool

    @property
    def plain(self) -> str:
        return self.around[self.start : self.end]

    @property
    def is_full(self) -> bool:
        """The text may go on."""
        return len(self.around) >= self.end

    def shown(self) -> str:
        """Takes CPU time."""
        return secrets.mask(self.around, self.start, self.end) if self.masks else self.plain


def cut(text: str, *, start: str = "0", chars: str | int, masks: str = IS_ON) -> str:
    """SQL for the fields of a `Cut`: so many `chars` of `text`, after the first `start`."""
    margin = f"{secrets.REACH} * {masks}::integer"
    lead = f"least({start}, {margin})"
    around = f"substr({text}, {start} - {lead} + 1, {lead} + {chars} + {margin})"
    return f"jsonb_build_array({around}, {lead}, {lead} + {chars}, {masks})"


async def shown(cuts: Sequence[Cut]) -> list[str]:
    if not any(each.masks for each in cuts):
        return [each.plain for each in cuts]
    size = sum(len(each.around) for each in cuts)
    return await secrets.run(size, lambda: [each.shown() for each in cuts])


def whole(text: str | None, masks: bool) -> Cut:
    return Cut(text or "", 0, len(text or ""), masks)


async def secret_keywords(tx: Tx, keywords: Iterable[tuple[UUID, str]]) -> set[str]:
    """Takes keywords with their notes. Returns those that are only part of a secret there."""
    notes = defaultdict[UUID, list[str]](list)
    for document_id, keyword in keywords:
        notes[document_id].append(keyword)
    if not notes:
        return set()
    bind = Params()
    rows = await tx.conn.fetch(
        f"""SELECT d.id, CASE d.keywords WHEN '{{}}'
                         THEN left(d.content, {FREQUENT_AMONG_CHARS + secrets.REACH})
                         ELSE array_to_string(d.keywords, ' ') END
            FROM documents d WHERE {Corpus(tx.readable).documents(bind)}
              AND d.id = ANY ({bind(list(notes), "uuid[]")}) AND {IS_ON_FOR_NOTE}""",
        *bind,
    )

    def find() -> set[str]:
        return {word for key, text in rows for word in secrets.hidden(notes[key], text)}

    return await secrets.run(sum(len(text) for _, text in rows), find) if rows else set()
