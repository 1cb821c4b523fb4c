"""A mirror's tables. A run and a resolve hold the mirror's lock while they write them."""

import asyncio
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from sqlalchemy import delete, select, update
from sqlalchemy.dialects.postgresql import insert

from memhold.core import Tx
from memhold.db import orm, sql
from memhold.db.models.mirrors import Mirror, MirroredNote, MirrorFile
from memhold.db.sql import Params
from memhold.storage.document import Document
from memhold.storage.eraser import Eraser
from memhold.transfer.mirroring.messages import FileChange, RunReport


async def find(tx: Tx, name: str) -> Mirror | None:
    mirror = select(Mirror).filter_by(tenant_id=tx.tenant_id, name=name)
    return await orm.fetch_first(tx.conn, mirror)


async def lock(tx: Tx, mirror_id: UUID) -> Mirror | None:
    mirror = select(Mirror).filter_by(tenant_id=tx.tenant_id, id=mirror_id)
    return await orm.fetch_first(tx.conn, mirror.with_for_update(key_share=True))


async def step(tx: Tx, name: str, project: str | None) -> Mirror:
    """Notes that a run is at work, and locks the mirror. The first run makes it."""
    bind = Params()
    text = f"""INSERT INTO mirrors AS m (tenant_id, name, project, run_by, running, batches)
               VALUES ({bind(tx.tenant_id)}, {bind(name)}, {bind(project)},
                       {bind(tx.signature.author)}, true, 1)
               ON CONFLICT (tenant_id, name) DO UPDATE
               SET (project, run_by, run_at, running, batches)
                 = (excluded.project, excluded.run_by, excluded.run_at, true, m.batches + 1)
               RETURNING *"""
    return await sql.fetch_one(tx.conn, Mirror, text, *bind)


async def finish(tx: Tx, mirror: Mirror, report: RunReport) -> None:
    own = update(Mirror).filter_by(tenant_id=mirror.tenant_id, id=mirror.id)
    await orm.execute(tx.conn, own.values(running=False, report=report.model_dump()))


async def forget(tx: Tx, mirror: Mirror) -> None:
    await orm.execute(tx.conn, delete(Mirror).filter_by(tenant_id=mirror.tenant_id, id=mirror.id))


async def take_file(tx: Tx, mirror: Mirror, file: str) -> MirrorFile | None:
    """Removes its row, if there is one."""
    row = delete(MirrorFile).filter_by(**_within(mirror), file=file)
    return await orm.fetch_first(tx.conn, row.returning(MirrorFile))


async def add_files(tx: Tx, mirror: Mirror, *changes: FileChange) -> None:
    await tx.conn.executemany(
        """INSERT INTO mirror_files (tenant_id, mirror_id, file, digest, context, commit)
           VALUES ($1, $2, $3, $4, $5, $6)""",
        [(mirror.tenant_id, mirror.id, c.file, c.digest, c.context, c.commit) for c in changes],
    )


async def unknown(tx: Tx, mirror: Mirror, changes: Sequence[FileChange]) -> set[str]:
    """The files of which the mirror knows nothing, and whose paths no note has."""
    bind = Params()
    tenant, mirror_id = bind(mirror.tenant_id, "uuid"), bind(mirror.id, "uuid")
    given = bind.table("file text, path text", ((c.file, str(c.note.path)) for c in changes))
    own = f"(tenant_id, mirror_id, file) = ({tenant}, {mirror_id}, given.file) OFFSET 0"
    rows = await tx.conn.fetch(
        f"""SELECT file FROM {given}
            WHERE NOT EXISTS (SELECT FROM mirror_files WHERE {own})
              AND NOT EXISTS (SELECT FROM mirrored_notes WHERE {own})
              AND NOT EXISTS (SELECT FROM documents WHERE state = 'live'
                              AND (tenant_id, path) = ({tenant}, given.path) OFFSET 0)""",
        *bind,
    )
    return {file for (file,) in rows}


async def keep_as_gone(tx: Tx, file: MirrorFile) -> None:
    values = {column.name: getattr(file, column.name) for column in MirrorFile.__table__.columns}
    await orm.execute(tx.conn, insert(MirrorFile).values(values | {"gone": True}))


async def lock_notes(tx: Tx, mirror: Mirror, files: Sequence[str]) -> None:
    """First of all, since a single write locks its note before what a batch holds to its end."""
    await tx.conn.execute(
        """SELECT FROM documents WHERE tenant_id = $1 AND id = ANY (ARRAY(
               SELECT document_id FROM mirrored_notes
               WHERE (tenant_id, mirror_id) = ($1, $2) AND file = ANY ($3)))
           ORDER BY id FOR NO KEY UPDATE""",
        *(mirror.tenant_id, mirror.id, files),
    )


async def note_at(tx: Tx, mirror: Mirror, file: str) -> MirroredNote | None:
    row = select(MirroredNote).filter_by(**_within(mirror), file=file)
    return await orm.fetch_first(tx.conn, row)


async def note_of(tx: Tx, document: Document) -> MirroredNote | None:
    return await orm.fetch_first(tx.conn, select(MirroredNote).filter_by(**_about(document)))


async def add_notes(tx: Tx, mirror: Mirror, *notes: tuple[Document, dict[str, Any]]) -> None:
    """Takes each with its values, which are for the same columns."""
    rows = [{**_about(note), "mirror_id": mirror.id, **values} for note, values in notes]
    text = f"INSERT INTO mirrored_notes {Params().row(rows[0])}"
    await tx.conn.executemany(text, [list(row.values()) for row in rows])


async def update_note(tx: Tx, document: Document, **values: Any) -> None:
    await orm.execute(tx.conn, update(MirroredNote).filter_by(**_about(document)).values(**values))


async def release(tx: Tx, mirror: Mirror, file: str) -> MirroredNote | None:
    """The file's note becomes an ordinary one."""
    row = delete(MirroredNote).filter_by(**_within(mirror), file=file)
    return await orm.fetch_first(tx.conn, row.returning(MirroredNote))


async def waiting_text(tx: Tx, document: Document) -> str | None:
    """The file's side, if the note is in conflict."""
    held = await note_of(tx, document)
    return held.waiting["change"]["note"]["content"] if held and held.waiting else None


async def erase(tx: Tx, document: Document, eraser: Eraser) -> bool:
    """Takes secrets out of the file's side of a conflict, and says whether it had any.

    The note's lock is enough for that.
    """
    if not ((held := await note_of(tx, document)) and held.waiting):
        return False
    note: dict[str, Any] = held.waiting["change"]["note"]
    erased = eraser.attributes({name: note[name] for name in note.keys() - {"content"}})
    erased["path"] = str(eraser.path(note["path"], document.id))
    erased["content"] = await asyncio.to_thread(eraser.text, note["content"])
    change = held.waiting["change"] | {"note": erased}
    await update_note(tx, document, waiting=held.waiting | {"change": change})
    return erased != note


def _within(mirror: Mirror) -> dict[str, UUID]:
    return {"tenant_id": mirror.tenant_id, "mirror_id": mirror.id}


def _about(document: Document) -> dict[str, UUID]:
    return {"tenant_id": document.tenant_id, "document_id": document.id}
