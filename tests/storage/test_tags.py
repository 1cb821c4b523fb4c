import pytest

TAGS = {
    "db": ["Infra/DB", "urgent"],
    "parent": ["infra"],
    "longer": ["infrastructure"],
    "below": ["team/infra"],
    "german": ["Überwachung"],
    "signs": ["c++ (a.b) [x]\\d"],
    "none": [],
}


@pytest.fixture
async def tagged(team):
    for slug, tags in TAGS.items():
        await team.store("the same note", f"notes/{slug}", tags=tags)
    return team


def slugs(notes):
    return {note["path"].removeprefix("notes/") for note in notes}


def both_ways(*tags):
    quoted = (tag.replace("\\", "\\\\") for tag in tags)
    written = " AND ".join(f'@metadata.tags CONTAINS "{tag}"' for tag in quoted)
    return [{"tags": tags}, {"filter": written}]


async def test_a_read_matches_a_tag_in_any_case_and_with_its_children(tagged):
    for tags, expected in [
        (["infra"], {"db", "parent"}),
        (["INFRA/db"], {"db"}),
        (["infra/"], {"db", "parent"}),
        (["infra", "Urgent"], {"db"}),
        (["üBERWACHUNG"], {"german"}),
        (["C++ (a.b) [x]\\d"], {"signs"}),
        (["db"], set()),
        (["infra/d"], set()),
        (["inf.a"], set()),
        (["%"], set()),
    ]:
        for selectors in both_ways(*tags):
            assert slugs(await tagged.call("list_documents", **selectors)) == expected, selectors
            assert slugs(await tagged.search("note", **selectors)) == expected, selectors


async def test_the_longest_filter_is_no_trouble(tagged):
    for tag in ("", "ß" * 1900, "(a" * 950):
        assert await tagged.call("list_documents", **both_ways(tag)[1]) == []


async def test_forget_matches_a_tag_exactly(tagged):
    ids = [note["id"] for note in await tagged.call("list_documents")]
    for selectors in both_ways("infra"):
        assert slugs((await tagged.call("forget", **selectors))["notes"]) == {"parent"}
        found = await tagged.call("forget", query="same note", **selectors)
        assert slugs(found["notes"]) == {"parent"}
    assert (await tagged.call("forget", ids=ids, tags=["infra"], dry_run=False))["deleted"] == 1


async def test_refine_matches_a_tag_exactly(tagged):
    refined = await tagged.call("refine_memories", operation="consolidation", tags=["infra"])
    assert refined["actions"] == []
