import pytest

FILLER = [
    "The office plants are watered on Mondays.",
    "Invoices go out on the first working day.",
    "Laptops are replaced every three years.",
    "Our mascot is an otter.",
]


async def fill(team, notes):
    for slug, content in notes.items():
        await team.store(content, f"notes/{slug}")
    for content in FILLER:
        await team.store(content)


async def slugs(team, query, **arguments):
    return [hit["slug"] for hit in await team.search(query, **arguments)]


async def test_one_accidental_word_does_not_outrank_the_right_meaning(real_team):
    await fill(
        real_team,
        {
            "meant": "# Session length\n\nA customer's sign-in expires after 30 days.",
            "accident": "# Hotels\n\nOn business trips we stay near the station.",
        },
    )
    query = "how long do shoppers stay logged in"
    assert (await slugs(real_team, query))[0] == "meant"
    assert (await slugs(real_team, query, semantic_weight=0)) == ["accident"]


async def test_a_note_is_found_by_the_meaning_of_its_title(real_team):
    await fill(real_team, {"bare": "# Vacation allowance\n\n## Rule\n\n28, five carry over."})
    assert (await slugs(real_team, "how much holiday do I get"))[0] == "bare"


async def test_a_title_given_apart_means_as_much_as_one_in_the_text(real_team):
    async def hits():
        found = await real_team.search("how much holiday do I get")
        assert len(found) == 2
        assert found[0]["similarity"] == found[1]["similarity"]
        return found

    await real_team.store("# Vacation allowance\n\n28, five carry over.", "a/within")
    await real_team.store("28, five carry over.", "a/apart", title="Vacation allowance")
    for hit in await hits():
        await real_team.call("update_section", section_id=hit["section_id"], content="30 now.")
    for hit in await hits():
        await real_team.call("restore_document", document_id=hit["document_id"])
    await hits()


@pytest.mark.parametrize("query", ["PAY-4821", "what broke refunds in PAY-4821?"])
async def test_the_exact_identifier_beats_its_look_alikes(real_team, query):
    await fill(
        real_team,
        {
            "exact": "Sprint notes. " + "We went over the roadmap and hiring. " * 9 + "PAY-4821.",
            "alike": "# PAY-4812\n\nPAY-4812 broke refunds, so we pay 4821 customers by hand.",
        },
    )
    assert (await slugs(real_team, query))[0] == "exact"


async def test_an_answer_is_found_by_the_words_of_the_question_before_it(team):
    await fill(team, {"chat": "## Ana\nWhich region hosts staging?\n## Bo\nFrankfurt."})
    hits = await team.search("staging region", semantic_weight=0)
    assert [hit["content"] for hit in hits] == ["Which region hosts staging?", "Frankfurt."]
    assert [hit["relevance"] for hit in hits] == ["high", "low"]


async def test_a_heading_counts_for_more_than_a_mention(team):
    await fill(team, {"named": "## Backups\nnightly tape", "mention": "## Tape\nnightly backups"})
    assert await slugs(team, "backups", semantic_weight=0) == ["named", "mention"]


async def test_the_rest_of_its_document_speaks_for_a_section(team):
    gap = "## Gap\nnothing\n" * 3
    await fill(
        team,
        {
            "other": f"## Limits\nretention week\n{gap}## About\nredis",
            "kafka": f"## Limits\nretention week\n{gap}## About\nkafka",
        },
    )
    hits = await team.search("kafka retention", semantic_weight=0)
    assert [hit["slug"] for hit in hits if hit["heading"] == "Limits"] == ["kafka", "other"]


async def test_a_date_in_the_query_favours_notes_from_then(team):
    for month in ("03", "05", "07"):
        await team.store("An outage.", f"notes/m{month}", occurred_at=f"2025-{month}-10T09:00:00Z")
    assert (await slugs(team, "outage in May 2025"))[0] == "m05"
    assert await slugs(team, "outage", semantic_weight=0) == ["m07", "m05", "m03"]


async def test_equal_notes_come_in_the_order_of_their_paths(team):
    for slug in "cadb":
        await team.store("An outage.", f"notes/{slug}", occurred_at="2025-05-10T09:00:00Z")
    assert await slugs(team, "outage") == list("abcd")


@pytest.mark.parametrize("query", ["otter", "the", "invoices in May", "PAY-1 laptops"])
async def test_scores_are_ordered_and_every_hit_has_a_similarity(team, query):
    await fill(team, {"long": "## A\notter invoices\n## B\nlaptops PAY-1\n## C\nrest"})
    hits = await team.search(query)
    scores = [hit["score"] for hit in hits]
    assert scores == sorted(scores, reverse=True)
    assert 0 <= scores[-1] <= scores[0] <= 1
    assert all("similarity" in hit for hit in hits)


async def test_the_live_settings_vary_the_hits_and_fuse_by_rank(new_instance):
    instance = await new_instance()
    team = await instance.tenant()
    copies = dict.fromkeys(["copy1", "copy2"], "deploy window tuesday")
    await fill(team, copies | {"other": "deploy window closes during the winter freeze"})

    await instance.configure(mmr_lambda=1)
    assert (await slugs(team, "deploy window"))[:3] == ["copy2", "copy1", "other"]
    await instance.configure(mmr_lambda=0.1)
    assert (await slugs(team, "deploy window"))[:2] == ["copy2", "other"]

    await instance.configure(mmr_lambda=1, fusion="rrf")
    hits = await team.search("deploy window")
    # The third rank counts 61/63, but for the gain that every first section has.
    assert [hit["score"] for hit in hits[:3]] == [1, 1, pytest.approx(61 / 63, abs=0.003)]


async def test_scores_owe_nothing_to_what_the_caller_cannot_read(instance):
    team, stranger = await instance.tenant(), await instance.tenant()
    await fill(team, {"a": "## Deploy\nthe deploy window\n## B\nfreeze", "b": "a window seat"})
    limited = await instance.key(team.tenant_id, categories=["notes"])
    before = await limited.search("deploy window")
    hidden = "## Deploy\ndeploy window\n" * 40
    await team.store(hidden, "secret/a")
    await stranger.store(hidden, "notes/a")
    assert await limited.search("deploy window") == before


@pytest.mark.parametrize("when", ["in May 2025", "on 2025-05-08", "in May"])
async def test_a_note_from_then_is_found_behind_many_better_matches(team, when):
    await team.store("## A\noutage\n" * 120, occurred_at="2024-01-01T09:00:00Z")
    await team.store("## A\nqueue outage", "notes/then", occurred_at="2025-05-10T09:00:00Z")
    assert (await slugs(team, f"outage {when}", semantic_weight=0))[0] == "then"
