"""Decides which terms stand for a query's words, given what the readable notes hold.

A word stands for its own terms, unless it is a stop word of the query's language, a word that only
frames the question, a foreign word that the notes have in other forms, or a typo. It is never
looked up in two ways at once, so it counts once in a score.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, compress

import numpy as np

from memhold.index.bm25 import Statistics
from memhold.index.readers import Reader
from memhold.index.samples import Sample
from memhold.ranking import typos
from memhold.text import terms
from memhold.text.english import framing_words
from memhold.text.foreign import language_of_query, other_terms, without_stop_words
from memhold.text.languages import language_of, looks_english

Words = dict[str, tuple[str, ...]]

_SENTENCE_END = re.compile(r"[.!?:]\s|\n")


@dataclass(frozen=True)
class Wording:
    # With its typos corrected.
    text: str
    # By the word as it was typed.
    words: Words
    unknown: list[str]
    statistics: Statistics
    is_literal: bool = False


async def literal(index: Reader, text: str) -> Wording:
    """Each word stands for its own terms only."""
    words = terms.query_words(text)
    counted = await index.statistics(_flat(words), labels=False)
    return replace(_wording(text, words, counted), is_literal=True)


async def lenient(index: Reader, text: str) -> Wording:
    language = language_of_query(text)
    typed = await _with_other_forms(index, text, language)
    if typed.statistics.is_empty:
        return typed
    meant = await typos.corrections(index, typed.unknown, language)
    if not meant:
        return typed
    corrected = await _with_other_forms(index, terms.replaced(text, meant), language)
    as_typed = {word: meant.get(word, word) for word in typed.words}
    return replace(
        corrected,
        words={w: corrected.words[each] for w, each in as_typed.items() if each in corrected.words},
        unknown=[word for word, each in as_typed.items() if each in corrected.unknown],
    )


async def _with_other_forms(index: Reader, text: str, language: str | None) -> Wording:
    words = without_stop_words(terms.query_words(text), language)
    framing = framing_words(text)
    words = {word: own for word, own in words.items() if word not in framing} or words
    others = {w: other_terms(w, language) for w, own in words.items() if len(own) == 1}
    counted = await index.statistics(_flat(words, others))
    holders = dict(zip(counted.terms, counted.holders.tolist(), strict=True))
    wider = {
        word: term
        for word, options in others.items()
        if (term := _widest(word, holders[words[word][0]], options, holders))
    }
    if wider and language in (None, "en"):
        found = await index.samples(set(wider.values()))
        wider = {w: t for w, t in wider.items() if _is_foreign(t, found.get(t, []), language)}
    return _wording(text, words | {word: (term,) for word, term in wider.items()}, counted)


def _widest(
    word: str, own_holders: float, options: tuple[str, ...], holders: Mapping[str, float]
) -> str | None:
    """Where notes have the word itself, only a term that all of those were given may replace it."""
    if own_holders:
        options = tuple(term for term in options if term in terms.terms(word))
    return next((term for term in options if holders[term] > own_holders), None)


def _is_foreign(term: str, found: list[Sample], query_language: str | None) -> bool:
    """Names and jargon in English notes have families too, which would join `config` to `conf`."""
    texts = [each.text.strip() or each.labels for each in found]
    # An English note may quote a foreign sentence.
    sentences = [s for text in texts for s in _SENTENCE_END.split(text) if term in terms.terms(s)]
    if any(language_of(_folded(each)) not in (None, "en") for each in (*texts, *sentences)):
        return True
    return query_language != "en" and not all(looks_english(_folded(text)) for text in texts)


def _folded(text: str) -> list[str]:
    return terms.plain_words(terms.fold(text))


def _wording(text: str, words: Words, counted: Statistics) -> Wording:
    """`counted` may have more terms than the words do."""
    if (wanted := _flat(words)) != counted.terms:
        places = np.array([counted.terms.index(term) for term in wanted], np.intp)
        counted = replace(counted, terms=wanted, holders=counted.holders[places])
    held = set(compress(counted.terms, counted.holders.tolist()))
    unknown = [word for word, own in words.items() if not terms.is_known(word, own, held)]
    return Wording(text, words, unknown, counted)


def _flat(*mappings: Words) -> list[str]:
    return list(dict.fromkeys(term for each in mappings for term in chain(*each.values())))
