"""The few forms of SQL that Citus needs spelled another way."""

import re
from enum import Enum
from functools import lru_cache

_FORMS = {
    # It would fetch the value of an `opaque_param` by a statement of its own.
    r"\(SELECT (\$\d+::[\w:\[\]]+)\)": r"(\1)",
    # It cannot pass on a row that has no column.
    r"\bEXISTS \(\s*SELECT FROM\b": "EXISTS (SELECT true FROM",
    # Only SET LOCAL reaches the workers, and it takes along all the text around it.
    r"\bset_config\(": "set_local(",
    r"\bSET LOCAL ([\w.]+) = '?(\w+)'?": r"SELECT set_local('\1', '\2', true)",
    # Without RETURNING it would send the rows by COPY, which row-level security refuses.
    r"(?s)\A(?!.*\bRETURNING\b)INSERT\b.*\bSELECT\b.*": r"\g<0> RETURNING true",
}
_TENANT_LIST = re.compile(r"(tenant_id = ANY \(+)(\$\d+)")


class Reach(Enum):
    """Of a statement's route. Each value is how a list of tenants is spelled there."""

    EVERY_SHARD = r"\1\2"
    # It would add the list's shards to the route's, and under an OR all shards.
    ONE_SHARD = r"\1unseen(\2)"
    # It heeds policies, and with them the route, only in a statement that has a subquery.
    SOME_SHARDS = r"\1(SELECT unseen(\2))::uuid[]"


@lru_cache(maxsize=1000)
def respelled(statement: str, reach: Reach) -> str:
    for form, other in _FORMS.items():
        statement = re.sub(form, other, statement)
    return _TENANT_LIST.sub(reach.value, statement)
