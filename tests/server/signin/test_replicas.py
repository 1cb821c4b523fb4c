"""Two real server processes over one database, as behind a load balancer."""

import asyncio
import re
from types import SimpleNamespace

import asyncpg
import httpx

from memhold.db.address import connect_arguments
from tests.support.instance import Caller
from tests.support.signin import App, action_in, csrf_in, plain_browser, query_of


async def test_replicas_share_one_bootstrap_and_one_login(new_memhold, database_url, provider):
    one, two = (new_memhold(DATABASE_URL=database_url) for _ in range(2))
    for server in (one, two):
        server.env["PUBLIC_BASE_URL"] = one.url
    await asyncio.gather(*(asyncio.to_thread(server.start) for server in (one, two)))
    http = {server: plain_browser(server.url) for server in (one, two)}

    token = re.search(r"bootstrap_token\W+([0-9a-f]{64})", one.log.read_text())[1]
    posts = [http[server].post("/bootstrap", json={"token": token}) for server in [one, two] * 10]
    statuses = sorted(response.status_code for response in await asyncio.gather(*posts))
    assert statuses[0] == 200
    assert set(statuses[1:]) <= {404, 409}
    assert await counts(database_url) == {"admins": 1, "keys": 1, "personal_tenants": 1}

    # Each step goes to the process that did not take the step before it.
    browser = plain_browser(one.url)
    app = await App.register(SimpleNamespace(http=http[two]), browser)
    login = httpx.URL((await app.authorize()).headers["location"])
    away = await browser.get(f"{one.url}/ui/login/provider", params=login.params)
    callback = await provider.visit(browser, away.headers["location"], provider.account())
    back = await browser.get(callback.replace(one.url, two.url, 1))
    page = await browser.get(one.url + back.headers["location"])
    form = {"csrf_token": csrf_in(page), "decision": "allow"}
    code = query_of(await browser.post(two.url + action_in(page), data=form))["code"]
    app.http = http[one]
    tokens = (await app.redeem(code)).json()
    assert (await Caller(http[two], tokens["access_token"]).store("A note."))["status"] == "ok"
    app.http = http[two]
    assert (await app.refresh(tokens)).status_code == 200


async def counts(database_url):
    conn = await asyncpg.connect(**connect_arguments(database_url))
    try:
        row = await conn.fetchrow(
            """SELECT (SELECT count(*) FROM tuples WHERE object_type = 'system') AS admins,
                      (SELECT count(*) FROM credentials) AS keys,
                      (SELECT count(*) FROM tenants WHERE type = 'personal') AS personal_tenants"""
        )
        return dict(row)
    finally:
        await conn.close()
