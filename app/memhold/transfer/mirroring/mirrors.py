"""Listing and ending mirrors."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import Field

from memhold.core import Effect, OnTenant, Target, Tx, operation
from memhold.db.sql import Params
from memhold.errors import NotFound
from memhold.schemas import Limit, Maybe, Offset, Result, Status, TenantArguments
from memhold.storage import authorship, sources, write_rules
from memhold.storage.paths import Category
from memhold.storage.sources import MirrorConflict
from memhold.transfer.mirroring import ledger
from memhold.transfer.mirroring.messages import RunReport

_NO_MIRROR = "no such mirror. Check its name, and the tenant."


class OfMirror(TenantArguments):
    name: Category


@dataclass(frozen=True)
class OnMirror(OnTenant):
    """A mirror's name is a category, which the key must be allowed."""

    async def admit(self, tx: Tx, args: Any) -> Target:
        target = await super().admit(tx, args)
        write_rules.require_category(tx, args.name)
        return target


class MirrorInfo(Result):
    name: str
    project: Maybe[str] = None
    files: int
    conflict_count: int
    run_at: datetime
    run_by: str
    running: bool = Field(description="The last run is under way, or was cut off")
    report: Maybe[RunReport] = Field(None, description="Of the last run that ended")


class MirrorView(MirrorInfo):
    conflicts: list[MirrorConflict]


@operation(access=OnTenant("member"), effect=Effect.READ, toolset=None)
async def list_mirrors(tx: Tx, args: TenantArguments) -> list[MirrorInfo]:
    """A tenant's mirrors, each with its last run."""
    return await _described(tx, tx.readable.categories)


class GetMirror(OfMirror):
    limit: Limit = 100
    offset: Offset = 0


@operation(access=OnMirror("member"), effect=Effect.READ, toolset=None)
async def get_mirror(tx: Tx, args: GetMirror) -> MirrorView:
    """A mirror's last run, and a page of its conflicts."""
    for info in await _described(tx, [args.name]):
        page = await sources.conflicts(tx, mirror=args.name, limit=args.limit, offset=args.offset)
        return MirrorView.of(info, conflicts=page)
    raise NotFound(_NO_MIRROR)


@operation(access=OnMirror("manager"), effect=Effect.DESTROY, toolset=None)
async def delete_mirror(tx: Tx, args: OfMirror) -> Status:
    """End a mirror. Its notes stay as they are, and no longer name their files."""
    if not (mirror := await ledger.find(tx, args.name)):
        raise NotFound(_NO_MIRROR)
    await ledger.forget(tx, mirror)
    await tx.audit("delete_mirror", args.name)
    return Status(status="deleted")


async def conflict_counts(tx: Tx) -> dict[UUID, int]:
    """By the mirror's id."""
    bind = Params()
    query = f"""SELECT m.id, count(*) {sources.readable(tx, bind)}
                AND n.conflict IS NOT NULL GROUP BY m.id"""
    return dict(map(tuple, await tx.conn.fetch(query, *bind)))


async def _described(tx: Tx, names: Sequence[str] | None) -> list[MirrorInfo]:
    query = """SELECT id, name, project, run_at, run_by, running, report,
                      (SELECT count(*) FROM mirror_files
                       WHERE (tenant_id, mirror_id) = (m.tenant_id, m.id) AND NOT gone) AS files
               FROM mirrors m WHERE tenant_id = $1 AND coalesce(name = ANY ($2::text[]), true)
               ORDER BY name"""
    conflicts = await conflict_counts(tx)
    rows = await authorship.as_shown(tx, await tx.conn.fetch(query, tx.tenant_id, names), "run_by")
    return [MirrorInfo(**row, conflict_count=conflicts.get(row["id"], 0)) for row in rows]
