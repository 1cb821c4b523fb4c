"""The hot cache: the few notes that a subject wants to see when a conversation starts.

It is worked out on each read, from pins, marks and uses, so it holds no text and can never
outlast a permission.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import Field

from memhold.core import AnyReader, Effect, Tx, operation
from memhold.db.sql import ByShard, Params, Row, fetch_all
from memhold.index.corpus import Corpus
from memhold.schemas import Maybe, Result
from memhold.storage import authorship, masking, previews, priority, queries
from memhold.storage.document import Document
from memhold.storage.masking import Cut
from memhold.storage.queries import document_at
from memhold.storage.selectors import Selectors
from memhold.usage.mining import candidates

SIZE = 20
MAX_MINED = 5
USES_TO_ENTER = 3
IDLE_DAYS = 14
HALF_LIFE_DAYS = 7

_RECENTLY = f"now() - interval '{IDLE_DAYS} days'"
# Of a note in `_eligible`: the caller has marked it as hot, or used it often enough.
_EARNED = f"(m.hot OR u.uses - coalesce(m.uses_before, 0) >= {USES_TO_ENTER})"
_ACTIVE_AT = "greatest(u.used_at, CASE WHEN m.hot THEN m.marked_at END)"


class HotItem(Result):
    """A note or, with the reason `mined`, a candidate that awaits review."""

    id: UUID
    reason: Literal["pinned", "chosen", "used", "mined"]
    tenant_id: Maybe[UUID] = None
    path: Maybe[str] = None
    title: Maybe[str] = None
    preview: str
    by: Maybe[str] = None
    pinned_by: Maybe[str] = None
    uses: int
    last_used_at: Maybe[datetime] = None
    is_cut: bool = Field(False, exclude=True)


@operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def get_hot_cache(tx: Tx, args: Selectors) -> Sequence[HotItem]:
    """The caller's hot cache, pinned notes first."""
    return await items(tx, args)


async def forget(tx: Tx, subject_id: str) -> bool:
    """Whether the subject had marked any note."""
    text = "DELETE FROM hot_marks WHERE subject_id = $1 RETURNING true"
    return bool(await tx.conn.fetchval(text, subject_id))


async def items(tx: Tx, selectors: Selectors) -> list[HotItem]:
    notes = await _notes(tx, selectors.corpus(tx))
    at_home = tx.subject.home in tx.readable.tenants and set(selectors.selecting) <= {"tenant_id"}
    if not (at_home and tx.subject.may_use(candidates.CATEGORY)):
        return notes
    room = min(MAX_MINED, SIZE - sum(note.reason != "used" for note in notes))
    found = await candidates.pending(tx, limit=room, min_logs=USES_TO_ENTER, within_days=IDLE_DAYS)
    # An earlier release knew fewer secrets when it mined them.
    cuts = [Cut(each.text, 0, previews.OPENING_CHARS, masks=True) for each in found]
    mined = [
        HotItem(
            id=each.id,
            reason="mined",
            preview=text,
            is_cut=cut.is_full,
            uses=each.logs,
            last_used_at=each.last_seen_at,
        )
        for each, cut, text in zip(found, cuts, await masking.shown(cuts), strict=True)
    ]
    return notes[: SIZE - len(mined)] + mined


async def mark(tx: Tx, document: Document, *, hot: bool) -> None:
    """Puts a note in the caller's cache, or takes it out until it has earned its place again."""
    bind = Params()
    await tx.conn.execute(
        f"""INSERT INTO hot_marks (tenant_id, document_id, subject_id, hot, uses_before)
            SELECT tenant_id, id, {bind(tx.subject.id)}, {bind(hot)}, {priority.uses(tx, bind)}
            FROM documents d
            WHERE (tenant_id, id) = ({bind(document.tenant_id)}, {bind(document.id)})
            ON CONFLICT (tenant_id, document_id, subject_id) DO UPDATE
            SET hot = excluded.hot, uses_before = excluded.uses_before, marked_at = now()""",
        *bind,
    )


async def idle(tx: Tx, corpus: Corpus, *, limit: int) -> list[Document]:
    """Notes that left the cache by going unused. One more use would bring them back."""
    bind = Params()
    query = f"""SELECT {queries.COLUMNS}
        FROM tenant_labels t, {_eligible(tx, bind, corpus, "'-infinity'")} AND t.id = d.tenant_id
        AND {_EARNED} AND NOT d.pinned AND {_ACTIVE_AT} <= {_RECENTLY}
        ORDER BY {_ACTIVE_AT}, d.id LIMIT {bind(limit)}"""
    return await fetch_all(ByShard(tx.conn, limit=limit), Document, query, *bind)


async def _notes(tx: Tx, corpus: Corpus) -> list[HotItem]:
    bind = Params()
    # Whoever can pin a note in another tenant must not thereby move it up this caller's prompt.
    pinned = f"(d.pinned AND d.tenant_id = {bind(tx.subject.default_tenant)})"
    recency = priority.halved_every(HALF_LIFE_DAYS, since=f"coalesce({_ACTIVE_AT}, d.updated_at)")
    query = f"""SELECT * FROM (
            SELECT d.tenant_id, d.id, d.path, d.title, u.uses, u.used_at AS last_used_at,
                   {previews.opening(tx, bind)} AS preview, u.uses + 0.5 * {recency} AS score,
                   {previews.opening_by(tx, bind)} AS by,
                   {previews.PINNED_BY} AS pinned_by,
                   CASE WHEN {pinned} THEN 'pinned' WHEN m.hot THEN 'chosen' ELSE 'used' END
                       AS reason
            FROM {_eligible(tx, bind, corpus, _RECENTLY)} AND {previews.QUOTABLE}
            AND CASE WHEN {pinned} THEN m.hot IS NULL OR {_EARNED}
                     ELSE {_EARNED} AND {_ACTIVE_AT} > {_RECENTLY} END
        ) note WHERE preview IS NOT NULL
        ORDER BY reason <> 'pinned', reason <> 'chosen', score DESC, path LIMIT {SIZE}"""
    rows = await ByShard(tx.conn, _place, SIZE).fetch(query, *bind)
    return [await _item(**row) for row in await authorship.as_shown(tx, rows, "by", "pinned_by")]


def _place(row: Row) -> tuple[object, ...]:
    return row["reason"] != "pinned", row["reason"] != "chosen", -row["score"], row["path"]


async def _item(*, preview: Cut, title: str, **columns: Any) -> HotItem:
    opening = Cut(*preview)
    text, title = await masking.shown([opening, masking.whole(title, opening.masks)])
    return HotItem(preview=text, title=title, is_cut=opening.is_full, **columns)


def _eligible(tx: Tx, bind: Params, corpus: Corpus, since: str) -> str:
    """What follows FROM: notes `d` that might be hot, with the caller's uses `u` and mark `m`.

    Pins and uses count only at home or in the scope's tenant, so that outsiders cannot plant text
    in a prompt.
    """
    home, me = bind([tx.subject.default_tenant], "uuid[]"), bind(tx.subject.id, "text")
    return f"""(
            SELECT tenant_id, id FROM documents WHERE tenant_id = ANY ({home}) AND pinned
            UNION SELECT tenant_id, document_id FROM document_uses
            WHERE tenant_id = ANY ({home}) AND subject_id = {me} AND used_at > {since}
            UNION SELECT tenant_id, document_id FROM hot_marks WHERE subject_id = {me} AND hot
        ) eligible CROSS JOIN {document_at("eligible.tenant_id", "eligible.id")}
        LEFT JOIN LATERAL (
            SELECT * FROM hot_marks
            WHERE (tenant_id, document_id, subject_id) = (d.tenant_id, d.id, {me}) OFFSET 0
        ) m ON true
        CROSS JOIN LATERAL (
            SELECT coalesce(sum(uses), 0)::bigint AS uses, max(used_at) AS used_at
            FROM document_uses
            WHERE (tenant_id, document_id, subject_id) = (d.tenant_id, d.id, {me})
        ) u WHERE {corpus.documents(bind)}"""
