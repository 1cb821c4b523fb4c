import pytest

from memhold.text.foreign import language_of_query, without_stop_words
from memhold.text.languages import ANY_STOP_WORD
from memhold.text.terms import fold, query_words


@pytest.mark.parametrize(
    ("query", "language", "telling"),
    [
        ("Wann werden die Rechnungen verschickt?", "de", "Rechnungen verschickt"),
        ("die Rechnungen", "de", "Rechnungen"),
        ("Was hat Ben zu dem Vertrag gesagt?", "de", "Ben Vertrag gesagt"),
        ("Qu'est-ce que l'équipe a décidé pour les factures ?", "fr", "équipe décidé factures"),
        ("¿Cuándo son los despliegues?", "es", "despliegues"),
        ("Dove sono le fatture dell'azienda?", "it", "fatture azienda"),
        ("Onde estão os relatórios?", "pt", "relatórios"),
        ("Waar staan de facturen van Dan?", "nl", "staan facturen Dan"),
        ("Var finns fakturorna?", "sv", "fakturorna"),
        ("Gdzie są faktury?", "pl", "faktury"),
        ("Какие ошибки были в сервисе?", "ru", "ошибки сервисе"),
        ("warum nicht", "de", "warum nicht"),
        ("Rechnungen", None, "Rechnungen"),
        ("die casting", None, "die casting"),
        ("ci os kubernetes", None, "ci os kubernetes"),
        ("Dan grafana", None, "Dan grafana"),
        ("MIT licence kubectl", None, "MIT licence kubectl"),
        ("grafana El Paso", None, "grafana El Paso"),
        ("when did the pod die in kubernetes", "en", "pod die kubernetes"),
    ],
)
def test_only_the_stop_words_of_a_query_s_language_are_dropped(query, language, telling):
    assert language_of_query(query) == language
    assert list(without_stop_words(query_words(query), language)) == telling.split()


def test_stop_words_are_listed_as_the_tokeniser_folds_them():
    assert [word for word in ANY_STOP_WORD if fold(word) != word] == []
