import json

import pytest

from tests.support.instance import ToolError

NOTES = {
    "path": "The entry point is C:\\srv\\app.py on the build host.",
    "ticket": "PAY-4821 is about double charges.",
    "other-ticket": "PAY-4822 is about refunds; pay attention to order 4821.",
    "cpp": "Prefer std::vector to raw arrays.",
    "maths": "A vector has a length; the std deviation is another matter.",
    "chinese": "数据库迁移安排在周五晚上",
    "japanese": "データベースの移行は金曜日の夜です",
    "korean": "데이터베이스 마이그레이션은 금요일 밤입니다",
    "laptop": "New hires get a laptop on their first day.",
}


@pytest.fixture(scope="module")
async def reader(real_instance):
    caller = await real_instance.tenant()
    for slug, text in NOTES.items():
        await caller.store(text, f"notes/{slug}")
    return caller


@pytest.mark.parametrize(
    ("query", "slug"),
    [
        ("C:\\srv\\app.py", "path"),
        ("PAY-4821", "ticket"),
        ("std::vector", "cpp"),
        ("when will a recruit receive a computer", "laptop"),
    ],
)
async def test_the_right_note_comes_first(reader, query, slug):
    hits = await reader.search(query)
    assert hits[0]["slug"] == slug
    scores = [hit["score"] for hit in hits]
    assert scores == sorted(scores, reverse=True)
    assert 0 <= scores[-1] <= scores[0] <= 1


@pytest.mark.parametrize(
    ("query", "slug"), [("迁移", "chinese"), ("移行", "japanese"), ("금요일", "korean")]
)
async def test_unspaced_scripts_are_found_by_keyword_alone(reader, query, slug):
    assert (await reader.search(query, semantic_weight=0))[0]["slug"] == slug


@pytest.mark.parametrize("query", ["it's (a & !b:*", "???", "the", "volcanic eruptions of Io"])
async def test_a_query_that_matches_nothing_gives_only_low_hits(reader, query):
    assert {hit["relevance"] for hit in await reader.search(query)} <= {"low"}


async def test_the_end_of_a_long_section_is_found_by_meaning(real_team):
    filler = "The quarterly report lists revenue by region and product line. " * 480
    text = filler + "The spare key is under the blue pot"
    await real_team.store(text, "notes/long")
    await real_team.store("The lunch menu changes weekly.")

    hits = await real_team.search("where is the backup key hidden", semantic_weight=1)
    assert [hit["slug"] == "long" for hit in hits] == [True, False]
    assert hits[0]["content"] == text
    (short, _) = await real_team.search("where to find an extra door opener", snippet=True)
    assert "blue pot" in short["content"]
    assert len(short["content"]) <= 400


async def test_a_small_tenant_gets_its_own_hits_beside_a_large_one(instance):
    large, small = await instance.tenant(), await instance.tenant()
    await large.store("".join(f"## {n}\ndeploy checklist\n" for n in range(1000)))
    for n in range(12):
        await small.store(f"unrelated remark {n}", f"rare/{n}")
    await instance.embedded()

    hits = await small.search("deploy checklist")
    assert [hit["tenant_id"] for hit in hits] == [small.tenant_id] * 10


async def test_arguments_are_taken_as_agents_spell_them(team):
    await team.store("deploy on Tuesdays", tags=["ops"])
    spelled = {
        "limit": "5",
        "snippet": "true",
        "category": None,
        "tenant_id": "",
        "tags": '["ops"]',
    }
    (hit,) = await team.search("deploy", **spelled)
    assert hit["snippet_centered"] is True
    with pytest.raises(ToolError, match=r"^invalid input: limit"):
        await team.search("deploy", limit="many")
    with pytest.raises(ToolError, match=r"^invalid input: query contains a NUL"):
        await team.search("exit\0code")


async def test_long_hits_are_cut_to_the_part_that_matches(team):
    for n in range(10):
        await team.store(f"{'filler words ' * 1500} the capybara {n} sleeps {'more filler ' * 50}")
    text, note = await team.blocks("search_memory", query="capybara")

    assert len(text) + len(note) < 50_000
    assert "get_document_by_id" in note
    assert ["capybara" in hit["content"] for hit in json.loads(text)["results"]] == [True] * 10


async def test_keywords_alone_work_with_no_model(new_instance):
    caller = await (await new_instance(embedding={"embedding_provider": "none"})).tenant()
    stored = await caller.store("Rotate the certificates yearly.")
    assert "embedding" not in stored
    assert (await caller.search("certificate rotation"))[0]["document_id"] == stored["id"]


async def test_related_notes_come_closest_first(real_team):
    source = await real_team.store("Postgres backups run nightly with pg_dump.")
    close = await real_team.store("Restore the database from the latest nightly dump.")
    far = await real_team.store("The office plants are watered on Mondays.")
    related = await real_team.call("get_related", document_id=source["id"])
    assert [row["document_id"] for row in related] == [close["id"], far["id"]]


@pytest.mark.parametrize("ending", ["", "\n## Ports\nUse 6432."])
async def test_a_heading_with_no_body_is_found(real_team, ending):
    heading = "Never restore backups on the primary"
    await real_team.store(f"# Runbook\n## Lunch\nIt is at noon.\n## {heading}{ending}")
    for query, options in [
        ("primary", {"semantic_weight": 0}),
        ("recovering a dump onto the main database", {"semantic_weight": 1}),
        ("restore primary", {"snippet": True}),
        ("where must I not restore backups", {"rerank": True, "response": "both"}),
    ]:
        best = (await real_team.search(query, **options))[0]
        assert (best["heading"], best["content"]) == (heading, "")
