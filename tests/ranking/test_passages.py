"""What the postings know besides counts: passages, word pairs and a note's labels."""

import pytest

from memhold.index import keywords

FILLER = "\n\n".join(["Nothing but filler stands in this long paragraph of the note. " * 9] * 3)


async def slugs(caller, query, **arguments):
    hits = await caller.search(query, semantic_weight=0, tenant_id=caller.tenant_id, **arguments)
    return [hit["slug"] for hit in hits]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("better", "worse"),
    [
        (f"quota then bucket\n\n{FILLER}\n\nend", f"quota then end\n\n{FILLER}\n\nbucket"),
        ("the bucket quota is blue", "the quota is blue bucket"),
    ],
    ids=["in one passage", "side by side"],
)
async def test_words_that_stand_together_rank_higher(team, better, worse, order):
    for slug, content in [("a", better), ("b", worse)][::order]:
        await team.store(f"# Note\n{content}", f"notes/{slug}x")
    assert await slugs(team, "bucket quota") == ["ax", "bx"]


async def test_keywords_find_the_section_after_them_but_none_before(team):
    await team.store("## Tabs\nAgreed.\n## Zanzibar\n## Why\nIt broke twice.")
    hits = await team.search("zanzibar", semantic_weight=0)
    assert [hit["heading"] for hit in hits] == ["Zanzibar", "Why"]


def test_a_row_shares_a_stretch_with_its_header():
    rows = "\n".join(f"| name{n} | {n} |" for n in range(300))
    found = keywords.analyse(None, f"| service | timeout |\n|---|---|\n{rows}")
    assert found.stretches["timeout"] & found.stretches["name250"]
    assert not found.stretches["name3"] & found.stretches["name250"]


@pytest.mark.parametrize(
    ("path", "labels"),
    [
        ("notes/want", {"tags": ["infra/Halcyon"]}),
        ("notes/want", {"keywords": ["halcyon"]}),
        ("notes/want", {"project": "halcyon"}),
        ("notes/halcyon/want", {}),
        ("notes/halcyon-retries", {}),
    ],
)
async def test_a_note_is_found_by_its_labels(team, path, labels):
    await team.store("# Retries\nThey wait a while.", path, **labels)
    await team.store("Something else.")
    assert await slugs(team, "halcyon") == [path.rpartition("/")[2]]


async def test_labels_follow_edits_and_stay_with_the_first_section(instance, team):
    stored = await team.store("## One\nfirst", "notes/want", tags=["halcyon"])
    await team.store("## Zero\nnew\n## One\nfirst", "notes/want")
    (hit, *_) = await team.search("halcyon", semantic_weight=0)
    assert hit["heading"] == "Zero"
    held = "SELECT FROM postings WHERE (tenant_id, term) = ($1, 'halcyon')"
    assert len(await instance.sql(held, team.tenant_id)) == 1

    await team.call("update_memory", document_id=stored["id"], tags=["zephyr"])
    assert await slugs(team, "halcyon") == []
    assert (await slugs(team, "zephyr"))[0] == "want"


async def test_forget_does_not_reach_a_note_by_its_labels(team):
    await team.store("Retries wait a while.", tags=["halcyon"])
    named = await team.store("Halcyon is the codename.")
    preview = await team.call("forget", query="halcyon")
    assert [note["id"] for note in preview["notes"]] == [named["id"]]


async def test_labels_do_not_make_a_word_count_less_in_forget(team):
    for number in range(11):
        await team.store(f"Note {number} {'on backups' if number < 2 else ''}", project="wombat")
    assert (await team.call("forget", query="wombat backups"))["notes"] == []


@pytest.mark.parametrize("name", ["us-east-1", "ml.m5.large", "max_pool_size"])
async def test_a_name_is_found_through_markdown_s_escapes(team, name):
    escaped = "".join(f"\\{c}" if c in "-._" else c for c in name)
    await team.store(f"It is {escaped}\\.", "notes/want")
    await team.store(" ".join(name.replace("_", "-").replace(".", "-").split("-")), "notes/parts")
    assert (await slugs(team, name))[0] == "want"


async def test_words_that_only_frame_a_question_do_not_count(team):
    await team.store("Many people ever mention long meetings.", "notes/frame")
    await team.store("The pool has 20 connections.", "notes/want")
    assert await slugs(team, "How many connections did I mention?") == ["want"]
    assert await slugs(team, "long meetings") == ["frame"]


async def test_a_selector_that_matches_nothing_is_explained(team):
    await team.store("Deploys need two approvals.", "learnings/deploys")
    found = await team.call("search_memory", query="deploys", category="learning")
    assert found["results"] == []
    assert '"learning"' in found["warnings"][0]
    assert "learnings" in found["warnings"][0]
