"""The words that a mistyped one may have been meant as. No I/O.

The shorter a word, the more real words lie one slip from it. So the less likely a slip is, the
longer the word must be, and longer still if it is a name. The first letter is never replaced.
"""

import re
from collections.abc import Iterator
from enum import IntEnum
from string import ascii_lowercase

from memhold.text.dictionary import is_common_english, is_word

MIN_LENGTH, MAX_LENGTH = 5, 24
# Such a word may have two slips, if both only swap or double letters. A longer has too many pairs.
TWO_SLIPS = range(9, 17)


class Slip(IntEnum):
    """The likeliest first."""

    SHUFFLED = 0  # two letters swapped, or one doubled or not doubled
    OMITTED = 1
    NEARBY = 2  # a neighbouring key as well or instead, or one vowel for another
    STRAY = 3  # any other letter as well or instead
    SHUFFLED_TWICE = 4


# The least length of the typed word for each slip, in an ordinary word and in a name.
_LEAST_LENGTHS = {
    Slip.SHUFFLED: (MIN_LENGTH, MIN_LENGTH),
    Slip.OMITTED: (MIN_LENGTH, 6),
    Slip.NEARBY: (6, 8),
    Slip.STRAY: (7, 10),
    Slip.SHUFFLED_TWICE: (TWO_SLIPS.start, TWO_SLIPS.start),
}
_CYRILLIC = "абвгдежзийклмнопрстуфхцчшщъыьэюя"
_CORRECTABLE = re.compile(r"[a-zß-öø-ž]+|[а-яё]+")
_VOWELS = "aeiouyаеиоя"
_KEYS = {
    key: (row, column + row / 2)
    for row, keys in enumerate(("qwertyuiop", "asdfghjkl", "zxcvbnm"))
    for column, key in enumerate(keys)
}
_NEIGHBOURS = {
    key: "".join(k for k, (r, c) in _KEYS.items() if abs(r - row) <= 1 and abs(c - column) <= 1)
    for key, (row, column) in _KEYS.items()
}
_DERIVED = [re.compile(r"(.{4,}?)(?:ing|ed|ers?|able)"), re.compile(r"(?:re|un|pre)(.{4,})")]


def may_be_mistyped(word: str) -> bool:
    """Not if it is short, an English word, or written like an identifier or an acronym."""
    return (
        MIN_LENGTH <= len(word) <= MAX_LENGTH
        and word[1:].islower()
        and bool(_CORRECTABLE.fullmatch(word.lower()))
        and not is_word(word.lower())
    )


def respellings(word: str) -> dict[str, Slip]:
    """For a word in lower case, each with the likeliest slip that leads from it to the word."""
    found = dict.fromkeys(_shuffles(word), Slip.SHUFFLED)
    if not _is_coined(word):
        twice = list(found) if len(word) in TWO_SLIPS else []
        others = [(each, Slip.SHUFFLED_TWICE) for once in twice for each in _shuffles(once)]
        for each, slip in [*_letter_changes(word), *others]:
            if len(word) >= _LEAST_LENGTHS[slip][0]:
                found[each] = min(slip, found.get(each, slip))
    found.pop(word, None)
    return found


def fits_a_name(word: str, meant: str, slip: Slip) -> bool:
    """Names often differ only in their last letter, as Daniel, Daniela and Daniele do."""
    keeps_end = word[-1] == meant[-1] and word[:-1] != meant and meant[:-1] != word
    return slip is Slip.SHUFFLED or (keeps_end and len(word) >= _LEAST_LENGTHS[slip][1])


def _shuffles(word: str) -> Iterator[str]:
    for at in range(1, len(word)):
        before, after = word[: at - 1], word[at + 1 :]
        first, second = word[at - 1], word[at]
        yield before + (first if first == second else second + first) + after
        yield before + first + second * 2 + after


def _letter_changes(word: str) -> Iterator[tuple[str, Slip]]:
    alphabet = _CYRILLIC if word[0] >= _CYRILLIC[0] else ascii_lowercase
    for at in range(1, len(word) + 1):
        yield from ((word[:at] + letter + word[at:], Slip.OMITTED) for letter in alphabet)
    for at in range(1, len(word)):
        before, typed, after = word[:at], word[at], word[at + 1 :]
        near = _NEIGHBOURS.get(typed, "")
        is_brushed = any(key in near for key in before[-1] + after[:1])
        yield before + after, Slip.NEARBY if is_brushed else Slip.STRAY
        near += _VOWELS if typed in _VOWELS else ""
        for letter in alphabet:
            yield before + letter + after, Slip.NEARBY if letter in near else Slip.STRAY


def _is_coined(word: str) -> bool:
    """Made of English words, as `backend` and `sharding` are, so not `backed` or `sharing`."""
    if any((derived := form.fullmatch(word)) and is_word(derived[1]) for form in _DERIVED):
        return True
    halves = ((word[:at], word[at:]) for at in range(3, len(word) - 2))
    return any(is_common_english(first) and is_common_english(last) for first, last in halves)
