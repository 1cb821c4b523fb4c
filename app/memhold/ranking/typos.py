"""Finds the word of the readable notes that a mistyped word of a query was meant as."""

import asyncio
from collections.abc import Sequence

from memhold.index.readers import Reader
from memhold.index.samples import Sample
from memhold.text import dictionary, english, spelling
from memhold.text.languages import language_of, looks_english
from memhold.text.spelling import Slip
from memhold.text.terms import fold, plain_words, term_of

# Each costs some hundreds of look-ups in the index.
MAX_WORDS = 3


async def corrections(
    index: Reader, unknown: Sequence[str], language: str | None
) -> dict[str, str]:
    """What each was meant as, for those of a query's unknown words where that is clear."""
    suspects = [word for word in unknown if spelling.may_be_mistyped(word)][:MAX_WORDS]
    found = {word: await _meant(index, word, language) for word in suspects}
    return {word: meant for word, meant in found.items() if meant}


async def _meant(index: Reader, word: str, language: str | None) -> str | None:
    options = spelling.respellings(word.lower())
    for option, slip in options.items():
        if slip is Slip.SHUFFLED and option in english.STOP_WORDS and word.islower():
            return option
    terms = {option: term_of(option) for option in options}
    held = await index.samples(dict.fromkeys(terms.values()))
    ranked = [
        (rank, option)
        for option, term in terms.items()
        if term in held and (rank := _rank(word, option, options[option], held[term]))
    ]
    if not ranked:
        return None
    _, best = min(ranked)
    if await _is_foreign_word(word.lower(), language, held[terms[best]]):
        return None
    return best if word.islower() else best.capitalize()


def _rank(word: str, option: str, slip: Slip, found: list[Sample]) -> tuple[int, ...] | None:
    """The likeliest option has the lowest. None for one that the word cannot be taken for."""
    term, folded = term_of(option), fold(option)
    written = {each for sample in found for each in plain_words(" ".join(sample))}
    forms = {each for each in written if fold(each[:2]) == term[:2] and term_of(each) == term}
    is_written = folded in map(fold, forms)
    # Sharing a stem is not enough, or any string that stems alike would do.
    is_plural = any(fold(each).removesuffix("s") == folded.removesuffix("s") for each in forms)
    if not (is_plural or dictionary.is_word(option)):
        return None
    is_name = not word.islower() or (forms and not any(map(str.islower, forms)))
    if is_name and not spelling.fits_a_name(word.lower(), option, slip):
        return None
    return slip, not is_written, not dictionary.is_common_english(option), -len(found)


async def _is_foreign_word(word: str, language: str | None, found: list[Sample]) -> bool:
    """In the language of the query or of the notes. Only then are those word lists read."""
    languages = {language}
    for sample in found:
        words = plain_words(fold(sample.text))
        if not looks_english(words):
            told = language_of(words)
            languages.update([told] if told else dictionary.LANGUAGES)
    foreign = [each for each in languages if each and each != "en"]
    return bool(foreign) and await asyncio.to_thread(
        lambda: any(dictionary.is_word(word, each) for each in foreign)
    )
