"""Aids for tests of history, edges and curation."""

from uuid import UUID

from memhold.curation.scan import scan_tenant


def earlier(column, days):
    """SQL. In an update, Citus subtracts only from a time that has no zone."""
    return f"timezone('UTC', timezone('UTC', {column}) - {days} * interval '1 day')"


async def age(instance, stored, days):
    """Makes a stored document, with its history, so many days older."""
    await instance.sql(
        f"""WITH d AS (UPDATE documents SET updated_at = {earlier("updated_at", "$2")}
                       WHERE id = $1),
                 s AS (UPDATE sections SET created_at = {earlier("created_at", "$2")},
                                           verified_at = {earlier("verified_at", "$2")}
                       WHERE document_id = $1)
            UPDATE document_versions SET section_times = ARRAY(
                SELECT {earlier("at", "$2")} FROM unnest(section_times) at)
            WHERE document_id = $1""",
        UUID(stored["id"]),
        days,
    )


async def section_ids(caller, stored):
    return [section["id"] for section in (await caller.get(stored))["sections"]]


async def text_of(caller, stored):
    return (await caller.get(stored, format="markdown"))["content"]


async def link(caller, source, edge_type, target):
    return await caller.call(
        "link_documents", source_id=source["id"], target_id=target["id"], edge_type=edge_type
    )


async def merge(caller, winner, loser, sections=None, **arguments):
    """By default it keeps every section."""
    if sections is None:
        sections = await section_ids(caller, winner) + await section_ids(caller, loser)
    ends = {"winner_id": winner["id"], "loser_id": loser["id"]}
    return await caller.call("merge_documents", **ends, sections_to_keep=sections, **arguments)


async def guest(instance, *grants):
    """A person of another tenant, given (stored document, relation) pairs."""
    person = await instance.person()
    for stored, relation in grants:
        await instance.sql(
            "INSERT INTO tuples VALUES ('document', $1, $2, 'user', $3)",
            stored["id"],
            relation,
            person.subject_id,
        )
    return person


async def scan(instance, caller):
    """Runs the cleanup scan on the caller's tenant, and returns its queue."""
    await scan_tenant(instance.services, UUID(caller.tenant_id))
    return await caller.call("get_cleanup_queue")
