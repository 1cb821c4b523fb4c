"""Reads the words of a query that may not be English."""

import re
from functools import lru_cache

from memhold.text.dictionary import is_word
from memhold.text.families import family
from memhold.text.languages import STOP_WORDS, language_of
from memhold.text.terms import MAX_TERM_LENGTH, fold, plain_words, query_words, term_of

# The start of a query is enough to tell its language.
_TELLING_CHARS = 500
# French and Italian join an article to its noun: l'erreur. A capital marks a name: D'Angelo.
_ELISION = re.compile(r"(?i:[cdjlmnst]|qu|un|(?:d?[ae]|ne|su)ll)['’](?=[aeiouhàâéèêîô])")
_JOINERS = re.compile(r"[-'’]")
# Endings that other languages give to a word that English has too: Servern, clienti.
_LOAN_ENDINGS = ("n", "i", "en", "er", "ar", "et", "ern", "ene", "erna", "arna")
_LEAST_LOAN = 4


def language_of_query(text: str) -> str | None:
    words = plain_words(text[:_TELLING_CHARS])
    return language_of(
        [fold(w) for w in words], names={fold(w) for w in words if _is_name(w, words[0])}
    )


def without_stop_words(
    words: dict[str, tuple[str, ...]], language: str | None
) -> dict[str, tuple[str, ...]]:
    """Takes `query_words`. A query of nothing but stop words keeps them, since they are indexed."""
    if language == "en":
        return words
    stop_words = STOP_WORDS.get(language or "", frozenset())
    first = next(iter(words), "")
    kept: dict[str, tuple[str, ...]] = {}
    for word, terms in words.items():
        if stop_words.issuperset(_JOINERS.split(fold(word))) and not _is_name(word, first):
            continue
        elided = _ELISION.match(word)
        kept |= query_words(word[elided.end() :]) if elided else {word: terms}
    return kept or words


def other_terms(word: str, language: str | None) -> tuple[str, ...]:
    """The terms that other forms of a plain word would have, the likeliest first."""
    return _other_terms(word, language == "en") if len(word) <= MAX_TERM_LENGTH else ()


@lru_cache(maxsize=4096)
def _other_terms(word: str, in_english: bool) -> tuple[str, ...]:
    word = fold(word)
    if is_word(word):
        # Other languages have it too, perhaps. But a last vowel is often all that tells two names
        # apart.
        own = None if in_english or word[-1] in "aeio" else family(word)
        return (own,) if own else ()
    if not (own := family(word)):
        return ()
    bases = (word.removesuffix(ending) for ending in _LOAN_ENDINGS if word.endswith(ending))
    loans = [base for base in bases if len(base) >= _LEAST_LOAN and is_word(base)]
    return (own, *map(term_of, loans))


def _is_name(word: str, first_word: str) -> bool:
    """Or an acronym. Neither is a stop word, as in `Los Angeles` and `MIT`."""
    return word[0].isupper() and (word != first_word or word[1:].isupper())
