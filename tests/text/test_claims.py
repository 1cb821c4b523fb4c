import pytest

from memhold.text.claims import tells_of_change, values


@pytest.mark.parametrize(
    ("statement", "kind", "text"),
    [
        ("It is on db-1.example.org:5432.", "address", "db-1.example.org:5432"),
        ("Ask in #ops", "address", "#ops"),
        ("It is due on April 5, 2024.", "day", "april 5, 2024"),
        ("It runs on Tuesdays", "weekday", "tuesday"),
        ("It starts at 4:30 PM", "time", "4:30 pm"),
        ("It costs $6,200, they say", "money", "$6,200"),
        ("It is 99.5%", "share", "99.5%"),
        ("It takes two weeks", "duration", "two weeks"),
        ("It needs 3.11.2", "version", "3.11.2"),
        ("It holds 40", "number", "40"),
        ("Kofi owns it", "name", "kofi"),
        ("We use Unleash", "name", "unleash"),
    ],
)
def test_a_value_has_a_kind(statement, kind, text):
    assert [(each.kind, each.text) for each in values(statement)] == [(kind, text)]


def test_a_value_is_only_in_a_text_as_a_whole():
    (value,) = values("It holds 40")
    assert value.is_in("from 40 to 50")
    assert not any(map(value.is_in, ["400", "1.40", "40.5"]))


def test_words_of_change():
    changes = ["It moved to B", "no longer true", "from 5 ms to 9 ms", "Kofi takes over", "now 3"]
    assert all(map(tells_of_change, changes))
    assert not any(map(tells_of_change, ["Move the file", "It is known", "Renew the lease"]))
