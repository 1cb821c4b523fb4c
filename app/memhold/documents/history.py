"""Reading what a note used to say, and what each version changed."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from pydantic import Field

from memhold.attributes import ATTRIBUTES, Attributes, restored
from memhold.core import Effect, Tx, operation
from memhold.curation.merging import last_merge
from memhold.db.models.upkeep import Merge
from memhold.db.sql import Params
from memhold.errors import NotFound
from memhold.schemas import IfSet, Limit, Offset, Result, Version
from memhold.storage import actors, staleness, versions
from memhold.storage.document import Document
from memhold.storage.references import DocumentArguments
from memhold.storage.results import SectionText
from memhold.storage.rules import TENANT_MEMBER, in_any_state

# Of a `document_versions` row named `v`: what `detail_changes` compares.
DETAILS = "v.attributes || jsonb_build_object('title', v.title, 'path', v.path)"


class GetDocumentHistory(staleness.ForceRead, DocumentArguments):
    version: Version | None = Field(None, description="Only this one, with its content")
    limit: Limit = 50
    offset: Offset = 0


class DetailChange(Result):
    """Of the title, the path or an attribute."""

    name: str
    old: Any
    new: Any


class VersionView(SectionText):
    version: int
    operation: str
    # A person's email, or a service's id.
    actor: str
    # Their name, with the key or client that they used.
    by: str
    title: str
    created_at: datetime
    # Since the version before.
    changes: IfSet[list[DetailChange]] = Field(default_factory=list)
    # With `version`: what restoring it now would change, besides the text.
    restore_changes: IfSet[list[DetailChange]] = Field(default_factory=list)


@operation(access=TENANT_MEMBER, effect=Effect.READ, toolset="curation")
async def get_document_history(tx: Tx, args: GetDocumentHistory) -> Sequence[VersionView]:
    """List who changed a note and when, newest first. Works for deleted and archived notes too."""
    if args.version is None:
        return await _versions(tx, limit=args.limit, offset=args.offset)
    version = await stored_version(tx, args.version)
    (listed,) = await _versions(tx, limit=1, newest=args.version)
    document = await in_any_state(tx, args)
    columns, _ = await restoring(tx, document, version)
    changes = detail_changes(vars(document), columns | {"path": version.path})
    text = await _text(tx, args, document, version)
    return [VersionView.of(listed, restore_changes=changes, **text)]


async def stored_version(tx: Tx, version: int) -> versions.Version:
    """Of the document that the operation was admitted to."""
    if found := await versions.load(tx, tx.document_id, version):
        return found
    raise NotFound(
        f"version {version} is not in this document's history. "
        "get_document_history lists the versions that were kept."
    )


def attributes_at(document: Document, recorded: Mapping[str, Any]) -> Attributes:
    """An attribute that was not recorded counts as unchanged."""
    return Attributes(**{**document.attributes(), **recorded})


async def restoring(
    tx: Tx, document: Document, version: versions.Version
) -> tuple[dict[str, Any], Merge | None]:
    """The columns that restoring the version sets, and the merge that it undoes or redoes."""
    last = await last_merge(tx, document)
    merge = last if last and version.version == last.version - 1 else None
    values = restored(document, attributes_at(document, version.attributes))
    if merge:
        values = attributes_at(document, values | merge.attributes).attributes()
    return {"title": version.title, **values}, merge


async def _versions(
    tx: Tx, *, limit: int, offset: int = 0, newest: int | None = None
) -> list[VersionView]:
    bind = Params()
    rows = await tx.conn.fetch(
        f"""SELECT version, operation, actor, credential_id, title, created_at,
                   {DETAILS} AS details
            FROM document_versions v
            WHERE (tenant_id, document_id) = ({bind(tx.tenant_id)}, {bind(tx.document_id)})
              AND version <= coalesce({bind(newest)}, version) AND {versions.readable(tx, bind)}
            ORDER BY version DESC LIMIT {bind(limit + 1)} OFFSET {bind(offset)}""",
        *bind,
    )
    kept = await actors.named(tx, rows)
    details: list[dict[str, Any]] = [version["details"] for version in kept]
    return [
        VersionView(**version, changes=detail_changes(old, new))
        for version, new, old in zip(kept[:limit], details, [*details[1:], {}], strict=False)
    ]


def detail_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[DetailChange]:
    return [
        DetailChange(name=name, old=old[name], new=new[name])
        for name in ("title", "path", *ATTRIBUTES)
        if name in old and name in new and old[name] != new[name]
    ]


async def _text(
    tx: Tx, args: GetDocumentHistory, document: Document, version: versions.Version
) -> dict[str, Any]:
    """It is as old as its oldest section, or as the oldest that the document has now."""
    oldest_now = await tx.conn.fetchval(
        """SELECT min(coalesce(verified_at, created_at)) FROM sections
           WHERE (tenant_id, document_id) = ($1, $2)""",
        *document.key,
    )
    oldest = min([oldest_now, *version.section_times])
    aging = document.staleness_mode, document.doc_type
    shown = staleness.shown(tx, version.content, oldest, *aging, force=args.force_read)
    if args.offset and (content := shown.get("content")):
        shown |= {"content": content[args.offset :], "truncated": True}
    await staleness.audit_forced(tx, args, [document.key])
    return shown
