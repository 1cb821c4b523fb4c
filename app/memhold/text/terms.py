"""The tokeniser: text becomes the terms that are indexed and searched.

A token is a word, words joined into an identifier or path, or a run of a script written without
spaces. `app/getUser.py` gives itself, `getuser.py`, `getuser`, and each plain word.
A plain word gives its English stem. One that is not English also gives its family.
"""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from operator import neg

from memhold.text.dictionary import is_word
from memhold.text.english import STOP_WORDS, stem
from memhold.text.families import MARK, family
from memhold.text.languages import ANY_STOP_WORD

# Raise this whenever any text would give other terms: the next start then renews the postings.
VERSION = 2

MAX_TERM_LENGTH = 64
MAX_QUERY_TERMS = 64

_MARKS = "".join(c for c in map(chr, range(0x300, 0xFE30)) if unicodedata.category(c)[0] == "M")
_IDEOGRAPHS = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_HANGUL = "\u1100-\u11ff\u3131-\u318e\uac00-\ud7a3"
_KANA = "\u3041-\u309a\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\uff66-\uff9f"
_SOUTHEAST_ASIAN = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0edf\u1000-\u1049\u1780-\u17d3"
_UNSPACED = _IDEOGRAPHS + _HANGUL + _KANA + _SOUTHEAST_ASIAN

# Every repeat is bounded, since Unicode normalisation is quadratic in a run of marks.
_LETTERS = rf"[^\W_{_UNSPACED}]"
_WORD = rf"{_LETTERS}{{1,128}}+(?>[{_MARKS}\xad]{{1,4}}+{_LETTERS}{{0,32}}+){{0,32}}+"
_JOINER = r"(?:(?:\\?_){1,3}|::|\\-|:?[/\\]{1,2}[._]?|[-.:@=#'’\u2010\u2011])"
# Converters to markdown write `us\-east\-1`. A Windows path has other backslashes too.
_ONLY_ESCAPES = re.compile(r"[^\\]++(?>\\[-._][^\\]*+)++")
_TOKEN = re.compile(
    rf"{_WORD}(?>{_JOINER}{_WORD}){{0,31}}+(?:(?:\+\+|#)(?!\w))?|[{_UNSPACED}]{{1,1024}}+"
)
_PLAIN_WORD = re.compile(_WORD)
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_STANDS_ALONE = re.compile(f"[{_IDEOGRAPHS}{_HANGUL}]")
_CONTRACTION = re.compile(r"^[a-z]+n['’]t$|['’](?:s|m|d|re|ve|ll)$", re.IGNORECASE)
_APOSTROPHE = re.compile("(['’])")
# People write `back-end` and `backend` alike.
_COMPOUND = re.compile(r"([A-Za-z][a-z]*)[-\u2010\u2011]([a-z]{2,})")
# Plain words that are joined in passing, as in `read/write` or `up-to-date`.
_PHRASE = re.compile(r"[^\W\d_]+(?:[-/'’\u2010\u2011][^\W\d_]+)+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# In a sentence `re-run`, `S3` and `GitHub` are plain words. As a whole query they are identifiers.
_IDENTIFIER = re.compile(
    r"[_\\=@]|::|/.*/|\d\.\d+\.|-.*-.*\d|^[a-z]{2,}[A-Z]|\w\w\.(?!js$)[a-z]|[A-Za-z]-?\d{3}|\d{5}"
    r"|^(?=.*\d)[0-9a-f]{7,}$"
)
_LONE_IDENTIFIER = re.compile(r"[-_./\\:=@+#\d]|[a-z][A-Z]")
# Separators, from the outermost to the innermost: a URL holds a file name, then a snake_case name.
_SEPARATORS = [re.compile(mark) for mark in (r"[/=#@]+", r":+", r"\.")]
_PLAIN_FORMS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'", "\u2010": "-"}
    | {"\\": "/", "\xad": ""}
    # Accents, Hebrew and Arabic vowel points, and variation selectors.
    | dict.fromkeys(map(chr, [*range(0x300, 0x370), *range(0x591, 0x5BE)]), "")
    | dict.fromkeys(map(chr, [*range(0x64B, 0x653), *range(0xFE00, 0xFE10)]), "")
)
_MOST_KNOWN, _LONGEST_KNOWN = 40_000, 24
_SPLIT_CHARS = 100_000


def terms(text: str) -> list[str]:
    """The terms to index, with repeats."""
    return list(chain.from_iterable(map(_indexed, _parts(text))))


def own_terms(text: str) -> list[str]:
    """The `terms` less the families, so that no word counts twice when texts are compared."""
    return [term for term in terms(text) if term[0] != MARK]


def adjacent(found: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each of some `terms` with each that comes next. A family shares the place of its word."""
    before: list[str] = []
    here: list[str] = []
    for term in found:
        if term[0] == MARK:
            here.append(term)
        else:
            before, here = here, [term]
        for earlier in before:
            yield earlier, term


@lru_cache(maxsize=4096)
def term_of(word: str) -> str:
    """The own term of one plain word."""
    return _bounded(stem(fold(word)))


def find_whole(part: str, text: str, start: re.Pattern[str], end: re.Pattern[str]) -> int:
    """Like `text.find`, where the look-arounds match at its ends. No pattern need be compiled."""
    at = text.find(part)
    while at >= 0 and not (start.match(text, at) and end.match(text, at + len(part))):
        at = text.find(part, at + 1)
    return at


def plain_words(text: str) -> list[str]:
    return _PLAIN_WORD.findall(text)


def query_terms(text: str) -> list[str]:
    """The first `MAX_QUERY_TERMS` distinct terms to look up."""
    return list(dict.fromkeys(chain.from_iterable(query_words(text).values())))


def terms_to_mark(query: str) -> set[str]:
    """The query's terms and their families, which mark the inflected forms of a foreign word.

    All of `terms` would also mark every single character of a Chinese or Japanese query.
    """
    families = set(terms(query)) - set(own_terms(query))
    return families.union(query_terms(query))


def query_words(text: str) -> dict[str, tuple[str, ...]]:
    """Each word as written, less any `'s`, with those of the `query_terms` that it gives."""
    words: dict[str, tuple[str, ...]] = {}
    found: set[str] = set()
    for token in _TOKEN.finditer(text):
        wanted = _terms_of(token[0])
        if _IS_UNSPACED.match(token[0]):
            # Single characters are indexed for one-character queries; in others they are noise.
            wanted = tuple(term for term in wanted if len(term) > 1) or wanted
        found.update(
            [t for t in dict.fromkeys(wanted) if t not in found][: MAX_QUERY_TERMS - len(found)]
        )
        if kept := tuple(term for term in dict.fromkeys(wanted) if term in found):
            words[_CONTRACTION.sub("", token[0])] = kept
        if len(found) == MAX_QUERY_TERMS:
            break
    return words


def is_known(word: str, wanted: Sequence[str], held: Collection[str]) -> bool:
    """Whether the `held` terms amount to one of the `query_words`, whose terms are `wanted`."""
    if wanted[0] in held:
        return True
    if _IS_UNSPACED.match(word):
        return any(term in held for term in wanted)
    if _IDENTIFIER.search(word) or not _PHRASE.fullmatch(word):
        return False
    parts = wanted[1:]
    if _COMPOUND.fullmatch(word) and parts:
        *parts, joined = parts
        if joined in held:
            return True
    return all(term in held for term in parts)


def identifiers(query: str) -> dict[str, float]:
    """Terms meant exactly, like `PAY-4821` or `getUser`, each with its share of the words."""
    words = [_CONTRACTION.sub("", token) for token in _TOKEN.findall(query) if _terms_of(token)]
    pattern = _LONE_IDENTIFIER if len(words) == 1 else _IDENTIFIER
    return {_terms_of(word)[0]: 1 / len(words) for word in words if pattern.search(word)}


def without(query: str, unwanted: Collection[str]) -> str:
    """The query less the words whose terms are all unwanted."""

    def kept(token: re.Match[str]) -> str:
        found = _terms_of(token[0])
        # A plain word may be named by its family instead.
        if len(found) == 1 and _indexed(token[0])[-1] in unwanted:
            return ""
        return "" if found and all(term in unwanted for term in found) else token[0]

    return " ".join(_TOKEN.sub(kept, query).split())


def replaced(query: str, words: Mapping[str, str]) -> str:
    """The query with some of its `query_words` exchanged for others."""

    def exchanged(token: re.Match[str]) -> str:
        # The word may have an `'s` after it, or an `l'` before it.
        return "".join(words.get(part, part) for part in _APOSTROPHE.split(token[0]))

    return _TOKEN.sub(exchanged, query)


def keywords(text: str, count: int) -> list[str]:
    """The most frequent words, lower-cased but otherwise as written. Ties go alphabetically."""
    frequency = Counter(chain.from_iterable(map(_counted, _parts(text))))
    ordered = sorted(zip(map(neg, frequency.values()), frequency, strict=True))
    return [word for _, word in ordered[:count]]


def matches(text: str, wanted: Collection[str]) -> Iterator[tuple[int, int]]:
    """The ranges of the words that have a wanted term, in order and never overlapping."""
    wanted = frozenset(wanted)
    for token in _TOKEN.finditer(text):
        if wanted.isdisjoint(_indexed(token[0])):
            continue
        if _IS_UNSPACED.match(token[0]):
            ranges = _unspaced_matches(token[0], wanted)
        elif _bounded(fold(token[0])) in wanted:
            ranges = []
        else:
            words = _PLAIN_WORD.finditer(token[0])
            ranges = [word.span() for word in words if not wanted.isdisjoint(_indexed(word[0]))]
        for start, end in ranges or [(0, len(token[0]))]:
            yield token.start() + start, token.start() + end


def _unspaced_matches(run: str, wanted: frozenset[str]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for start in range(len(run)):
        for gram in (run[start : start + 2], run[start]):
            if gram in wanted:
                joins = ranges and ranges[-1][1] >= start
                ranges.append((ranges.pop()[0] if joins else start, start + len(gram)))
                break
    return ranges


def _terms_of(token: str) -> tuple[str, ...]:
    """Its own terms, without families."""
    found = _indexed(token)
    return tuple(t for t in found if t[0] != MARK) if found and found[-1][0] == MARK else found


def _parts(text: str) -> Iterable[str]:
    """No token spans a space, and splitting is much faster than matching, but copies the text."""
    return text.split() if len(text) < _SPLIT_CHARS else (m[0] for m in _TOKEN.finditer(text))


class _Known(dict[str, tuple[str, ...]]):
    """What the tokens of a text without spaces give. Unlike `lru_cache`, it keeps no long one."""

    def __init__(self, of_token: Callable[[str], tuple[str, ...]]) -> None:
        self._of_token = of_token

    def __missing__(self, text: str) -> tuple[str, ...]:
        if (tokens := _TOKEN.findall(text)) == [text]:
            found = self._of_token(text)
        else:
            found = tuple(chain.from_iterable(map(self.__getitem__, tokens)))
        if len(self) >= _MOST_KNOWN:
            self.clear()
        if len(text) <= _LONGEST_KNOWN:
            self[text] = found
        return found


def _as_keywords(token: str) -> tuple[str, ...]:
    word = _CONTRACTION.sub("", token).lower()
    if _IS_UNSPACED.match(word):
        return tuple(query_terms(word))
    is_telling = 1 < len(word) <= MAX_TERM_LENGTH and word not in STOP_WORDS and not word.isdigit()
    return (word,) * is_telling


def _analyse(token: str) -> tuple[str, ...]:
    if _IS_UNSPACED.match(token):
        return _grams(unicodedata.normalize("NFKC", token))
    token = _CONTRACTION.sub("", token)
    if _ONLY_ESCAPES.fullmatch(token):
        token = token.replace("\\", "")
    words = _PLAIN_WORD.findall(token)
    found = [] if words == [token] else _identifiers(fold(token))
    families = []
    for word in words:
        humps = _HUMP.split(word)
        if len(humps) > 1 and (whole := fold(word)) not in STOP_WORDS:
            found.append(stem(whole))
        for part in map(fold, humps):
            if part not in STOP_WORDS:
                found.append(stem(part))
                families.append(_family_unless_english(part))
    if compound := _COMPOUND.fullmatch(token):
        found.append(stem("".join(compound.groups()).lower()))
    return tuple(_bounded(term) for term in (*found, *families) if term)


_indexed, _counted = _Known(_analyse).__getitem__, _Known(_as_keywords).__getitem__


@lru_cache(maxsize=20_000)
def _family_unless_english(word: str) -> str | None:
    return None if word in ANY_STOP_WORD or is_word(word) else family(word)


def _identifiers(whole: str) -> list[str]:
    """An identifier, and the shorter ones within it."""
    found, parts = [whole], [whole]
    for mark in _SEPARATORS:
        parts = [piece.strip("._:") for part in parts for piece in mark.split(part)]
        found += (part for part in parts if not _PLAIN_WORD.fullmatch(part))
    return list(dict.fromkeys(found))


def _grams(run: str) -> tuple[str, ...]:
    pairs = [run[at : at + 2] for at in range(len(run) - 1)]
    return (*pairs, *_STANDS_ALONE.findall(run)) or (run,)


def fold(text: str) -> str:
    """In lower case and without accents."""
    if text.isascii():
        return text.lower().replace("\\", "/").replace("//", "/")
    plain = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN_FORMS)
    return unicodedata.normalize("NFC", plain).replace("//", "/")


def _bounded(term: str) -> str:
    """A long term ends in a digest, so that it still matches only itself."""
    if len(term) <= MAX_TERM_LENGTH:
        return term
    digest = hashlib.blake2b(term.encode(), digest_size=8).hexdigest()
    return term[: MAX_TERM_LENGTH - len(digest)] + digest
