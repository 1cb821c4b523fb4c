"""Before Python 3.11.5, which Debian 12 predates, `(?:ab)*+` keeps the "a" of a failed repeat.

`(?>ab)*+` means the same, and is right on every version.
"""

import re
from re import _parser

from tests.support.modules import module_values

ONE_CHARACTER = {"LITERAL", "NOT_LITERAL", "ANY", "IN"}


def patterns_in(value):
    if isinstance(value, re.Pattern):
        yield value
    elif isinstance(value, dict):
        yield from patterns_in([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for each in value:
            yield from patterns_in(each)


def repeats_a_plain_group(node):
    if not isinstance(node, _parser.SubPattern | list | tuple):
        return False
    if len(node) and node[0] is _parser.POSSESSIVE_REPEAT:
        (kind, _), *rest = node[1][-1]
        if rest or str(kind) not in {*ONE_CHARACTER, "ATOMIC_GROUP"}:
            return True
    return any(map(repeats_a_plain_group, node))


def is_at_risk(pattern):
    return repeats_a_plain_group(_parser.parse(pattern.pattern, pattern.flags))


def test_a_group_that_repeats_possessively_is_atomic():
    patterns = list(patterns_in(module_values()))

    assert is_at_risk(re.compile("a|(b(?:cd)*+)"))
    assert len(patterns) > 100
    assert [pattern.pattern for pattern in patterns if is_at_risk(pattern)] == []
