"""Who gets to a view, and what they are shown there."""

import re
from uuid import uuid4

import pytest

from memhold.server.console import routes
from memhold.server.console.dispatch import GuardedRoute
from tests.support.console import send
from tests.support.signin import console_session, plain_browser

pytestmark = pytest.mark.slow

ROUTES = [route for views in routes.VIEWS for route in views.routes]


def filled(route):
    return re.sub(r"{.*?}", lambda _: str(uuid4()), route.path)


def forms_in(page):
    return set(re.findall(r'<form method="post" action="([^"]+)"', page.text))


async def test_every_view_sends_a_stranger_to_sign_in(instance):
    stranger = plain_browser(instance.url)
    for route in ROUTES:
        assert isinstance(route, GuardedRoute)
        (method,) = route.methods
        answer = await stranger.request(method, filled(route))
        assert answer.headers["location"].startswith("/ui/login"), route.path


async def test_every_form_needs_the_sessions_token(admin):
    for route in ROUTES:
        if "POST" in route.methods:
            answer = await admin.post(filled(route), data={"csrf_token": "0" * 64})
            assert (answer.status_code, "out of date" in answer.text) == (403, True), route.path


async def test_unknown_ids_and_empty_forms_never_crash_a_view(owner):
    for route in ROUTES:
        path, post = filled(route), "POST" in route.methods
        answer = await (send(owner.browser, path) if post else owner.browser.get(path))
        assert answer.status_code < 500, route.path


async def test_an_unreadable_page_is_the_missing_page(furnished):
    guest = await console_session(furnished.instance, furnished.guest.key)
    missing = await guest.get(furnished.pages["missing"])
    for name in ("withheld", "deleted", "compare", "import", "stale", "transfer", "tenant"):
        page = await guest.get(furnished.pages[name])
        assert (page.status_code, page.text) == (404, missing.text), name


async def test_looking_counts_no_use_and_leaves_no_audit_entry(furnished):
    instance = furnished.instance
    browser = await console_session(instance, instance.admin.key)
    traces = "SELECT (SELECT sum(uses) FROM document_uses), (SELECT count(*) FROM audit_log)"
    before = await instance.sql(traces)
    for address in furnished.pages.values():
        await browser.get(address)
    assert await instance.sql(traces) == before


async def test_a_read_only_key_is_offered_no_form_that_writes(furnished):
    reader = await furnished.instance.key(furnished.tenant_id, read_only=True)
    browser = await console_session(furnished.instance, reader.key)
    offered = set()
    for address in furnished.pages.values():
        offered |= forms_in(await browser.get(address))
    assert {action.rpartition("/")[2] for action in offered} == {"export", "reveal"}


@pytest.mark.parametrize(
    ("relation", "actions"),
    [("viewer", {"hot"}), ("editor", {"hot", "verify", "attributes", "links"})],
)
async def test_a_guest_is_offered_what_the_grant_allows(instance, owner, relation, actions):
    guest, note = await instance.person(), await owner.store("Text.")
    grant = {"document_id": note["id"], "email": guest.email, "relation": relation}
    await owner.call("grant_document_access", **grant)
    browser = await console_session(instance, guest.key)
    page = await browser.get(f"/ui/documents/{note['id']}")
    assert {action.rpartition("/")[2] for action in forms_in(page)} == actions
    for link in set(re.findall(r'href="(/ui[^"]*)"', page.text)):
        assert (await browser.get(link)).status_code == 200, link


async def test_links_carry_a_tenant_that_an_admin_must_name(team, admin):
    await team.store("# Theirs\n\nText.")
    listing = await admin.get("/ui/memories", params={"tenant_id": team.tenant_id})
    page = await admin.get(re.search(r'class="name" href="([^"]+)"', listing.text)[1])
    tabs = re.findall(r'href="(/ui/documents/[^"]+)"', page.text)
    assert [(await admin.get(tab)).status_code for tab in tabs] == [200] * 5


async def test_a_form_leads_back_only_to_the_console(owner):
    path = f"/ui/documents/{(await owner.store('Text.'))['id']}/hot"
    for back, location in (("/ui/curation/hot", "/ui/curation/hot"), ("//example.org", "/ui")):
        answer = await send(owner.browser, path, hot="true", back=back)
        assert answer.headers["location"] == location


async def test_static_files_need_no_session(instance):
    assert (await instance.http.get("/static/console.js")).status_code == 200
    assert (await instance.http.get("/static/none.js")).status_code == 404
