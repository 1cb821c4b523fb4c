from uuid import UUID

import pytest

from memhold.core import AnyReader, Effect, staged_operation
from memhold.ranking.query import prepare_query
from memhold.search.searching import SearchMemory
from tests.support.instance import subject_of


@staged_operation(access=AnyReader(), effect=Effect.READ, toolset=None)
async def prepared(call, args: SearchMemory) -> dict:
    """Gives the query that a search would rank by."""
    async with prepare_query(call, [args.query], args.corpus) as (_, (query,)):
        return query


@pytest.fixture
def ask(instance, team):
    async def ask(text, caller=team, **selectors):
        subject = await subject_of(instance, caller)
        return await prepared.run(instance.services, subject, {"query": text, **selectors})

    return ask


async def test_a_query_names_its_telling_words_and_those_that_no_note_has(team, ask):
    await team.store("Ada deploys on Fridays.")
    query = await ask("When is Ada's team deploying the Zeppelin?")
    assert list(query.words.items()) == [
        ("Ada", ("ada",)),
        ("team", ("team",)),
        ("deploying", ("deploy",)),
        ("Zeppelin", ("zeppelin",)),
    ]
    assert query.unknown == ["team", "Zeppelin"]


async def test_an_identifier_is_known_only_whole(team, ask):
    await team.store("PAY-4822 and OPS-4821: get the user of the backend to read and write v1.2")
    query = await ask("PAY-4821 PAY-4822 getUser get_user back-end read/write read-heavy v1.3")
    assert query.unknown == ["PAY-4821", "getUser", "get_user", "read-heavy", "v1.3"]


NOTES = [
    "We run Kubernetes and Postgres, watched by Grafana.",
    "Customers received the invoice from the server in the environment.",
    "Marta, Daniel and Alessandro own the filling station and paging.",
    "The team backed the sharing plan, a mango and a sublet where we resided.",
    "PAY-4821 needs v1.25 of fetchOrders.",
    "Die Leistung der Datenbank ist gut.",
    "Il y a une erreur dans la sauvegarde.",
    "Развертывание прошло без проблем.",
]


@pytest.fixture
async def notes(team):
    for note in NOTES:
        await team.store(note)


async def test_a_typo_counts_as_the_word_that_notes_have(notes, ask):
    for typed, meant in [
        ("kuberntes", "kubernetes"),
        ("Kuberntes's pods", "Kubernetes's pods"),
        ("postgers", "postgres"),
        ("grafna", "grafana"),
        ("recieve", "receive"),
        ("enviroment", "environment"),
        ("ennvironmnet", "environment"),
        ("invoise", "invoice"),
        ("Matra", "Marta"),
        ("whcih servr", "which server"),
        ("Datenbnak", "Datenbank"),
        ("l'erruer", "l'erreur"),
        ("развертыавние", "развертывание"),
    ]:
        query, right = await ask(typed), await ask(meant)
        assert (query.text, query.terms, query.unknown) == (meant, right.terms, right.unknown)


async def test_a_corrected_word_is_named_as_it_was_typed(notes, ask):
    query = await ask("postgers or Postgres on zeppelins")
    assert query.words == {
        "postgers": ("postgr",),
        "Postgres": ("postgr",),
        "zeppelins": ("zeppelin",),
    }
    assert (query.terms, query.unknown) == (["postgr", "zeppelin"], ["zeppelins"])


async def test_other_words_names_and_identifiers_stay_unknown(notes, ask):
    others = """billing staging Maria maria Marda Daniela daniela Alessandra backend sharding mongo
        subnet resized PAY-4812 v1.52 fetchOrdres POSTGERS tema plna Leitung"""
    for word in others.split():
        query = await ask(word)
        assert (query.text, query.unknown) == (word, [word])


async def test_a_typo_that_a_note_has_is_left_alone(team, notes, ask):
    await team.store("The host is called kuberntes.")
    assert (await ask("kuberntes")).text == "kuberntes"


async def test_the_corrected_query_is_searched_and_embedded(real_team):
    await real_team.store("We run Kubernetes.", "notes/cluster")
    await real_team.store("Lunch is at noon.")
    typed, meant = await real_team.search("kuberntes"), await real_team.search("kubernetes")
    assert typed == meant
    assert typed[0]["slug"] == "cluster"


async def test_only_readable_notes_lend_their_words(instance, team, ask):
    hidden = await team.store("Kubernetes und die Rechnung", "secret/cluster")
    await team.store("Postgres", "open/database")
    await team.store("Grafana", "open/old")
    await instance.sql(
        "UPDATE documents SET expires_at = now() WHERE tenant_id = $1 AND slug = 'old'",
        UUID(team.tenant_id),
    )
    limited = await instance.key(team.tenant_id, categories=["open"])
    guest = await instance.person()
    await guest.store("lunch")
    text = "kuberntes postgers grafna Rechnungen"
    assert (await ask(text)).unknown == ["grafna"]
    assert (await ask(text, category="open")).unknown == ["grafna"]
    assert (await ask(text, limited)).unknown == ["kuberntes", "grafna", "Rechnungen"]
    assert (await ask(text, guest)).text == text
    await instance.admin.call(
        "grant_document_access", document_id=hidden["id"], email=guest.email, relation="viewer"
    )
    assert (await ask(text, guest)).unknown == ["postgers", "grafna"]


FORMS = [
    ("Rechnung bezahlt", "Rechnungen"),
    ("Die Verträge liegen im Ordner.", "Vertrag"),
    ("Auf dem Server läuft nichts.", "Servern"),
    ("Wir kämpfen mit den Problemen.", "Problem"),
    ("La facture est payée.", "factures"),
    ("Deux réseaux privés", "réseau"),
    ("El despliegue falló.", "despliegues"),
    ("Migraciones pendientes", "migración"),
    ("This is what they wrote to us. Die Lieferung ist da.", "Lieferungen"),
    ("Fattura scaduta", "fatture"),
    ("As implantações são semanais.", "implantação"),
    ("De vergadering is verplaatst.", "vergaderingen"),
    ("Beslutet är fattat.", "besluten"),
    ("Ошибка исправлена", "ошибки"),
]


async def test_a_word_finds_its_other_forms_among_mixed_languages(team):
    for at, (note, _) in enumerate(FORMS):
        await team.store(note, f"notes/n{at}")
    for at, (_, query) in enumerate(FORMS):
        hits = await team.search(query, semantic_weight=0)
        assert [(hit["slug"], hit["relevance"]) for hit in hits] == [(f"n{at}", "high")], query


async def test_a_word_is_one_term_that_finds_all_of_its_forms(team, ask):
    await team.store("Die Rechnung ist offen.")
    await team.store("Alle Rechnungen sind offen.")
    await team.store("The folder that we call Rechnungen is on the shelf.")
    for text in ("Rechnung", "Wo sind die Rechnungen?", "where is the Rechnung"):
        query = await ask(text)
        assert (query.terms, query.unknown) == (["~rechnung"], [])
        assert len(await team.search(text, semantic_weight=0)) == 3


async def test_jargon_and_names_in_english_notes_are_not_joined(team, ask):
    await team.store("The conf folder belongs to Daniele.")
    await team.store("The config is in the repository.")
    assert (await ask("config")).terms == ["config"]
    assert (await ask("Daniela")).unknown == ["Daniela"]


async def test_postings_from_before_families_are_still_found(instance, team):
    await team.store("Alle Rechnungen sind offen.")
    await instance.sql(
        "DELETE FROM postings WHERE tenant_id = $1 AND term LIKE '~%'", UUID(team.tenant_id)
    )
    assert await team.search("Rechnungen", semantic_weight=0)


@pytest.mark.parametrize("text", ["kuberntes", "Rechnung"])
async def test_what_changes_notes_takes_a_query_literally(team, text):
    for _ in range(2):
        await team.store("Kubernetes schickt alle Rechnungen.")
    assert await team.search(text, semantic_weight=0)
    assert (await team.call("forget", query=text))["notes"] == []
    refined = await team.call("refine_memories", operation="consolidation", query=text)
    assert refined["actions"] == []


async def test_only_the_first_few_typos_are_looked_up(notes, ask):
    query = await ask("kuberntes postgers grafna recieve")
    assert query.unknown == ["recieve"]


async def test_a_word_is_found_deep_in_a_section_and_in_a_tag(team, ask):
    await team.store("Some words come first. " * 500 + "We use Terraform.", tags=["halcyonix"])
    assert (await ask("terrafrom halcyoinx")).text == "terraform halcyonix"
