"""Says whether a word is a real one, from the word lists that come with pyspellchecker.

The lists hold inflected forms and many first names, in lower case. Each is read on first use.
"""

import gzip
import pkgutil
import re
from array import array
from bisect import bisect_left
from functools import cache

import numpy as np

LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "ru")

# Of the English words, about 10,000 were counted so often.
_COMMON = 2000
# Reading entry by entry takes less memory than `json.loads`, and lets other threads run.
_ENTRY = re.compile(rb'"([^"]+)": ?(\d+)')


def is_word(word: str, language: str = "en") -> bool:
    return language in LANGUAGES and _has(_hashes(language, 0), word)


def is_common_english(word: str) -> bool:
    return _has(_hashes("en", _COMMON), word)


def _has(hashes: "array[int]", word: str) -> bool:
    wanted = hash(word.encode())
    at = bisect_left(hashes, wanted)
    return at < len(hashes) and hashes[at] == wanted


@cache
def _hashes(language: str, least_count: int) -> "array[int]":
    """Sorted. They take a fifteenth of the memory that a set of the words would."""
    packed = pkgutil.get_data("spellchecker", f"resources/{language}.json.gz") or b""
    entries = _ENTRY.finditer(gzip.decompress(packed))
    found = (hash(entry[1]) for entry in entries if not least_count or int(entry[2]) >= least_count)
    return array("q", np.sort(np.fromiter(found, np.int64)).tobytes())
