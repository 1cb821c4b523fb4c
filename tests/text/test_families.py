import pytest

from memhold.text.families import family
from memhold.text.terms import fold


def families(words):
    return {family(fold(word)) for word in words.split()}


@pytest.mark.parametrize(
    "forms",
    [
        "Rechnung Rechnungen",
        "Vertrag Verträge Verträgen Vertrags",
        "Haus Häuser",
        "réseau réseaux",
        "déployer déployé déployées",
        "migración migraciones",
        "servidor servidores",
        "fattura fatture",
        "banca banche",
        "implantação implantações",
        "mensagem mensagens",
        "factuur facturen",
        "vergadering vergaderingen",
        "faktura fakturor fakturan fakturorna",
        "möte möten mötet",
        "regning regninger regningen",
        "faktura faktury fakturami",
        "smlouva smlouvy",
        "factură facturi facturile",
        "ошибка ошибки ошибкой ошибками",
        "система систем",
        "новый новая новые",
        "λογαριασμός λογαριασμοί",
    ],
)
def test_the_forms_of_a_word_share_a_family(forms):
    assert len(families(forms) - {None}) == len(families(forms)) == 1


def test_other_words_do_not():
    assert len(families("Rechnung Rechner Recht Richtung")) == 4


def test_short_words_numbers_and_other_scripts_have_none():
    assert families("aws https k8s 2026 sha256 हिन्दी 迁移") == {None}
