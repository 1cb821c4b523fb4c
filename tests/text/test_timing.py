import random
from dataclasses import replace
from datetime import date

import pytest

from memhold.text.timing import Span, Timing, read

WEDNESDAY = date(2025, 6, 18)


def span(days):
    """From "06-09 06-15" or one day, in 2025 unless a year is given."""
    ends = [date.fromisoformat(day if len(day) > 5 else f"2025-{day}") for day in days.split()]
    return Span(ends[0], ends[-1])


RELATIVE = {
    "today": "06-18",
    "this morning": "06-18",
    "earlier today": "06-18",
    "two hours ago": "06-18",
    "yesterday": "06-17",
    "Yesterday afternoon": "06-17",
    "last night": "06-17 06-18",
    "the day before yesterday": "06-16",
    "on Monday": "06-16",
    "on Friday": "06-13",
    "last Wednesday": "06-11",
    "last Thu": "06-12",
    "this past Tuesday": "06-17",
    "this Monday": "06-16",
    "Tuesday last week": "06-10",
    "last week on Tuesday": "06-10",
    "3 days ago": "06-15",
    "twenty-one days ago": "05-28",
    "two or three days ago": "06-15 06-16",
    "a couple of days ago": "06-15 06-16",
    "a few days back": "06-13 06-16",
    "a week ago today": "06-11",
    "about two weeks ago": "06-01 06-08",
    "a fortnight ago": "06-01 06-08",
    "a month ago": "05-01 06-02",
    "a year ago": "2023-12-19 2024-12-31",
    "this week": "06-16 06-18",
    "earlier this week": "06-16 06-18",
    "last week": "06-09 06-15",
    "the previous week": "06-09 06-15",
    "early last week": "06-09 06-11",
    "at the end of last week": "06-13 06-15",
    "the week before last": "06-02 06-08",
    "last weekend": "06-14 06-15",
    "this weekend": "06-14 06-15",
    "over the weekend": "06-14 06-15",
    "this month": "06-01 06-18",
    "at the start of the month": "06-01 06-10",
    "last month": "05-01 05-31",
    "on the 3rd of last month": "05-03",
    "on the 20th": "05-20",
    "this quarter": "04-01 06-18",
    "last quarter": "01-01 03-31",
    "last year": "2024-01-01 2024-12-31",
    "in the last 10 days": "06-08 06-18",
    "over the past two months": "04-18 06-18",
    "in the past week": "06-11 06-18",
    "in the last fortnight": "06-04 06-18",
    "recently": "05-19 06-18",
    "last March": "03-01 03-31",
    "last June": "2024-06-01 2024-06-30",
    "this May": "05-01 05-31",
    "in March last year": "2024-03-01 2024-03-31",
    "last winter": "2024-12-01 02-28",
    "since Monday": "06-16 06-18",
    "since last week": "06-09 06-18",
    "before last week": "0001-01-01 06-08",
    "after last Friday": "06-14 06-18",
    "between Thursday and Monday": "06-12 06-16",
    "between last Friday and yesterday": "06-13 06-17",
    "yesterday and today": "06-17 06-18",
}
ABSOLUTE = {
    "on 3 March": "03-03",
    "on March 3rd": "03-03",
    "on Tuesday, 3 June": "06-03",
    "on the 30th of December": "2024-12-30",
    "on Feb 29": "2024-02-29",
    "on 2023-05-07": "2023-05-07",
    "at 2023-05-07T10:00Z": "2023-05-07",
    "on May 7, 2023": "2023-05-07",
    "in may": "05-01 05-31",
    "in June": "06-01 06-30",
    "in Sept. 2023": "2023-09-01 2023-09-30",
    "in October": "2024-10-01 2024-10-31",
    "in 2023": "2023-01-01 2023-12-31",
    "in Q3 2024": "2024-07-01 2024-09-30",
    "in the first quarter": "01-01 03-31",
    "in the summer of 2022": "2022-06-01 2022-08-31",
    "in early April": "04-01 04-10",
    "in mid-April": "04-11 04-20",
    "at the end of April": "04-21 04-30",
    "in the first week of May": "05-01 05-07",
    "in the last week of May": "05-25 05-31",
    "in the second half of April": "04-16 04-30",
    "in the week of 3 June": "06-02 06-08",
    "the week before 9 June 2023": "2023-05-29 2023-06-04",
    "since March": "03-01 06-18",
    "before 3 March": "0001-01-01 03-02",
    "after May": "06-01 06-18",
    "between 3 and 7 June": "06-03 06-07",
    "on June 3-7": "06-03 06-07",
    "between March and May 2023": "2023-03-01 2023-05-31",
    "from 20 December to 5 January": "2024-12-20 01-05",
    "in May 2023 or June 2024": "2023-05-01 2024-06-30",
}


@pytest.mark.parametrize(("words", "days"), RELATIVE.items())
def test_a_relative_time_counts_from_today_and_leaves_the_subject(words, days):
    timing = read(f"What did we deploy {words}?", WEDNESDAY)
    assert timing == Timing("What did we deploy?", span(days), True, None, False, True)


@pytest.mark.parametrize(("words", "days"), ABSOLUTE.items())
def test_a_date_keeps_its_words(words, days):
    query = f"What did we deploy {words}?"
    timing = read(query, WEDNESDAY)
    assert timing == Timing(query, span(days), False, None, False, True, words.replace(" or ", " "))


@pytest.mark.parametrize(
    ("query", "days"),
    [
        ("Friday's standup", "06-13"),
        ("standup notes Friday", "06-13"),
        ("Do we have notes from Friday?", "06-13"),
        ("What is the bug we found on Friday?", "06-13"),
        ("Can you tell me what broke on Friday?", "06-13"),
        ("What is in today’s standup?", "06-18"),
        ("the March incident", "03-01 03-31"),
        ("What did she paint recently, in May 2023?", "2023-05-01 2023-05-31"),
    ],
)
def test_other_wordings_name_a_span(query, days):
    assert read(query, WEDNESDAY).span == span(days)


@pytest.mark.parametrize(
    "query",
    [
        "Who was on call on Fridays?",
        "What did we run every Friday?",
        "Can we deploy on Friday?",
        "Are deploys allowed on Friday?",
        "Who works on Saturday?",
        "Friday deploy freeze",
        "Is support open from Monday to Friday?",
        "What broke on Black Friday?",
        "What did we plan for next Tuesday?",
        "Was billing run on the last Friday of the month?",
        "Do invoices go out at the end of the month?",
        "Who covers the weekend?",
        "This may fail",
        "Why 2 may not be enough",
        "the march of progress",
        "What did June say?",
        "Do we keep logs for the last 30 days?",
        "How do I chart errors over the past week?",
        "Did it finish in 2000 ms?",
        "port 2023",
        "CVE-2021-44228",
        "2023-02-30",
        "What did date.today() return?",
        'Who wrote "Yesterday"?',
        "Why was app:latest pulled?",
        "What was her first name?",
        "last name field",
        "What was the first step?",
        "Why did it skip the first 100 rows?",
        "What was the last resort?",
        "first aid kit",
        "How long did the outage last?",
        "What do I do first?",
        "When is it due at the latest?",
        "How do I install the latest version?",
        "least recently used cache",
        "What is the oldest browser we support?",
        "Which key is used to sign tokens?",
        "Which key was used to sign tokens?",
        "tool used to sign tokens",
        "What should I check before the migration?",
        "How do I delete the old logs?",
        "How is the buffer initially filled?",
        "Have we used Redis before?",
        "",
    ],
)
def test_other_uses_of_the_words_say_nothing_about_time(query):
    assert read(query, WEDNESDAY) == Timing(query, None, False, None, False, True)


@pytest.mark.parametrize(
    "query",
    [
        "What is the timeout today?",
        "What is the timeout right now?",
        "What is currently the timeout?",
        "What is the current timeout?",
        "What is the timeout as of today?",
    ],
)
def test_asking_what_holds_now_names_no_span(query):
    assert read(query, WEDNESDAY) == Timing("What is the timeout?", None, False, None, False, True)


@pytest.mark.parametrize(
    ("query", "order", "rest"),
    [
        ("What's the latest release?", "latest", "What's the release?"),
        ("newest retro", "latest", "retro"),
        ("Who joined most recently?", "latest", "Who joined?"),
        ("the last database incident", "latest", "the database incident"),
        ("What came up in the previous retro?", "latest", "What came up in the retro?"),
        ("When did we last rotate keys?", "latest", "When did we rotate keys?"),
        ("When did we first use Redis?", "first", "When did we use Redis?"),
        ("Which carrier signed first?", "first", "Which carrier signed?"),
        ("What was the last thing we shipped?", "latest", "What was the thing we shipped?"),
        ("earliest load test", "first", "load test"),
        ("What is the oldest incident?", "first", "What is the incident?"),
    ],
)
def test_an_order_is_read(query, order, rest):
    assert read(query, WEDNESDAY) == Timing(rest, None, False, order, False, True)


@pytest.mark.parametrize(
    ("query", "rest"),
    [
        ("What was the limit originally?", "What was the limit?"),
        ("Initially, who owned billing?", "who owned billing?"),
        ("What was the limit at first?", "What was the limit?"),
        ("Who used to own billing?", "Who own billing?"),
        ("Where was the office before the move?", "Where was the office?"),
        ("What did we use for mail before we switched?", "What did we use for mail?"),
        ("What did we use before Postgres?", "What did we use before Postgres?"),
        ("What is the old hostname?", "What is the hostname?"),
        ("previous rate limit", "rate limit"),
    ],
)
def test_a_question_about_what_held_before_is_past(query, rest):
    timing = replace(read(query, WEDNESDAY), is_original=False)
    assert timing == Timing(rest, None, False, None, True, True)


def test_the_very_first_state_is_told_from_the_one_before():
    words = "originally", "at first", "to begin with", "previously", "before the move"
    asked = [read(f"What was the limit {each}?", WEDNESDAY).is_original for each in words]
    assert asked == [True, True, True, False, False]


@pytest.mark.parametrize(
    "query",
    [
        "what happened yesterday?",
        "any news from last week",
        "What did we work on last Tuesday?",
        "what did we decide on 3 March",
        "What's new today?",
        "Catch me up on this week",
        "latest notes",
        "yesterday",
    ],
)
def test_a_question_may_name_only_a_time(query):
    timing = read(query, WEDNESDAY)
    assert timing.span or timing.order
    assert not timing.has_subject


def test_the_middle_of_a_long_query_is_taken_for_pasted_text():
    log = "retrying the upload " * 50
    timing = read(f"Why did this fail yesterday? {log} since 2020-01-01 {log}", WEDNESDAY)
    assert timing.span == span("06-17")


def test_a_month_ago_from_the_31st_is_in_the_shorter_month():
    assert read("what broke a month ago today", date(2025, 3, 31)).span == span("02-28")


@pytest.mark.parametrize("words", ["99999999 years ago", "the last 999999999 days", "31 June"])
def test_days_that_the_calendar_lacks_name_no_span(words):
    assert read(f"what broke {words}", WEDNESDAY).span is None


@pytest.mark.parametrize("today", [date.min, date(2024, 2, 29), WEDNESDAY, date.max])
def test_any_mix_of_the_words_is_read(today):
    phrases = [*RELATIVE, *ABSOLUTE]
    words = [*" ".join(phrases).split(), "0", "99", "٣", "İ", "\0", "'s", "-", "did", "used to"]
    rng = random.Random(0)
    mixed = [" ".join(rng.choices(words + phrases, k=rng.randint(1, 6))) for _ in range(1000)]
    for query in [*phrases, *mixed, " ".join(mixed)[:10_000]]:
        timing = read(f"what broke {query}", today)
        assert timing.span is None or timing.span.first <= timing.span.last
        assert timing.rest.startswith("what broke")
