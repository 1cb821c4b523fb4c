"""How a read matches a tag: in any case, and together with the tags below it."""

import re

from memhold.db.sql import Params

_ASCII_RUN = re.compile("[a-zA-Z0-9 _-]*")


def condition(bind: Params, tag: str) -> str:
    """On `d`. `infra` matches `Infra/DB`, but not `infrastructure`."""
    # The other cases are spelled out, since lower() knows only ASCII in a database of the C locale.
    lower = {form: letter.lower()[0] for letter in tag for form in _forms(letter)}
    wanted = "".join(lower[letter] for letter in tag.removesuffix("/")) + "/"
    forms, letters = bind("".join(lower), "text"), bind("".join(lower.values()), "text")
    matches = f"starts_with(translate(tag, {forms}, {letters}) || '/', {bind(wanted, 'text')})"
    held = f"SELECT FROM unnest(d.tags) tag WHERE {matches} OFFSET 0"
    # This rules out most notes, at a third of the cost.
    part = bind(max(_ASCII_RUN.findall(tag), key=len).lower(), "text")
    likely = f"""strpos(lower(array_to_string(d.tags, ' ') COLLATE "C"), {part}) > 0"""
    return f"(d.tags <> '{{}}' AND {likely} AND EXISTS ({held}))"


def _forms(letter: str) -> list[str]:
    return [form for form in (letter, letter.lower(), letter.upper()) if len(form) == 1]
