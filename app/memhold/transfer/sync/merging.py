"""Settles one change from the server against what is here. No edit is lost, except to a purge."""

import secrets
from collections import Counter
from uuid import UUID

from memhold.core.tx import Tx
from memhold.storage import drafts, edges, links, writer
from memhold.storage.paths import Path
from memhold.transfer.columns import columns_of
from memhold.transfer.formats.native import DocumentLine, note_of
from memhold.transfer.sync import entries, ledger, replica
from memhold.transfer.sync.changes import Change, body
from memhold.transfer.sync.replica import Held

CONFLICT_LABEL = "sync conflict"


async def merge(tx: Tx, theirs: Change, counts: Counter[str]) -> None:
    entry = await ledger.get(tx, theirs.key)
    if theirs.digest == entry.agreed:
        return
    held = await replica.read(tx, theirs.kind, theirs.key, lock=True)
    ours = held.change
    # What was sent has arrived, even if the answer never did.
    if theirs.digest in (ours.digest, entry.sent) or _ours_wins(ours, theirs, entry.agreed):
        await ledger.put(tx, theirs, agreed=theirs.digest, here=ours.digest, sent=None)
        return
    try:
        row_id = await _take(tx, held, theirs, counts)
    except replica.EndMissing:
        return  # the link comes again after its ends, if they come
    if (
        ours.document
        and row_id
        and body(ours.digest) not in map(body, (entry.agreed, theirs.digest))
    ):
        await _keep_copy(tx, ours.document, beside=row_id)
        counts["conflicts"] += 1
    here = (await replica.read(tx, theirs.kind, theirs.key, lock=False)).change
    counts["received"] += here.digest != ours.digest
    agreed = here.digest if here.absent and theirs.absent else theirs.digest
    await ledger.put(tx, theirs, agreed=agreed, here=here.digest, sent=None)


def _ours_wins(ours: Change, theirs: Change, agreed: str) -> bool:
    """A purge beats an edit, and an edit a deletion. Between equals the server wins."""
    if ours.digest == agreed or theirs.state == "purged":
        return False
    return ours.state == "purged" or theirs.absent


async def _take(tx: Tx, held: Held, theirs: Change, counts: Counter[str]) -> UUID | None:
    try:
        return await replica.write(tx, held, theirs)
    except replica.PathTaken as taken:
        occupant_id = taken.occupant_id
    # Another note has the path here. On the server it has none, so it gives way.
    key = await entries.register(tx, "document", occupant_id)
    occupant = await replica.read(tx, "document", key, lock=True)
    edited = body(occupant.change.digest) != body((await ledger.get(tx, key)).agreed)
    gone = Change(key=key, kind="document", state="gone")
    await replica.write(tx, occupant, gone)
    await ledger.put(tx, gone, agreed="gone", here="gone", sent=None)
    winner, heir = await _take(tx, held, theirs, counts), None
    ours, kept = occupant.change.document, theirs.document
    if edited and ours and kept and winner:
        if (ours.markdown, ours.title, ours.attributes) != (
            kept.markdown,
            kept.title,
            kept.attributes,
        ):
            heir = await _keep_copy(tx, ours, beside=winner)
            counts["conflicts"] += 1
        await edges.copy(tx, old_id=occupant_id, new_id=heir or winner)
    return winner


async def _keep_copy(tx: Tx, line: DocumentLine, *, beside: UUID) -> UUID:
    note, path = note_of(line, line.path), Path.parse(line.path)
    columns = {name: value for name, value in columns_of(note).items() if name != "created_at"}
    path = path._replace(slug=f"{path.slug[:75]}-conflict-{secrets.token_hex(4)}")
    saved = await writer.save(
        tx, path, await drafts.prepare(note.content), columns, expected_version=0
    )
    copy_id: UUID = saved.document.id
    await links.link(tx, copy_id, beside, "contradicts", label=CONFLICT_LABEL)
    return copy_id
