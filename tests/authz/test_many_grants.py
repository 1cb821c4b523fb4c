"""A readable set is built once, and never outlives a change to its tuples."""

import pytest

from memhold.authz import readable
from tests.support.instance import ToolError


@pytest.fixture
def built(monkeypatch):
    """Whose sets have been built."""

    def counting(subject, subgraph):
        subjects.append(subject.id)
        return original(subject, subgraph)

    subjects, original = [], readable._built
    monkeypatch.setattr(readable, "_built", counting)
    return subjects


async def share(instance, note, **grantee):
    await instance.admin.call(
        "grant_document_access", document_id=note["id"], relation="viewer", **grantee
    )


async def test_calls_reuse_the_set_until_a_grant_comes_or_goes(instance, team, built):
    guest = await instance.person()
    own, first, second = await guest.store("Mine."), await team.store("A"), await team.store("B")
    await share(instance, first, email=guest.email)
    built.clear()
    for note in (own, first) * 3:
        await guest.get(note)
    assert built.count(guest.subject_id) == 1

    await share(instance, second, email=guest.email)
    await instance.admin.call(
        "revoke_document_access", document_id=first["id"], email=guest.email, relation="viewer"
    )
    assert await guest.get(second)
    with pytest.raises(ToolError, match="not found"):
        await guest.get(first)


async def test_leaving_a_group_holds_from_the_next_call(instance, team, built):
    guest, note = await instance.person(), await team.store("A")
    await instance.admin.call("update_group", name=guest.email, add=[guest.email])
    await share(instance, note, group=guest.email)
    assert await guest.get(note)
    await instance.admin.call("update_group", name=guest.email, remove=[guest.email])
    with pytest.raises(ToolError, match="not found"):
        await guest.get(note)


async def test_a_kept_set_gives_a_limited_key_no_more_categories(instance, built):
    person = await instance.person()
    note = await person.store("A", "private/a")
    limited = await instance.key(person.tenant_id, subject_id=person.subject_id, categories=["x"])
    for _ in range(2):
        assert await person.get(note)
        with pytest.raises(ToolError, match="not found"):
            await limited.get(note)


async def test_end_users_share_a_kept_set_but_not_their_notes(instance, team, built):
    async def read(end_user, note):
        headers = {"Memhold-End-User": end_user}
        return await team.request("GET", f"/api/documents/{note['id']}", headers=headers)

    common = await team.store("For all.")
    await share(instance, common, end_users=True)
    stored = await team.request(
        "POST", "/api/documents", json={"content": "Ada's."}, headers={"Memhold-End-User": "ada"}
    )
    assert (await read("ada", stored.json())).status_code == 200
    built.clear()
    assert (await read("bob", common)).status_code == 200
    assert (await read("bob", stored.json())).status_code == 404
    assert not built
