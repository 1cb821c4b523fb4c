"""Personal tenants, under a name that is not taken."""

from itertools import count

from memhold.accounts.keys import service as keys
from memhold.accounts.tenants import service as tenants
from memhold.accounts.tenants.schemas import Tenant
from memhold.authz import tuples
from memhold.core.tx import Tx

_LONGEST_STEM = 180


async def create_tenant(tx: Tx, *, name: str, email: str | None = None) -> Tenant:
    """Called `name`, or else `name-2`, `name-3` and so on."""
    stem = name[:_LONGEST_STEM]
    await tx.conn.execute("SELECT pg_advisory_xact_lock(hashtext('memhold.personal'))")
    rows = await tx.conn.fetch("SELECT name FROM tenants WHERE starts_with(name, $1)", stem)
    taken = {row["name"] for row in rows}
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    free = next(name for name in names if name not in taken)
    return await tenants.create(tx, name=free, email=email, tenant_type="personal")


async def new_owner(tx: Tx, tenant: Tenant) -> str:
    """A service principal that owns the tenant."""
    subject_id = await keys.new_service_principal(tx, tenant.id)
    await tuples.write(
        tx.conn, tuples.Tuple(tuples.tenant(tenant.id), "owner", tuples.user(subject_id))
    )
    return subject_id
