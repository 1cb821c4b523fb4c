"""Joins the forms of a word of a European language other than English into one family.

One word or one line seldom shows its language, so none is assumed: a word is cut as far as the
stemmer of any language in its script would cut it. The same word thus always has the same family.
"""

import re
import threading

import Stemmer

# No other term can start with it, so a family never meets an English stem.
MARK = "~"

# The words of a script, its stemmers, and the fewest letters that a family keeps. Danish and
# Norwegian endings are mostly covered by these; each further stemmer joins more unrelated words.
_SCRIPTS = [
    (
        re.compile("(?=.*[aeiouy])[a-z]{4,40}"),
        ("german", "french", "spanish", "italian", "portuguese", "swedish"),
        4,
    ),
    (re.compile("[а-яєіґ]{3,40}"), ("russian",), 3),
    (re.compile("[α-ω]{4,40}"), ("greek",), 4),
]
# Dutch writes a long vowel once or twice, by the form: factuur, facturen.
_LONG_VOWEL = re.compile(r"([aeou])\1(?=[^aeiou])")
# Endings that those stemmers leave: French plurals, and Polish, Czech and Romanian cases.
_OTHER_ENDINGS = re.compile(r"(?:(?<=[aeo]u)x|y|ami|ach|ow|ului|ilor|ile)$")


class _PerThread(threading.local):
    """A stemmer keeps state while it works, so threads cannot share one."""

    def __init__(self) -> None:
        self.stemmers = {
            name: Stemmer.Stemmer(name, 0) for _, names, _ in _SCRIPTS for name in names
        }


_thread = _PerThread()


def family(word: str) -> str | None:
    """The term for a folded word's forms. None for a short word, `https` or another script."""
    for letters, names, least in _SCRIPTS:
        if letters.fullmatch(word):
            return MARK + _cut(_LONG_VOWEL.sub(r"\1", word), names, least)
    return None


def _cut(word: str, names: tuple[str, ...], least: int) -> str:
    """Repeats, since a stemmer of another language may have taken only part of an ending."""
    stemmers = [_thread.stemmers[name] for name in names]
    while len(word) > least:
        stems = [_OTHER_ENDINGS.sub("", word), *(each.stemWord(word) for each in stemmers)]
        length = max(least, min(map(len, stems)))
        if length >= len(word):
            break
        word = word[:length]
    return word
