"""The few forms of SQL that Citus needs spelled another way."""

import re
from functools import lru_cache

_ALWAYS = {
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
# It would add the shards of a list of tenants to the route's, and under an OR all shards.
_ON_A_ROUTE = {r"(tenant_id = ANY \(+)(\$\d+)": r"\1unseen(\2)"}


@lru_cache(maxsize=1000)
def respelled(statement: str, *, is_routed: bool) -> str:
    for form, other in (_ALWAYS | _ON_A_ROUTE if is_routed else _ALWAYS).items():
        statement = re.sub(form, other, statement)
    return statement
