import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhold.text.terms import (
    MAX_QUERY_TERMS,
    MAX_TERM_LENGTH,
    adjacent,
    identifiers,
    keywords,
    matches,
    own_terms,
    query_terms,
    terms,
    without,
)


def marked(text, query):
    return [text[start:end] for start, end in matches(text, query_terms(query))]


def test_words_are_stemmed_and_stop_words_dropped():
    assert terms("The team's deploys didn't deploy") == ["team", "deploy", "deploy"]


@pytest.mark.parametrize(
    ("note", "query"),
    [
        ("Café STRASSE Łódź", "cafe straße lodz"),
        (unicodedata.normalize("NFD", "résumé 한국어"), "résumé 한국어"),
        ("ＡＰＩ ﬁle", "api file"),
        ("数据库迁移安排在周五晚上", "迁移"),
        ("我的猫很可爱", "猫"),
        ("データベースの移行は金曜日です", "移行"),
        ("데이터베이스 마이그레이션은 금요일입니다", "마이그레이션"),
        ("ย้ายฐานข้อมูลวันศุกร์", "ฐานข้อมูล"),
        ("使用Redis缓存", "redis"),
        ("यह हिन्दी है", "हिन्दी"),
        (r"see C:\srv\app.py.", "c:/srv/app.py"),
        ("https://example.org/src/user_store.py", "user_store.py user_store store"),
        ("call getHTTPResponse()", "gethttpresponse http response"),
        ("on GitHub", "github"),
        ("the Back-end was re-indexed", "backend reindex"),
        ("`__init__.py`", "__init__.py"),
    ],
)
def test_a_note_has_every_term_of_a_query_for_it(note, query):
    assert set() < set(query_terms(query)) <= set(terms(note))


@pytest.mark.parametrize(
    ("exact", "near"),
    [
        ("PAY-4821", "pay 4821"),
        ("std::vector", "std vector"),
        ("10.0.1.2", "10.0.2.1"),
        ("C++", "C#"),
        ("f" * 100 + "1", "f" * 100 + "2"),
    ],
)
def test_an_identifier_has_a_term_that_its_look_alike_lacks(exact, near):
    assert set(query_terms(exact)) - set(terms(near))


@pytest.mark.parametrize("query", ["???", "the", "", "it's", "\u0301"])
def test_some_queries_have_no_terms(query):
    assert query_terms(query) == []


def test_query_terms_are_distinct_and_limited():
    assert query_terms("cats cat dog") == ["cat", "dog"]
    assert len(query_terms(" ".join(f"w{n}" for n in range(1000)))) == MAX_QUERY_TERMS


@pytest.mark.parametrize(
    "unit", ["a", "a.", "aB", "数", "a\u0301", "a" + "\u0f71\u0301" * 999, "ﷺ"], ids=range(7)
)
def test_terms_stay_short_in_text_without_spaces(unit):
    assert max(map(len, terms(unit * (50_000 // len(unit))))) <= MAX_TERM_LENGTH


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text() | st.text("aB1 ._-/\\'é数ｶﾞ"))
def test_any_text_matches_its_own_query_in_ordered_ranges(text):
    wanted = query_terms(text)
    assert set(wanted) <= set(terms(text))
    edges = [edge for span in matches(text, wanted) for edge in span]
    assert edges == sorted(edges)
    assert bool(edges) == bool(wanted)


def test_threads_agree():
    texts = [" ".join(f"run{n}x{m}nings" for m in range(500)) for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(terms, texts)) == [terms(text) for text in texts]


def test_keywords_are_the_most_frequent_words_unstemmed():
    assert keywords("The Zebras, the zebras; pears and apples 2026", 2) == ["zebras", "apples"]


def test_matches_mark_the_words_as_written():
    assert marked("Deployed to the Café", "deploying cafe") == ["Deployed", "Café"]
    assert marked("see src/billing.py or PAY-1", "billing pay-1") == ["billing", "PAY-1"]
    assert marked("数据库迁移安排", "库迁移") == ["库迁移"]


def test_irregular_forms_meet_their_word():
    assert terms("children wrote and ran") == terms("child writes and runs")


def test_identifiers_are_told_from_the_words_of_a_sentence():
    query = r"did the 2nd re-run of PAY-4821 in C:\srv\app.py call getUser, e.g. on GitHub in 2023?"
    assert list(identifiers(query)) == ["pay-4821", "c:/srv/app.py", *query_terms("getuser")]


def test_a_lone_joined_word_or_number_is_an_identifier():
    assert identifiers("re-run") == {"re-run": 1}
    assert identifiers("what is 5433?") == {"5433": 1}
    assert identifiers("run") == {}


def test_a_query_can_lose_some_of_its_words():
    assert without("What is Ada's role at ada-labs?", {"ada"}) == "What is role at ada-labs?"


def test_only_a_word_that_is_not_english_has_a_second_term():
    assert terms("Maria paid 20 invoices") == own_terms("Maria paid 20 invoices")
    assert terms("Rechnungen nicht") == ["rechnungen", "~rechnung", "nicht"]
    assert own_terms("Rechnungen") == query_terms("Rechnungen") == ["rechnungen"]


def test_a_family_marks_each_of_its_forms():
    text = "Rechnung, Rechner und docs/rechnungen.md"
    found = [text[start:end] for start, end in matches(text, ["~rechnung"])]
    assert found == ["Rechnung", "rechnungen"]


def test_a_family_does_not_part_neighbouring_words():
    assert set(adjacent(terms("open Rechnungen page"))) == {
        ("open", "rechnungen"),
        ("open", "~rechnung"),
        ("rechnungen", "page"),
        ("~rechnung", "page"),
    }
