"""Reading and changing the live settings."""

from typing import Annotated, Any

from pydantic import Field, create_model
from pydantic_core import to_json

from memhold.core import INSTANCE, Call, Effect, SystemAdmin, Tx, operation, staged_operation
from memhold.schemas import Arguments
from memhold.settings import live
from memhold.settings.live import LiveSettings


class _Changes(Arguments):
    clearable = frozenset({"signup_allowed_domains", "admin_allowed_emails", "cleanup_webhook_url"})


_OPTIONAL: dict[str, Any] = {
    name: (Annotated[field.rebuild_annotation() | None, Field(description=field.description)], None)
    for name, field in LiveSettings.model_fields.items()
}
UpdateConfig = create_model("UpdateConfig", __base__=_Changes, **_OPTIONAL)


@operation(access=SystemAdmin(), effect=Effect.READ, toolset=None, governs=True)
async def get_config(tx: Tx, args: Arguments) -> LiveSettings:
    """Show the live settings."""
    return await live.read_stored(tx.conn)


@staged_operation(
    access=SystemAdmin(),
    effect=Effect.WRITE,
    toolset=None,
    governs=True,
    begins_in_transaction=True,
)
async def update_config(call: Call, args: UpdateConfig) -> LiveSettings:
    """Change the live settings that are named. Every replica follows within five seconds."""
    async with call.transaction() as tx:
        stored = await tx.conn.fetchval("SELECT settings FROM instance_config FOR UPDATE")
        updated = LiveSettings(**stored | _changes(args, stored))
        values = updated.model_dump(mode="json")
        await live.store(tx.conn, values)
        for name, value in values.items():
            if value != stored.get(name):
                # A webhook's URL is its secret.
                target = (
                    name if name == "cleanup_webhook_url" else f"{name}={to_json(value).decode()}"
                )
                await tx.audit("update_config", target, tenant_id=INSTANCE)
    async with call.services.db.connection() as conn:
        await call.services.live.refresh(conn)
    return updated


def _changes(args: Arguments, stored: dict[str, Any]) -> dict[str, Any]:
    """A setting with several parts keeps those that are not named."""
    return {
        name: stored[name] | value if isinstance(value, dict) else value
        for name, value in args.model_dump(mode="json", exclude_unset=True).items()
    }
