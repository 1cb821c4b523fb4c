"""What a caller cannot read has no effect on its scores."""

import pytest

NOTES = ["The deploy runs nightly.", "Deploy keys rotate monthly.", "## A\nnightly\n## B\nbackups"]
QUERIES = ["nightly deploy", "keys", "backups zebra"]


async def scores(caller):
    fields = ("section_id", "score", "relevance", "similarity")
    return [
        [[hit.get(field) for field in fields] for hit in await caller.search(query)]
        for query in QUERIES
    ]


@pytest.fixture(params=["another tenant", "a hidden category", "siblings of shared notes"])
async def reader_and_writer(request, instance):
    writer = await instance.person()
    notes = [await writer.store(text, f"open/{n}") for n, text in enumerate(NOTES)]
    if request.param == "another tenant":
        return writer, await instance.tenant()
    if request.param == "a hidden category":
        return await instance.key(writer.tenant_id, categories=["open"]), writer
    guest = await instance.person()
    for note in notes:
        await writer.call(
            "grant_document_access", document_id=note["id"], email=guest.email, relation="viewer"
        )
    return guest, writer


async def test_writes_out_of_sight_change_no_score(instance, reader_and_writer):
    reader, writer = reader_and_writer
    before = await scores(reader)
    assert all(before)

    await writer.store(
        "".join(f"## {n}\nnightly deploy zebra\n" for n in range(150)), "closed/many"
    )
    await writer.store("keys " * 300, "closed/long")
    await instance.embedded()

    assert await scores(reader) == before
