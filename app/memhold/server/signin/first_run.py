"""/bootstrap: the page, and the call, that make the first admin."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse

from memhold.accounts.onboarding import bootstrap, clients
from memhold.errors import InvalidInput, MemholdError, NotFound
from memhold.server.http.bearer import base_url_of
from memhold.server.http.context import services_of
from memhold.server.http.pages import render
from memhold.server.http.responses import status_of
from memhold.server.signin.handling import (
    PageRoute,
    json_object,
    origin_of,
    sentence,
    single_values,
    wants_html,
)


async def _only_once(request: Request) -> None:
    if await bootstrap.is_done(services_of(request)):
        raise NotFound("there is nothing here. Sign in at /ui.")


router = APIRouter(route_class=PageRoute, dependencies=[Depends(_only_once)])


@router.get("/bootstrap")
async def show(request: Request) -> Response:
    return _form(request, {"token": request.query_params.get("token", ""), "agent_key": "on"})


@router.post("/bootstrap")
async def submit(request: Request) -> Response:
    is_json = "json" in request.headers.get("content-type", "")
    given = await json_object(request) if is_json else single_values(await request.form())
    if is_json or not wants_html(request):
        return JSONResponse((await _run(request, given)).model_dump(mode="json"))
    try:
        return _done(request, await _run(request, given), given)
    except MemholdError as error:
        return _form(request, given, error)


async def _run(request: Request, given: Mapping[str, Any]) -> bootstrap.Bootstrapped:
    services = services_of(request)
    holder = await bootstrap.token_holder(services, str(given.get("token", "")))
    if given.get("mode") == "oauth" and _has_provider(request) and not given.get("admin_email"):
        raise InvalidInput("give the email with which you will sign in at your provider.")
    arguments = {name: value for name, value in given.items() if name not in ("token", "mode")}
    return await bootstrap.bootstrap.run(services, holder, arguments)


def _form(
    request: Request, given: Mapping[str, Any], error: MemholdError | None = None
) -> Response:
    return render(
        request,
        "signin/bootstrap.html",
        status_of(error) if error else 200,
        given=given,
        oauth_is_on=base_url_of(request) is not None,
        has_provider=_has_provider(request),
        problem=error and sentence(error),
    )


def _done(request: Request, made: bootstrap.Bootstrapped, given: Mapping[str, Any]) -> Response:
    url = origin_of(request)
    by_oauth = given.get("mode") == "oauth"
    token = None if by_oauth else made.agent_key or made.api_key
    return render(
        request,
        "signin/bootstrapped.html",
        made=made,
        mcp_url=f"{url}/mcp",
        by_oauth=by_oauth,
        has_provider=_has_provider(request),
        settings=clients.settings_for_all(clients.Connection(url=url, token=token)),
    )


def _has_provider(request: Request) -> bool:
    return services_of(request).sign_in.provider() is not None
