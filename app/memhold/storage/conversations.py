"""Groups the conversation turns of a writer who names no session."""

from datetime import timedelta

from memhold.core import Tx

IDLE = timedelta(minutes=30)


async def current_session(tx: Tx) -> str:
    """The caller's session in the operation's tenant: the open one, or else a new one."""
    session_id = await tx.conn.fetchval(
        """INSERT INTO open_sessions AS s (tenant_id, subject_id) VALUES ($1, $2)
           ON CONFLICT (tenant_id, subject_id) DO UPDATE SET active_at = now(), session_id =
               CASE WHEN s.active_at > now() - $3::interval THEN s.session_id
                    ELSE excluded.session_id END
           RETURNING session_id""",
        *(tx.tenant_id, tx.subject.id, IDLE),
    )
    return str(session_id)


async def prune(tx: Tx) -> None:
    await tx.conn.execute("DELETE FROM open_sessions WHERE active_at < now() - $1::interval", IDLE)
