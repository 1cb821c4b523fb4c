"""Who may share a document."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from memhold.authz.readable import Readable, readable_set
from memhold.core.tx import Target, Tx
from memhold.db.sql import Row
from memhold.storage import queries
from memhold.storage.results import State
from memhold.storage.rules import OnDocument


@dataclass(frozen=True)
class ManagesDocument:
    """A manager of its tenant. For a system admin, naming the document names that tenant."""

    states: tuple[State, ...] = queries.LIVE

    async def admit(self, tx: Tx, args: Any) -> Target:
        if tx.readable.system_admin and (
            parent := await tx.conn.fetchval(
                """SELECT subject_id FROM tuples
                   WHERE (object_type, object_id, relation) = ('document', $1, 'tenant')""",
                str(args.document_id),
            )
        ):
            tx.readable = await readable_set(tx.conn, tx.subject, UUID(parent))
            await tx.apply_scope()
        return await OnDocument("manager", self._locate, of_tenant=True).admit(tx, args)

    def offered(self, readable: Readable) -> bool:
        return bool(readable.holding("manager"))

    async def _locate(self, tx: Tx, args: Any) -> Row:
        return await queries.by_id(tx, args.document_id, states=self.states)
