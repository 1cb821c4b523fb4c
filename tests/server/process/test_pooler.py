import asyncio

from memhold.db.database import open_database
from tests.support import peers
from tests.support.instance import running


async def test_replicas_migrate_serve_and_run_jobs_through_pgbouncer(database_url, tmp_path):
    async def migrate():
        async with open_database(url, pool_size=2, statement_cache=False):
            pass

    with peers.pgbouncer(database_url) as url:
        await asyncio.gather(migrate(), migrate(), migrate())
        async with running(url, tmp_path) as instance:
            teams = [await instance.tenant() for _ in range(6)]

            async def sees_only_its_own(team):
                for _ in range(3):
                    await team.store("The pager rota turns weekly.")
                    assert {hit["tenant_id"] for hit in await team.search("pager")} == {
                        team.tenant_id
                    }

            await asyncio.gather(*map(sees_only_its_own, teams))
            long = await teams[0].store("".join(f"## Part {n}\nText {n}.\n" for n in range(80)))
            assert long["embedding"] == "pending"
            await instance.embedded()
