"""Links that a note's text makes. Writes `note_links`: what a note is called, and what it mentions.

The database matches the two as the transaction commits, in the trigger `relink`, which keeps
`note_names`, `mentions` and the links in `edges`. Only then can a write wait for the tenant's other
writes without a deadlock, and so see a target that was stored at the same moment.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter
from pydantic_core import to_json

from memhold.core import NoPayload, Services, Tx, job, system_transaction
from memhold.core.jobs import for_each
from memhold.db.sql import Params, Writes
from memhold.index.corpus import Corpus
from memhold.storage import queries
from memhold.storage.document import Document, State, real_title
from memhold.text import mentions, naming
from memhold.text.mentions import Mention

MAX_LINKS = 1000
FEWEST_LINKS = 50
FOLDER_CHARS_PER_CHAR = 40
# Raise it when a text comes to be read otherwise, and `renew_links` reads every note again.
VERSION = 1
MAX_FORMER_NAMES = 1000
_THREAD_WORTHY = 4000
# In place of a project: a name that any note with a project answers to.
_ANY_PROJECT = "\0"


class Rank(IntEnum):
    """Decides between notes that are equally near. `resolve_mentions` in SQL knows them."""

    PATH = 0
    TITLE = 1
    ALIAS = 2
    OLD_TITLE = 3
    ARCHIVED = 4


@dataclass(frozen=True)
class Name:
    """A name, and where the note stood when it had it."""

    text: str
    rank: Rank
    path: str
    folders: tuple[str, ...]
    former: bool = False
    # The notes that had it before merges brought it here, the last of them first.
    merged: tuple[UUID, ...] = ()


@dataclass(frozen=True)
class Written:
    """A mention, and where its note stood when it was first written. A move changes neither."""

    mention: Mention
    files: tuple[str, ...]
    folders: tuple[str, ...]
    version: int
    # The categories or notes that its writer could read, unless that was the whole tenant.
    seen: tuple[str, ...] | None = None
    merged: tuple[UUID, ...] = ()


@dataclass
class Record:
    names: list[Name] = field(default_factory=list)
    written: list[Written] = field(default_factory=list)


_records = TypeAdapter(Record)


async def created(tx: Tx, writes: Writes, notes: Sequence[tuple[Document, str]]) -> None:
    """Takes each with its text."""
    rows = [await _row(note, await _reread(tx, note, text, Record())) for note, text in notes]
    writes.add(_putting(writes.bind, tx.tenant_id, rows, renewing=False))


async def revised(tx: Tx, before: Document, document: Document, old: str, content: str) -> None:
    """Reads no more of the text than it must, and writes only if a name or a mention changed."""
    gained = set() if old == content else mentions.gained(old, content)
    same_names = _naming(before) == _naming(document)
    if same_names and gained is not None and not gained:
        return
    record = await _read(tx, document)
    if record and gained is not None and gained <= {each.mention for each in record.written}:
        if not same_names:
            await _rewrite(tx, document, content, record, same_text=True)
    else:
        await _rewrite(tx, document, content, record or Record())


async def came_from(tx: Tx, document: Document, path: str) -> None:
    """A note that moved on another instance answers to its old path here too."""
    if record := await _read(tx, document):
        old = _names(document.model_copy(update={"path": path}), "")
        record.names += [replace(name, former=True) for name in old if name.rank is Rank.PATH]
        await _write(tx, document, record)


async def erased(
    tx: Tx, document: Document, content: str, is_secret: Callable[[str], bool]
) -> bool:
    """Forgets each name and mention with a secret in it, also where merges took it.

    Reads the text anew, and says whether there was any.
    """

    def with_secret(entries: Iterable[Name | Written]) -> set[Name | Written]:
        return {each for each in entries if any(map(is_secret, _texts(each)))}

    record = await _read(tx, document) or Record()
    found = await asyncio.to_thread(with_secret, [*record.names, *record.written])
    await _rewrite(tx, document, content, _without(document, record, found))
    async for heir, record in _heirs(tx, document):
        found |= await asyncio.to_thread(with_secret, _brought(document, record))
        await _write(tx, heir, _without(heir, record, found))
    return bool(found)


async def retired(tx: Tx, document: Document) -> None:
    if record := await _read(tx, document):
        await _write(tx, document, record)


async def forget(tx: Tx, document: Document, *, wholly: bool) -> None:
    """Also in the notes that it was merged into. Unless `wholly`, that breaks no link."""
    async for heir, record in _heirs(tx, document):
        spared = set() if wholly else await _relied_on(tx, heir, record)
        await _write(tx, heir, _without(heir, record, _brought(document, record) - spared))
    own = "FROM note_links WHERE (tenant_id, document_id) = ($1, $2)"
    await tx.conn.execute(f"SELECT queue_relink(tenant_id, document_id) {own}", *document.key)
    await tx.conn.execute(f"DELETE {own}", *document.key)


async def inherit(tx: Tx, winner_id: UUID, loser: Document) -> None:
    """After a merge, the loser's names lead to the winner, and its text's links where they did."""
    winner = await queries.lock(tx, winner_id)
    ours, theirs = await _read(tx, winner), await _read(tx, loser)
    if ours and theirs:
        ours.names += [
            replace(name, former=True, merged=(loser.id, *name.merged)) for name in theirs.names
        ]
        brought = {
            each.mention: replace(each, merged=(loser.id, *each.merged)) for each in theirs.written
        }
        ours.written = [
            brought.get(each.mention, each) if each.version == winner.version else each
            for each in ours.written
        ]
        await _write(tx, winner, ours)


async def disinherit(tx: Tx, winner_id: UUID, loser_id: UUID) -> None:
    winner = await queries.lock(tx, winner_id)
    if record := await _read(tx, winner):
        record.names = [name for name in record.names if name.merged[:1] != (loser_id,)]
        await _write(tx, winner, record)


async def targets_of(
    tx: Tx, document: Document, found: Sequence[Mention], *, states: tuple[State, ...]
) -> dict[Mention, UUID]:
    """The note that each links to. If it has none that the caller can read, another that fits.

    So it also serves links that are not saved yet.
    """
    saved = {each.mention[:2]: each for each in (await _read(tx, document) or Record()).written}

    def tried() -> list[tuple[int, int, int]]:
        asked = (_asked(document, saved.get(each[:2]) or _here(document, each)) for each in found)
        return [(at, each["key"], name) for at, each in enumerate(asked) for name in each["names"]]

    if not (rows := await asyncio.to_thread(tried)):
        return {}
    bind = Params()
    columns = ", ".join(bind(column, "bigint[]") for column in zip(*rows, strict=True))
    tenant, corpus = bind(document.tenant_id), Corpus(tx.readable).within(document.tenant_id)
    query = f"""SELECT DISTINCT ON (at) at, d.id
                FROM unnest({columns}) WITH ORDINALITY tried (at, key, name, choice)
                JOIN note_names n USING (name), {queries.document_at(tenant, "n.document_id")}
                WHERE {corpus.documents(bind, states=states)} AND {_known(tx, bind)}
                ORDER BY at, NOT EXISTS (
                    SELECT FROM mentions m WHERE (m.tenant_id, m.source_id, m.key, m.target_id)
                                               = ({tenant}, {bind(document.id)}, tried.key, d.id)
                ), d.state <> 'live', choice, standing"""
    return {found[at]: target_id for at, target_id in await tx.conn.fetch(query, *bind)}


async def is_named(tx: Tx, names: Sequence[str]) -> bool:
    """Whether a note that the caller can read answers to one of these."""
    keys = [_digest(tx.tenant_id, name, each) for name in names for each in (None, _ANY_PROJECT)]
    bind = Params()
    query = f"""SELECT true FROM note_names n, {queries.document_at("n.tenant_id", "n.document_id")}
                WHERE n.name = ANY ({bind(keys)}) AND {_known(tx, bind)}
                  AND {Corpus(tx.readable).documents(bind)} LIMIT 1"""
    return bool(await tx.conn.fetchval(query, *bind))


@job(at_boot=True)
async def renew_links(services: Services, _: NoPayload) -> None:
    """Reads the notes that an earlier release stored."""
    async with system_transaction(services) as tx:
        outdated = await tx.conn.fetch(
            """SELECT tenant_id, id FROM documents
               EXCEPT SELECT tenant_id, document_id FROM note_links WHERE reader >= $1""",
            VERSION,
        )
    await for_each(outdated, lambda key: _renew(services, *key))


async def _renew(services: Services, tenant_id: UUID, document_id: UUID) -> None:
    async with system_transaction(services, tenant_id) as tx:
        # The tenant first, as in any write, so that its deletion cannot deadlock with this.
        await tx.conn.execute("SELECT FROM tenants WHERE id = $1 FOR KEY SHARE", tenant_id)
        condition = "(d.tenant_id, d.id) = ($1, $2) FOR NO KEY UPDATE OF d"
        for document in await queries.where(tx, condition, tenant_id, document_id):
            content = await queries.content_of(tx, document)
            record = await _read(tx, document) or Record()
            await _rewrite(tx, document, content, record, renewing=True)


def _known(tx: Tx, bind: Params) -> str:
    """A condition on a name `n`: the note had it in a category that the caller may use."""
    category = r"split_part(split_part(n.standing, E'\t', 2), '/', 1)"
    return f"coalesce({category} = ANY ({bind(tx.readable.categories, 'text[]')}), true)"


def _texts(each: Name | Written) -> list[str]:
    if isinstance(each, Name):
        return [each.text, each.path, *each.folders]
    target, _, label = each.mention
    return [target, label or "", *each.files, *each.folders]


def _without(document: Document, record: Record, going: set[Name | Written]) -> Record:
    """A mention that goes counts as written where its note is now, while the text has it."""
    return Record(
        [name for name in record.names if name not in going],
        [
            replace(_here(document, each.mention), seen=each.seen) if each in going else each
            for each in record.written
        ],
    )


def _brought(loser: Document, record: Record) -> set[Name | Written]:
    entries: list[Name | Written] = [*record.names, *record.written]
    return {each for each in entries if loser.id in each.merged}


async def _relied_on(tx: Tx, document: Document, record: Record) -> set[Name | Written]:
    """The names that links go by, and the places from which its own links start."""
    names = [(key, name) for name in record.names for key in _keys(document, name.text)]
    query = "SELECT DISTINCT name FROM mentions WHERE name = ANY ($1) AND target_id = $2"
    used = {key for (key,) in await tx.conn.fetch(query, [key for key, _ in names], document.id)}
    return {*record.written, *(name for key, name in names if key in used)}


async def _heirs(tx: Tx, loser: Document) -> AsyncIterator[tuple[Document, Record]]:
    """The notes that inherited from it, at any remove.

    Each is locked before the next is sought, since a merge under way may make another.
    """
    # `merges` has only a note's latest merge, so it tells no more than who has ever won one.
    condition = """d.tenant_id = $1 AND d.id = (
        SELECT winner_id FROM merges m, LATERAL (
            SELECT record FROM note_links
            WHERE (tenant_id, document_id) = (m.tenant_id, winner_id) OFFSET 0) n
        WHERE m.tenant_id = $1 AND winner_id <> ALL ($3) AND jsonb_path_exists(
            record, '$.*[*].merged[*] ? (@ == $id)', jsonb_build_object('id', $2::uuid))
        ORDER BY winner_id LIMIT 1) FOR NO KEY UPDATE OF d"""
    done = [loser.id]
    # A merge deletes its loser, which makes a version.
    while loser.version > 1 and (heirs := await queries.where(tx, condition, *loser.key, done)):
        done.append(heirs[0].id)
        yield heirs[0], await _read(tx, heirs[0]) or Record()


def _naming(document: Document) -> tuple[object, ...]:
    return document.path, document.title, document.project, document.state, _source(document)


def _source(document: Document) -> object:
    return document.metadata.get("source_path")


async def _rewrite(
    tx: Tx,
    document: Document,
    content: str,
    record: Record,
    *,
    same_text: bool = False,
    renewing: bool = False,
) -> None:
    record = await _reread(tx, document, content, record, same_text=same_text)
    await _write(tx, document, record, renewing=renewing)


async def _reread(
    tx: Tx, document: Document, content: str, record: Record, *, same_text: bool = False
) -> Record:
    def read() -> tuple[list[Name], list[Mention]]:
        # A derived note only repeats the links of its sources.
        skipped = same_text or document.derived_by
        found = [] if skipped else mentions.mentions(content, _most_links(document, content))
        return _names(document, content), found

    names, found = await asyncio.to_thread(read) if len(content) > _THREAD_WORTHY else read()
    names += await _former(tx, document, record.names, names)
    written = record.written if same_text else await _placed(tx, document, found, record.written)
    return Record(names, written)


def _most_links(document: Document, content: str) -> int:
    """Each link is stored with its note's folders, which in a deep tree far outweigh it."""
    chars = sum(map(len, naming.folders(document.path, _source(document))))
    return min(MAX_LINKS, FEWEST_LINKS + FOLDER_CHARS_PER_CHAR * len(content) // chars)


def _names(document: Document, content: str) -> list[Name]:
    files = naming.files(document.path, _source(document))
    ranks = dict.fromkeys(naming.of_files(files), Rank.PATH)
    if not document.derived_by:
        # A message has its speaker for a title, and a link to that person means another note.
        is_speaker = document.role and document.title == document.metadata.get("speaker")
        own = "" if is_speaker else document.title
        title = naming.folded(real_title(own, document.slug) or "").lstrip("/")
        aliases = dict.fromkeys(naming.aliases(content, files), Rank.ALIAS)
        ranks = aliases | {title: Rank.TITLE} | ranks
    folders = tuple(naming.folders(document.path, _source(document)))
    return [Name(text, rank, document.path, folders) for text, rank in ranks.items() if text]


async def _former(tx: Tx, document: Document, old: list[Name], new: list[Name]) -> list[Name]:
    """A note keeps all its names of before a move, and an old title that a link goes by."""
    former, current = [name for name in old if name.former], set(new)
    lost = [name for name in old if not name.former and name not in current]
    texts = {name.text for name in new}
    for name in lost:
        if name.path != document.path or name.rank is Rank.PATH:
            former.append(replace(name, former=True))
        elif name.rank is Rank.TITLE and name.text not in texts:
            query = "SELECT true FROM mentions WHERE name = ANY ($1) AND target_id = $2 LIMIT 1"
            if await tx.conn.fetchval(query, _keys(document, name.text), document.id):
                former.append(replace(name, rank=Rank.OLD_TITLE, former=True))
    return list(dict.fromkeys(former))[-MAX_FORMER_NAMES:]


async def _placed(
    tx: Tx, document: Document, found: Sequence[Mention], old: Iterable[Written]
) -> list[Written]:
    if not found:
        return []
    earlier = {each.mention[:2]: each for each in old}
    here = replace(_here(document, found[0]), seen=await _seen(tx, document.tenant_id))
    in_order = sorted(found, key=lambda mention: mention[:2])
    return [replace(earlier.get(each[:2], here), mention=each) for each in in_order]


def _here(document: Document, mention: Mention) -> Written:
    place = document.path, _source(document)
    files, folders = tuple(naming.files(*place)), tuple(naming.folders(*place))
    return Written(mention, files, folders, document.version)


async def _seen(tx: Tx, tenant_id: UUID) -> tuple[str, ...] | None:
    """These are tried first. Else a writer could tell a hidden note by the link that it takes."""
    if tx.subject.operator or tenant_id in tx.readable.tenants:
        return None if tx.readable.categories is None else tuple(tx.readable.categories)
    bind = Params()
    query = f"""SELECT d.id::text FROM documents d WHERE d.tenant_id = {bind(tenant_id)}
                AND {Corpus(tx.readable).documents(bind)} ORDER BY d.updated_at DESC LIMIT 100"""
    return tuple(document_id for (document_id,) in await tx.conn.fetch(query, *bind))


async def _read(tx: Tx, document: Document) -> Record | None:
    query = "SELECT record::text FROM note_links WHERE (tenant_id, document_id) = ($1, $2)"
    stored = await tx.conn.fetchval(query, *document.key)
    return _records.validate_json(stored) if stored else None


async def _write(tx: Tx, document: Document, record: Record, *, renewing: bool = False) -> None:
    bind, rows = Params(), [await _row(document, record)]
    await tx.conn.execute(_putting(bind, document.tenant_id, rows, renewing=renewing), *bind)


def _putting(
    bind: Params, tenant_id: UUID, rows: Sequence[tuple[object, ...]], *, renewing: bool
) -> str:
    changed = (
        "(n.record, n.names, n.mentions) <> (excluded.record, excluded.names, excluded.mentions)"
    )
    return f"""INSERT INTO note_links AS n
        SELECT {bind(tenant_id, "uuid")}, id, {VERSION},
               record::jsonb, names::jsonb, mentions::jsonb
        FROM {bind.table("id uuid, record text, names text, mentions text", rows)}
        ON CONFLICT (tenant_id, document_id) DO UPDATE
        SET record = excluded.record, names = excluded.names, mentions = excluded.mentions
            {f", reader = {VERSION}" if renewing else f"WHERE {changed}"}"""


async def _row(document: Document, record: Record) -> tuple[object, ...]:
    def encode() -> list[str]:
        asked = [_asked(document, each) for each in record.written]
        rows = (_records.dump_python(record), _answered(document, record.names), asked)
        return [to_json(each).decode() for each in rows]

    many = len(record.written) > 50
    return document.id, *(await asyncio.to_thread(encode) if many else encode())


def _answered(document: Document, names: Sequence[Name]) -> list[dict[str, Any]]:
    """Of two notes with one name in the nearest folder, that with the lower `standing` wins."""
    if document.state == "deleted":
        return []
    return [
        {
            "name": key,
            "standing": f"{Rank.ARCHIVED if document.state == 'archived' else name.rank}"
            f"{name.folders[-1]}\t{name.path}\t{name.former:d}",
            "folders": name.folders,
        }
        for name in names
        for key in _keys(document, name.text)
    ]


def _asked(document: Document, written: Written) -> dict[str, Any]:
    """`names` are in the order in which they are tried."""
    mention, tenant_id = written.mention, document.tenant_id
    names = [_digest(tenant_id, path) for path in naming.paths_for(mention, written.files)]
    for name in naming.names_for(mention):
        names += [_digest(tenant_id, name, each) for each in (document.project, None, _ANY_PROJECT)]
    # Last, so that a move breaks no link, yet may mend one.
    now = naming.paths_for(mention, naming.files(document.path, _source(document)))
    names += [_digest(tenant_id, path) for path in now]
    asked = {
        "names": list(dict.fromkeys(names)),
        "folders": written.folders,
        "seen": written.seen,
        "label": mention.label,
    }
    return {"key": _digest(tenant_id, repr((mention, asked))), **asked}


def _keys(document: Document, text: str) -> list[int]:
    if text.startswith("/") or not document.project:
        return [_digest(document.tenant_id, text)]
    return [_digest(document.tenant_id, text, each) for each in (document.project, _ANY_PROJECT)]


def _digest(tenant_id: UUID, text: str, project: str | None = None) -> int:
    data = f"{project or ''}\n{text}".encode()
    digest = hashlib.blake2b(data, digest_size=8, salt=tenant_id.bytes).digest()
    return int.from_bytes(digest, signed=True)
